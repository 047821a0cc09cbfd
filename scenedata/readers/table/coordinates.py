"""Whether a table's boxes are in the vehicle's frame or the world's, told from where they lie.

Points on the ground are complex numbers, ``x + iy`` in metres.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

Coordinates = Literal["vehicle", "world"]

SENSOR_RANGE_M = 250.0
"""Most of a table's boxes are nearer to the vehicle than this."""

_FAR_M = 100.0
_NEAR_M = 40.0
_SAME_PLACE_M = 0.5
_SAME_OBJECT_M = 2.0
_BASELINES_M = (3.0, 10.0)
_LEAST_STANDING = 0.15
_HALF_LANE_M = 1.5
_HALF_VEHICLE_M = 2.0 + 0.9j
_MOST_COMPARED = 20_000


@dataclass(frozen=True)
class Sightings:
    """Boxes that have a place, in the order of their frames, with the vehicle's pose at each."""

    written_m: np.ndarray
    frame: np.ndarray
    sequence: np.ndarray
    label: np.ndarray
    ego_m: np.ndarray
    facing: np.ndarray
    """The vehicle's heading, as a number of size 1."""

    @property
    def from_vehicle_m(self) -> np.ndarray:
        """Where the boxes are from the vehicle, if they are written in the world's frame."""
        return (self.written_m - self.ego_m) / self.facing

    @property
    def in_world_m(self) -> np.ndarray:
        """Where the boxes are in the world, if they are written in the vehicle's frame."""
        return self.ego_m + self.written_m * self.facing


def coordinates_of(boxes: Sightings, annotated: pd.DataFrame | None, from_gps: bool) -> Coordinates | None:
    """The frame that the boxes are written in, or None if both readings make sense and differ.

    ``annotated`` has the ``frame`` and ``place_m`` of true boxes in the vehicle's frame, where known.
    """
    if (np.abs(boxes.written_m - boxes.from_vehicle_m) < _SAME_PLACE_M).all():
        return "vehicle"
    if annotated is not None and (found := _by_annotations(boxes, annotated)):
        return found
    away = np.abs(boxes.ego_m) > _FAR_M
    if away.any() and (found := _by_range(boxes, away, _FAR_M)):
        return found
    if from_gps:
        return "vehicle"
    everywhere = np.ones(len(away), bool)
    return _by_standing_things(boxes) or _by_range(boxes, everywhere, _NEAR_M) or _by_collisions(boxes)


def _clear_lead(vehicle: float, world: float) -> Coordinates | None:
    """The reading with over twice the other's support."""
    return "vehicle" if vehicle > 2 * world else "world" if world > 2 * vehicle else None


def _by_annotations(boxes: Sightings, annotated: pd.DataFrame) -> Coordinates | None:
    """Detections lie on annotated boxes in the right reading."""
    differs = np.abs(boxes.written_m - boxes.from_vehicle_m) > 2 * _SAME_OBJECT_M
    true = (annotated["place_m"].to_numpy(), annotated["frame"].to_numpy())
    hits = [
        _count_near(place_m[differs], boxes.frame[differs], *true, _SAME_OBJECT_M)
        for place_m in (boxes.written_m, boxes.from_vehicle_m)
    ]
    return _clear_lead(*hits)


def _by_range(boxes: Sightings, among: np.ndarray, beyond_m: float) -> Coordinates | None:
    """The wrong reading puts the boxes far from the vehicle."""
    as_vehicle_m, as_world_m = (np.median(np.abs(m[among])) for m in (boxes.written_m, boxes.from_vehicle_m))
    return _clear_lead(as_world_m, as_vehicle_m) if max(as_vehicle_m, as_world_m) > beyond_m else None


def _by_standing_things(boxes: Sightings) -> Coordinates | None:
    """Once the vehicle has moved on, standing things are where they were in the right reading only."""
    _, firsts, frame = np.unique(boxes.frame, return_index=True, return_inverse=True)
    ego_m, sequence = boxes.ego_m[firsts], boxes.sequence[firsts]
    travelled_m = np.cumsum(np.abs(np.diff(ego_m, prepend=ego_m[0])))
    labels = boxes.label.max() + 1
    # A car that leads or follows the vehicle keeps its place in the vehicle's frame without standing.
    off_lane = np.abs(boxes.written_m.imag) > _HALF_LANE_M
    # One or two cars may happen to match the vehicle's speed, so they must stand very still to count.
    within_m = _SAME_PLACE_M if len(frame) >= 3 * len(firsts) else _SAME_PLACE_M / 4
    standing, compared = np.zeros(2), 0
    for baseline_m in _BASELINES_M:
        later = np.minimum(np.searchsorted(travelled_m, travelled_m + baseline_m), len(firsts) - 1)
        moved = ((sequence[later] == sequence) & (np.abs(ego_m[later] - ego_m) > 2 * _SAME_PLACE_M))[frame]
        now, then = frame * labels + boxes.label, later[frame] * labels + boxes.label
        standing += [
            _count_near(place_m[asked], then[asked], place_m, now, within_m)
            for place_m, asked in ((boxes.in_world_m, moved), (boxes.written_m, moved & off_lane))
        ]
        compared += min(moved.sum(), _MOST_COMPARED)
    # A few boxes prove nothing: an oncoming car at the vehicle's speed stands in the wrong reading.
    return _clear_lead(*standing) if standing.max() >= _LEAST_STANDING * compared else None


def _by_collisions(boxes: Sightings) -> Coordinates | None:
    """The wrong reading may put a box inside the vehicle."""
    as_vehicle, as_world = (
        ((np.abs(m.real) < _HALF_VEHICLE_M.real) & (np.abs(m.imag) < _HALF_VEHICLE_M.imag)).sum()
        for m in (boxes.written_m, boxes.from_vehicle_m)
    )
    return None if as_vehicle and as_world else _clear_lead(as_world, as_vehicle)


def _count_near(
    places_m: np.ndarray, groups: np.ndarray, others_m: np.ndarray, other_groups: np.ndarray, within_m: float
) -> int:
    """How many of an even sample of places have one of the others of their group within reach."""
    from scipy.spatial import KDTree

    def stacked(place_m: np.ndarray, group: np.ndarray) -> np.ndarray:
        # Groups lie too far apart to match across, so that one search serves them all.
        return np.column_stack([place_m.real, place_m.imag, group * 10 * within_m])

    sample = slice(None, None, 1 + len(places_m) // _MOST_COMPARED)
    tree = KDTree(stacked(others_m, other_groups), balanced_tree=False)
    distance_m = tree.query(stacked(places_m[sample], groups[sample]), distance_upper_bound=within_m)[0]
    return int(np.isfinite(distance_m).sum())
