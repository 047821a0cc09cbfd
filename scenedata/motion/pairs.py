"""Which road users are near each other, and where each is along the other's path."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from scenedata.motion.footprints import Footprints
from scenedata.motion.kinds import ROAD_USERS
from scenedata.motion.kinematics import Kinematics
from scenedata.motion.paths import Paths
from scenedata.motion.runs import starts, steps
from scenedata.motion.thresholds import Thresholds


@dataclass(frozen=True)
class Pairs:
    """A row for a vehicle and another road user in one frame, sorted by the two and by time.

    The vehicle is the recording one, or a vehicle or cyclist that moves at some time. Two such have two rows.
    """

    motion: Kinematics
    footprints: Footprints
    """Of each sighting."""
    paths: Paths
    vehicle: np.ndarray
    """A sighting, as is ``other``."""
    other: np.ndarray
    pair: np.ndarray
    """Numbers the stretches in which the same two stay near each other."""
    time_s: np.ndarray
    with_ego: np.ndarray
    ahead_m: np.ndarray
    """From centre to centre, along the vehicle's path."""
    left_m: np.ndarray
    """Of the other's centre, from the path."""
    tangent: np.ndarray
    """The direction of the path beside the other."""
    velocity: np.ndarray
    """The other's: along the path + i to the left."""
    reach_ahead_m: np.ndarray
    """The ``ahead_m`` at which the two would touch."""
    reach_aside_m: np.ndarray
    """The ``left_m`` at which the two would touch."""


def find_pairs(motion: Kinematics, thresholds: Thresholds) -> Pairs:
    """Pair the recording vehicle with all road users in range, and moving vehicles with their neighbours."""
    seen, limits = motion.seen, thresholds["pairs"]
    footprints = _footprints(motion, thresholds)
    judged = np.isfinite(motion.speed_mps)
    drives = motion.wheeled & (seen.is_ego | motion.pieces.reduce(np.logical_or, motion.moving)[motion.piece])
    users = np.flatnonzero(np.isin(seen.kind, ROAD_USERS) & ~seen.is_ego & judged)

    ego = seen.ego[users]
    near = judged[ego] & (np.abs(motion.place[users] - motion.place[ego]) <= limits.ego_range_m)
    ego, around = ego[near], users[near]
    mover, neighbour = _neighbours(motion, users, limits.others_range_m)
    vehicle = np.concatenate([ego, around[drives[around]], mover])
    other = np.concatenate([around, ego[drives[around]], neighbour])
    order = np.argsort(motion.piece[vehicle] * len(motion.piece) + other, kind="stable")
    vehicle, other = vehicle[order], other[order]

    time_s = seen.time_s[other]
    new = starts(motion.piece[vehicle], motion.piece[other])
    pair = np.cumsum(new | (steps(time_s, np.cumsum(new)) > thresholds["smoothing"].max_gap_s))
    paths = Paths(motion, footprints.centre, drives)
    others = footprints[other]
    ahead_m, left_m, tangent = paths.locate(vehicle, others.centre)
    return Pairs(
        motion=motion,
        footprints=footprints,
        paths=paths,
        vehicle=vehicle,
        other=other,
        pair=pair,
        time_s=time_s,
        with_ego=seen.is_ego[vehicle] | seen.is_ego[other],
        ahead_m=ahead_m,
        left_m=left_m,
        tangent=tangent,
        velocity=others.velocity * tangent.conj(),
        reach_ahead_m=footprints.length_m[vehicle] / 2 + others.reach_m(tangent),
        reach_aside_m=footprints.width_m[vehicle] / 2 + others.reach_m(tangent * 1j),
    )


def _footprints(motion: Kinematics, thresholds: Thresholds) -> Footprints:
    seen, ego = motion.seen, thresholds["ego"]
    # Something that stands and has no yaw is taken to be parallel to the recording vehicle.
    heading = np.where(np.isnan(motion.heading), motion.heading[seen.ego], motion.heading)
    return Footprints(
        centre=motion.place
        + heading * (seen.is_ego * (ego.front_m - ego.rear_m) / 2 - 1j * seen.off_centre_m),
        heading=heading,
        velocity=motion.velocity * motion.moving,
        length_m=np.where(seen.is_ego, ego.front_m + ego.rear_m, seen.length_m),
        width_m=np.where(seen.is_ego, ego.width_m, seen.width_m),
    )


def _neighbours(motion: Kinematics, users: np.ndarray, range_m: float) -> tuple[np.ndarray, np.ndarray]:
    """Each moving vehicle or cyclist among ``users``, with each other user in range in the same frame."""

    def tree(rows: np.ndarray) -> KDTree:
        ego = motion.seen.ego[rows]
        offset = motion.place[rows] - motion.place[ego]
        # Frames are stacked along a third axis, further apart than the range.
        points = np.column_stack([offset.real, offset.imag, ego * 2.0 * range_m])
        return KDTree(points, balanced_tree=False, compact_nodes=False)

    movers = users[motion.wheeled[users] & motion.moving[users]]
    found = tree(movers).sparse_distance_matrix(tree(users), range_m, output_type="ndarray")
    mover, neighbour = movers[found["i"]], users[found["j"]]
    return mover[mover != neighbour], neighbour[mover != neighbour]
