"""Mini-batches with negative sampling, made on the device with no DataLoader."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

_MAX_OWN_DENSITY = 0.5
_MIN_CHUNKS_PER_BATCH = 32
_MAX_PADDING = 0.05


class Batch(NamedTuple):
    """The ids of c chunks, each of n triples of one relation that share k negatives.

    ``interactions.Chunks`` holds their vectors, and explains anchors and targets.
    """

    anchors: Tensor
    """(c, n)"""
    targets: Tensor
    """(c, n)"""
    negatives: Tensor
    """(c, k)"""
    relations: Tensor
    """(c, 1)"""
    from_tails: Tensor
    """(c, 1): true where the anchors are tails, and so heads are corrupted."""

    def chunks(self, chosen: slice) -> "Batch":
        """The batch of the ``chosen`` chunks alone."""
        return Batch(*(part[chosen] for part in self))


class Batches:
    """Shuffles (n, 3) triples into chunks of one relation, and draws each chunk's side and negatives.

    A relation's last chunk is filled up with repeats of its other triples. Negatives come from all
    nodes. Such draws hardly ever tell a few classes apart, so ``own_share`` of the negatives come from the
    nodes that the relation has on that side, unless those are more than ``max_own_nodes``, or the
    relation holds between most of its heads and tails, so that such a negative would usually be true.
    """

    def __init__(
        self,
        triples: Tensor,
        nodes: int,
        batch_size: int,
        negatives: int,
        own_share: float,
        max_own_nodes: int,
        max_chunk_triples: int = 64,
    ) -> None:
        self.nodes, self.negatives = nodes, negatives
        self.own_negatives = int(negatives * own_share)
        self.relations, sizes = triples[:, 1].unique(return_counts=True)
        self.ends = triples[triples[:, 1].argsort(stable=True)][:, ::2].contiguous()
        self.sizes: list[int] = sizes.tolist()
        self.chunk_triples = _chunk_triples(sizes, min(batch_size, len(triples)), max_chunk_triples)
        chunks = -(-sizes // self.chunk_triples)
        self.chunk_relations = torch.repeat_interleave(chunks)  # as positions in self.relations
        self.steps = min(math.ceil(len(triples) / batch_size), len(self.chunk_relations))

        # The triple that each place of each chunk takes, once every relation's triples are shuffled.
        owners = self.chunk_relations.repeat_interleave(self.chunk_triples)
        first_places = _starts(chunks) * self.chunk_triples
        places = torch.arange(len(owners), device=owners.device) - first_places[owners]
        self.places = (_starts(sizes)[owners] + places % sizes[owners]).view(-1, self.chunk_triples)
        self.starts: list[int] = _starts(sizes).tolist()
        if self.own_negatives:
            # Pool 2r holds the distinct heads of relation r, and pool 2r + 1 its tails.
            pools = 2 * torch.repeat_interleave(sizes)[:, None] + torch.arange(2, device=owners.device)
            members = (pools * nodes + self.ends).unique()
            self.pool_nodes, self.pool_sizes = members % nodes, torch.bincount(members // nodes)
            pairs = self.pool_sizes.view(-1, 2).prod(dim=1)
            links = (self.ends[:, 0] * nodes + self.ends[:, 1]).split(self.sizes)
            is_sparse = sizes.new_tensor([len(each.unique()) for each in links]) <= _MAX_OWN_DENSITY * pairs
            self.is_pool_used = (self.pool_sizes <= max_own_nodes) & is_sparse.repeat_interleave(2)

    def __iter__(self) -> Iterator[Batch]:
        device, count = self.ends.device, len(self.chunk_relations)
        spans = zip(self.starts, self.sizes, strict=True)
        shuffled = torch.cat([torch.randperm(size, device=device) + start for start, size in spans])
        order = torch.randperm(count, device=device)
        relations = self.chunk_relations[order, None]
        from_tails = torch.rand(count, 1, device=device) < 0.5
        # In the flattened ends, triple i has its head at 2i and its tail at 2i + 1.
        anchor_places = 2 * shuffled.take(self.places.index_select(0, order)) + from_tails
        anchors, targets = self.ends.take(anchor_places), self.ends.take(anchor_places ^ 1)
        negatives = torch.randint(self.nodes, (count, self.negatives), device=device)
        if self.own_negatives:
            pools = 2 * relations + ~from_tails
            draws = torch.randint(2**62, (count, self.own_negatives), device=device) % self.pool_sizes[pools]
            own = self.pool_nodes[_starts(self.pool_sizes)[pools] + draws]
            anywhere = negatives[:, : self.own_negatives]
            anywhere.copy_(torch.where(self.is_pool_used[pools], own, anywhere))
        parts = (anchors, targets, negatives, self.relations[relations], from_tails)
        return map(Batch, *(part.tensor_split(self.steps) for part in parts))


def _chunk_triples(relation_sizes: Tensor, batch_size: int, size: int) -> int:
    """Halve a chunk's ``size`` until a batch holds many chunks, and filling them up adds few repeats."""
    while size > 1 and (
        size * _MIN_CHUNKS_PER_BATCH > batch_size
        or (-relation_sizes % size).sum() > _MAX_PADDING * relation_sizes.sum()
    ):
        size //= 2
    return size


def _starts(sizes: Tensor) -> Tensor:
    """The offset of each of several consecutive runs with these sizes."""
    return sizes.cumsum(0) - sizes
