"""The interface of an embedding model, and its implementation for TransE, HolE and ConvKB."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Protocol

import torch
from torch import Tensor

from embeddings.adam import RowAdam
from embeddings.batches import Batch
from embeddings.interactions import INTERACTIONS, Chunks
from embeddings.interactions.base import Scratch
from embeddings.settings import Settings
from learning.checkpoints import Stateful
from learning.process_group import ProcessGroup

# A block's working memory: within a CPU's last cache, and a small part of a GPU's memory.
_BLOCK_FLOATS = {"cpu": 2**22, "cuda": 2**27}


class Stepper(Protocol):
    """A model's optimisation step: it computes a batch's gradients and applies them."""

    optimisers: Mapping[str, Stateful]

    def __call__(self, batch: Batch, rate: float) -> Tensor:
        """Take one step, and return this process's part of the mean loss, still on the device."""


class Embedding(torch.nn.Module, ABC):
    """An embedding of one graph. Nodes and relations are given by their ids, as tensors on its device."""

    @property
    def device(self) -> torch.device:
        """The device that holds the weights."""
        return next(self.parameters()).device

    @abstractmethod
    def score_triples(self, triples: Tensor) -> Tensor:
        """Score (n, 3) heads, relations and tails, giving (n,). Higher is more plausible."""

    @abstractmethod
    def score_candidates(
        self, anchors: Tensor, relations: Tensor, candidates: Tensor, direction: int = 1
    ) -> Tensor:
        """Score (n,) anchors and relations against (m,) tails, or heads if ``direction`` is -1: (n, m)."""

    @abstractmethod
    def node_vectors(self) -> Tensor:
        """The nodes' vectors as (nodes, width) reals."""

    @abstractmethod
    def relation_vectors(self) -> Tensor:
        """The relations' vectors as (relations, width) reals."""

    @abstractmethod
    def stepper(self, processes: ProcessGroup | None = None) -> Stepper:
        """Create this model's optimisers, and the step that uses them."""


class TableEmbedding(Embedding):
    """TransE, HolE or ConvKB: one table of the nodes' and then the relations' vectors, and an interaction."""

    table: Tensor

    def __init__(self, settings: Settings, nodes: int, relations: int) -> None:
        super().__init__()
        self.nodes, self.max_norm = nodes, settings.max_norm
        self.interaction = INTERACTIONS[settings.model](settings.dim)
        width = self.interaction.width
        self.table = torch.nn.Parameter(torch.empty(nodes + relations, width))
        self.requires_grad_(False)
        for vectors in (self.node_vectors(), self.relation_vectors()):
            vectors.normal_(std=settings.initial_std or (2 / (len(vectors) + width)) ** 0.5)

    def score_triples(self, triples: Tensor) -> Tensor:
        size = max(_BLOCK_FLOATS[self.device.type] // self.interaction.floats_per_triple(1), 1)
        offsets = triples.new_tensor([0, self.nodes, 0])
        blocks = triples.split(size)
        return torch.cat([self.interaction(*self.table[(block + offsets).T]) for block in blocks])

    def score_candidates(
        self, anchors: Tensor, relations: Tensor, candidates: Tensor, direction: int = 1
    ) -> Tensor:
        rows = partial(self.table.index_select, 0)
        return self.interaction.score_candidates(
            rows(anchors), rows(relations + self.nodes), rows(candidates), direction
        )

    def score_vectors(self, heads: Tensor, relation: int, tails: Tensor) -> Tensor:
        """Score (n, width) head vectors, in the table or not, against (m,) tail ids, giving (n, m).

        Gradients reach ``heads`` alone, so a new node can be fitted against the frozen model.
        """
        relations = self.relation_vectors()[relation].expand_as(heads)
        return self.interaction.score_candidates(heads, relations, self.table[tails], 1)

    def node_vectors(self) -> Tensor:
        return self.table[: self.nodes]

    def relation_vectors(self) -> Tensor:
        return self.table[self.nodes :]

    def stepper(self, processes: ProcessGroup | None = None) -> Stepper:
        return _TableStepper(self, processes or ProcessGroup())


class _TableStepper:
    """A step that gathers a batch's vectors, overwrites them with gradients, and gives those to Adam."""

    def __init__(self, model: TableEmbedding, processes: ProcessGroup) -> None:
        self.model, self.processes = model, processes
        self.scratch = Scratch()
        max_norms = None
        if model.max_norm:
            max_norms = torch.full_like(model.table[:, :1], torch.inf)
            max_norms[: model.nodes] = model.max_norm
        self.rows = RowAdam(model.table.data, max_norms)
        weights = list(model.interaction.parameters())
        self.dense = torch.optim.Adam(weights, fused=True) if weights else None
        dense = {"dense": self.dense} if self.dense else {}
        self.optimisers: Mapping[str, Stateful] = {"rows": self.rows, **dense}

    def __call__(self, batch: Batch, rate: float) -> Tensor:
        processes, (chunks, triples) = self.processes, batch.anchors.shape
        shard, fraction = processes.shard(chunks)
        ids, gradients, loss = self.gradients(batch.chunks(shard))
        if not fraction:
            gradients.zero_()
        max_rows = -(-chunks // processes.size) * (2 * triples + batch.negatives.shape[1] + 1)
        self.rows.step(*processes.all_gather_rows(ids, gradients, max_rows), rate)
        if self.dense:
            processes.sum_gradients(self.model.interaction.parameters(), float(fraction > 0))
            self.dense.param_groups[0]["lr"] = rate
            self.dense.step()
            self.dense.zero_grad()
        return loss * fraction

    def gradients(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The ids of the rows used, the gradient of the summed multiclass NLL by each, and the mean loss."""
        table, interaction = self.model.table, self.model.interaction
        parts = [batch.anchors, batch.targets, batch.negatives, batch.relations + self.model.nodes]
        ids = torch.cat([part.view(-1) for part in parts])
        vectors = self.scratch.take("vectors", table, len(ids), interaction.width)
        torch.index_select(table, 0, ids, out=vectors)
        (c, n), k = batch.anchors.shape, batch.negatives.shape[1]
        fields = [part.view(c, -1, interaction.width) for part in vectors.split([c * n, c * n, c * k, c])]
        fields.append(1 - 2 * batch.from_tails[:, None].to(table.dtype))
        true_shares = []

        def loss_slopes(scores: Tensor) -> Tensor:
            """The derivative of the NLL: the softmax, less 1 at the true triple."""
            shares = scores.softmax(1)
            true_shares.append(shares[:, 0].clone())
            shares[:, 0].sub_(1)
            return shares

        blocks = -(-c * n * interaction.floats_per_triple(k) // _BLOCK_FLOATS[table.device.type])
        for block in map(Chunks, *(field.tensor_split(min(blocks, c)) for field in fields)):
            interaction.backpropagate_(block, loss_slopes, self.scratch)
        return ids, vectors, -torch.cat(true_shares).clamp_(min=1e-30).log_().mean()
