"""The graphs of the embedding benchmarks."""

import os
from pathlib import Path

import numpy as np

import scenekg
from embeddings.graph import Graph, Triples
from scenedata.errors import UserError
from scenekg.graph import SceneKG


def real_data(relative: str) -> Path:
    """A path under ``$SCENEKG_DATA``."""
    path = Path(os.environ.get("SCENEKG_DATA", "../shared/data"), relative)
    if not path.exists():
        raise UserError(f"{path} is absent: set SCENEKG_DATA to the folder of real data.")
    return path


def pandaset_store(folder: Path) -> SceneKG:
    """A store in ``folder`` with the PandaSet table, whose object ids are stand-ins, as ``pandaset``."""
    store = scenekg.open(folder)
    store.load("table", real_data("tables/pandaset-objects.parquet"), name="pandaset", boxes=False)
    return store


def first_sequences(graph: Graph, count: int) -> Triples:
    """The part of a scene graph that lies in its first ``count`` sequences, renumbered."""
    sequences = graph.nodes["sequence"]
    inside = (sequences.isna() | sequences.isin(sorted(sequences.dropna().unique())[:count])).to_numpy()
    numbers, parts = np.cumsum(inside) - 1, {}
    for name in ("train", "valid", "test"):
        part = getattr(graph, name)
        parts[name] = part[inside[part[:, ::2]].all(axis=1)]
        parts[name][:, ::2] = numbers[parts[name][:, ::2]]
    return Triples(
        node_count=int(inside.sum()),
        relation_count=graph.relation_count,
        class_relation=graph.class_relation,
        **parts,
    )


def synthetic_graph(nodes: int, triples: int, relations: int = 19) -> Triples:
    """Uniformly random triples in which every node occurs, and a tenth as many again to validate on.

    With no hubs, a batch touches as many rows as it can, which is our worst case.
    """
    random = np.random.default_rng(0)
    drawn = random.integers([nodes, relations, nodes], size=(triples + triples // 10, 3), dtype=np.int32)
    drawn[:nodes, 0] = random.permutation(nodes)
    return Triples(node_count=nodes, relation_count=relations, train=drawn[:triples], valid=drawn[triples:])
