"""TransE (Bordes et al., 2013)."""

import torch
from torch import Tensor

from embeddings.interactions.base import Chunks, Interaction, LossSlopes, Scratch, sum_over_candidates


class TransE(Interaction):
    """Minus the L1 norm of head + relation - tail."""

    def forward(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
        return -(heads + relations - tails).abs().sum(-1)

    def score_candidates(
        self, anchors: Tensor, relations: Tensor, candidates: Tensor, direction: int
    ) -> Tensor:
        return -torch.cdist(anchors + direction * relations, candidates, p=1)

    def backpropagate_(self, chunks: Chunks, loss_slopes: LossSlopes, scratch: Scratch) -> None:
        anchors, targets, negatives, relations, directions = chunks
        (c, n, width), k = anchors.shape, negatives.shape[1]
        queries = anchors.add_(relations * directions)
        gaps = scratch.take("gaps", anchors, c, 1 + k, n, width)
        torch.sub(targets, queries, out=gaps[:, 0])
        torch.sub(negatives[:, :, None], queries[:, None], out=gaps[:, 1:])
        signs = torch.sign(gaps, out=scratch.take("signs", gaps, *gaps.shape))
        slopes = loss_slopes(gaps.abs_().sum(-1).neg_())

        anchors.copy_(sum_over_candidates(slopes, signs))
        torch.mul(anchors.sum(1, keepdim=True), directions, out=relations)
        slopes.neg_()
        torch.mul(signs[:, 0], slopes[:, 0, :, None], out=targets)
        negatives.copy_((slopes[:, :, None] @ signs)[:, 1:, 0])

    def floats_per_triple(self, negatives: int) -> int:
        return (2 * negatives + 5) * self.width
