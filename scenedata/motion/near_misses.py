"""The ways in which two road users nearly collide."""

import numpy as np

from scenedata.motion.kinds import Kind
from scenedata.motion.pairs import Pairs
from scenedata.motion.runs import Runs, latest, steps
from scenedata.motion.thresholds import Thresholds

# Boxes whose error is larger than this cannot tell a near miss from an ordinary meeting.
_TRUSTED_M = 0.35
# Boxes that overlap by more than this are one object twice, or a false detection that is driven through.
_OVERLAP_M = 0.3
# A swerve leads no further than this past the other, and comes back to the old course within this angle.
_SWERVE_M, _SAME_RAD = 3.0, np.radians(4)
# A swerve leaves the course by this much within a second, which takes 2 m/s² sideways.
_ABRUPT_M = 1.0
# At 2 Hz, every moment is this near a frame.
_HALF_FRAME_S = 0.26


def near_misses(pairs: Pairs, thresholds: Thresholds) -> np.ndarray:
    """The rows of ``pairs`` in which the two nearly collide."""
    motion, limits = pairs.motion, thresholds["near_miss"]
    trusted = motion.established & (motion.noise_m <= _TRUSTED_M)
    speed = motion.forward_mps[pairs.vehicle]
    closing, gap_m = speed - pairs.velocity.real, pairs.ahead_m - pairs.reach_ahead_m
    clearance_m = np.abs(pairs.left_m) - pairs.reach_aside_m
    stretches = Runs.of(pairs.pair)
    through = (clearance_m < -_OVERLAP_M) & (np.abs(pairs.ahead_m) < pairs.reach_ahead_m - _OVERLAP_M)
    rows = np.flatnonzero(
        (np.minimum(speed, closing) >= limits.closing_mps)
        & (gap_m <= limits.ttc_s * closing)
        & (pairs.ahead_m >= -pairs.reach_ahead_m - _HALF_FRAME_S * closing)
        & (clearance_m <= _SWERVE_M + limits.clearance_m + limits.ttc_s * np.abs(pairs.velocity.imag))
        & (trusted & motion.moving)[pairs.vehicle]
        & trusted[pairs.other]
        & ~np.repeat(stretches.reduce(np.logical_or, through), stretches.sizes)
    )
    vehicle, other, velocity = pairs.vehicle[rows], pairs.other[rows], pairs.velocity[rows]
    speed, closing, gap_m, clearance_m = speed[rows], closing[rows], gap_m[rows], clearance_m[rows]
    one, two = pairs.footprints[vehicle], pairs.footprints[other]
    ttc_s, driven = one.ttc_s(two), pairs.paths.known_m(vehicle) >= gap_m
    ahead = gap_m > 0
    needed_mps2 = closing**2 / (2 * np.maximum(gap_m, 0.01))

    # A straight line points at parked cars in every bend, so the other must also be on the path. An oncoming
    # vehicle points across the path in every bend too, so it must be on the path already.
    oncoming = motion.wheeled[other] & (velocity.real < -0.7 * np.abs(velocity))
    drift_m = np.where(oncoming, 0, velocity.imag * gap_m / closing)
    on_path = np.abs(pairs.left_m[rows] + drift_m) < pairs.reach_aside_m[rows]
    change_mps = np.minimum(_change_mps(pairs, vehicle), _change_mps(pairs, other))
    slowing = change_mps <= -limits.braking_mps2 / 2
    braked = ahead & on_path & slowing & (ttc_s <= limits.ttc_s) & (needed_mps2 >= limits.braking_mps2)

    # On a narrow road, oncoming traffic is always aimed at and close, so it counts only with braking.
    reached = ahead & driven & ~oncoming
    # After a swerve the path misses the other. It counts where braking alone would have been too late.
    # A bend also leads past what lies straight ahead, but gently, and does not come back to the old course.
    back = motion.course[vehicle].conj()
    abrupt = (
        np.abs(((motion.place[motion.later(vehicle, 1)] - motion.place[vehicle]) * back).imag) >= _ABRUPT_M
    )
    returns = np.abs(np.angle(motion.course[motion.later(vehicle, 2.5)] * back)) < _SAME_RAD
    swerved = reached & (ttc_s <= limits.ttc_s) & (needed_mps2 >= 2 * limits.braking_mps2) & abrupt & returns
    squeezed = reached & (clearance_m < 0) & (gap_m <= limits.headway_s * speed)

    kind = motion.seen.kind
    exposed = (kind[other] == Kind.PERSON) | ((kind[other] == Kind.CYCLIST) & motion.moving[other])
    # At 2 Hz no frame need show the two side by side, so the nearest one is moved on to that moment.
    level_s = pairs.ahead_m[rows] / closing
    level = (np.abs(level_s) <= _HALF_FRAME_S) | (np.abs(pairs.ahead_m[rows]) <= pairs.reach_ahead_m[rows])
    level_s = np.clip(level_s, -_HALF_FRAME_S, _HALF_FRAME_S)
    passing_m = one.after(level_s).gap_m(two.after(level_s))
    brushed = (kind[vehicle] == Kind.VEHICLE) & exposed & level & (passing_m < limits.clearance_m)
    found = np.zeros(len(pairs.pair), bool)
    # In a car park or a pedestrian zone, slow traffic is close all the time.
    found[rows] = braked | swerved | ((squeezed | brushed) & (speed >= limits.speed_mps))
    return _to_closest(pairs, found, limits.ttc_s)


def _to_closest(pairs: Pairs, found: np.ndarray, limit_s: float) -> np.ndarray:
    """The rows ``found``, and those within ``limit_s`` after them in which the two still close in."""
    since = latest(found, pairs.pair)
    closer = (steps(pairs.ahead_m, pairs.pair) < 0) & (pairs.ahead_m > 0)
    return np.flatnonzero(found | (since >= 0) & closer & (pairs.time_s - pairs.time_s[since] <= limit_s))


def _change_mps(pairs: Pairs, party: np.ndarray) -> np.ndarray:
    """The change of speed in the second after each sighting."""
    return pairs.motion.speed_mps[pairs.motion.later(party, 1)] - pairs.motion.speed_mps[party]
