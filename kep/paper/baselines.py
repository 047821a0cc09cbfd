"""Baselines that show how much the paper's split leaks. Each sees the training triples alone."""

import numpy as np
import pandas as pd
from scipy import sparse

from embeddings.graph import Graph
from kep.methods.apriori import mine_rules
from kep.paper.task import ClassTask
from scenedata.export import Export
from scenedata.names import INCLUDES, TYPE

BASELINES = ("frequency", "apriori", "neighbour-copy", "two-hop-join")
_NEIGHBOURS_EACH_WAY = 3


def baseline_scores(task: ClassTask, graph: Graph, export: Export) -> dict[str, np.ndarray]:
    """(scenes, classes) scores by baseline. Where one cannot tell two classes apart, frequency decides."""
    evidence = (
        np.zeros(task.train.shape),
        mine_rules(task.train).best_confidences(task.train),
        _neighbour_copy(task, graph, export),
        _two_hop_join(task, graph),
    )
    tie_breaks = 1e-9 * task.train.mean(axis=0)
    return {name: scores + tie_breaks for name, scores in zip(BASELINES, evidence, strict=True)}


def _neighbour_copy(task: ClassTask, graph: Graph, export: Export) -> np.ndarray:
    """The classes of the frames before and after, nearer frames outweighing further ones."""
    scores = np.zeros(task.train.shape)
    scene_iris = graph.node_index[task.scenes]
    for tables in export.tables.values():
        frames = tables.frames.sort_values(["sequence", "frame_index"])
        rows, sequences = scene_iris.get_indexer(frames["iri"]), pd.factorize(frames["sequence"])[0]
        for gap in range(1, _NEIGHBOURS_EACH_WAY + 1):
            paired = (sequences[gap:] == sequences[:-gap]) & (rows[gap:] >= 0) & (rows[:-gap] >= 0)
            earlier, later = rows[:-gap][paired], rows[gap:][paired]
            scores[earlier] += task.train[later] / 3**gap
            scores[later] += task.train[earlier] / 3**gap
    return scores


def _two_hop_join(task: ClassTask, graph: Graph) -> np.ndarray:
    """1 where a scene includes an entity of the class, the path from which the held-out triple was made."""

    def links(relation: int) -> sparse.csr_array:
        heads, _, tails = graph.train[graph.train[:, 1] == relation].T
        return sparse.csr_array((np.ones(len(heads)), (heads, tails)), shape=(graph.node_count,) * 2)

    includes, types = map(links, graph.relations.get_indexer([INCLUDES, TYPE]))
    return (includes[task.scenes] @ types[:, task.classes]).sign().toarray()
