"""The events of one object: moving, standing, changes of speed, turns and lane changes."""

from collections.abc import Iterator

import numpy as np

from scenedata.motion.intervals import Intervals
from scenedata.motion.kinds import Kind
from scenedata.motion.kinematics import Kinematics
from scenedata.motion.runs import Runs, starts, steps
from scenedata.motion.thresholds import Thresholds

# The least radius that a vehicle or a cyclist drives, and the longest straight within one turn.
_TIGHTEST_M = 2.0
_STRAIGHT_M = 6.0
# A vehicle that goes no further than this beyond a curve is still in it.
_CREEP_M = 1.0
# A lane change is sought in windows of twice these times, with a flank of steady driving on either side.
_HALF_CHANGES_S = (1.5, 2.5, 3.5)
_FLANK_S = 1.5
# A shift must be this many times the error of one box.
_SIGNIFICANT_SHIFT = 10
# A road that bends by more than this within a window hides a lane change.
_BEND_RAD = np.radians(22)


def manoeuvres(motion: Kinematics, thresholds: Thresholds) -> Iterator[Intervals]:
    """All events that have one participant."""
    for rule in (_movement, _speed_changes, _turns, _reversing, _lane_changes):
        yield from rule(motion, thresholds)


def _runs(mask: np.ndarray, motion: Kinematics, thresholds: Thresholds) -> Runs:
    bridge_s = thresholds["smoothing"].bridge_s
    return Runs.where(mask, motion.piece).bridged(motion.piece, motion.seen.time_s, bridge_s)


def _movement(motion: Kinematics, thresholds: Thresholds) -> Iterator[Intervals]:
    limits, person = thresholds["moving"], motion.seen.kind == Kind.PERSON
    yield Intervals("Stationary", Runs.where(~motion.moving & np.isfinite(motion.speed_mps), motion.piece))
    yield Intervals("Moving", Runs.where(motion.moving & ~person, motion.piece))
    fast = _runs(motion.moving & person & (motion.speed_mps >= limits.running_speed_mps), motion, thresholds)
    running = fast[fast.change(motion.seen.time_s) >= limits.running_s]
    yield Intervals("Running", running)
    yield Intervals("Walking", Runs.where(motion.moving & person & ~running.mask(len(person)), motion.piece))


def _speed_changes(motion: Kinematics, thresholds: Thresholds) -> Iterator[Intervals]:
    speed, time_s = motion.speed_mps, motion.seen.time_s
    driving = motion.wheeled & motion.moving & motion.established
    for event, sign in (("Accelerating", 1), ("Braking", -1)):
        limits, rate = thresholds[event.lower()], sign * motion.acceleration_mps2
        runs = _runs(driving & (rate >= limits.rate_mps2 / 2), motion, thresholds)
        # Misplaced boxes make the speed dip and come back, so a change must show a second either side too.
        wider = Runs(motion.later(runs.first, -1), motion.later(runs.last, 1))
        lasting_mps = np.minimum(sign * runs.change(speed), sign * wider.change(speed))
        runs = runs[(runs.reduce(np.maximum, rate) >= limits.rate_mps2) & (lasting_mps >= limits.change_mps)]
        if event == "Braking":
            rows = runs.rows()
            window = Runs(rows, motion.later(rows, limits.hard_s))
            steep = np.zeros(len(speed), bool)
            lost_mps = limits.hard_mps2 * np.maximum(window.change(time_s), limits.hard_s)
            steep[rows] = driving[window.last] | ~motion.moving[window.last]
            steep[rows] &= -window.change(speed) >= lost_mps
            hard = runs.reduce(np.logical_or, steep)
            yield Intervals("HardBraking", runs[hard])
            runs = runs[~hard]
        yield Intervals(event, runs)


def _turns(motion: Kinematics, thresholds: Thresholds) -> Iterator[Intervals]:
    limits, driving = thresholds["turn"], motion.wheeled & motion.moving
    swing, travel_swing = _swing(motion.heading, motion), _swing(motion.velocity, motion) * driving
    distance_m = steps(motion.travelled_m, motion.piece)
    # No vehicle spins on the spot: that is a box whose yaw was wrong.
    swing = np.clip(swing, -distance_m / _TIGHTEST_M, distance_m / _TIGHTEST_M)
    drives = Runs.of(driving, motion.piece)
    for event, sign in (("LeftTurn", 1), ("RightTurn", -1)):
        curving = Runs.where(driving & (sign * swing * limits.radius_m > distance_m), motion.piece)
        # Measured in metres, so that a wait in the middle of a turn does not halve it.
        runs = curving.bridged(motion.piece, motion.travelled_m, _STRAIGHT_M)
        angle_deg = np.degrees(sign * runs.reduce(np.add, swing))
        sharp = runs.reduce(np.add, distance_m) < limits.sharp_radius_m * np.radians(angle_deg)
        cut_off = _cut_off(runs, motion)
        turns = angle_deg >= limits.angle_deg * np.where(sharp | cut_off, limits.lesser_share, 1)
        turns |= sharp & cut_off & (angle_deg >= limits.partial_deg)
        # A box that swings while its place goes straight on has a wrong yaw.
        turns &= np.degrees(sign * runs.reduce(np.add, travel_swing)) >= angle_deg / 2
        runs, u_turn = runs[turns], angle_deg[turns] >= limits.u_turn_deg
        first, last = (np.searchsorted(drives.first, rows, "right") - 1 for rows in (runs.first, runs.last))
        runs = Runs(
            np.maximum(motion.later(runs.first, -limits.margin_s), drives.first[first]),
            np.minimum(motion.later(runs.last, limits.margin_s), drives.last[last]),
        )
        yield Intervals(event, runs[~u_turn])
        yield Intervals("UTurn", runs[u_turn])


def _cut_off(runs: Runs, motion: Kinematics) -> np.ndarray:
    """Whether the track starts or ends in each curve, be the vehicle driving or waiting there."""
    piece, along_m = motion.pieces[motion.piece[runs.first]], motion.travelled_m
    # A swing is noted at the later of its two sightings, so the curve starts one before its run.
    before_m, after_m = along_m[runs.first - 1], along_m[piece.last] - along_m[runs.last]
    return np.minimum(before_m, after_m) <= _CREEP_M


def _swing(direction: np.ndarray, motion: Kinematics) -> np.ndarray:
    """The angle from each sighting's direction to the next one's, positive to the left, at the later one."""
    swing = np.nan_to_num(np.angle(direction * np.roll(direction, 1).conj()))
    # Between going forward and backward, the velocity flips without turning.
    return np.where(starts(motion.piece) | (np.abs(swing) > np.pi / 2), 0, swing)


def _reversing(motion: Kinematics, thresholds: Thresholds) -> Iterator[Intervals]:
    backward = motion.wheeled & motion.moving & (motion.forward_mps < -0.7 * motion.speed_mps)
    runs = _runs(backward, motion, thresholds)
    limits = thresholds["reversing"]
    lasts = (runs.change(motion.seen.time_s) >= limits.duration_s) | motion.seen.is_ego[runs.first]
    yield Intervals("Reversing", runs[lasts & (np.abs(runs.change(motion.place)) >= limits.distance_m)])


def _lane_changes(motion: Kinematics, thresholds: Thresholds) -> Iterator[Intervals]:
    limits = thresholds["lane_change"]
    driving = Runs.where(motion.wheeled & (motion.forward_mps >= limits.speed_mps), motion.piece)
    driving = driving[driving.change(motion.seen.time_s) >= 2 * (_HALF_CHANGES_S[0] + _FLANK_S / 2)]
    middle = driving.rows()
    stretch = Runs(np.repeat(driving.first, driving.sizes), np.repeat(driving.last, driving.sizes))
    shifts, straight = np.stack([_shift_m(motion, middle, stretch, half_s) for half_s in _HALF_CHANGES_S], 1)
    shifts[np.abs(shifts) < _SIGNIFICANT_SHIFT * motion.noise_m[middle]] = 0
    for event, sign in (("LaneChangeLeft", 1), ("LaneChangeRight", -1)):
        fits = (sign * shifts >= limits.least_shift_m) & (sign * shifts <= limits.most_shift_m)
        found, on_straight = np.zeros((2, len(motion.piece)), bool)
        found[middle], on_straight[middle] = fits.any(axis=0), (fits & (straight > 0)).any(axis=0)
        runs = Runs.where(found, motion.piece).bridged(motion.piece, motion.seen.time_s, 1.1)
        # Noise can mimic a bend, or a last course, in a window or two. A real change shows in a second's.
        runs = runs[runs.reduce(np.logical_or, on_straight) | (runs.change(motion.seen.time_s) >= 0.9)]
        centre = (runs.first + runs.last) // 2
        yield Intervals(event, Runs(motion.later(centre, -2), motion.later(centre, 2)))


def _shift_m(
    motion: Kinematics, middle: np.ndarray, stretch: Runs, half_s: float
) -> tuple[np.ndarray, np.ndarray]:
    """How far to the left of its course a vehicle ends up, ``half_s`` either side of ``middle``.

    The course is taken from a flank before and a flank after. The shift is 0 unless the two lie on one
    straight or steadily bending road. On a straight one, the recording vehicle's first or last course
    may stand in for one flank. The second result says whether both flanks show a straight road.
    """
    offsets_s = (-half_s - _FLANK_S, -half_s, half_s, half_s + _FLANK_S)
    rows = np.clip([motion.later(middle, seconds) for seconds in offsets_s], stretch.first, stretch.last)
    place, along_m, time_s = motion.place[rows], motion.travelled_m[rows], motion.seen.time_s[rows]
    chord = place[2] - place[1]
    course = np.angle(motion.course[rows] * chord.conj())
    whole = time_s[[1, 3]] - time_s[[0, 2]] >= _FLANK_S / 2
    before, after = np.where(whole, np.angle((place[[1, 3]] - place[[0, 2]]) * chord.conj()), course[[0, 3]])
    swings = course[[1, 3]] - course[[0, 2]]
    flanks_m, length_m = along_m[[1, 3]] - along_m[[0, 2]], along_m[2] - along_m[1]
    curvature = (after - before) / np.maximum(length_m + flanks_m.mean(axis=0), 1)
    surplus = np.abs(swings - curvature * flanks_m)
    shift_m = -np.abs(chord) * np.sin(before + curvature * (flanks_m[0] + length_m) / 2)
    straight = np.abs(after - before) * length_m < 0.5 * np.abs(shift_m)
    bending = (surplus < 0.3 * np.abs(curvature) * flanks_m).all(axis=0) & (
        np.abs(after - before) < _BEND_RAD
    )
    settled = (surplus * length_m < 0.6 * np.abs(shift_m)).all(axis=0)
    piece = motion.pieces[motion.piece[middle]]
    # The first and last boxes of an object's track are too poor to give a course.
    log_end = motion.seen.is_ego[middle] & (rows[[0, 3]] == [piece.first, piece.last])
    one_unseen = whole.any(axis=0) & (whole | log_end).all(axis=0)
    judged = np.where(whole.all(axis=0), straight | bending, straight & one_unseen)
    return np.where(judged & settled, shift_m, 0), straight & whole.all(axis=0)
