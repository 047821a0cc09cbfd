"""An adapter that trains and ranks PyKEEN's models with this package's batches, loss and loop."""

import inspect
from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor

from embeddings.batches import Batch
from embeddings.graph import Triples
from embeddings.model import Embedding, Stepper
from embeddings.settings import OWN_MODELS, Settings
from learning.checkpoints import Stateful
from learning.process_group import ProcessGroup
from scenedata.errors import UserError, suggestion
from scenedata.extras import needing
from scenedata.options import option

with needing("pykeen"):
    from pykeen.models import ERModel, LiteralModel, Model, model_resolver
    from pykeen.models.inductive import InductiveERModel
    from pykeen.triples import CoreTriplesFactory
    from pykeen.utils import NoRandomSeedNecessary

_NEED_INVERSES = {"compgcn", "conve", "nodepiece"}
_BLOCK_FLOATS = 2**24


def model_names() -> list[str]:
    """The PyKEEN models that learn from triples alone."""
    return sorted(
        name
        for name, model in model_resolver.lookup_dict.items()
        if issubclass(model, ERModel) and not issubclass(model, LiteralModel | InductiveERModel)
    )


def build_model(settings: Settings, graph: Triples) -> Model:
    """The PyKEEN model that ``settings`` names, with its own initialisers, constraints and regularisers."""
    name = model_resolver.normalize(settings.model)
    if name not in model_names():
        raise UserError(
            f"Unknown model {settings.model!r}.{suggestion(settings.model, model_names())} "
            f"Use {', '.join(OWN_MODELS)}, or a PyKEEN model that needs only triples: "
            f"{', '.join(name for name in model_names() if name not in OWN_MODELS)}."
        )
    factory = CoreTriplesFactory(
        torch.as_tensor(graph.train).long(), graph.node_count, graph.relation_count, name in _NEED_INVERSES
    )
    model_class = model_resolver.lookup(name)
    options: dict[str, Any] = {"embedding_dim": settings.dim, "random_seed": NoRandomSeedNecessary}
    if "relation_dim" in inspect.signature(model_class).parameters:
        options["relation_dim"] = settings.dim
    try:
        return model_class(triples_factory=factory, **options)
    except (ValueError, AssertionError) as error:
        raise UserError(f"PyKEEN cannot build {name} with {option('dim', settings.dim)}: {error}") from None


class PykeenEmbedding(Embedding):
    """A PyKEEN model of dimension ``dim``, behind the ``Embedding`` interface."""

    def __init__(self, model: Model, dim: int) -> None:
        super().__init__()
        self.model = model
        # Some models hold a matrix for each pair that they score.
        self.block_pairs = max(_BLOCK_FLOATS // dim**2, 256)

    def train(self, mode: bool = True) -> Self:
        self.model.post_parameter_update()  # graph networks cache their vectors, which may now be stale
        return super().train(mode)

    def score_triples(self, triples: Tensor) -> Tensor:
        return torch.cat([self.model.predict_hrt(block)[:, 0] for block in triples.split(self.block_pairs)])

    def score_candidates(
        self, anchors: Tensor, relations: Tensor, candidates: Tensor, direction: int = 1
    ) -> Tensor:
        def score(queries: Tensor, ends: Tensor) -> Tensor:
            if direction == 1:
                return self.model.predict_t(queries, tails=ends)
            return self.model.predict_h(queries.flip(1), heads=ends)

        pairs = 16 * self.block_pairs
        blocks = torch.column_stack([anchors, relations]).split(max(pairs // len(candidates), 1))
        return torch.cat(
            [torch.cat([score(block, ends) for ends in candidates.split(pairs)], 1) for block in blocks]
        )

    def node_vectors(self) -> Tensor:
        return self._vectors(self.model.entity_representations)

    def relation_vectors(self) -> Tensor:
        stride = 2 if self.model.use_inverse_triples else 1  # PyKEEN puts each inverse after its relation
        return self._vectors(self.model.relation_representations)[::stride]

    def stepper(self, processes: ProcessGroup | None = None) -> Stepper:
        return _PykeenStepper(self.model, processes or ProcessGroup())

    @torch.no_grad()
    def _vectors(self, representations: Any) -> Tensor:
        """All of an item's representations side by side; a complex number is two reals."""
        parts = [representation(indices=None) for representation in representations]
        reals = [torch.view_as_real(part) if part.is_complex() else part for part in parts]
        if not reals:
            return torch.empty(self.model.num_relations, 0)
        return torch.column_stack([part.reshape(len(part), -1) for part in reals])


class _PykeenStepper:
    """A step by autograd and dense Adam, on the multiclass NLL plus the model's own regulariser."""

    def __init__(self, model: Model, processes: ProcessGroup) -> None:
        self.model, self.processes = model, processes
        self.adam = torch.optim.Adam(model.get_grad_params(), fused=True)
        self.optimisers: Mapping[str, Stateful] = {"dense": self.adam}

    def __call__(self, batch: Batch, rate: float) -> Tensor:
        shard, fraction = self.processes.shard(len(batch.anchors))
        batch = batch.chunks(shard)
        c, n = batch.anchors.shape
        ends = torch.cat([batch.targets[..., None], batch.negatives[:, None].expand(c, n, -1)], -1)
        columns = torch.broadcast_tensors(batch.anchors[..., None], batch.relations[..., None], ends)
        triples = torch.stack(columns, -1)
        if self.model.use_inverse_triples:
            triples[..., 1] = 2 * triples[..., 1] + batch.from_tails[..., None]
        else:
            triples = torch.where(batch.from_tails[..., None, None], triples.flip(-1), triples)
        loss = -self.model.score_hrt(triples.view(-1, 3)).view(c * n, -1).log_softmax(1)[:, 0].mean()
        self.adam.zero_grad()
        (loss + self.model.collect_regularization_term()).backward()
        self.processes.sum_gradients(self.model.get_grad_params(), fraction)
        self.adam.param_groups[0]["lr"] = rate
        self.adam.step()
        self.model.post_parameter_update()
        return loss.detach() * fraction
