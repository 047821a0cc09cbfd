"""The validation score, which decides early stopping and the epoch whose weights are kept."""

import math

import numpy as np
import torch

from embeddings.graph import Triples
from embeddings.model import Embedding
from embeddings.ranking import RankingTask, id_tensor

_MAX_CLASS_TRIPLES = 20_000
_MAX_TRIPLES = 1_000
_SAMPLED_NODES = 500
# Scoring this many pairs takes about a tenth of the time that training on one triple does.
_PAIRS_PER_TRAINING_TRIPLE = 2
_MAX_EPOCHS_BETWEEN = 3


class Validation:
    """Filtered MRR of the validation triples, at a cost that does not grow with the graph.

    On a scene graph it ranks the classes of scenes. On any other it ranks both ends of a sample of
    triples, among all nodes if they are few and else among those ends and a fixed sample of nodes.
    The facts of all three parts are filtered out. ``epochs_between`` is how often it is worth computing.
    """

    def __init__(self, graph: Triples, device: torch.device) -> None:
        random, known = np.random.default_rng(0), graph.facts()
        valid = graph.valid[graph.valid[:, 1] == graph.class_relation]
        if len(valid):
            valid, directions = random.permutation(valid)[:_MAX_CLASS_TRIPLES], [1]
            known = known[known[:, 1] == graph.class_relation]
            candidates = np.unique(known[:, 2])
            self.name, self.epochs_between = "validation MRR over classes", 1
        else:
            valid, directions = random.permutation(graph.valid)[:_MAX_TRIPLES], [1, -1]
            candidates = np.union1d(valid[:, ::2], random.permutation(graph.node_count)[:_SAMPLED_NODES])
            known = known[np.isin(known[:, ::2], candidates).all(axis=1)]
            sampled = f" among {len(candidates):,} nodes" if len(candidates) < graph.node_count else ""
            epochs = 2 * len(valid) * len(candidates) / (_PAIRS_PER_TRAINING_TRIPLE * len(graph.train))
            self.name = f"validation MRR{sampled}"
            self.epochs_between = min(math.ceil(epochs), _MAX_EPOCHS_BETWEEN)
        tests, rivals, facts = (id_tensor(ids, device) for ids in (valid, candidates, known))
        self.tasks = [RankingTask(tests, rivals, facts, direction) for direction in directions]

    def score(self, model: Embedding) -> float:
        """The model's MRR."""
        return torch.cat([task.ranks(model) for task in self.tasks]).double().reciprocal().mean().item()
