"""Cross-validation by room: a model's settings are trained again for each fold."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from learning.device import resolve_device
from learning.folds import grouped_folds
from learning.process_group import ProcessGroup
from scenedata.report import log
from scenegraph.data.model_output import ModelOutput
from scenegraph.data.scenes import Scenes
from scenegraph.models.base import ModelInfo, SceneGraphModel
from scenegraph.models.registry import BUILT_IN, load_model
from scenegraph.neural.trainer import Trainer
from scenegraph.prior.autoencoder import learn_prior
from scenegraph.settings import Task
from scenegraph.training import fit_model, wants_prior


@dataclass(frozen=True)
class OutOfFold(SceneGraphModel):
    """The folds' models as one. Each room is predicted by the model that was not trained on it."""

    models: list[SceneGraphModel]
    fold_of_room: dict[str, int]

    def predict_pairs(self, scenes: Scenes, task: Task = "predcls") -> ModelOutput:
        """Pool the folds' predictions, in the order of ``scenes``."""
        fold = scenes.objects["room"].map(self.fold_of_room).to_numpy()
        parts = [
            self.models[each].predict_pairs(scenes.where(fold == each), task) for each in np.unique(fold)
        ]
        pair_rows, object_rows = (
            np.argsort(each, kind="stable").argsort() for each in (fold[scenes.pairs[:, 0]], fold)
        )
        return ModelOutput.concat(parts).take(pair_rows, object_rows)


def retrain_by_fold(
    info: ModelInfo, everything: Scenes, rooms: list[str], folds: int, seed: int = 0, device: str = "cpu"
) -> OutOfFold:
    """Deal ``rooms`` into folds, and for each train a model like ``info``'s on the rest of ``everything``.

    A prior comes from the training split outside the fold, and is learned once if that stays the same.
    """
    fold_of_room = pd.Series(grouped_folds(rooms, folds, seed, unit="rooms"), rooms).to_dict()
    if info.method in BUILT_IN:
        return OutOfFold(info, [load_model(info.method)] * folds, fold_of_room)
    trainer, models = Trainer(ProcessGroup(resolve_device(device)), seed), list[SceneGraphModel]()
    for fold in range(folds):
        log.info("Fold %d of %d.", fold + 1, folds)
        rest, prior = everything.where(everything.objects["room"].map(fold_of_room) != fold), None
        if wants_prior(info.method, info.settings.without, rest):
            source = rest.where(rest.objects["split"] == "train")
            prior = trainer.reuse(
                "prior", source.checksum, partial(learn_prior, source, info.settings, trainer)
            )
        models.append(fit_model(rest, info.method, info.input, info.settings, trainer, prior))
    return OutOfFold(info, models, fold_of_room)
