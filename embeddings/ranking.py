"""Filtered ranking, the standard evaluation of link prediction. Ties count against the model."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from embeddings.model import Embedding

HITS_AT = (1, 3, 10)
_BLOCK_SCORES = {"cpu": 2**22, "cuda": 2**26}
_MIN_BLOCK_QUERIES = 32


class RankingTask:
    """Rank one end of each of (n, 3) ``triples`` among sorted (m,) ``candidates``, which hold those ends.

    The end is the tail, or the head if ``direction`` is -1. The other end is called the anchor.
    A candidate that would make another of the (any, 3) ``known`` triples is filtered out.
    All three tensors are on the model's device.
    """

    def __init__(self, triples: Tensor, candidates: Tensor, known: Tensor, direction: int = 1) -> None:
        if direction == -1:
            triples, known = triples.flip(1), known.flip(1)
        self.anchors, self.relations, targets = triples.T.contiguous()
        self.candidates, self.direction = candidates, direction
        self.columns = torch.searchsorted(candidates, targets)
        self.known = KnownLinks(known[torch.isin(known[:, 1], self.relations.unique())], candidates)

    @torch.no_grad()
    def ranks(self, model: Embedding) -> Tensor:
        """(n,) ranks from 1. A candidate with an equal score, or a NaN, ranks ahead of the true end."""
        ranks = []
        for block in query_blocks(len(self.anchors), self.candidates):
            anchors, relations = self.anchors[block], self.relations[block]
            columns = self.columns[block, None]
            scores = model.score_candidates(anchors, relations, self.candidates, self.direction)
            beaten = scores < scores.gather(1, columns)
            beaten[self.known.cells(anchors, relations)] = True
            ranks.append(1 + len(self.candidates) - beaten.scatter_(1, columns, True).sum(1))
        return torch.cat(ranks)


class KnownLinks:
    """An index of which of the sorted ``candidates`` complete a known triple, by anchor and relation."""

    def __init__(self, triples: Tensor, candidates: Tensor) -> None:
        columns = torch.searchsorted(candidates, triples[:, 2].contiguous()).clamp_(max=len(candidates) - 1)
        among = candidates[columns] == triples[:, 2]
        self.keys, order = (triples[among, 1] << 32 | triples[among, 0]).sort()
        self.columns = columns[among][order]

    def cells(self, anchors: Tensor, relations: Tensor) -> tuple[Tensor, Tensor]:
        """The rows and columns of the known triples in the (anchors, candidates) table of scores."""
        keys = relations << 32 | anchors
        starts = torch.searchsorted(self.keys, keys)
        counts = torch.searchsorted(self.keys, keys, right=True) - starts
        rows = torch.repeat_interleave(counts)
        offsets = starts - (counts.cumsum(0) - counts)
        return rows, self.columns[torch.arange(len(rows), device=rows.device) + offsets[rows]]


def rank_both_ends(model: Embedding, triples: np.ndarray, known: np.ndarray, nodes: int) -> np.ndarray:
    """The filtered ranks among all nodes of the tails of (n, 3) ``triples``, and then of their heads."""
    tests, rivals, facts = (id_tensor(ids, model.device) for ids in (triples, np.arange(nodes), known))
    return torch.cat([RankingTask(tests, rivals, facts, way).ranks(model) for way in (1, -1)]).cpu().numpy()


def id_tensor(ids: np.ndarray, device: torch.device) -> Tensor:
    """A copy of ``ids`` as 64-bit integers on a device."""
    return torch.tensor(ids, dtype=torch.int64, device=device)


def query_blocks(queries: int, candidates: Tensor) -> Iterator[slice]:
    """Cut queries into blocks whose scores against ``candidates`` take bounded memory."""
    size = max(_BLOCK_SCORES[candidates.device.type] // len(candidates), _MIN_BLOCK_QUERIES)
    return (slice(start, start + size) for start in range(0, queries, size))


def rank_metrics(ranks: np.ndarray) -> dict[str, float]:
    """``mrr`` and ``hits@1``, ``hits@3`` and ``hits@10`` of ranks that start at 1."""
    return {"mrr": float((1 / ranks).mean())} | {f"hits@{k}": float((ranks <= k).mean()) for k in HITS_AT}
