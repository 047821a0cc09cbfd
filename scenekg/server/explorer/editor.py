"""The SPARQL editor, with the library of named queries."""

import csv
import io
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from kg.search.accepted import acceptance_note
from kg.workers.jobs import Serialise, Tabulate
from queries.named import NamedQuery, library, parameters_of
from scenedata.errors import UserError, unknown
from scenekg.server.explorer.spreadsheet import download
from scenekg.server.pages import page, published
from scenekg.server.site import Site

router = APIRouter(include_in_schema=False)

SHOWN_ROWS = 500
_PARAMETER = "param."
_EXAMPLE = """SELECT ?dataset ?sequence
WHERE {
  ?scene dso:sequenceIncludesType dso:Car ; rdfs:label ?sequence ; dso:inDataset/rdfs:label ?dataset .
}
LIMIT 20"""

# A cell is as long as its literal. The workers limit the size of the whole result.
csv.field_size_limit(2**31 - 1)


@router.get("/query")
async def editor(request: Request, query: str = "", name: str = "") -> Response:
    """Run the editor's text, or a named query with its parameters."""
    manifest = published(request)
    named, params = _named(name), _params(request)
    text = named.text if named else query
    outcome: dict[str, Any] = {"table": None, "error": "", "text": text or _EXAMPLE}
    outcome["note"] = acceptance_note(manifest)
    if text:
        try:
            job = Tabulate([text], SHOWN_ROWS, params)
            (table,) = await Site.of(request).pool.tabulate(job, request.is_disconnected)
            outcome |= {"table": table, "text": _without_header(table.query) if named else text}
        except UserError as error:
            outcome["error"] = str(error)
    declared = parameters_of(named.text).values() if named else ()
    fields = [(each, params.get(each.name, each.default)) for each in declared]
    return page(request, "editor.html", library=library().values(), named=named, fields=fields, **outcome)


@router.get("/query.csv")
async def editor_csv(request: Request, query: str = "", name: str = "") -> Response:
    """The whole result."""
    named = _named(name)
    job = Serialise(named.text if named else query, "csv", "csv", _params(request))
    document = await Site.of(request).pool.serialise(job, request.is_disconnected)
    rows = csv.reader(io.StringIO(document.body.decode(), newline=""))
    return await run_in_threadpool(download, f"{named.name if named else 'result'}.csv", rows)


def _named(name: str) -> NamedQuery | None:
    known = library()
    if name and name not in known:
        raise unknown("named query", name, known)
    return known.get(name)


def _params(request: Request) -> dict[str, str]:
    given = request.query_params.items()
    return {key.removeprefix(_PARAMETER): text for key, text in given if text and key.startswith(_PARAMETER)}


def _without_header(query: str) -> str:
    """Were the parameters still declared, running the edited text would bind their defaults again."""
    return "\n".join(line for line in query.split("\n") if not line.startswith(("# param ", "# needs: ")))
