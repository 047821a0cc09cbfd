"""The usual way to load nuScenes: json.load, rdflib, the rules in rdflib, N-Triples, bulk_load.

So that it makes just our triples, it takes their values from our tables. To be fair to the route, only
json.load and the rdflib and Oxigraph steps are timed, and the time is printed. The joins and geometry
that a real script would also need cost it nothing.
"""

import json
import sys
import time
from pathlib import Path

import pyoxigraph
import rdflib

import queries
import scenekg
from kg.store import record
from scenedata.names import PREFIXES


def plain_triples(store: Path) -> list[tuple[str, str, str, str | None]]:
    """Subject, predicate, value and datatype ("" for an IRI) of the facts, without the rules' output."""
    triples = []
    with scenekg.open(store).store.snapshot() as snapshot:
        for part in record.scan(snapshot, snapshot.manifest.of_kind("dataset", "ontology")):
            for subject, predicate, term in zip(*(part[name].to_pylist() for name in "spo"), strict=True):
                value, _, datatype = term[1:].rpartition('"') if term[0] == '"' else (term[1:-1], "", "^^<>")
                triples.append(
                    (subject[1:-1], predicate[1:-1], value, datatype[3:-1] if "^" in datatype else None)
                )
    return triples


def route(data: Path, triples: list[tuple[str, str, str, str | None]], target: Path) -> int:
    tables = [json.loads(path.read_bytes()) for path in data.glob("v1.0-*/*.json")]
    graph = rdflib.Graph()
    for subject, predicate, value, datatype in triples:
        term = rdflib.URIRef(value) if datatype == "" else rdflib.Literal(value, datatype=datatype)
        graph.add((rdflib.URIRef(subject), rdflib.URIRef(predicate), term))
    del tables
    for rule in ("includes_type", "sequence_includes_type"):
        for triple in list(graph.query(queries.text(f"rules/{rule}"), initNs=PREFIXES)):
            graph.add(triple)
    target.mkdir()
    graph.serialize(target / "all.nt", format="nt", encoding="utf-8")
    pyoxigraph.Store(target / "store").bulk_load(path=target / "all.nt")
    return len(graph)


if __name__ == "__main__":
    data, our_store, target = map(Path, sys.argv[1:])
    prepared = plain_triples(our_store)
    start_s = time.perf_counter()
    count = route(data, prepared, target)
    print(time.perf_counter() - start_s, count)
