"""Where each object and the recording vehicle were seen, in the world, as arrays sorted by track and time."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from scenedata.motion.kinds import Kind
from scenedata.motion.runs import starts
from scenedata.tables import FRAME_KEY, SceneTables, row_of

NO_TIME, NO_POSE, NO_BOXES = "no time", "no pose", "no boxes"

# Length and width, by kind, of a box that has none. The recording vehicle is taken for a car.
_USUAL_SIZE_M = np.array([(4.5, 1.85), (1.8, 0.7), (0.6, 0.6), (0.8, 0.4), (0.5, 0.5), (1.0, 1.0)])


@dataclass(frozen=True)
class Sightings:
    """A row for each track in each frame that has a time and a pose. The recording vehicle is a track too."""

    track: np.ndarray
    """A number that is unique across sequences."""
    frame: np.ndarray
    """The row of ``frames``."""
    observation: np.ndarray
    """The row of ``observations``, or -1 for the recording vehicle."""
    ego: np.ndarray
    """The sighting of the recording vehicle at the same time."""
    time_s: np.ndarray
    place: np.ndarray
    """x + iy in the world, in metres."""
    off_centre_m: np.ndarray
    """How far ``place`` is to the left of the centre line; 0 but for the recording vehicle."""
    yaw_rad: np.ndarray
    """In the world; NaN where the box has none."""
    length_m: np.ndarray
    width_m: np.ndarray
    kind: np.ndarray
    """The track's most frequent :class:`Kind`."""
    detected: np.ndarray
    """Whether the box has a score."""

    @cached_property
    def is_ego(self) -> np.ndarray:
        """Whether each row is the recording vehicle's."""
        return self.observation < 0


@dataclass(frozen=True)
class Boxes:
    """What is known of each row of ``observations``."""

    frame: np.ndarray
    """The row of ``frames``."""
    track_name: pd.Series
    track: np.ndarray
    """A number that is unique across sequences, or -1 without an id."""
    kind: np.ndarray
    placed: np.ndarray
    """Whether the row is a box with x and y."""


def identify(tables: SceneTables, kinds: Mapping[str, Kind]) -> Boxes:
    """Find the frame, track and kind of each observation."""
    rows, entities = tables.observations, tables.entities
    entity = row_of(rows, entities, ["sequence", "entity"])
    kind = entities["label"].map(dict(kinds)).fillna(Kind.OTHER).to_numpy(np.int8)
    track = row_of(entities, entities, ["sequence", "track"])
    track[entities["track"].isna().to_numpy()] = -1
    placed = rows["is_box"].to_numpy() & np.isfinite(rows["x_m"].to_numpy() + rows["y_m"].to_numpy())
    names = entities["track"].take(entity).reset_index(drop=True)
    return Boxes(row_of(rows, tables.frames, FRAME_KEY), names, track[entity], kind[entity], placed)


def causes(tables: SceneTables, boxes: Boxes) -> np.ndarray:
    """For each frame, why the motion of its objects cannot be judged; empty where it can."""
    frames = tables.frames
    sequence = pd.factorize(frames["sequence"])[0]

    def has(mask: np.ndarray) -> np.ndarray:
        return np.bincount(boxes.frame[mask], minlength=len(frames)) > 0

    placed = has(boxes.placed)
    # An empty frame among frames with boxes is an empty street.
    unplaced = (has(tables.observations["is_box"].to_numpy()) & ~placed) | ~np.isin(
        sequence, sequence[placed]
    )
    lacks = {
        NO_TIME: ~np.isfinite(frames["elapsed_s"].to_numpy()),
        NO_POSE: ~np.isfinite(frames[["ego_x_m", "ego_y_m", "ego_yaw_rad"]].to_numpy()).all(axis=1),
        NO_BOXES: unplaced,
    }
    return np.select(list(lacks.values()), list(lacks), "")


def in_world(tables: SceneTables, boxes: Boxes) -> tuple[np.ndarray, np.ndarray]:
    """The place (x + iy) and yaw of each observation in the world; NaN where they are not known."""
    rows, (origin, heading) = tables.observations, ego_poses(tables)
    ahead_left = rows["x_m"].to_numpy() + 1j * rows["y_m"].to_numpy()
    place = origin[boxes.frame] + ahead_left * np.exp(1j * heading)[boxes.frame]
    return place, rows["yaw_rad"].to_numpy() + heading[boxes.frame]


def ego_poses(tables: SceneTables) -> tuple[np.ndarray, np.ndarray]:
    """The place (x + iy) and heading of the recording vehicle in each frame."""
    frames = tables.frames
    return frames["ego_x_m"].to_numpy() + 1j * frames["ego_y_m"].to_numpy(), frames["ego_yaw_rad"].to_numpy()


def pose_off_centre_m(tables: SceneTables) -> np.ndarray | float:
    """How far the origin of each frame's pose is to the left of the recording vehicle's centre line.

    KITTI's origin is its GPS unit, 0.32 m to the left. Its reader keeps the unit's place as seen from the
    camera, which is on the centre line and whose x points right.
    """
    if tables.source.vocabulary != "kitti":
        return 0.0
    return -tables.frames.reindex(columns=["pose_x_m"]).fillna(0).to_numpy()[:, 0]


def sight(tables: SceneTables, boxes: Boxes, timed: np.ndarray) -> tuple[Sightings, np.ndarray]:
    """Gather the sightings in the frames that are ``timed`` and have a pose.

    Returns:
        The sightings, and the sighting of each frame's vehicle followed by that of each observation, or -1.
        Boxes of one track at one time share a sighting, which is that of the first.
    """
    frames, rows = tables.frames, tables.observations
    sequence = pd.factorize(frames["sequence"])[0]
    count = len(frames)
    frame = np.concatenate([np.arange(count), boxes.frame])
    track = np.concatenate([sequence, boxes.track + count])
    time_s = frames["elapsed_s"].to_numpy()
    moment = np.unique(time_s, return_inverse=True)[1]
    usable = np.flatnonzero(timed[frame] & np.concatenate([timed, boxes.placed & (boxes.track >= 0)]))
    key = track[usable] * count + moment[frame[usable]]
    order = np.argsort(key, kind="stable")
    new = starts(key[order])
    sighting = np.full(len(frame), -1)
    sighting[usable[order]] = np.cumsum(new) - 1
    kept = usable[order[new]]

    def column(of_ego: np.ndarray | float, of_boxes: np.ndarray) -> np.ndarray:
        return np.concatenate([np.broadcast_to(of_ego, count), of_boxes])[kept]

    number = np.cumsum(starts(track[kept])) - 1
    votes = np.bincount(
        number * len(Kind) + column(Kind.VEHICLE, boxes.kind), minlength=len(kept) * len(Kind)
    )
    kind = votes.reshape(-1, len(Kind))[: number.max(initial=0) + 1].argmax(axis=1)[number]
    length, width = (column(np.nan, rows[name].to_numpy()) for name in ("length_m", "width_m"))
    place, yaw = map(column, ego_poses(tables), in_world(tables, boxes))
    sightings = Sightings(
        track=number,
        frame=frame[kept],
        observation=np.maximum(kept - count, -1),
        ego=sighting[frame[kept]],
        time_s=time_s[frame[kept]],
        place=place,
        off_centre_m=column(pose_off_centre_m(tables), np.zeros(len(rows))),
        yaw_rad=yaw,
        length_m=np.where(length > 0, length, _USUAL_SIZE_M[kind, 0]),
        width_m=np.where(width > 0, width, _USUAL_SIZE_M[kind, 1]),
        kind=kind,
        detected=column(False, rows["score"].notna().to_numpy()),
    )
    return sightings, sighting
