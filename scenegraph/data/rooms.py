"""Whole rooms, where a sub-scene has nine objects at most."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from scenedata.indoor import BOX_COLUMNS, unpack_points
from scenedata.scans.fitting import fit_box, without_strays
from scenegraph.data.boxes import Boxes, near_pairs
from scenegraph.data.scenes import Scenes
from scenegraph.models.base import ModelInfo, SceneGraphModel
from scenegraph.recall import Predicted
from scenegraph.settings import Input, Task

ALL_PAIRS_UP_TO = 150
NEIGHBOURS = 40


@dataclass(frozen=True)
class Rooms(Scenes):
    """Scenes of any size. In one of over ``ALL_PAIRS_UP_TO`` objects, far pairs are left out."""

    @cached_property
    def pairs(self) -> np.ndarray:
        """(m, 2), sorted: each pair in both orders."""
        box, parts = self.objects[BOX_COLUMNS].to_numpy(float), []
        for first, last in pairwise(self.starts):
            if last - first > ALL_PAIRS_UP_TO and np.isfinite(box[first:last]).all():
                parts.append(first + near_pairs(Boxes.of(box[first:last]), NEIGHBOURS))
            else:
                parts.append(first + np.argwhere(~np.eye(last - first, dtype=bool)))
        return np.concatenate(parts)

    @cached_property
    def pair_starts(self) -> np.ndarray:
        """(scenes + 1,): the first row of ``pairs`` of each scene."""
        return np.searchsorted(self.pairs[:, 0], self.starts)


def with_fitted_boxes(scenes: Scenes, input: Input) -> Scenes:
    """Fit boxes to points, as for a user's scan: wherever there are points if ``input`` is those, else
    only where a box is missing."""
    wanted = scenes.has("points") & (~scenes.has("boxes") | (input == "points"))
    if not wanted.any():
        return scenes
    _, first, cloud = np.unique(scenes.objects["cloud"][wanted], return_index=True, return_inverse=True)
    boxes = [fit_box(without_strays(unpack_points(xyz))) for xyz in scenes.objects["xyz"][wanted].iloc[first]]
    objects = scenes.objects.copy()
    objects.loc[wanted, BOX_COLUMNS] = np.array(boxes)[cloud]
    return replace(scenes, objects=objects)


def readable(scenes: Scenes, info: ModelInfo) -> Scenes:
    """What a model can read of ``scenes``. Ours take boxes or points, whichever there are."""
    if info.method in ("joint", "geometry") and info.input != "labels":
        return with_fitted_boxes(scenes, info.input).usable_with("boxes")
    return scenes.usable_with(info.input)


def predict_whole_scans(model: SceneGraphModel, scenes: Scenes, task: Task) -> Predicted:
    """Give ``model`` all objects of each scan at once, and keep the pairs that share a sub-scene.

    The other pairs were never annotated: they are unknown, not unrelated.
    """
    key = ["dataset", "scene", "instance"]
    objects = scenes.objects.assign(scene=scenes.objects["scan"])
    distinct = objects.drop_duplicates(key).sort_values(key[:2], kind="stable", ignore_index=True)
    rooms = Rooms(distinct, np.empty((0, 3), np.int64), scenes.classes)
    row = pd.MultiIndex.from_frame(distinct[key]).get_indexer(pd.MultiIndex.from_frame(objects[key]))
    number = np.array([len(distinct), 1])
    pair = pd.Index(rooms.pairs @ number).get_indexer(row[scenes.pairs] @ number)
    return model.predict(rooms, task).take(pair, row)


def jittered(scenes: Scenes, deviation_m: float, seed: int) -> Scenes:
    """Add Gaussian noise to each coordinate and size; the same to an object in all its sub-scenes."""
    number = scenes.objects.groupby(["dataset", "scan", "instance"]).ngroup().to_numpy()
    noise_m = np.random.default_rng(seed).normal(0, deviation_m, (number.max() + 1, 6))[number]
    objects = scenes.objects.copy()
    objects[BOX_COLUMNS[:6]] += noise_m
    objects[BOX_COLUMNS[3:6]] = objects[BOX_COLUMNS[3:6]].clip(lower=0)
    return replace(scenes, objects=objects)
