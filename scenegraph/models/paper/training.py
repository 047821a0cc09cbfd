"""From sub-scenes to a trained model: pre-train the point encoders, freeze them, train the rest."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch

from learning.device import seed_torch
from learning.folds import grouped_folds
from scenedata.errors import UserError
from scenedata.indoor import PREDICATES
from scenedata.report import log
from scenegraph.data.scenes import Scenes
from scenegraph.models.base import ModelInfo
from scenegraph.models.paper.encoders import PointEncoder, scene_boxes
from scenegraph.models.paper.model import Model, build_network
from scenegraph.models.paper.networks import CountNetwork, KnowledgeNetwork, Network
from scenegraph.models.paper.pointnet import turned_at_random
from scenegraph.neural.batches import graphs_of
from scenegraph.neural.trainer import Trainer
from scenegraph.prior.autoencoder import Prior, standardised
from scenegraph.recall import score
from scenegraph.settings import Input, Method, Settings, Task

ROOMS_PER_HELD_OUT_ROOM = 10


def train_model(
    scenes: Scenes,
    method: Method,
    input: Input,
    settings: Settings,
    trainer: Trainer,
    prior: Prior | None = None,
) -> Model:
    """Train on ``scenes``, whose objects must all have ``input``. The method ``knowledge`` needs ``prior``.

    One model learns both tasks: in each step, half of the sub-scenes are given their classes. A tenth of
    the rooms is held out to choose the epoch, by the rule ``strict``.
    """
    if not len(scenes.triplets):
        raise UserError("The training sub-scenes have no triplets to learn from.")
    seed_torch(trainer.seed)
    rooms = sorted({*scenes.rooms, *(prior.info.rooms if prior else ())})
    info = ModelInfo(
        method, input, settings, scenes.classes, rooms, len(scenes), scenes.checksum, trainer.seed
    )
    network = build_network(info)
    model, classes = Model(info, network), list(scenes.classes)
    class_of = torch.tensor(scenes.class_indices(classes))
    network.object_alpha = _inverse_frequency(class_of, len(classes))
    predicate_of = torch.tensor(scenes.triplets[:, 1])
    network.predicate_alpha[1:] = _inverse_frequency(predicate_of, len(PREDICATES), settings.rarity_power)
    if isinstance(network, CountNetwork):
        network.count(
            class_of[scenes.pairs], torch.tensor(scenes.truth), over_meetings=method == "label-pairs"
        )
        if input == "labels":
            return model
    if isinstance(network, KnowledgeNetwork):
        _take_prototypes(network, classes, prior)

    fitted, held_out = _hold_out(scenes, trainer.seed)
    identity = {"data": info.checksum, "preset": settings.preset, "input": input, "method": method}
    identity |= {
        "classes": str(len(classes)),
        "prior": f"{prior.info.checksum}/{prior.info.seed}" if prior else "none",
    }
    if isinstance(network.encoder, PointEncoder):
        _pretrain(network, network.encoder, fitted, trainer, identity)
    network.to(trainer.device)

    def loss_of(batch: Batch) -> Tensor:
        share_given = 1.0 if input == "labels" else 0.5
        given = (torch.rand(batch.num_graphs, device=trainer.device) < share_given)[batch.batch]
        return network.loss(network(batch, given), batch, given)

    validate = _validation(model, held_out) if held_out else None
    curves, epoch = trainer.fit(
        "model", network, loss_of, model.graphs(fitted), settings.training, identity, validate
    )
    return Model(replace(info, epoch=epoch, curves=curves), network.cpu())


def share_of_rooms(scenes: Scenes, fraction: float, seed: int) -> Scenes:
    """A random ``fraction`` of the rooms, at least one. For one seed, the shares are nested."""
    if not 0 < fraction <= 1:
        raise UserError(
            "--fraction must be above 0 and at most 1. For no perception at all, use --input labels."
        )
    rooms = np.random.default_rng(seed).permutation(scenes.rooms)
    return scenes.in_rooms(rooms[: max(round(fraction * len(rooms)), 1)].tolist())


def _inverse_frequency(class_of: Tensor, classes: int, power: float = 1.0) -> Tensor:
    """Alpha of equation 10 for each class, normalised to a mean of 1 over the training examples."""
    inverse = class_of.bincount(minlength=classes).clamp(min=1).float() ** -power
    return inverse / inverse[class_of].mean()


@torch.no_grad()
def _take_prototypes(network: KnowledgeNetwork, classes: list[str], prior: Prior | None) -> None:
    if prior is None:
        raise UserError("The method knowledge needs a prior.")
    prior.copy_prototypes(network.object_prototypes, classes)
    network.predicate_prototypes.copy_(standardised(prior.network.predicate_prototypes))


def _hold_out(scenes: Scenes, seed: int) -> tuple[Scenes, Scenes | None]:
    """The sub-scenes to fit, and those that choose the epoch if there are rooms to spare."""
    if len(scenes.rooms) >= ROOMS_PER_HELD_OUT_ROOM:
        held = grouped_folds(scenes.objects["room"], ROOMS_PER_HELD_OUT_ROOM, seed) == 0
        if len(scenes.where(held).triplets):
            return scenes.where(~held), scenes.where(held)
    log.info("Too few rooms to hold any out; the last epoch is kept.")
    return scenes, None


def _validation(model: Model, held_out: Scenes) -> Callable[[], float]:
    graphs = model.graphs(held_out)
    tasks: list[Task] = ["predcls"] if model.info.input == "labels" else ["predcls", "sgcls"]

    def validate() -> float:
        recalls = [score(held_out, model.predict_graphs(graphs, task), "strict", ks=[50]) for task in tasks]
        return float(np.mean([(result.recall, result.mean_recall) for result in recalls]))

    return validate


def _pretrain(
    network: Network, encoder: PointEncoder, scenes: Scenes, trainer: Trainer, identity: dict[str, Any]
) -> None:
    """Teach one PointNet classes and the other predicates, through throw-away heads, then freeze both.

    They share no weight, so one loop trains them separately. Only the object branch is turned at
    random: left and front are directions in the room.
    """
    classes = list(scenes.classes)
    learner = Network(network.settings, len(classes), encoder)
    learner.object_alpha = network.object_alpha
    clouds, cloud = encoder.sampled(scenes)

    def loss_of(batch: Batch) -> Tensor:
        points = clouds[batch.cloud.cpu()].to(trainer.device)
        edge_code = encoder.edge_code(
            points, *scene_boxes(points.amin(dim=1), points.amax(dim=1), batch.batch)
        )
        features = encoder(encoder.node_code(turned_at_random(points)), edge_code, batch.edge_index)
        return learner.loss([learner.classify(*features)], batch, torch.zeros_like(batch.y, dtype=torch.bool))

    graphs = graphs_of(scenes, classes, cloud=cloud)
    trainer.fit("encoders", learner, loss_of, graphs, network.settings.pretraining, identity)
    encoder.requires_grad_(False)
