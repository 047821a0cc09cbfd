"""Running a user's SPARQL or a named query, with its parameters bound."""

import re
from collections.abc import Callable, Mapping
from typing import TypeVar

from kg.search.parameters import bound
from kg.search.patterns import with_prefixes
from kg.search.scope import report_unseen
from kg.sparql import query as sparql
from kg.sparql.guard import guarded
from kg.store.local import Store
from kg.store.state import Readable, Snapshot
from queries.named import NamedQuery, library
from scenedata.errors import unknown

T = TypeVar("T")
Parameters = Mapping[str, object] | None


def run_query(
    store: Readable,
    query: str,
    params: Parameters,
    reader: Callable[[sparql.Result], T],
    *,
    allow_service: bool = False,
) -> T:
    """Run a named query or SPARQL text, and return what ``reader`` makes of Oxigraph's result."""
    text = _checked(store, query, allow_service)

    def read(snapshot: Snapshot) -> T:
        report_unseen(snapshot.manifest)
        whole = bound(snapshot.index, text, params or {})
        return guarded(lambda: reader(sparql.run(snapshot.index, whole)), len(whole))

    return store.read(read)


def query_text(store: Readable, query: str, params: Parameters = None, *, allow_service: bool = False) -> str:
    """The SPARQL that :func:`run_query` would run, with its prefixes declared."""
    text = _checked(store, query, allow_service)
    return with_prefixes(store.read(lambda snapshot: bound(snapshot.index, text, params or {})))


def from_library(query: str) -> NamedQuery | None:
    """The named query, if ``query`` is a name and not SPARQL."""
    if not re.fullmatch(r"[\w-]+", query):
        return None
    known, name = library(), query.lower().replace("_", "-")
    if name not in known:
        raise unknown("named query", query, known)
    return known[name]


def _checked(store: Readable, query: str, allow_service: bool) -> str:
    if named := from_library(query):
        return named.text
    sparql.check(query, allow_service=allow_service, allow_graphs=not isinstance(store, Store))
    return query
