"""Bringing an endpoint's copy of some graphs up to date."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

import msgspec

from kg.export.dump import graph_iri, repeated, select_graphs
from kg.remote import catalogue
from kg.remote.catalogue import Entry
from kg.remote.connection import Connection, RefusedError
from kg.remote.index import RemoteIndex
from kg.remote.staging import Stager, swap_update
from kg.search.patterns import with_prefixes
from kg.store import record, terms
from kg.store.manifest import Graph, Manifest
from kg.store.state import State
from scenedata.errors import UserError
from scenedata.report import log, progress

_UNLOGGED = "DEFINE sql:log-enable 0\n"
_KEPT_DETAILS = ("format", "sequences", "frames", "objects", "boxes", "predictions", "facts")


@dataclass(frozen=True)
class Publication:
    """The names of the graphs that a ``publish`` met, and a query that works on the endpoint."""

    sent: list[str]
    unchanged: list[str]
    removed: list[str]
    query: str


def publish(
    state: State, connection: Connection, datasets: Sequence[str], runs: Sequence[str], *, replace: bool
) -> Publication:
    """Send the chosen graphs, or all. A dataset appears, or changes, in one transaction."""
    manifest = state.manifest
    chosen = {graph.name for graph in select_graphs(manifest, datasets, runs)}
    try:
        published = catalogue.read_entries(connection)
    except RefusedError as error:
        raise UserError(f"Publishing needs a writable endpoint with named graphs. {error}") from None
    for entry in published.values():
        if entry.base != manifest.base:
            raise UserError(
                f"The endpoint holds a store with the base {entry.base}, and this has {manifest.base}."
            )
    # What is there as it is here takes part, since triples that two graphs hold go to only one of them.
    graphs = [
        graph
        for name, graph in manifest.graphs.items()
        if name in chosen or (name in published and published[name].version == _version(graph))
    ]
    graphs.sort(key=lambda graph: graph.kind != "ontology")
    _check_dependencies(graphs, published)
    wanted = {graph.name: _entry(state, graph, graphs[:position]) for position, graph in enumerate(graphs)}
    changed = [
        graph
        for graph in graphs
        if getattr(published.get(graph.name), "digest", "") != wanted[graph.name].digest
        or not catalogue.is_complete(connection, published[graph.name])
    ]
    stale = _stale(manifest, published, wanted, is_whole=not (datasets or runs), chosen=chosen)
    _check_ours(connection, published, [wanted[graph.name] for graph in changed], stale, manifest.id, replace)

    leaving = list(stale)
    for family in dict.fromkeys(map(_family, changed)):
        members = [graph for graph in changed if _family(graph) == family]
        coming = []
        with progress(f"Sending {family}", sum(graph.triples for graph in members)) as advance:
            for graph in members:
                stager = Stager(connection, state, graph, graphs[: graphs.index(graph)])
                coming.append(stager.send(wanted[graph.name], advance))
        names = {graph.name for graph in members}
        made_from = _made_from(names, leaving)
        going = [each for each in leaving if each.graph.name in made_from or _family(each.graph) == family]
        _swap(connection, coming, [*going, *(published[name] for name in names if name in published)])
        leaving = [entry for entry in leaving if entry not in going]
    if leaving:
        _swap(connection, [], leaving)

    there = catalogue.read_entries(connection)
    _drop_temporary(connection, manifest.id, there)
    for licence in sorted({graph.licence for graph in changed if graph.licence}):
        log.info("It holds data under these terms: %s", licence)
    return Publication(
        sent=[graph.name for graph in changed],
        unchanged=[graph.name for graph in graphs if graph not in changed and graph.name in chosen],
        removed=[entry.graph.name for entry in stale],
        query=_example(list(there.values())),
    )


def _family(graph: Graph) -> str:
    return graph.name.partition("/")[0]


def _version(graph: Graph) -> str:
    # A run's checksum is that of its training data, which two runs may share.
    return graph.folder if graph.kind == "run" else f"{graph.checksum}-{graph.triples}"


def _entry(state: State, graph: Graph, earlier: Sequence[Graph]) -> Entry:
    digest = hashlib.sha256(_version(graph).encode())
    only_schema = graph.kind in ("dataset", "rules") and not any(each.kind == "rdf" for each in earlier)
    for triples in record.scan(state, [graph], ["schema"] if only_schema else None):
        digest.update(terms.to_ntriples(repeated(state, graph, triples, earlier)))
    return Entry(
        iri=graph_iri(state.manifest, graph),
        graph=_without_paths(graph),
        store=state.manifest.id,
        base=state.manifest.base,
        version=_version(graph),
        digest=digest.hexdigest()[:32],
    )


def _without_paths(graph: Graph) -> Graph:
    """What others may know of a graph: nothing of this machine's folders."""
    details = {key: graph.details[key] for key in _KEPT_DETAILS if key in graph.details}
    source = PurePath(graph.source).name if graph.kind in ("dataset", "rdf") else ""
    if "reader" in graph.details:
        details["reader"] = graph.details["reader"] | {"path": source, "media_root": None}
    options = {key: graph.options[key] for key in ("boxes", "detections_of") if key in graph.options}
    return msgspec.structs.replace(
        graph, source=source, options=options, details=details, folder="", indexed=True
    )


def _check_dependencies(graphs: list[Graph], published: dict[str, Entry]) -> None:
    names = {graph.name for graph in graphs}
    for graph in graphs:
        for needed in (name for name in graph.depends_on if name not in names):
            if needed in published:
                raise UserError(
                    f"{graph.name} is about {needed}, of which the endpoint has another version. "
                    f"Add --dataset {needed}."
                )
            log.warning("%s is about %s, which the endpoint lacks; --dataset sends it.", graph.name, needed)


def _stale(
    manifest: Manifest,
    published: dict[str, Entry],
    wanted: dict[str, Entry],
    *,
    is_whole: bool,
    chosen: set[str],
) -> list[Entry]:
    """What must go: this store's removed graphs, and whatever was made from data that is replaced."""
    others = [entry for name, entry in published.items() if name not in wanted]
    removed = {
        entry.graph.name
        for entry in others
        if entry.store == manifest.id and (is_whole or _family(entry.graph) in chosen)
    }
    replaced = {
        name
        for name, entry in wanted.items()
        if name in published and published[name].version != entry.version
    }
    gone = removed | _made_from(removed | replaced, others)
    return [entry for entry in others if entry.graph.name in gone]


def _made_from(names: set[str], entries: list[Entry]) -> set[str]:
    found: set[str] = set()
    while (
        more := {each.graph.name for each in entries if (names | found) & set(each.graph.depends_on)} - found
    ):
        found |= more
    return found


def _check_ours(
    connection: Connection,
    published: dict[str, Entry],
    changed: list[Entry],
    stale: list[Entry],
    store: str,
    replace: bool,
) -> None:
    for entry in changed:
        is_new = entry.graph.name not in published
        if is_new and RemoteIndex(connection, []).query(f"ASK {{ GRAPH <{entry.iri}> {{ ?s ?p ?o }} }}"):
            raise UserError(f"The endpoint has a graph <{entry.iri}> that scenekg did not publish; it stays.")
    overwritten = [
        old for new in changed if (old := published.get(new.graph.name)) and old.version != new.version
    ]
    foreign = [
        each.graph.name
        for each in (*overwritten, *stale)
        if each.store != store and each.graph.kind != "ontology"
    ]
    if foreign and not replace:
        raise UserError(
            f"Another store published {', '.join(foreign)} there, and this would overwrite or remove it. "
            "To go on, add --replace."
        )


def _swap(connection: Connection, coming: list[Entry], old: list[Entry]) -> None:
    """One request, which SPARQL 1.1 Update runs as one transaction."""
    needed = {entry.files_graph for entry in coming}
    dropped = [*(entry.iri for entry in old), *{entry.files_graph for entry in old} - needed]
    steps = [
        *map(catalogue.drop_update, dropped),
        *map(swap_update, coming),
        *map(catalogue.entry_update, coming),
    ]
    update = " ;\n".join(steps)
    # After a crash, Virtuoso replays a logged drop and refill out of order, and loses triples. Unlogged, the
    # swap is undone whole. It also refuses to log a transaction of over 50 MB (SR325).
    unlogged = connection.is_virtuoso and bool(old)
    try:
        connection.update(_UNLOGGED * unlogged + update)
    except RefusedError as error:
        if unlogged or "SR325" not in str(error):
            raise
        connection.update(_UNLOGGED + update)
    for entry in coming:
        if not catalogue.is_complete(connection, entry):
            raise UserError(f"The endpoint did not take all of {entry.graph.name}; check its limits.")
        connection.update(catalogue.drop_update(entry.staging_graph))


def _drop_temporary(connection: Connection, store: str, entries: dict[str, Entry]) -> None:
    needed = {entry.files_graph for entry in entries.values()}
    for graph in catalogue.temporary_graphs(connection, store):
        if graph not in needed:
            connection.update(catalogue.drop_update(graph))


def _example(entries: list[Entry]) -> str:
    """FROM names each graph, since not every store's default graph is the union."""
    lines = ["SELECT ?class (COUNT(*) AS ?scenes)", *(f"FROM <{entry.iri}>" for entry in entries)]
    lines += ["WHERE { ?scene dso:includesType ?class }", "GROUP BY ?class ORDER BY DESC(?scenes) LIMIT 10"]
    return with_prefixes("\n".join(lines))
