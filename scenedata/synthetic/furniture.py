"""Synthetic furniture: each kind is a few cuboids (legs, tops, backs) in the unit cube."""

from dataclasses import dataclass
from itertools import product

import numpy as np

Part = tuple[float, float, float, float, float, float]
"""A cuboid in the unit cube: its lowest x, y and z, then its highest."""


@dataclass(frozen=True)
class Kind:
    """A class of object: its usual length, width and height, its shape, and where it goes."""

    size_m: tuple[float, float, float]
    parts: tuple[Part, ...]
    support: str = "standing on"
    """The predicate from the object to what carries it."""
    carries: tuple[str, ...] = ()
    """The labels of what may rest on it."""
    surface: float = 1.0
    """The share of its height at which they rest."""


def _legs(top: float, thickness: float) -> list[Part]:
    corners = product((0, 1 - thickness), repeat=2)
    return [(x, y, 0, x + thickness, y + thickness, top) for x, y in corners]


def _layer(bottom: float, top: float, inset: float = 0) -> Part:
    return (inset, inset, bottom, 1 - inset, 1 - inset, top)


def _back(bottom: float, thickness: float) -> Part:
    return (0, 1 - thickness, bottom, 1, 1, 1)


def _sides(top: float, thickness: float) -> list[Part]:
    return [(0, 0, 0, thickness, 1, top), (1 - thickness, 0, 0, 1, 1, top)]


SOLID = (_layer(0, 1),)
_SOFT, _SMALL = ("pillow", "book"), ("box", "book", "lamp", "plant")

ON_THE_FLOOR = {
    "table": Kind((1.3, 0.8, 0.75), (_layer(0.93, 1), *_legs(0.93, 0.07)), carries=_SMALL),
    "desk": Kind((1.3, 0.7, 0.75), (_layer(0.93, 1), *_sides(0.93, 0.04)), carries=("monitor", *_SMALL)),
    "chair": Kind((0.45, 0.48, 0.9), (_layer(0.46, 0.52), _back(0.52, 0.1), *_legs(0.46, 0.1))),
    "stool": Kind((0.4, 0.4, 0.55), (_layer(0.88, 1), *_legs(0.88, 0.12))),
    "sofa": Kind(
        (1.8, 0.85, 0.85), (_layer(0, 0.5), _back(0.5, 0.25), *_sides(0.75, 0.1)), carries=_SOFT, surface=0.5
    ),
    "bed": Kind(
        (1.4, 2.0, 0.9), (_layer(0.2, 0.55), _back(0, 0.04), *_legs(0.2, 0.06)), carries=_SOFT, surface=0.55
    ),
    "cabinet": Kind((0.9, 0.45, 0.9), SOLID, carries=_SMALL),
    "shelf": Kind(
        (0.9, 0.35, 1.8), (*_sides(1, 0.04), *(_layer(z, z + 0.02) for z in (0, 0.33, 0.66, 0.98)))
    ),
}
ON_FURNITURE = {
    "box": Kind((0.3, 0.25, 0.2), SOLID),
    "book": Kind((0.22, 0.15, 0.04), SOLID, "lying on"),
    "pillow": Kind((0.5, 0.35, 0.14), (_layer(0.3, 0.7), _layer(0, 1, 0.15)), "lying on"),
    "lamp": Kind((0.25, 0.25, 0.5), (_layer(0, 0.05, 0.2), _layer(0, 0.6, 0.46), _layer(0.6, 1))),
    "plant": Kind(
        (0.3, 0.3, 0.45), (_layer(0, 0.3, 0.25), (0, 0.45, 0.3, 1, 0.55, 1), (0.45, 0, 0.3, 0.55, 1, 1))
    ),
    "monitor": Kind(
        (0.55, 0.18, 0.45), (_layer(0, 0.04, 0.25), _layer(0, 0.3, 0.45), (0, 0.4, 0.3, 1, 0.6, 1))
    ),
}
ON_A_WALL = {
    "picture": Kind((0.6, 0.03, 0.45), SOLID, "hanging on"),
    "window": Kind((1.1, 0.08, 1.1), (_layer(0, 0.07), _layer(0.93, 1), *_sides(1, 0.07)), "attached to"),
}


def surface_points(
    parts: tuple[Part, ...], size_m: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw (count, 3) points evenly over the parts' faces, about the centre of an object of ``size_m``."""
    corners_m = (np.reshape(parts, (-1, 2, 3)) - 0.5) * size_m
    low_m, extent_m = corners_m[:, 0], corners_m[:, 1] - corners_m[:, 0]
    area = (extent_m.prod(axis=1, keepdims=True) / extent_m).ravel()
    part, normal = np.divmod(rng.choice(len(area), count, p=area / area.sum()), 3)
    within = rng.random((count, 3))
    within[np.arange(count), normal] = rng.integers(2, size=count)
    return low_m[part] + within * extent_m[part]
