"""A shape descriptor of an object's points, which ignores their order and the object's position and yaw."""

import numpy as np

from scenedata.indoor import BOX_COLUMNS, unpack_points
from scenegraph.data.boxes import Boxes, turned
from scenegraph.data.scenes import Scenes
from scenegraph.settings import Input

_SLICES = 6
_RINGS = 3
SHAPE_FEATURES = 1 + _SLICES * (_RINGS + 3)


def boxes_and_shapes(scenes: Scenes, input: Input) -> tuple[np.ndarray | None, np.ndarray]:
    """Each object's box (n, 7), None from labels; and its shape (n, SHAPE_FEATURES), 0 without points."""
    box = None if input == "labels" else scenes.objects[BOX_COLUMNS].to_numpy(float)
    if box is None or input == "boxes":
        return box, np.zeros((len(scenes.objects), SHAPE_FEATURES), np.float32)
    boxes, cloud = Boxes.of(box), scenes.objects["cloud"].to_numpy()
    features = np.zeros((cloud.max() + 2, SHAPE_FEATURES), np.float32)
    for number, row in zip(*np.unique(cloud, return_index=True), strict=True):
        if number >= 0:
            xyz_m = unpack_points(scenes.objects["xyz"].iloc[row]) - boxes.centre_m[row]
            xyz_m[:, :2] = turned(xyz_m[:, :2], -boxes.yaw_rad[row])
            features[number] = _profile((2 * xyz_m / boxes.size_m[row]).clip(-1, 1))
    return box, features[cloud]


def _profile(xyz: np.ndarray) -> np.ndarray:
    """For each level of a cloud in [-1, 1]: its points by ring, their spread, and how one-sided they are.

    That tells legs from a plinth, a top from a hollow, and a chair's back from a stool.
    """
    level = _soft_bins((xyz[:, 2] + 1) / 2, _SLICES)
    ring = _soft_bins(np.abs(xyz[:, :2]).max(axis=1), _RINGS)
    points = level.sum(axis=0)[:, None] + len(xyz) / 200
    mean = level.T @ xyz[:, :2] / points
    spread = level.T @ np.abs(xyz[:, :2]) / points
    shares = (level.T @ ring / len(xyz) + 1e-3) ** 0.5
    return np.r_[
        1, 3 * shares.ravel(), 2 * spread.mean(axis=1), 2 * np.ptp(spread, axis=1), 2 * np.hypot(*mean.T)
    ]


def _soft_bins(share: np.ndarray, bins: int) -> np.ndarray:
    """(points, bins): each value in [0, 1] is shared between its two nearest bins."""
    return np.maximum(1 - np.abs(share[:, None] * (bins - 1) - np.arange(bins)), 0)
