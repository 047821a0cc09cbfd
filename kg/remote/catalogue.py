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
    """The catalogue's description of one published graph. It is stored as a JSON literal."""

    format_version: int = FORMAT_VERSION
    iri: str
    graph: Graph
    """The graph's description in the manifest, without local paths."""
    store: str
    """The store that published it: its id and, after a dot, what tells its folder from a copy."""
    base: str
    version: str
    """Changes whenever the graph's contents change in the store."""
    digest: str
    """A hash of ``version`` and of the triples that were not sent because another graph holds them."""
    triples: int = 0
    """The number of triples, as the endpoint counted them."""
    files: dict[str, int] = {}
    """The files that exports need beside the triples: the number of base64 pieces of each, by path."""
    core_predicates: list[str] = []
    """The predicates, as terms, that link two IRIs in the record's core layer."""
    other_classes: list[str] = []
    """The classes, as terms, whose members are typed only outside the core layer."""

    @property
    def staging_graph(self) -> str:
        """The IRI of the graph that collects the triples until all have arrived."""
        return f"{self.iri}?staging={self.digest}"

    @property
    def files_graph(self) -> str:
        """The IRI of the graph that holds the files' pieces."""
        return f"{self.iri}?files={self.digest}"


def read_entries(connection: Connection) -> dict[str, Entry]:
    """The published graphs by name: the ontology, then those that depend on no other, then the rest."""
    entries = []
    for text in RemoteIndex(connection).column("?entry", f"GRAPH <{CATALOGUE}> {{ ?graph {_ENTRY} ?entry }}"):
        try:
            if msgspec.json.decode(text, type=dict)["format_version"] > FORMAT_VERSION:
                raise UserError("A newer scenekg published the endpoint's graphs; upgrade to use them.")
            entries.append(msgspec.json.decode(text, type=Entry))
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"The endpoint's graph <{CATALOGUE}> is damaged: {error}") from None
    entries.sort(key=lambda entry: (entry.graph.kind != "ontology", bool(entry.graph.depends_on), entry.iri))
    return {entry.graph.name: entry for entry in entries}


def is_complete(connection: Connection, entry: Entry) -> bool:
    """Whether a graph has as many triples as were sent."""
    return RemoteIndex(connection).count(f"GRAPH <{entry.iri}> {{ ?s ?p ?o }}") == entry.triples


def temporary_graphs(connection: Connection, store: str) -> list[str]:
    """The staging and files graphs that the store with this id has noted."""
    pattern = f"GRAPH <{CATALOGUE}> {{ ?graph {_WORK_OF} {Literal(store)} }}"
    return RemoteIndex(connection).column("?graph", pattern)


def entry_update(entry: Entry) -> str:
    """The SPARQL update that adds an entry to the catalogue."""
    return _inserting(f"<{entry.iri}> {_ENTRY} {Literal(msgspec.json.encode(entry).decode())}")


def owner_update(entry: Entry, store: str) -> str:
    """The update that hands a published graph to another store."""
    forget = f"DELETE WHERE {{ GRAPH <{CATALOGUE}> {{ <{entry.iri}> {_ENTRY} ?entry }} }}"
    return f"{forget} ;\n{entry_update(msgspec.structs.replace(entry, store=store))}"


def temporary_update(graph: str, store: str) -> str:
    """The update that notes a staging or files graph, so that it is dropped once no entry needs it."""
    return _inserting(f"<{graph}> {_WORK_OF} {Literal(store)}")


def drop_update(graph: str) -> str:
    """The update that drops a graph, and what the catalogue says of it."""
    return f"DROP SILENT GRAPH <{graph}> ;\nDELETE WHERE {{ GRAPH <{CATALOGUE}> {{ <{graph}> ?p ?o }} }}"


def _inserting(triple: str) -> str:
    return f"INSERT DATA {{ GRAPH <{CATALOGUE}> {{ {triple} }} }}"
