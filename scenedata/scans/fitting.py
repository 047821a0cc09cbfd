"""Fitting an upright box around an object's points."""

import numpy as np
import shapely

_YAWS_RAD = np.radians(np.arange(0, 90, 0.5))
_SAME_AREA_M2 = 1e-7  # so that rounding, far from the origin, does not choose among equal boxes
_STRAY_SHARE = 0.005
_STRAY_MARGIN = 0.25


def without_strays(xyz_m: np.ndarray) -> np.ndarray:
    """Drop the few of (n, 3) points that lie far from the rest: one wrong vertex would stretch the box."""
    low_m, high_m = np.quantile(xyz_m, [_STRAY_SHARE, 1 - _STRAY_SHARE], axis=0)
    margin_m = _STRAY_MARGIN * (high_m - low_m) + 0.1
    near = ((xyz_m >= low_m - margin_m) & (xyz_m <= high_m + margin_m)).all(axis=1)
    return xyz_m[near] if near.any() else xyz_m


def fit_box(xyz_m: np.ndarray) -> np.ndarray:
    """(7,) in the order of ``BOX_COLUMNS``: the box of least footprint, its yaw to half a degree."""
    xy_m = xyz_m[:, :2].astype(float)
    # Shapely builds a line far faster than as many points. The first point is repeated, as a line needs two.
    hull_m = shapely.get_coordinates(shapely.convex_hull(shapely.linestrings(np.r_[xy_m, xy_m[:1]])))
    cos, sin = np.cos(_YAWS_RAD), np.sin(_YAWS_RAD)
    axes = np.array([[cos, sin], [-sin, cos]]).transpose(2, 0, 1)
    along_m = axes @ hull_m.T
    low_m, high_m = along_m.min(axis=2), along_m.max(axis=2)
    area_m2 = (high_m - low_m + 0.001).prod(axis=1)
    best = (area_m2 <= area_m2.min() + _SAME_AREA_M2).argmax()
    bottom_m, top_m = float(xyz_m[:, 2].min()), float(xyz_m[:, 2].max())
    centre_m = (low_m + high_m)[best] / 2 @ axes[best]
    return np.r_[centre_m, (bottom_m + top_m) / 2, (high_m - low_m)[best], top_m - bottom_m, _YAWS_RAD[best]]
