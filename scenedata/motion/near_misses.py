"""The ways in which two road users nearly collide."""

import numpy as np

from scenedata.motion.kinds import Kind
from scenedata.motion.pairs import Pairs
from scenedata.motion.runs import Runs
from scenedata.motion.thresholds import Thresholds

# Boxes whose error is larger than this cannot tell a near miss from an ordinary meeting.
_TRUSTED_M = 0.35
# Boxes that overlap by more than this are one object twice, or a false detection that is driven through.
_OVERLAP_M = 0.3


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

    # A straight line points at parked cars in every bend, so the other must also be on the path.
    on_path = np.abs(pairs.left_m[rows] + velocity.imag * gap_m / closing) < pairs.reach_aside_m[rows]
    change_mps = np.minimum(_change_mps(pairs, vehicle), _change_mps(pairs, other))
    slowing = change_mps <= -limits.braking_mps2 / 2
    braked = ahead & on_path & slowing & (ttc_s <= limits.ttc_s) & (needed_mps2 >= limits.braking_mps2)

    # On a narrow road, oncoming traffic is always aimed at and close, so it counts only with braking.
    reached = ahead & driven & (velocity.real > -limits.closing_mps)
    # After a swerve the path misses the other. It counts where braking alone would have been too late.
    swerved = reached & (ttc_s <= limits.ttc_s / 2) & (needed_mps2 >= 2 * limits.braking_mps2)
    squeezed = reached & (clearance_m < 0) & (gap_m <= limits.headway_s * speed)

    kind = motion.seen.kind
    exposed = (kind[other] == Kind.PERSON) | ((kind[other] == Kind.CYCLIST) & motion.moving[other])
    # At 2 Hz no frame need show the two side by side, so the nearest one is moved on to that moment.
    level_s = pairs.ahead_m[rows] / closing
    level = (np.abs(level_s) <= 0.26) | (np.abs(pairs.ahead_m[rows]) <= pairs.reach_ahead_m[rows])
    passing_m = one.after(np.clip(level_s, -0.26, 0.26)).gap_m(two.after(np.clip(level_s, -0.26, 0.26)))
    brushed = (kind[vehicle] == Kind.VEHICLE) & exposed & level & (passing_m < limits.clearance_m)
    return rows[braked | swerved | squeezed | brushed]


def _change_mps(pairs: Pairs, party: np.ndarray) -> np.ndarray:
    """The change of speed in the second after each sighting."""
    return pairs.motion.speed_mps[pairs.motion.later(party, 1)] - pairs.motion.speed_mps[party]
