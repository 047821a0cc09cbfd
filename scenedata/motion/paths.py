"""The paths that vehicles drive, which stand in for a lane map."""

import numpy as np

from scenedata.motion.kinematics import Kinematics
from scenedata.motion.runs import Runs

_STEP_M = 1.0


class Paths:
    """The path of each piece of a track, sampled by distance, and extended straight beyond both ends."""

    def __init__(self, motion: Kinematics, centre: np.ndarray, wanted: np.ndarray) -> None:
        """Lay paths through the ``centre`` of the ``wanted`` sightings, which are whole pieces."""
        self._motion, self._centre = motion, centre
        self._length_m = motion.travelled_m[motion.pieces.last]
        # A jump of a faulty pose must not ask for millions of samples.
        self._steps = np.clip(np.ceil(self._length_m / _STEP_M), 1, 50 * motion.pieces.sizes).astype(np.int64)
        self._step_m = np.maximum(self._length_m, 1e-6) / self._steps
        counts = (self._steps + 1) * wanted[motion.pieces.first]
        self._first = np.cumsum(counts) - counts
        rows = np.flatnonzero(wanted)
        piece = motion.piece[rows]
        position = self._first[piece] + motion.travelled_m[rows] / self._step_m[piece]
        # Where a vehicle stands, its last sighting there speaks for all.
        last = Runs.of(position).last
        rows, position, samples = rows[last], position[last], np.arange(counts.sum())
        self._place = np.interp(samples, position, centre[rows])
        self._tangent = np.exp(1j * np.angle(np.interp(samples, position, motion.course[rows])))
        standing = wanted[motion.pieces.first] & (self._length_m == 0)
        self._steps[standing] = 0

    def at(self, vehicle: np.ndarray, ahead_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The place and direction of the path of each ``vehicle`` sighting, so far ahead of it."""
        piece = self._motion.piece[vehicle]
        along_m, step_m = self._motion.travelled_m[vehicle] + ahead_m, self._step_m[piece]
        step = np.clip(np.rint(along_m / step_m), 0, self._steps[piece])
        sample = self._first[piece] + step.astype(np.int64)
        tangent = self._tangent[sample]
        return self._place[sample] + tangent * (along_m - step * step_m), tangent

    def known_m(self, vehicle: np.ndarray) -> np.ndarray:
        """How far ahead of each sighting the vehicle was really seen to drive."""
        return self._length_m[self._motion.piece[vehicle]] - self._motion.travelled_m[vehicle]

    def locate(self, vehicle: np.ndarray, place: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each place's distance ahead along a vehicle's path and to its left, and the path's direction there.

        The search starts from the vehicle, so a path that comes back to the same street is not mixed up.
        """
        offset = (place - self._centre[vehicle]) * self._motion.course[vehicle].conj()
        ahead_m = offset.real
        for _ in range(3):
            foot, tangent = self.at(vehicle, ahead_m)
            offset = (place - foot) * tangent.conj()
            ahead_m = ahead_m + offset.real
        # Far inside a bend the search may not settle. What is left over counts as distance from the path.
        left_m = np.where(
            np.abs(offset.real) > 3 * _STEP_M, np.copysign(np.abs(offset), offset.imag), offset.imag
        )
        return ahead_m, left_m, tangent
