"""Retraining a model's settings fold by fold, so that each room is predicted by a model that never saw it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from learning.folds import grouped_folds
from scenedata.report import log
from scenegraph.data.scenes import Scenes
from scenegraph.models.base import ModelInfo, SceneGraphModel
from scenegraph.models.geometry import GeometryRules
from scenegraph.models.joint.training import JointTraining
from scenegraph.models.paper.training import train_model
from scenegraph.neural.trainer import Trainer
from scenegraph.prior.autoencoder import learn_prior
from scenegraph.recall import Predicted
from scenegraph.settings import Task


@dataclass(frozen=True)
class OutOfFold:
    """The folds' models as one, which answers for each room with the model that was not trained on it."""

    info: ModelInfo
    models: list[SceneGraphModel]
    fold_of_room: dict[str, int]

    def predict(self, scenes: Scenes, task: Task = "predcls") -> Predicted:
        """Pool the folds' predictions, in the order of ``scenes``."""
        fold = scenes.objects["room"].map(self.fold_of_room).to_numpy()
        parts = [
            self.models[number].predict(scenes.where(fold == number), task) for number in np.unique(fold)
        ]
        pair_rows, object_rows = (
            np.argsort(each, kind="stable").argsort() for each in (fold[scenes.pairs[:, 0]], fold)
        )
        return Predicted.concat(parts).take(pair_rows, object_rows)


def retrain_by_fold(
    info: ModelInfo,
    everything: Scenes,
    rooms: list[str],
    folds: int,
    trainer: Trainer,
) -> OutOfFold:
    """Deal ``rooms`` into folds, and for each train on all the rest of ``everything``.

    The prior comes from the training split outside the fold, and is learned once if that stays the same.
    """
    fold_of_room = pd.Series(grouped_folds(rooms, folds, trainer.seed, unit="rooms"), rooms)
    if info.method == "geometry":
        return OutOfFold(info, [GeometryRules()] * folds, fold_of_room.to_dict())
    joint, prior, models = JointTraining(info.input, info.settings, trainer), None, list[SceneGraphModel]()
    for fold in range(folds):
        log.info("Fold %d of %d.", fold + 1, folds)
        rest = everything.where(everything.objects["room"].map(fold_of_room) != fold)
        if info.settings.uses_prior(info.method):
            source = rest.where(rest.objects["split"] == "train")
            if info.method == "joint" and not len(source.triplets):
                prior = None
            elif prior is None or prior.info.checksum != source.checksum:
                prior = learn_prior(source, info.settings, trainer)
        if info.method == "joint":
            models.append(joint.train(rest, prior))
        else:
            usable = rest.usable_with(info.input)
            models.append(train_model(usable, info.method, info.input, info.settings, trainer, prior))
    return OutOfFold(info, models, fold_of_room.to_dict())
