"""ConvKB (Nguyen et al., 2018). A 3x1 filter is three multiplications, so no convolution is run."""

import torch
from torch import Tensor
from torch.nn.functional import dropout

from embeddings.interactions.base import Chunks, Interaction, LossSlopes, Scratch, sum_over_candidates

FILTERS = 32
_RANKING_FLOATS = 2**21


class ConvKB(Interaction):
    """The sum of dense[f, d] * relu(filters[f] . (head[d], relation[d], tail[d]) + biases[f]).

    In training, the triples of a chunk share one dropout mask, which can then be applied to ``dense``.
    A tap is one of a filter's three weights, and ``by_x`` is the gradient of the loss by ``x``.
    """

    def __init__(self, dim: int) -> None:
        super().__init__(dim)
        self.dropout_rate = 0.1
        self.filters = torch.nn.Parameter(torch.nn.init.trunc_normal_(torch.empty(FILTERS, 3)))
        self.biases = torch.nn.Parameter(torch.zeros(FILTERS, 1))
        self.dense = torch.nn.Parameter(torch.randn(FILTERS, dim) * (2 / (FILTERS * dim)) ** 0.5)

    def forward(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
        features = self._spread(heads, 0) + self._spread(relations, 1) + self._spread(tails, 2) + self.biases
        return features.relu().flatten(-2) @ self.dense.flatten()

    def score_candidates(
        self, anchors: Tensor, relations: Tensor, candidates: Tensor, direction: int
    ) -> Tensor:
        pairs = max(_RANKING_FLOATS * (64 if anchors.is_cuda else 1) // self.dense.numel(), 1)
        columns = min(len(candidates), round(pairs**0.5))
        rows = pairs // columns
        scores = anchors.new_empty(len(anchors), len(candidates))
        for row in range(0, len(anchors), rows):
            these = slice(row, row + rows)
            queries = self._spread(anchors[these], 1 - direction) + self._spread(relations[these], 1)
            queries = (queries + self.biases)[:, None]
            for column in range(0, len(candidates), columns):
                features = queries + self._spread(candidates[column : column + columns], 1 + direction)
                scores[these, column : column + columns] = features.relu_().flatten(-2) @ self.dense.flatten()
        return scores

    def backpropagate_(self, chunks: Chunks, loss_slopes: LossSlopes, scratch: Scratch) -> None:
        anchors, targets, negatives, relations, directions = chunks
        (c, n, width), k = anchors.shape, negatives.shape[1]
        from_heads = directions > 0
        head_taps, relation_taps, tail_taps = self.filters.split(1, dim=1)
        anchor_taps = torch.where(from_heads, head_taps, tail_taps)[:, None]  # (c, 1, filters, 1)
        target_taps = torch.where(from_heads, tail_taps, head_taps)[:, None]
        kept = dropout(anchors.new_ones(c, 1, FILTERS, width), self.dropout_rate)
        dense = kept * self.dense

        queries = scratch.take("queries", anchors, c, n, FILTERS, width)
        torch.addcmul(self._spread(relations, 1) + self.biases, anchor_taps, anchors[:, :, None], out=queries)
        features = scratch.take("features", anchors, c, 1 + k, n, FILTERS, width)
        torch.addcmul(queries, target_taps, targets[:, :, None], out=features[:, 0])
        torch.add(queries[:, None], (target_taps * negatives[:, :, None])[:, :, None], out=features[:, 1:])
        flat = features.relu_().view(c, -1, FILTERS * width)
        slopes = loss_slopes((dense.view(c, 1, -1) @ flat.mT).view(c, 1 + k, n))

        by_dense = ((slopes.view(c, 1, -1) @ flat).view_as(kept) * kept).sum((0, 1))
        active = features.sign_().flatten(-2)
        by_queries = sum_over_candidates(slopes, active).view_as(queries).mul_(dense)
        by_negatives = (slopes[:, :, None] @ active).view(c, 1 + k, FILTERS, width)[:, 1:] * dense
        by_targets = torch.mul(features[:, 0], dense, out=queries).mul_(slopes[:, 0, :, None, None])
        by_offsets = by_queries.sum(1, keepdim=True)
        by_anchor_taps = _unspread_(anchors, anchor_taps, by_queries)
        by_relation_taps = _unspread_(relations, relation_taps, by_offsets)
        by_target_taps = _unspread_(targets, target_taps, by_targets)
        by_target_taps += _unspread_(negatives, target_taps, by_negatives)
        by_taps = torch.cat([by_anchor_taps, by_relation_taps, by_target_taps], -1)
        _accumulate(self.filters, torch.where(from_heads, by_taps, by_taps.flip(-1)).sum(0))
        _accumulate(self.biases, by_offsets.sum((0, 1, 3))[:, None])
        _accumulate(self.dense, by_dense)

    def floats_per_triple(self, negatives: int) -> int:
        return (negatives + 3) * self.dense.numel()

    def _spread(self, vectors: Tensor, tap: int) -> Tensor:
        """What (..., width) vectors add to the (..., filters, width) features through one tap."""
        return self.filters[:, tap, None] * vectors[..., None, :]


def _unspread_(vectors: Tensor, taps: Tensor, by_features: Tensor) -> Tensor:
    """Overwrite (c, n, width) ``vectors`` with their gradient; return that of the (c, filters, 1) taps."""
    by_taps = (vectors[:, :, None] @ by_features.mT).sum(1).mT
    vectors.copy_((taps.mT @ by_features)[:, :, 0])
    return by_taps


def _accumulate(weights: Tensor, gradient: Tensor) -> None:
    weights.grad = gradient if weights.grad is None else weights.grad.add_(gradient)
