"""The catalogue: one graph on an endpoint that says which of its graphs are ours, and what each holds."""

import msgspec
from pyoxigraph import Literal

from kg.remote.connection import Connection
from kg.remote.index import RemoteIndex
from kg.store.manifest import FORMAT_VERSION, Graph
from scenedata.errors import UserError

CATALOGUE = "https://w3id.org/scenekg/catalogue"
BOOKKEEPING = "urn:scenekg:"
"""The start of every predicate that is not data."""
_ENTRY, _WORK_OF = f"<{BOOKKEEPING}entry>", f"<{BOOKKEEPING}workOf>"


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    """One published graph."""

    format_version: int = FORMAT_VERSION
    iri: str
    graph: Graph
    """As in the manifest, without paths."""
    store: str
    base: str
    version: str
    """Stands for the graph's contents in the record."""
    digest: str
    """Stands for what was sent, which leaves out the triples that another published graph holds."""
    triples: int = 0
    """As the endpoint counted them."""
    files: dict[str, int] = {}
    """What an export needs beside the triples, by path in the graph's folder: each file's pieces."""
    core_predicates: list[str] = []
    """Of the links between IRIs in the record's core layer, as terms."""
    other_classes: list[str] = []
    """Of the nodes that only other layers hold."""

    @property
    def staging_graph(self) -> str:
        """Where triples gather until all have arrived."""
        return f"{self.iri}?staging={self.digest}"

    @property
    def files_graph(self) -> str:
        """Where the files' pieces are."""
        return f"{self.iri}?files={self.digest}"


def read_entries(connection: Connection) -> dict[str, Entry]:
    """The published graphs by name: the ontology, then those that depend on no other, then the rest."""
    entries = []
    for (text,) in _objects(
        connection, f"SELECT ?entry {{ GRAPH <{CATALOGUE}> {{ ?graph {_ENTRY} ?entry }} }}"
    ):
        try:
            if msgspec.json.decode(text, type=dict)["format_version"] > FORMAT_VERSION:
                raise UserError(
                    "The endpoint's graphs were published by a newer scenekg; upgrade to use them."
                )
            entries.append(msgspec.json.decode(text, type=Entry))
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"The endpoint's graph <{CATALOGUE}> is damaged: {error}") from None
    entries.sort(key=lambda entry: (entry.graph.kind != "ontology", bool(entry.graph.depends_on), entry.iri))
    return {entry.graph.name: entry for entry in entries}


def is_complete(connection: Connection, entry: Entry) -> bool:
    """Whether a graph has as many triples as were sent."""
    return RemoteIndex(connection, []).count(f"GRAPH <{entry.iri}> {{ ?s ?p ?o }}") == entry.triples


def temporary_graphs(connection: Connection, store: str) -> list[str]:
    """The staging and file graphs that a store has begun."""
    pattern = f"GRAPH <{CATALOGUE}> {{ ?graph {_WORK_OF} {Literal(store)} }}"
    return [graph for (graph,) in _objects(connection, f"SELECT ?graph {{ {pattern} }}")]


def entry_update(entry: Entry) -> str:
    """The update that lists a graph."""
    return _inserting(f"<{entry.iri}> {_ENTRY} {Literal(msgspec.json.encode(entry).decode())}")


def temporary_update(graph: str, store: str) -> str:
    """The update that marks a graph for drop_update, as soon as no entry needs it."""
    return _inserting(f"<{graph}> {_WORK_OF} {Literal(store)}")


def drop_update(graph: str) -> str:
    """The update that drops a graph, and what the catalogue says of it."""
    return f"DROP SILENT GRAPH <{graph}> ;\nDELETE WHERE {{ GRAPH <{CATALOGUE}> {{ <{graph}> ?p ?o }} }}"


def _inserting(triple: str) -> str:
    return f"INSERT DATA {{ GRAPH <{CATALOGUE}> {{ {triple} }} }}"


def _objects(connection: Connection, query: str) -> list[list[str]]:
    return RemoteIndex(connection, []).values(query)
