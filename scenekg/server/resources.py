"""A page for each IRI, whose address also answers RDF."""

from collections import defaultdict
from itertools import product
from typing import Literal
from urllib.parse import quote, urlsplit

from fastapi import APIRouter, Request, Response

from kg.runs.predictions import ROLES
from kg.search.accepted import ACCEPTED_PATH
from kg.workers.jobs import Cell, Serialise, Tabulate
from scenedata.names import DSO, OWL, RDF, RDFS, SSG, TYPE, expand
from scenekg.server.accepted import accepted_statements
from scenekg.server.negotiation import GRAPH_FORMATS, HTML, VARY, document_response, preferred
from scenekg.server.pages import address, base_of, namespaces, page
from scenekg.server.site import NotFound, Site, node

router = APIRouter(include_in_schema=False)

_MAX_ROWS = 500
_MAX_INCOMING = 60
Format = Literal["turtle", "jsonld"] | None


@router.api_route("/resource", methods=["GET", "HEAD"])
async def by_parameter(request: Request, iri: str, format: Format = None) -> Response:
    """Any IRI, in full or as ``dso:Car``."""
    return await _describe(request, expand(iri), format)


@router.api_route("/data/{rest:path}", methods=["GET", "HEAD"])
@router.api_route("/dso/{rest:path}", methods=["GET", "HEAD"])
@router.api_route("/ssg/{rest:path}", methods=["GET", "HEAD"])
async def by_short_address(request: Request, format: Format = None) -> Response:
    """An IRI under the store's base, or of our vocabularies."""
    _, segment, rest = _raw_path(request).split("/", 2)
    return await _describe(request, namespaces(base_of(request))[segment] + rest, format)


async def by_own_iri(request: Request) -> Response:
    """For a path that no route has: where the store's base is this server, its IRIs are addresses."""
    base, path = base_of(request), _raw_path(request)
    parts = urlsplit(base)
    if request.method not in ("GET", "HEAD") or not path.startswith(parts.path or "/"):
        raise NotFound("There is no such page.")
    return await _describe(request, base + path.removeprefix(parts.path), None)


def _raw_path(request: Request) -> str:
    """Escapes stay as they came, since in an IRI ``%2F`` is not a slash."""
    return quote(request.scope["raw_path"], safe="%/:@!$&'()*+,;=")


async def _describe(request: Request, iri: str, chosen: Format) -> Response:
    site, subject = Site.of(request), node(iri)
    incoming = (
        "SELECT ?p ?s ?label {{ {{ SELECT * {{ {} }} LIMIT {} }} OPTIONAL {{ ?s rdfs:label ?label }} }}"
    )
    queries = [
        f"SELECT ?p ?o ?label {{ {subject} ?p ?o OPTIONAL {{ ?o rdfs:label ?label }} }} ORDER BY ?p ?o",
        incoming.format(
            f"VALUES ?p {{ rdf:subject rdfs:subClassOf }} LATERAL {{ ?s ?p {subject} }}", _MAX_ROWS
        ),
        incoming.format(f"?s ?p {subject}", _MAX_INCOMING),
        f"""SELECT ?dataset ?sequence ?frame {{
          {subject} dso:inDataset ?source ; rdfs:label ?own OPTIONAL {{ ?source rdfs:label ?dataset }}
          OPTIONAL {{ {subject} dso:isPartOf ?parent . ?parent rdfs:label ?whole }}
          BIND (COALESCE(?whole, ?own) AS ?sequence) BIND (IF(BOUND(?whole), ?own, "") AS ?frame)
        }}""",
    ]
    own, notable, others, scenes = await site.pool.tabulate(Tabulate(queries, _MAX_ROWS))
    if not own.rows and not others.rows:
        raise NotFound(f"The store says nothing of {iri}.")
    negotiated = GRAPH_FORMATS.get(preferred(request, [HTML, *GRAPH_FORMATS]) or HTML)
    if rdf_format := {"turtle": "turtle", "jsonld": "json", None: negotiated}[chosen]:
        query = f"CONSTRUCT WHERE {{ {subject} ?p ?o }}"
        return document_response(await site.pool.serialise(Serialise(query, None, rdf_format)))

    statements = _by_predicate(own.rows)
    types = [cell.text for cell in statements.get(TYPE, ())]
    accepted = await accepted_statements(site)
    predicted = [[cell.text for cell in statements.get(RDF + role, ())] for role in ROLES]
    action = None
    if scenes.rows and {DSO + "FrameScene", DSO + "SequenceScene", SSG + "Scan", SSG + "Room"} & set(types):
        action = "Open in the explorer", address("/scene", **scenes.records()[0])
    elif OWL + "Class" in types:
        action = "Find frames with it", address("/search", with_=iri)
    response = page(
        request,
        "resource.html",
        iri=iri,
        label=next((cell.text for cell in statements.get(RDFS + "label", ())), ""),
        types=types,
        rdf_type=TYPE,
        action=action,
        accepted=accepted,
        is_accepted=any(each in accepted for each in product(*predicted))
        or any(iri.startswith(cell.text + ACCEPTED_PATH) for cell in statements.get(DSO + "presentIn", ())),
        statements=statements,
        has_more=own.has_more,
        incoming=_by_predicate([*notable.rows, *others.rows]),
        has_more_incoming=len(others.rows) >= _MAX_INCOMING,
    )
    response.headers.update(VARY)
    return response


def _by_predicate(rows: list[list[Cell]]) -> dict[str, dict[Cell, str]]:
    """Each predicate's terms, with their labels."""
    grouped: dict[str, dict[Cell, str]] = defaultdict(dict)
    for predicate, term, label in rows:
        grouped[predicate.text][term] = label.text
    return grouped
