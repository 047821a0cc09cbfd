"""Loading the graphs that come as RDF files: the ontology, and a user's own."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph
from pyoxigraph import Quad, Triple

import ontology
from kg.export.provenance import licences_in
from kg.store import record, terms
from kg.store.change import Change
from kg.store.manifest import Graph
from scenedata.errors import UserError

ONTOLOGY = "ontology"
_BATCH_TRIPLES = 200_000


def refresh_ontology(change: Change) -> None:
    """Put this release's ontology into the store, unless it is there."""
    checksum = hashlib.sha256(b"".join(path.read_bytes() for path in ontology.files())).hexdigest()
    stored = change.manifest.graphs.get(ONTOLOGY)
    if stored is None or stored.checksum != checksum:
        parsed = (pyoxigraph.parse(path=path, rename_blank_nodes=True) for path in ontology.files())
        with change.graph(name=ONTOLOGY, kind="ontology", checksum=checksum) as graph:
            for triples in _canonical(chain.from_iterable(parsed), ONTOLOGY):
                graph.append(triples, "schema")


def load_rdf(change: Change, path: Path, name: str, make_room: Callable[[Graph], bool]) -> Graph:
    """Load an RDF file as the graph ``name``, if ``make_room`` frees that name for it."""
    from kg.load.rdf import read_rdf

    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    checksum, source = record.file_checksum(path), str(path.resolve())
    wanted = Graph(name=name, kind="rdf", checksum=checksum, source=source, details={"format": "rdf"})
    if not make_room(wanted):
        return change.manifest.graphs[name]
    refresh_ontology(change)
    content, licences = change.new_graph(), set()
    for triples in _canonical(read_rdf(path), name):
        content.append(triples)
        licences |= licences_in(triples)
    if not content.triples:
        raise UserError(f"{path} holds no triples.")
    return change.add(msgspec.structs.replace(wanted, licence="; ".join(sorted(licences))), content)


def _canonical(triples: Iterable[Triple] | Iterable[Quad], graph_name: str) -> Iterator[pa.Table]:
    """Tables of triples in canonical form, with blank nodes renamed so that no other graph shares them."""
    scope = f"_:g{hashlib.sha256(graph_name.encode()).hexdigest()[:12]}-"
    remaining: Iterator[Any] = iter(triples)
    while document := pyoxigraph.serialize(islice(remaining, _BATCH_TRIPLES), format=terms.NTRIPLES):
        batch = terms.distinct(terms.canonical(terms.from_ntriples(document)))
        subjects, objects = (pc.replace_substring_regex(batch[end], "^_:", scope) for end in "so")
        yield terms.triples_of(subjects, batch["p"], objects).sort_by(terms.BY_PREDICATE)
