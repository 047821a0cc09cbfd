"""The paper's meta-embedding: a prototype vector for each class and predicate, learned from labels alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from learning.device import seed_torch
from scenedata.errors import UserError
from scenedata.files import user_path
from scenedata.report import listing, log
from scenegraph.data.scenes import Scenes
from scenegraph.neural import weights
from scenegraph.neural.batches import graphs_of, ordered_batches
from scenegraph.neural.layers import EDGE_CLASSES, focal_loss, mlp, one_hot
from scenegraph.neural.message_passing import GraphNetwork
from scenegraph.neural.trainer import Trainer
from scenegraph.prior.counts import PairCounts
from scenegraph.settings import PRIOR_KIND, Settings


@dataclass(frozen=True)
class PriorInfo:
    """What a prior was learned from."""

    settings: Settings
    classes: dict[str, str]
    rooms: list[str]
    scenes: int
    triplets: int
    checksum: str
    seed: int
    licence: str = ""


class AutoEncoder(nn.Module):
    """The paper's Figure 2: a graph auto-encoder that reconstructs a scene's classes and predicates."""

    def __init__(self, info: PriorInfo) -> None:
        super().__init__()
        settings, width, classes = info.settings, info.settings.width, len(info.classes)
        self.object_lift = mlp(classes, *settings.object_lift, width)
        self.predicate_lift = mlp(EDGE_CLASSES, *settings.predicate_lift, width)
        self.graph = GraphNetwork(width, settings.layers)
        self.object_head = mlp(width, *settings.object_head, classes)
        self.predicate_head = mlp(width, *settings.predicate_head, EDGE_CLASSES)
        self.object_prototypes = nn.Parameter(nn.init.xavier_normal_(torch.empty(classes, width)))
        self.predicate_prototypes = nn.Parameter(nn.init.xavier_normal_(torch.empty(EDGE_CLASSES, width)))
        self.counts = PairCounts(classes)
        self.summed_mass = settings.summed_mass

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The latent states of the nodes (n, width) and the edges (m, width)."""
        nodes = self.object_lift(one_hot(batch.y, len(self.object_prototypes)).float())
        return self.graph(nodes, self.predicate_lift(batch.predicates.float()), batch.edge_index)

    def loss(self, batch: Batch) -> Tensor:
        """Equation 12, with mean distances. A pair is drawn to the sum of its predicates' prototypes."""
        nodes, edges = self(batch)
        total = nodes.new_zeros(())
        for latent, truth, head, prototypes in (
            (nodes, one_hot(batch.y, len(self.object_prototypes)), self.object_head, self.object_prototypes),
            (edges, batch.predicates, self.predicate_head, self.predicate_prototypes),
        ):
            alpha = latent.new_ones(len(prototypes))
            focal = focal_loss(head(latent).log_softmax(dim=1), truth, alpha, summed_mass=self.summed_mass)
            total = total + focal + (latent - truth.float() @ prototypes).norm(dim=1).mean()
        return total


@dataclass(frozen=True)
class Prior:
    """A trained auto-encoder, whose prototypes models take, and the counts behind ``suggest``."""

    info: PriorInfo
    network: AutoEncoder

    @property
    def pair_counts(self) -> PairCounts:
        """The counts by pair of classes that ``suggest`` reads."""
        return self.network.counts

    def save(self, path: Path | str) -> None:
        """Write the prior's folder."""
        weights.save(user_path(path), PRIOR_KIND, self.info, self.network)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read a prior's folder."""
        return cls(*weights.load(user_path(path), PRIOR_KIND, PriorInfo, AutoEncoder))

    @torch.no_grad()
    def copy_prototypes(self, target: Tensor, classes: list[str]) -> None:
        """Write the prototypes of ``classes`` into the rows of ``target`` (classes, width)."""
        if self.info.settings.width != target.shape[1]:
            raise UserError(
                f"The prior has width {self.info.settings.width} (the preset {self.info.settings.preset}) "
                f"and the model {target.shape[1]}; give both the same preset."
            )
        learned = dict(zip(self.info.classes, standardised(self.network.object_prototypes), strict=True))
        if absent := [name for name in classes if name not in learned]:
            log.warning("Classes that the prior lacks get random prototypes: %s.", listing(absent, 3))
        for row, name in zip(target, classes, strict=True):
            row.copy_(learned.get(name, row))

    @torch.no_grad()
    def object_latents(self, scenes: Scenes) -> Tensor:
        """(n, width): the graph encoder's output for each object."""
        batches = ordered_batches(graphs_of(scenes, list(self.info.classes)), torch.device("cpu"))
        return torch.cat([self.network(batch)[0] for batch in batches])

    def nearest_prototype_share(self, scenes: Scenes) -> float:
        """The share of objects that lie nearer to their own class's prototype than to any other."""
        prototypes = self.network.object_prototypes.detach()
        nearest = torch.cdist(self.object_latents(scenes), prototypes).argmin(dim=1)
        return float((nearest.numpy() == scenes.class_indices(list(self.info.classes))).mean())


def standardised(prototypes: Tensor) -> Tensor:
    """Prototypes at zero mean and unit variance, like a network's states. The distance loss shrinks them."""
    centred = prototypes - prototypes.mean(dim=0)
    return centred / centred.std().clamp(min=1e-6)


def learn_prior(scenes: Scenes, settings: Settings, trainer: Trainer) -> Prior:
    """Train the auto-encoder on the labels and triplets of ``scenes``."""
    if not len(scenes.triplets):
        raise UserError("The training sub-scenes have no triplets to learn a prior from.")
    seed_torch(trainer.seed, trainer.device)
    classes, triplets = list(scenes.classes), len(scenes.triplets)
    info = PriorInfo(
        settings,
        scenes.classes,
        scenes.rooms,
        len(scenes),
        triplets,
        scenes.checksum,
        trainer.seed,
        scenes.licence,
    )
    network = AutoEncoder(info)
    network.counts.add(scenes, classes)
    identity = {"data": info.checksum, "preset": settings.preset, "classes": len(classes)}
    trainer.fit("prior", network, network.loss, graphs_of(scenes, classes), settings.prior, identity)
    return Prior(info, network.cpu())
