"""What the paper's model and its baselines share: how they are trained, and how they predict."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from learning.folds import grouped_folds
from scenedata.indoor import PREDICATES
from scenedata.report import log
from scenegraph.data.model_output import ModelOutput
from scenegraph.data.scenes import Scenes
from scenegraph.models.base import ModelInfo
from scenegraph.models.paper.encoders import ENCODERS, PointEncoder
from scenegraph.models.paper.networks import PaperNetwork, PassOutput
from scenegraph.models.paper.pretraining import pretrain_encoder
from scenegraph.models.trained import TrainedModel
from scenegraph.neural.batches import graphs_of, ordered_batches
from scenegraph.neural.trainer import Trainer
from scenegraph.prior.autoencoder import Prior
from scenegraph.recall import score
from scenegraph.settings import Task

ROOMS_PER_HELD_OUT_ROOM = 10


class PaperModel(TrainedModel):
    """An encoder of labels, boxes or points, under the network that a subclass names."""

    network: PaperNetwork
    network_class: ClassVar[type[PaperNetwork]]

    @classmethod
    def build_network(cls, info: ModelInfo) -> PaperNetwork:
        classes = len(info.classes)
        return cls.network_class(info.settings, classes, ENCODERS[info.input](info.settings, classes))

    @classmethod
    def fit(cls, info: ModelInfo, scenes: Scenes, prior: Prior | None, trainer: Trainer) -> Self:
        network, classes = cls.build_network(info), list(scenes.classes)
        network.object_alpha = _inverse_frequency(scenes.class_indices(classes), len(classes))
        rarity = _inverse_frequency(scenes.triplets[:, 1], len(PREDICATES), info.settings.rarity_power)
        network.predicate_alpha[1:] = rarity
        trained_info = cls(info, network).learn(scenes, prior, trainer)
        return cls(trained_info, network.cpu())

    def learn(self, scenes: Scenes, prior: Prior | None, trainer: Trainer) -> ModelInfo:
        """Train the network in place, and return ``info`` with the training curves and the kept epoch.

        One network learns both tasks: in each step, half of the sub-scenes are given their classes. A tenth
        of the rooms is held out to choose the epoch. Point encoders are trained first, then frozen.
        """
        info, network = self.info, self.network
        fitted, held_out = _hold_out(scenes, trainer.seed)
        identity = {
            "data": info.checksum,
            "preset": info.settings.preset,
            "input": info.input,
            "method": info.method,
            "classes": str(len(info.classes)),
            "prior": f"{prior.info.checksum}/{prior.info.seed}" if prior else "none",
        }
        if isinstance(network.encoder, PointEncoder):
            pretrain_encoder(network, network.encoder, fitted, trainer, identity)
        network.to(trainer.device)

        def loss_of(batch: Batch) -> Tensor:
            share_given = 1.0 if info.input == "labels" else 0.5
            given = (torch.rand(batch.num_graphs, device=trainer.device) < share_given)[batch.batch]
            return network.loss(network(batch, given), batch, given)

        validate = partial(self._recall, held_out, self.graphs(held_out)) if held_out else None
        graphs, schedule = self.graphs(fitted), info.settings.training
        curves, epoch = trainer.fit("model", network, loss_of, graphs, schedule, identity, validate)
        return replace(info, epoch=epoch, curves=curves)

    def graphs(self, scenes: Scenes, task: Task = "sgcls") -> list[Data]:
        """The graphs of ``scenes`` with the encoder's codes. Those for SGCls serve PredCls too."""
        classes = list(self.info.classes)
        needs_nodes = task == "sgcls" or -1 in scenes.class_indices(classes)
        codes = self.network.encoder.codes(scenes, classes, nodes=needs_nodes)
        return graphs_of(scenes, classes, **codes._asdict())

    def predict_pairs(self, scenes: Scenes, task: Task = "predcls") -> ModelOutput:
        unknown = scenes.objects["label"][scenes.class_indices(list(self.info.classes)) < 0].unique()
        if len(unknown):
            log.warning("Classes that the model does not know: %d (first: %r).", len(unknown), unknown[0])
        return self.predict_graphs(self.graphs(scenes, task), task)

    def predict_graphs(self, graphs: list[Data], task: Task) -> ModelOutput:
        """:meth:`predict_pairs`, for what :meth:`graphs` returned."""
        batches = [
            (last.predicates[:, 1:].cpu(), last.objects.cpu()) for *_, last in self.passes(graphs, task)
        ]
        predicates, objects = (torch.cat(part).exp().numpy() for part in zip(*batches, strict=True))
        return ModelOutput(predicates, objects if task == "sgcls" else None, tuple(self.info.classes))

    @torch.no_grad()
    def passes(self, graphs: list[Data], task: Task) -> Iterator[list[PassOutput]]:
        """The output of each of the network's passes, batch by batch."""
        for batch in ordered_batches(graphs, self.network.object_alpha.device):
            yield self.network(batch, torch.full_like(batch.y, task == "predcls", dtype=torch.bool))

    def _recall(self, scenes: Scenes, graphs: list[Data]) -> float:
        """The score that chooses the epoch: the mean of strict R@50 and mR@50 over the model's tasks."""
        tasks: list[Task] = ["predcls"] if self.info.input == "labels" else ["predcls", "sgcls"]
        recalls = [score(scenes, self.predict_graphs(graphs, task), "strict", ks=[50]) for task in tasks]
        return float(np.mean([(result.recall, result.mean_recall) for result in recalls]))


def _inverse_frequency(class_of: np.ndarray, classes: int, power: float = 1.0) -> Tensor:
    """Alpha of equation 10 for each class, normalised to a mean of 1 over the training examples."""
    examples = torch.tensor(class_of)
    inverse = examples.bincount(minlength=classes).clamp(min=1).float() ** -power
    return inverse / inverse[examples].mean()


def _hold_out(scenes: Scenes, seed: int) -> tuple[Scenes, Scenes | None]:
    """The sub-scenes to fit, and those that choose the epoch if there are rooms to spare."""
    if len(scenes.rooms) >= ROOMS_PER_HELD_OUT_ROOM:
        held = grouped_folds(scenes.objects["room"], ROOMS_PER_HELD_OUT_ROOM, seed) == 0
        if len(scenes.where(held).triplets):
            return scenes.where(~held), scenes.where(held)
    log.info("Too few rooms to hold any out; the last epoch is kept.")
    return scenes, None
