"""Boxes seen from above: the gap between two, and the time until they would collide."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Footprints:
    """Moving rectangles. ``centre``, ``heading`` (of length 1) and ``velocity`` are complex: x + iy."""

    centre: np.ndarray
    heading: np.ndarray
    velocity: np.ndarray
    length_m: np.ndarray
    width_m: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(*(values[rows] for values in vars(self).values()))

    def after(self, seconds: np.ndarray) -> Self:
        """Where each is so much later, if it keeps its velocity."""
        return replace(self, centre=self.centre + self.velocity * seconds)

    def reach_m(self, direction: np.ndarray) -> np.ndarray:
        """How far each reaches from its centre along a direction."""
        turned = direction * self.heading.conj()
        return (self.length_m * np.abs(turned.real) + self.width_m * np.abs(turned.imag)) / 2

    def gap_m(self, other: Self) -> np.ndarray:
        """The least distance to the other's outline; 0 where they overlap."""
        overlap = np.logical_and.reduce([np.abs(apart) <= reach for apart, _, reach in self._axes(other)])
        return np.where(overlap, 0, np.minimum(self._to_corners_m(other), other._to_corners_m(self)))

    def ttc_s(self, other: Self) -> np.ndarray:
        """The time until the two touch if both keep their velocity; NaN if they never do."""
        enter, leave = np.zeros(len(self.centre)), np.full(len(self.centre), np.inf)
        for apart, rate, reach in self._axes(other):
            rate = np.where(rate == 0, 1e-12, rate)
            times = (-reach - apart) / rate, (reach - apart) / rate
            enter, leave = np.maximum(enter, np.minimum(*times)), np.minimum(leave, np.maximum(*times))
        return np.where((enter <= leave) & (enter < 3600), enter, np.nan)

    def _axes(self, other: Self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Along each axis that could separate the two: their offset, its rate, and their joint reach."""
        offset, rate = other.centre - self.centre, other.velocity - self.velocity
        return [
            ((offset * axis.conj()).real, (rate * axis.conj()).real, self.reach_m(axis) + other.reach_m(axis))
            for axis in (self.heading, self.heading * 1j, other.heading, other.heading * 1j)
        ]

    def _to_corners_m(self, other: Self) -> np.ndarray:
        signs = np.array([[1, 1, -1, -1], [1, -1, 1, -1]])[..., None]
        corners = (
            other.centre + other.heading * (signs[0] * other.length_m + 1j * signs[1] * other.width_m) / 2
        )
        local = (corners - self.centre) * self.heading.conj()
        beyond = np.abs(local.real) - self.length_m / 2, np.abs(local.imag) - self.width_m / 2
        return np.hypot(*np.maximum(beyond, 0)).min(axis=0)
