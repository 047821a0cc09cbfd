"""Scenes of a whole room, which may have thousands of objects; and boxes fitted to points."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from scenedata.indoor import BOX_COLUMNS, unpack_points
from scenedata.scans.fitting import fit_box, without_strays
from scenegraph.data.boxes import Boxes, near_pairs
from scenegraph.data.scenes import Scenes
from scenegraph.settings import Input

ALL_PAIRS_UP_TO = 150
NEIGHBOURS = 40
"""How many of its nearest objects each is paired with, in a larger room."""


@dataclass(frozen=True)
class WholeRooms(Scenes):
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


def with_fitted_boxes(scenes: Scenes, input: Input) -> Scenes:
    """Give a box to each object that has only points, fitted as for a user's scan.

    If ``input`` is points, fitted boxes also replace the given ones, since a scan comes without any.
    """
    wanted = scenes.has("points") & (~scenes.has("boxes") | (input == "points"))
    if not wanted.any():
        return scenes
    _, first, cloud = np.unique(scenes.objects["cloud"][wanted], return_index=True, return_inverse=True)
    boxes = [fit_box(without_strays(unpack_points(xyz))) for xyz in scenes.objects["xyz"][wanted].iloc[first]]
    objects = scenes.objects.copy()
    objects.loc[wanted, BOX_COLUMNS] = np.array(boxes)[cloud]
    return replace(scenes, objects=objects)
