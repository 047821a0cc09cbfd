"""``/sparql``: the query operation of the SPARQL 1.1 Protocol."""

from typing import Any
from urllib.parse import parse_qsl

import pyoxigraph
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from kg.sparql.guard import guarded
from kg.sparql.query import NO_GRAPHS, NO_UPDATES, run_query
from kg.sparql.results import serialised
from kg.workers.jobs import Document, Serialise
from scenedata.errors import UserError
from scenekg.server.negotiation import (
    GRAPH_FORMATS,
    HTML,
    SOLUTION_FORMATS,
    document_response,
    preferred,
    preferred_format,
)
from scenekg.server.site import Site, node

router = APIRouter(tags=["SPARQL"])

FORM = "application/x-www-form-urlencoded"
_QUERY = "application/sparql-query"
_MAX_FIELDS = 10_000
_DESCRIPTION = """
PREFIX sd: <http://www.w3.org/ns/sparql-service-description#>
PREFIX formats: <http://www.w3.org/ns/formats/>
CONSTRUCT {{
  [] a sd:Service ; sd:endpoint {endpoint} ; sd:supportedLanguage sd:SPARQL11Query ;
    sd:resultFormat formats:SPARQL_Results_JSON, formats:SPARQL_Results_XML, formats:SPARQL_Results_CSV,
      formats:SPARQL_Results_TSV, formats:Turtle, formats:N-Triples, formats:JSON-LD, formats:RDF_XML ;
    sd:defaultEntailmentRegime <http://www.w3.org/ns/entailment/Simple> ;
    sd:defaultDataset [ a sd:Dataset ; sd:defaultGraph [ a sd:Graph ] ] ;
    rdfs:comment "Read-only. All data is in the default graph. SERVICE is refused."
}} WHERE {{}}"""

_TEXT = {"type": "string", "examples": ["SELECT ?name { ?dataset a dso:Dataset ; rdfs:label ?name }"]}
_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "The whole result.",
        "content": {each: {} for each in SOLUTION_FORMATS | GRAPH_FORMATS},
    },
    400: {"description": "Not a valid query; or an update, SERVICE, GRAPH or FROM."},
    406: {"description": "No accepted media type fits this form of query."},
    422: {"description": "Over the limit of memory, or of the result's size."},
    503: {"description": "The queue is full."},
    504: {"description": "Over the limit of time."},
}


@router.head("/sparql", include_in_schema=False)
@router.get(
    "/sparql",
    summary="Run a query, or describe the service",
    response_class=Response,
    responses=_RESPONSES,
    openapi_extra={"parameters": [{"name": "query", "in": "query", "schema": _TEXT}]},
)
async def query_by_get(request: Request) -> Response:
    """The Accept header chooses the format. With no query, the answer is the service description."""
    fields = form_fields(request.scope["query_string"])
    if any(name in ("query", "update") for name, _ in fields):
        return await _answer(request, fields)
    if preferred(request, [*GRAPH_FORMATS, HTML]) == HTML:
        return RedirectResponse("/query", 303)
    chosen = preferred_format(request, GRAPH_FORMATS) or "turtle"
    query = _DESCRIPTION.format(endpoint=node(str(request.url.replace(query=""))))
    body = guarded(lambda: serialised(run_query(pyoxigraph.Store(), query), chosen))
    return document_response(Document(chosen, True, body))


@router.post(
    "/sparql",
    summary="Run a query",
    response_class=Response,
    responses=_RESPONSES
    | {413: {"description": "The request is too large."}, 415: {"description": "Another Content-Type."}},
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": {
                _QUERY: {"schema": {"type": "string"}},
                FORM: {"schema": {"type": "object", "required": ["query"], "properties": {"query": _TEXT}}},
            },
        }
    },
)
async def query_by_post(request: Request) -> Response:
    """The query is the body, or the form's field `query`."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    fields = form_fields(request.scope["query_string"])
    if media_type == "application/sparql-update":
        raise UserError(NO_UPDATES)
    if media_type == FORM:
        return await _answer(request, fields + form_fields(await request.body()))
    if media_type != _QUERY:
        raise HTTPException(415, f"Send a query as {_QUERY} or {FORM}.")
    try:
        query = (await request.body()).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError("The query is not UTF-8.") from None
    return await _answer(request, [*fields, ("query", query)])


def form_fields(encoded: bytes) -> list[tuple[str, str]]:
    """The fields of a form or a query string, in order."""
    try:
        return parse_qsl(
            encoded.decode(), keep_blank_values=True, errors="strict", max_num_fields=_MAX_FIELDS
        )
    except ValueError:
        raise UserError(f"A form must be UTF-8, with up to {_MAX_FIELDS:,} fields.") from None


async def _answer(request: Request, fields: list[tuple[str, str]]) -> Response:
    if any(name == "update" for name, _ in fields):
        raise UserError(NO_UPDATES)
    for name, value in fields:
        if value and name in ("default-graph-uri", "named-graph-uri"):
            raise UserError(f"Leave out {name}. {NO_GRAPHS}")
    queries = [value for name, value in fields if name == "query"]
    if len(queries) != 1:
        raise UserError(f"Send exactly one query, not {len(queries)}.")
    job = Serialise(
        queries[0], preferred_format(request, SOLUTION_FORMATS), preferred_format(request, GRAPH_FORMATS)
    )
    return document_response(await Site.of(request).pool.serialise(job, request.is_disconnected))
