"""HolE (Nickel et al., 2016) in its complex form (Hayashi and Shimbo, 2017), which needs no FFT."""

import torch
from torch import Tensor

from embeddings.interactions.base import Chunks, Interaction, LossSlopes, Scratch


class HolE(Interaction):
    """(2 / dim) Re sum(head * relation * conj(tail)), over ``dim`` complex numbers.

    A vector holds real and imaginary parts in turn, so Re sum(a * conj(b)) is a plain dot product.
    """

    def __init__(self, dim: int) -> None:
        super().__init__(2 * dim)
        self.scale = 2 / dim

    def forward(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
        return self.scale * (_complex(heads) * _complex(relations) * _complex(tails).conj()).real.sum(-1)

    def score_candidates(
        self, anchors: Tensor, relations: Tensor, candidates: Tensor, direction: int
    ) -> Tensor:
        rotations = _complex(relations) if direction == 1 else _complex(relations).conj()
        return torch.view_as_real(_complex(anchors) * rotations * self.scale).flatten(-2) @ candidates.T

    def backpropagate_(self, chunks: Chunks, loss_slopes: LossSlopes, scratch: Scratch) -> None:
        anchors, targets, negatives, relations, directions = chunks
        # Going from tail to head conjugates the relation.
        relations.mul_(self.scale)[..., 1::2].mul_(directions)
        queries, work = scratch.take("work", anchors, 2, *anchors.shape)
        complex_anchors, complex_relations = _complex(anchors), _complex(relations)
        torch.mul(complex_anchors, complex_relations, out=_complex(queries))
        true_scores = torch.mul(queries, targets, out=work).sum(-1)
        slopes = loss_slopes(torch.cat([true_scores[:, None], negatives @ queries.mT], 1))
        true_slopes, false_slopes = slopes[:, 0, :, None], slopes[:, 1:].contiguous()

        by_queries = _complex(torch.mul(targets, true_slopes, out=work).baddbmm_(false_slopes.mT, negatives))
        torch.bmm(false_slopes, queries, out=negatives)
        torch.mul(queries, true_slopes, out=targets)
        torch.mul(complex_anchors.conj_physical_(), by_queries, out=_complex(queries))
        torch.mul(by_queries, complex_relations.conj_physical_(), out=complex_anchors)
        torch.sum(queries, 1, keepdim=True, out=relations)
        relations.mul_(self.scale)[..., 1::2].mul_(directions)

    def floats_per_triple(self, negatives: int) -> int:
        return 4 * self.width + 3 * negatives


def _complex(vectors: Tensor) -> Tensor:
    return torch.view_as_complex(vectors.unflatten(-1, (-1, 2)))
