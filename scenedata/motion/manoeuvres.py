"""The events of one object: moving, standing, changes of speed, turns and lane changes."""

from collections.abc import Iterator

import numpy as np

from scenedata.motion.intervals import Intervals
from scenedata.motion.kinds import Kind
from scenedata.motion.kinematics import Kinematics
from scenedata.motion.runs import Runs, steps
from scenedata.motion.thresholds import Thresholds


def manoeuvres(motion: Kinematics, thresholds: Thresholds) -> Iterator[Intervals]:
    """All events that have one participant."""
    for rule in (_movement, _speed_changes, _turns, _reversing):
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
    for event, sign in (("Accelerating", 1), ("Braking", -1)):
        limits, rate = thresholds[event.lower()], sign * motion.acceleration_mps2
        runs = _runs(motion.wheeled & motion.moving & (rate >= limits.rate_mps2 / 2), motion, thresholds)
        runs = runs[
            (runs.reduce(np.maximum, rate) >= limits.rate_mps2)
            & (sign * runs.change(motion.speed_mps) >= limits.change_mps)
        ]
        hard = runs.reduce(np.maximum, rate) >= getattr(limits, "hard_mps2", np.inf)
        yield Intervals(event, runs[~hard])
        yield Intervals("HardBraking", runs[hard])


def _turns(motion: Kinematics, thresholds: Thresholds) -> Iterator[Intervals]:
    limits = thresholds["turn"]
    swing = np.nan_to_num(np.angle(motion.heading * np.roll(motion.heading, 1).conj()))
    swing[motion.pieces.first] = 0
    distance = np.abs(steps(motion.place, motion.piece))
    for event, sign in (("LeftTurn", 1), ("RightTurn", -1)):
        runs = _runs(
            motion.wheeled & motion.moving & (sign * swing * limits.radius_m > distance), motion, thresholds
        )
        angle = np.degrees(sign * runs.reduce(np.add, swing))
        yield Intervals(event, runs[(angle >= limits.angle_deg) & (angle < limits.u_turn_deg)])
        yield Intervals("UTurn", runs[angle >= limits.u_turn_deg])


def _reversing(motion: Kinematics, thresholds: Thresholds) -> Iterator[Intervals]:
    backward = motion.wheeled & motion.moving & (motion.forward_mps < -0.7 * motion.speed_mps)
    runs = _runs(backward, motion, thresholds)
    yield Intervals(
        "Reversing", runs[np.abs(runs.change(motion.place)) >= thresholds["reversing"].distance_m]
    )
