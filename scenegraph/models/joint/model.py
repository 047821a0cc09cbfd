"""A trained default model. It predicts without PyTorch Geometric, whose import takes seconds."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from scenedata.indoor import BOX_COLUMNS
from scenegraph.data.scenes import Scenes
from scenegraph.models.base import MODEL_KIND, ModelInfo
from scenegraph.models.joint.network import JointNetwork, View
from scenegraph.models.joint.shapes import SHAPE_FEATURES, shape_features
from scenegraph.neural import weights
from scenegraph.prior.counts import PairCounts
from scenegraph.recall import Predicted
from scenegraph.settings import Input, Task

_PAIRS_AT_ONCE = 4096
_MEAN_RECALL_WEIGHT = 0.4
_TEMPERATURE = 1.15
"""Networks are too sure of geometry that they learned in a few dozen rooms."""


class Ensemble(nn.Module):
    """Networks whose probabilities are averaged, which keeps the ontology's constraints."""

    def __init__(self, members: list[JointNetwork]) -> None:
        super().__init__()
        self.members, self._members = nn.ModuleList(members), members

    @property
    def counts(self) -> PairCounts:
        """What every member counted."""
        return self._members[0].counts

    @property
    def triplets(self) -> Tensor:
        """(26,): how often each predicate occurred in training."""
        return self._members[0].triplets

    def forward(self, view: View, given: Tensor) -> tuple[Tensor, Tensor]:
        """The probabilities of the predicates (m, 26) and of the classes (n, classes)."""
        outputs = [member(view, given) for member in self.members]
        predicates = torch.stack([out.predicates.sigmoid() for out in outputs]).mean(dim=0)
        if view.geometry is not None:
            predicates = (predicates.logit() / _TEMPERATURE).sigmoid()
        return predicates, torch.stack([out.objects.softmax(dim=1) for out in outputs]).mean(dim=0)


def _untrained(info: ModelInfo) -> Ensemble:
    return Ensemble([JointNetwork(info.settings, len(info.classes)) for _ in range(info.settings.members)])


@dataclass(frozen=True)
class JointModel:
    """An ensemble with the classes that it speaks of."""

    info: ModelInfo
    network: Ensemble

    def save(self, path: Path) -> None:
        """Write the model's folder."""
        weights.save_model(path, self.info, self.network)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a model's folder."""
        return cls(*weights.load(path, MODEL_KIND, ModelInfo, _untrained))

    @torch.no_grad()
    def predict(self, scenes: Scenes, task: Task = "predcls") -> Predicted:
        """Predict every pair of ``scenes``. An object of an unknown class is read by its geometry.

        In SGCls a probability allows for doubt about the classes. The ranking takes the likeliest classes as
        given, since a triplet is right only if they are.
        """
        self.info.check_task(task)
        device = self.network.triplets.device
        classes = torch.tensor(scenes.class_indices(list(self.info.classes)), device=device)
        box, shape = perceived(scenes, self.info.input)
        groups = np.flatnonzero(np.diff(scenes.pair_starts[:-1] // _PAIRS_AT_ONCE, prepend=-1))
        parts = []
        for first, last in pairwise([*groups, len(scenes)]):
            rows = slice(*scenes.starts[[first, last]])
            pairs = scenes.pairs[slice(*scenes.pair_starts[[first, last]])] - rows.start
            view = View.of(
                scenes.scene_of[rows] - first, pairs, None if box is None else box[rows], shape[rows], device
            )
            given = classes[rows] if task == "predcls" else torch.full_like(classes[rows], -1)
            relations, names = self.network(view, given)
            parts.append(
                (
                    relations,
                    names,
                    relations if task == "predcls" else self.network(view, names.argmax(dim=1))[0],
                )
            )
        predicates, objects, if_named = (torch.cat(part).cpu().numpy() for part in zip(*parts, strict=True))
        return Predicted(
            predicates,
            objects if task == "sgcls" else None,
            tuple(self.info.classes),
            self._ranking(if_named),
        )

    def _ranking(self, probability: np.ndarray) -> np.ndarray:
        """Lift each pair's most telling predicate above its others: a rare one says more than ``close by``.

        With a weight of 1 + w x mean count / count, that choice has the highest expected R + w x mR.
        """
        triplets = self.network.triplets.cpu().numpy() + 10
        telling = (probability * (1 + _MEAN_RECALL_WEIGHT * triplets.mean() / triplets)).argmax(axis=1)
        ranking = probability.astype(float)
        ranking[np.arange(len(ranking)), telling] = ranking.max(axis=1) * (1 + 1e-9)
        return ranking


def perceived(scenes: Scenes, input: Input) -> tuple[np.ndarray | None, np.ndarray]:
    """Each object's box (n, 7), or None from labels alone; and its shape features, zero without points."""
    box = None if input == "labels" else scenes.objects[BOX_COLUMNS].to_numpy(float)
    if box is not None and input == "points":
        return box, shape_features(scenes, box)
    return box, np.zeros((len(scenes.objects), SHAPE_FEATURES), np.float32)
