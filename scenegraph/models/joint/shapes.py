"""An object's points as a few numbers that do not depend on their order, place or direction."""

import numpy as np

from scenedata.indoor import unpack_points
from scenegraph.data.boxes import Boxes, turned
from scenegraph.data.scenes import Scenes

_SLICES = 6
_RINGS = 3
SHAPE_FEATURES = 1 + _SLICES * (_RINGS + 3)


def shape_features(scenes: Scenes, box: np.ndarray) -> np.ndarray:
    """(n, SHAPE_FEATURES) for objects with the boxes (n, 7); zeros for one without points."""
    boxes, cloud = Boxes.of(box), scenes.objects["cloud"].to_numpy()
    features = np.zeros((cloud.max() + 2, SHAPE_FEATURES), np.float32)
    for number, row in zip(*np.unique(cloud, return_index=True), strict=True):
        if number >= 0:
            xyz_m = unpack_points(scenes.objects["xyz"].iloc[row]) - boxes.centre_m[row]
            xyz_m[:, :2] = turned(xyz_m[:, :2], -boxes.yaw_rad[row])
            features[number] = _profile((2 * xyz_m / boxes.size_m[row]).clip(-1, 1))
    return features[cloud]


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
