"""Media types, and choosing one by a request's Accept header."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

import mimeparse
from fastapi import Request, Response

from kg.workers.jobs import Document

HTML = "text/html"
JSON = "application/json"
JSON_LD = "application/ld+json"

# Result formats by media type. A format's first type is its own, and the first format is the default.
SOLUTION_FORMATS = {
    "application/sparql-results+json": "json",
    "application/sparql-results+xml": "xml",
    "text/csv": "csv",
    "text/tab-separated-values": "tsv",
    JSON: "json",
    "application/xml": "xml",
}
GRAPH_FORMATS = {
    "text/turtle": "turtle",
    "application/n-triples": "ntriples",
    JSON_LD: "json",
    "application/rdf+xml": "xml",
    "text/csv": "csv",
    "text/tab-separated-values": "tsv",
    "application/x-turtle": "turtle",
    "text/n3": "turtle",
    "text/plain": "ntriples",
    JSON: "json",
    "application/xml": "xml",
}
VARY = {"Vary": "Accept"}


def preferred(request: Request, offered: Iterable[str]) -> str | None:
    """The offered media type that the client likes best, and of equals the first. None if it takes none."""
    return _preferred(request.headers.get("accept", "").strip() or "*/*", tuple(offered))


def preferred_format(request: Request, formats: Mapping[str, str]) -> str | None:
    """As :func:`preferred`, giving the format's name."""
    return formats.get(preferred(request, formats) or "")


def document_response(document: Document) -> Response:
    """A serialised result under its format's own media type."""
    formats = GRAPH_FORMATS if document.is_graph else SOLUTION_FORMATS
    media_type = next(each for each, name in formats.items() if name == document.result_format)
    return Response(document.body, media_type=media_type, headers=VARY)


@lru_cache(maxsize=64)
def _preferred(accept: str, offered: tuple[str, ...]) -> str | None:
    try:
        return mimeparse.best_match(reversed(offered), accept) or None
    except ValueError:
        return None
