"""The tracker's motion model: a constant-velocity Kalman filter for each track, all held in arrays.

Places and velocities are complex numbers, x + iy in the world. An array of shape (2, n) holds a value along
each object's heading and one across it. The two directions are filtered apart, which lets a car that was seen
once be far ahead in the next frame, but not far to the side.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from scenedata.motion.kinds import Kind

# The spread (standard deviation) of each quantity. Pairs are along and across the heading.
_SPREADS = {
    # a box's centre (m), the velocity of a new track (m/s), the change of velocity in a second (m/s)
    Kind.VEHICLE: ((0.4, 0.25), (10.0, 1.5), (1.5, 0.8)),
    Kind.CYCLIST: ((0.25, 0.2), (6.0, 1.5), (1.2, 0.8)),
    Kind.PERSON: ((0.2, 0.2), (1.2, 0.8), (0.5, 0.5)),
    Kind.ANIMAL: ((0.25, 0.25), (3.0, 2.0), (1.5, 1.5)),
    Kind.FIXED: ((0.25, 0.25), (0.2, 0.2), (0.05, 0.05)),
    Kind.OTHER: ((0.3, 0.3), (8.0, 2.0), (1.5, 1.0)),
}
_CENTRE, _FIRST_VELOCITY, _ACCELERATION = np.array([_SPREADS[kind] for kind in Kind]).transpose(1, 2, 0) ** 2
_BLUR_RANGE_M = 50.0  # the range at which the variance of a box's centre has doubled
_TURN_RAD_PER_S = 0.15  # a fast object that turns a little moves far to the side


@dataclass(frozen=True)
class Measurements:
    """What the filter needs of each box."""

    time_s: np.ndarray
    place: np.ndarray
    heading: np.ndarray
    """A unit vector; 0 where the box has no yaw."""
    centre_variance: np.ndarray
    first_velocity_variance: np.ndarray
    acceleration_variance: np.ndarray

    @classmethod
    def of(
        cls, time_s: np.ndarray, place: np.ndarray, yaw_rad: np.ndarray, range_m: np.ndarray, kind: np.ndarray
    ) -> Self:
        """Give each box the variances of its kind. Without a yaw, any direction may be ahead."""
        has_yaw = np.isfinite(yaw_rad)
        column = kind + len(Kind) * has_yaw
        centre, velocity, acceleration = (
            np.hstack([table[[0, 0]], table]).take(column, axis=1)
            for table in (_CENTRE, _FIRST_VELOCITY, _ACCELERATION)
        )
        centre *= 1 + (np.nan_to_num(range_m) / _BLUR_RANGE_M) ** 2
        heading = np.exp(1j * np.nan_to_num(yaw_rad)) * has_yaw
        return cls(time_s, place, heading, centre, velocity, acceleration)


def along_across(vector: np.ndarray, heading: np.ndarray) -> np.ndarray:
    """The (2, n) components of vectors along and across unit headings."""
    turned = vector * heading.conj()
    return np.array([turned.real, turned.imag])


@dataclass
class States:
    """The estimated place and velocity of some tracks, with their (2, n) variances."""

    place: np.ndarray
    velocity: np.ndarray
    heading: np.ndarray
    """That of the last box that had one, or 0."""
    place_variance: np.ndarray
    covariance: np.ndarray
    velocity_variance: np.ndarray

    @classmethod
    def first(cls, boxes: Measurements) -> Self:
        """The state of a track that starts at each box."""
        centre, velocity = boxes.centre_variance.copy(), boxes.first_velocity_variance.copy()
        place, heading = boxes.place.copy(), boxes.heading.copy()
        return cls(place, np.zeros_like(place), heading, centre, np.zeros_like(centre), velocity)

    def axis(self, heading: np.ndarray) -> np.ndarray:
        """The unit vector along which each track is compared with a box of this heading."""
        return np.where(self.heading, self.heading, np.where(heading, heading, 1))

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, name).take(rows, axis=-1) for name in _FIELDS))

    def __setitem__(self, rows: np.ndarray, states: Self) -> None:
        for name in _FIELDS:
            getattr(self, name)[..., rows] = getattr(states, name)

    def predicted(self, step_s: np.ndarray, acceleration_variance: np.ndarray) -> Self:
        """The states ``step_s`` later."""
        turning = (_TURN_RAD_PER_S * abs(self.velocity)) ** 2
        gained = (acceleration_variance + np.array([turning * (self.heading == 0), turning])) * step_s
        return type(self)(
            self.place + self.velocity * step_s,
            self.velocity,
            self.heading,
            self.place_variance
            + step_s * (2 * self.covariance + step_s * (self.velocity_variance + gained / 3)),
            self.covariance + step_s * (self.velocity_variance + gained / 2),
            self.velocity_variance + gained,
        )

    def corrected(self, place: np.ndarray, variance: np.ndarray, heading: np.ndarray) -> Self:
        """The states after seeing each object at ``place``, with this heading."""
        axis = self.axis(heading)
        error = along_across(place - self.place, axis)
        place_gain = self.place_variance / (self.place_variance + variance)
        velocity_gain = self.covariance / (self.place_variance + variance)
        moved, sped = place_gain * error, velocity_gain * error
        return type(self)(
            self.place + (moved[0] + 1j * moved[1]) * axis,
            self.velocity + (sped[0] + 1j * sped[1]) * axis,
            np.where(heading, heading, self.heading),
            self.place_variance * (1 - place_gain),
            self.covariance * (1 - place_gain),
            self.velocity_variance - velocity_gain * self.covariance,
        )


_FIELDS = [field.name for field in fields(States)]
