"""The facts that a store holds only because predictions were accepted. A query sees them as any other."""

import pyarrow as pa

from kg.store import record, terms
from kg.store.state import State

Statement = tuple[str, str, str]
"""The IRIs of a subject, a predicate and an object."""


def unstated(triples: pa.Table, state: State) -> pa.Table:
    """The rows of ``triples`` that no dataset, map, rule or RDF file states."""
    graphs = [graph for graph in state.manifest.graphs.values() if graph.kind not in ("acceptance", "run")]
    return record.absent_from(triples, state, graphs) if len(triples) else triples


def only_accepted(state: State) -> set[Statement]:
    """The statements of every acceptance that nothing else states."""
    accepted = terms.concat(record.scan(state, state.manifest.of_kind("acceptance"), ["core"]))
    triples = unstated(accepted, state)
    return set(zip(*(terms.bare(triples[name]).to_pylist() for name in "spo"), strict=True))
