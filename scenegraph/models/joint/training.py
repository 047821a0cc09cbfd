"""Training the default model: first on the sub-scenes that have only labels, then on those with geometry."""

from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric.data import Batch

from learning.curves import Curves
from learning.device import seed_torch
from scenedata.errors import UserError
from scenedata.report import log
from scenegraph.data.boxes import Boxes
from scenegraph.data.rooms import with_fitted_boxes
from scenegraph.data.scenes import Scenes
from scenegraph.models.base import ModelInfo
from scenegraph.models.joint.augmentation import rescanned, resized
from scenegraph.models.joint.features import OBJECT_FEATURES, object_features
from scenegraph.models.joint.model import Ensemble, JointModel, perceived
from scenegraph.models.joint.network import JointNetwork, View
from scenegraph.neural.batches import graphs_of
from scenegraph.neural.trainer import Trainer
from scenegraph.prior.autoencoder import Prior
from scenegraph.prior.counts import own_room_counts
from scenegraph.settings import Input, Schedule, Settings

_FIRST_READING_WEIGHT = 0.3
_LABEL_SMOOTHING = 0.05
_HIDDEN_LABELS = {0.0: 0.45, 0.3: 0.15, 1.0: 0.4}
"""The share of a sub-scene's labels to hide, and how often. One network thus learns both tasks."""
_HIDDEN_WITHOUT_GEOMETRY = {0.0: 0.6, 0.2: 0.4}
_POINTS_HIDDEN = 0.25


@dataclass
class JointTraining:
    """Trains models that share their settings. Folds whose first stage would be the same share that too."""

    input: Input
    settings: Settings
    trainer: Trainer
    _first_stages: dict[str, JointNetwork] = field(default_factory=dict)

    def train(self, scenes: Scenes, prior: Prior | None) -> JointModel:
        """Learn from all ``scenes``. The prior's prototypes are where the classes' vectors start."""
        if not len(scenes.triplets):
            raise UserError("The training sub-scenes have no triplets to learn from.")
        rooms = sorted({*scenes.rooms, *(prior.info.rooms if prior else ())})
        info = ModelInfo(
            "joint",
            self.input,
            self.settings,
            scenes.classes,
            rooms,
            len(scenes),
            scenes.checksum,
            self.trainer.seed,
        )
        labelled, seen = self._stages(scenes)
        key = f"{labelled.checksum}/{prior.info.checksum if prior else 'none'}"
        if key not in self._first_stages:
            self._first_stages = {key: self._first_stage(labelled, prior, key)}
        members = [deepcopy(self._first_stages[key]) for _ in range(self.settings.members)]
        for number, network in enumerate(members, start=1):
            seed_torch((self.trainer.seed + number) % 2**32)
            curves = self._fit(f"network-{number}", network, seen, self.input, self.settings.training, key)
        return JointModel(
            replace(info, curves=curves, epoch=self.settings.training.epochs), Ensemble(members).cpu()
        )

    def _stages(self, scenes: Scenes) -> tuple[Scenes, Scenes]:
        """The sub-scenes that lack the input, and those that have it."""
        if self.input == "labels":
            return scenes.where(np.zeros(len(scenes.objects), bool)), scenes.usable_with("labels")
        scenes = with_fitted_boxes(scenes, self.input)
        has_pair = np.bincount(scenes.scene_of, scenes.has("boxes"))[scenes.scene_of] > 1
        seen = (scenes.where(has_pair) if has_pair.any() else scenes).usable_with("boxes")
        labelled = scenes.where(
            ~has_pair & (scenes.sizes[scenes.scene_of] > 1) & ("prior" not in self.settings.without)
        )
        log.info(
            "Learning from %s sub-scenes with geometry, and %s with only labels.",
            f"{len(seen):,}",
            f"{len(labelled):,}",
        )
        return labelled, seen

    def _first_stage(self, labelled: Scenes, prior: Prior | None, key: str) -> JointNetwork:
        seed_torch(self.trainer.seed)
        network = JointNetwork(self.settings, len(labelled.classes))
        if prior:
            prior.copy_prototypes(network.prototypes[:-1], list(labelled.classes))
        if len(labelled):
            self._fit("label-network", network, labelled, "labels", self.settings.pretraining, key)
        return network

    def _fit(
        self, stage: str, network: JointNetwork, scenes: Scenes, input: Input, schedule: Schedule, key: str
    ) -> Curves:
        classes, device = list(scenes.classes), self.trainer.device
        network.cpu().count(scenes, classes)
        box, shape = perceived(scenes, input)
        graphs = graphs_of(scenes, classes, row=torch.arange(len(shape)))
        # A pair's own room is taken off the counts, or they would give its answer away.
        own_room = own_room_counts(scenes, classes) * ("prior" not in self.settings.without)
        for graph, part in zip(graphs, own_room.split(np.diff(scenes.pair_starts).tolist()), strict=True):
            graph.own_room = part
        hiding = _HIDDEN_WITHOUT_GEOMETRY if box is None else _HIDDEN_LABELS

        def loss_of(batch: Batch) -> Tensor:
            random = np.random.default_rng(int(torch.randint(2**31, ())))  # torch's state is checkpointed
            rows, scene, pairs = (each.cpu().numpy() for each in (batch.row, batch.batch, batch.edge_index.T))
            noisy = None if box is None else rescanned(box[rows], scene, random)
            shown = (random.random(batch.num_graphs) >= _POINTS_HIDDEN)[scene, None]
            view = View.of(scene, pairs, noisy, shape[rows] * shown, device)
            if noisy is not None and view.objects is not None:
                view.objects[:, :OBJECT_FEATURES] = torch.tensor(
                    object_features(Boxes.of(resized(noisy, random)), scene)
                )
            share = random.choice(list(hiding), batch.num_graphs, p=list(hiding.values()))
            hidden = torch.tensor(random.random(len(rows)) < share[scene], device=device)
            out = network(view, batch.y.masked_fill(hidden, -1), batch.own_room)
            first, last = (
                functional.binary_cross_entropy_with_logits(
                    logits, batch.predicates[:, 1:].float(), reduction="sum"
                )
                for logits in (out.first, out.predicates)
            )
            naming = functional.cross_entropy(
                out.objects, batch.y, reduction="none", label_smoothing=_LABEL_SMOOTHING
            )
            return (last + _FIRST_READING_WEIGHT * first) / len(pairs) + self.settings.object_weight * (
                naming * hidden
            ).mean()

        identity = {
            "data": scenes.checksum,
            "before": key,
            "input": input,
            "without": " ".join(self.settings.without),
        }
        return self.trainer.fit(stage, network, loss_of, graphs, schedule, identity)[0]
