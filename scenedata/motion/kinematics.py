"""Smoothed place, velocity, acceleration and heading of every sighting, and whether it moves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scenedata.motion.kinds import ON_FOOT, WHEELED, Kind
from scenedata.motion.runs import Runs, earliest, latest, starts, steps
from scenedata.motion.sightings import Sightings
from scenedata.motion.smoothing import Splines, jitter_m
from scenedata.motion.thresholds import Thresholds

# Errors of boxes closer in time than this are not independent: annotators interpolate between key frames.
_INDEPENDENT_S = 0.25
# A track must be seen for this long before its standing still says anything.
_STANDING_S = 0.15
# A step that is this much longer than its neighbours suggest, and more over a long gap, is no motion.
_JUMP_M = 2.0
# A box that stands, shifts by less than its length in under this time, and stands again has not moved.
_SLIDING_S = 2.5
# A movement must be this many times as long as the error of one box.
_SIGNIFICANT = 5.0
# The splines are tuned for metres. A yaw is smoothed as a point on a circle, with this radius and error.
_YAW_RADIUS_M, _YAW_NOISE_M = 3.0, 0.2
# Above this speed, the direction of travel is steadier than a box's yaw.
_COURSE_MPS = 2.0


@dataclass(frozen=True)
class Kinematics:
    """The motion of each sighting. Places and directions are complex: x + iy in the world."""

    seen: Sightings
    piece: np.ndarray
    """Numbers the stretches of a track that have no long gap or jump. No event spans two."""
    noise_m: np.ndarray
    """The error of the box's place along one axis."""
    place: np.ndarray
    velocity: np.ndarray
    """NaN where a piece is too short to tell."""
    acceleration_mps2: np.ndarray
    """Along the motion."""
    heading: np.ndarray
    """Of length 1; NaN for an object without a yaw that never moves."""
    moving: np.ndarray
    established: np.ndarray
    """Whether the sighting is away from the ends of its piece, where boxes are worst and splines swing."""

    @cached_property
    def speed_mps(self) -> np.ndarray:
        """The length of the velocity."""
        return np.abs(self.velocity)

    @cached_property
    def forward_mps(self) -> np.ndarray:
        """The velocity along the heading."""
        return (self.velocity * self.heading.conj()).real

    @cached_property
    def wheeled(self) -> np.ndarray:
        """Whether each sighting is of a vehicle or a cyclist."""
        return np.isin(self.seen.kind, WHEELED)

    @cached_property
    def pieces(self) -> Runs:
        """The rows of each piece."""
        return Runs.of(self.piece)

    @cached_property
    def course(self) -> np.ndarray:
        """The direction of travel; the heading where that is too slow to tell."""
        fast = self.speed_mps > _COURSE_MPS
        return np.where(fast, self.velocity / np.where(fast, self.speed_mps, 1), self.heading)

    @cached_property
    def travelled_m(self) -> np.ndarray:
        """The distance covered since the start of the piece."""
        total = np.cumsum(np.abs(steps(self.place, self.piece)) * self.moving)
        return total - total[self.pieces.first][self.piece]

    @cached_property
    def _clock_ms(self) -> np.ndarray:
        return np.cumsum(
            steps(np.rint(self.seen.time_s * 1000).astype(np.int64), self.piece) + starts(self.piece)
        )

    def later(self, rows: np.ndarray, seconds: float) -> np.ndarray:
        """The sightings so much later (or earlier) than ``rows``, as far as their pieces go."""
        # Frames come a little early or late, so one that is 40 ms short of the time counts.
        wanted = self._clock_ms[rows] + round(seconds * 1000 - np.sign(seconds) * 40)
        found = np.searchsorted(self._clock_ms, wanted) - (seconds < 0)
        return np.clip(found, self.pieces.first[self.piece[rows]], self.pieces.last[self.piece[rows]])


def smooth(seen: Sightings, thresholds: Thresholds) -> Kinematics:
    """Smooth all tracks."""
    limits = thresholds["smoothing"]
    piece = np.cumsum(starts(seen.track) | (steps(seen.time_s, seen.track) > limits.max_gap_s)) - 1
    piece = np.cumsum(starts(piece) | _jumps(seen, piece, _noise_m(seen, piece, thresholds))) - 1
    pieces = Runs.of(piece)
    since_s, until_s = (np.abs(seen.time_s - seen.time_s[end][piece]) for end in (pieces.first, pieces.last))
    noise_m = _noise_m(seen, piece, thresholds)

    splines = Splines(pieces, seen.time_s)
    step_s = pieces.change(seen.time_s) / np.maximum(pieces.sizes - 1, 1)
    share = np.clip(step_s / _INDEPENDENT_S, 0.01, 1)[piece]
    origin = seen.place[pieces.first][piece]
    fitted = splines.fit_robustly(seen.place - origin, share / noise_m**2, noise_m)
    place, velocity = origin + splines.at_rows(fitted), splines.at_rows(fitted, 1)

    moving, doubtful = _moving(seen, piece, place, velocity, noise_m, thresholds)
    velocity[~pieces.reduce(np.logical_or, moving)[piece] & ~seen.is_ego] = 0
    velocity[(doubtful | ~moving & (since_s + until_s < _STANDING_S)) & (seen.kind != Kind.FIXED)] = np.nan
    along = (splines.at_rows(fitted, 2) * velocity.conj()).real / np.maximum(np.abs(velocity), 0.1)
    heading = _heading(seen, piece, splines, share, velocity, moving, thresholds)
    rows = np.arange(len(piece))
    from_end = np.minimum(rows - pieces.first[piece], pieces.last[piece] - rows)
    established = seen.is_ego | ((np.minimum(since_s, until_s) >= limits.settle_s) & (from_end >= 2))
    return Kinematics(seen, piece, noise_m, place, velocity, along, heading, moving, established)


def _jumps(seen: Sightings, piece: np.ndarray, noise_m: np.ndarray) -> np.ndarray:
    """Where a track leaps and then goes on as before: its id has passed to another object."""
    step, step_s = steps(seen.place, piece), steps(seen.time_s, piece)
    velocity = step * (1 / np.where(step_s > 0, step_s, np.nan))
    before, after = np.roll(velocity, 1), np.roll(velocity, -1)
    # At an end of a piece, the next two steps speak for both sides.
    before, after = (
        np.where(np.isnan(before), np.roll(velocity, -2), before),
        np.where(np.isnan(after), np.roll(velocity, 2), after),
    )
    leap_m = np.abs(step - (before + after) / 2 * step_s)
    rows = np.flatnonzero((leap_m > _JUMP_M + step_s**2) & (np.abs(after - before) * step_s < leap_m / 3))
    # The error of a short step grows when it is carried over a long one.
    beside_s = np.array([np.take(step_s, rows + side, mode="wrap") for side in (-1, 1)])
    carried = step_s[rows] / np.where(beside_s > 0, beside_s, np.inf).min(axis=0)
    jumps = np.zeros(len(piece), bool)
    jumps[rows] = (leap_m[rows] > 7 * noise_m[rows] * np.maximum(carried, 1)) & (
        np.bincount(piece)[piece[rows]] > 3
    )
    return jumps


def _noise_m(seen: Sightings, piece: np.ndarray, thresholds: Thresholds) -> np.ndarray:
    """The error of each place: what its source and its distance suggest, or its piece's jitter if more."""
    limits = thresholds["smoothing"]
    least_m = np.where(seen.detected, limits.detection_noise_m, limits.box_noise_m)
    least_m *= 1 + (np.abs(seen.place - seen.place[seen.ego]) / limits.noise_doubles_m) ** 2
    least_m[seen.is_ego] = limits.ego_noise_m
    jitter = jitter_m(seen.place, seen.time_s, piece)
    known = np.isfinite(jitter)
    total_m, count = np.bincount(piece, np.where(known, jitter, 0)), np.bincount(piece, known)
    # Weights that are all but zero would leave the splines' equations without a solution.
    return np.clip(np.maximum(least_m, (total_m[piece] + least_m) / (count[piece] + 1)), 1e-3, 10)


def _moving(
    seen: Sightings,
    piece: np.ndarray,
    place: np.ndarray,
    velocity: np.ndarray,
    noise_m: np.ndarray,
    thresholds: Thresholds,
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each sighting moves, and whether it seems to but its piece is too short to tell."""
    limits = thresholds["moving"]
    scale = np.where(np.isin(seen.kind, ON_FOOT), limits.on_foot_share, 1)
    speed = np.abs(velocity) / scale
    runs = Runs.where((speed > limits.stop_speed_mps) & (seen.kind != Kind.FIXED), piece)
    runs = runs.bridged(piece, seen.time_s, thresholds["smoothing"].bridge_s)
    rows, from_start_m = runs.rows(), np.zeros(len(place))
    from_start_m[rows] = np.abs(place[rows] - np.repeat(place[runs.first], runs.sizes))
    reach_m, error_m = runs.reduce(np.maximum, from_start_m), runs.reduce(np.add, noise_m) / runs.sizes
    needed_m = np.maximum(limits.distance_m * scale[runs.first], _SIGNIFICANT * error_m)
    brisk = runs.reduce(np.maximum, speed) >= limits.start_speed_mps
    real = reach_m >= needed_m * np.where(brisk, 1, 3)
    around = Runs.of(piece)[piece[runs.first]]
    whole, inner = runs.sizes == around.sizes, (around.first < runs.first) & (runs.last < around.last)
    # The box of a standing vehicle slides along it as more of it comes into view.
    brief = (runs.change(seen.time_s) < _SLIDING_S) & (reach_m < seen.length_m[runs.first])
    real &= ~(inner & brief) | seen.is_ego[runs.first]
    # Two or three false detections in a row are easily linked into something that moves.
    real &= ~seen.detected[runs.first] | (runs.sizes > 3)
    return runs[real].mask(len(place)), runs[whole & brisk & ~real].mask(len(place))


def _heading(
    seen: Sightings,
    piece: np.ndarray,
    splines: Splines,
    share: np.ndarray,
    velocity: np.ndarray,
    moving: np.ndarray,
    thresholds: Thresholds,
) -> np.ndarray:
    """The way each object points: by its boxes' yaw, or without one by its travel."""
    has_yaw = np.isfinite(seen.yaw_rad)
    pointing = np.where(has_yaw, np.exp(1j * np.nan_to_num(seen.yaw_rad)), 0)
    # Detectors often turn a box round. Twice the yaw is the same either way, so that is what is smoothed.
    doubled, weights = pointing**2 * _YAW_RADIUS_M, share * has_yaw / _YAW_NOISE_M**2 + 1e-6
    angle = np.angle(splines.at_rows(splines.fit_robustly(doubled, weights, 2 * _YAW_NOISE_M)))
    laps = np.cumsum(np.abs(steps(angle, piece)) > np.pi)
    axis = np.exp(0.5j * angle) * (1 - 2 * (laps % 2))
    votes = np.bincount(piece, (pointing * axis.conj()).real)
    forward = np.where(moving, (velocity * axis.conj()).real, 0)
    fast = np.bincount(piece, forward * (np.abs(forward) > thresholds["reversing"].top_speed_mps))
    heading = axis * np.where(np.where(fast == 0, votes, fast) < 0, -1, 1)[piece]

    before = latest(moving, piece)
    nearest = np.where(before < 0, earliest(moving, piece), before)
    travel = np.where(nearest < 0, np.nan, np.exp(1j * np.angle(velocity))[nearest])
    by_travel = (np.bincount(piece, has_yaw) == 0)[piece] | (moving & ~np.isin(seen.kind, WHEELED))
    return np.where(seen.is_ego, pointing, np.where(by_travel, travel, heading))
