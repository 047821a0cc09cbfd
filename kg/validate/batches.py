"""Choosing the nodes to validate, in batches that fit in memory and hold all triples about each node."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from kg.store import record, terms
from kg.store.manifest import Graph, Manifest
from kg.store.state import State
from scenedata.options import option

SAMPLE_SEQUENCES = 20
SAMPLE_NODES = 200_000
"""The sample's size for nodes outside any sequence: those of RDF files, runs and maps."""

_TRIPLES_PER_BATCH = 1_000_000
_NODES_PER_BATCH = 100_000
_WITHOUT_SEQUENCES = ("rdf", "run", "acceptance")

T = TypeVar("T")
ReadBatch = Callable[[], pa.Table]


def chosen_graphs(manifest: Manifest, names: Sequence[str]) -> list[Graph]:
    """The named graphs, or every one that can be checked; datasets first."""
    kinds = ("dataset", *_WITHOUT_SEQUENCES)
    graphs = [manifest.named(name, "dataset", *kinds) for name in dict.fromkeys(names)]
    return sorted(graphs or manifest.of_kind(*kinds), key=lambda graph: graph.kind != "dataset")


def batches(state: State, graph: Graph, *, everything: bool) -> tuple[str, list[ReadBatch]]:
    """Words for how much of ``graph`` will be checked, and a function that reads each batch of that."""
    family = state.manifest.family(graph.name)
    unsequenced = record.scan(state, family, sequence=[terms.NO_SEQUENCE])
    subjects = pa.chunked_array([part["s"].unique() for part in unsequenced], pa.string()).unique().sort()
    nodes = subjects.take(_spread(len(subjects), None if everything else SAMPLE_NODES)).to_pylist()
    readers: list[ReadBatch] = [partial(_nodes, state, each) for each in _split(nodes, _NODES_PER_BATCH)]
    if graph.kind != "dataset":
        return _scope(len(nodes), len(subjects), "nodes"), readers
    total = graph.details["sequences"]
    rows = _spread(total, None if everything else SAMPLE_SEQUENCES).tolist()
    size = max(1, _TRIPLES_PER_BATCH * total // graph.triples)
    readers += [partial(_sequences, state, family, each) for each in _split(rows, size)]
    return _scope(len(rows), total, "sequences"), readers


def _spread(total: int, most: int | None) -> np.ndarray:
    """Up to ``most`` evenly spaced numbers below ``total``."""
    return np.linspace(0, total - 1, min(total, most or total)).round().astype(int)


def _split(items: list[T], size: int) -> list[list[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _scope(checked: int, total: int, unit: str) -> str:
    sampled = f"{checked:,} of {total:,} {unit}; {option('everything', True)} checks all"
    return f"all {total:,} {unit}" if checked == total else sampled


def _sequences(state: State, graphs: list[Graph], rows: list[int]) -> pa.Table:
    """The triples of some sequences, and what loaded RDF and acceptances add about their subjects."""
    own = terms.concat(record.scan(state, graphs, sequence=rows))
    others = state.manifest.of_kind("rdf", "acceptance")
    if not others:
        return own
    return terms.concat([own, *record.scan(state, others, s=own["s"].unique().to_pylist())])


def _nodes(state: State, subjects: list[str]) -> pa.Table:
    return terms.concat(record.scan(state, state.manifest.graphs.values(), s=subjects))
