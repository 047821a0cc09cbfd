"""The reader of PandaSet: cuboids, their attributes, segmentation classes, GPS and poses."""

from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

import numpy as np
import pandas as pd
from msgspec import Meta, Struct, field
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from scenedata.errors import UserError
from scenedata.files import read_json
from scenedata.omissions import warn_of
from scenedata.readers.driving import geometry
from scenedata.readers.driving.assemble import assemble, clock_columns, images_of
from scenedata.readers.driving.fixes import only_fixes
from scenedata.readers.driving.pickled_frames import read_columns
from scenedata.readers.driving.sequences import FRAME_INTERVAL_S, find_sequences, in_groups, read_sequences
from scenedata.tables import SceneTables, Source

T = TypeVar("T")

LICENCE = "CC BY 4.0"
MAX_FRAMES = 100_000
MAX_CUBOIDS_PER_FRAME = 20_000
CAMERAS = [f"{side}_camera" for side in ("front", "front_left", "front_right", "left", "right", "back")]
SEGMENTATION_CLASSES = (
    "Smoke|Exhaust|Spray or rain|Reflection|Vegetation|Ground|Road|Lane Line Marking|Stop Line Marking|"
    "Other Road Marking|Sidewalk|Driveway|Car|Pickup Truck|Medium-sized Truck|Semi-truck|Towed Object|"
    "Motorcycle|Other Vehicle - Construction Vehicle|Other Vehicle - Uncommon|Other Vehicle - Pedicab|"
    "Emergency Vehicle|Bus|Personal Mobility Device|Motorized Scooter|Bicycle|Train|Trolley|Tram / Subway|"
    "Pedestrian|Pedestrian with Object|Animals - Bird|Animals - Other|Pylons|Road Barriers|Signs|Cones|"
    "Construction Signs|Temporary Construction Barriers|Rolling Containers|Building|Other Static Object"
)
"""The class names in the order of their ids from 1, used for a sequence without ``classes.json``."""

_ZONE = "America/Los_Angeles"
_POSITION = ["position.x", "position.y", "position.z"]
_SIZE = {"dimensions.x": "width_m", "dimensions.y": "length_m", "dimensions.z": "height_m"}
_NUMBERS = [*_POSITION, *_SIZE, "yaw"]
_ATTRIBUTES = ["object_motion", "rider_status", "pedestrian_behavior", "pedestrian_age"]
_SIBLING, _SENSOR = "cuboids.sibling_id", "cuboids.sensor_id"
_OPTIONAL_TEXT = [_SIBLING, *(f"attributes.{name}" for name in _ATTRIBUTES)]
_FORWARD_LIDAR = 1

_Seconds = Annotated[float, Meta(ge=0, le=9e9)]


class _GpsFix(Struct):
    lat: Annotated[float, Meta(ge=-90, le=90)]
    lon: Annotated[float, Meta(ge=-180, le=180)] = field(name="long")


class _Point(Struct):
    x: float
    y: float
    z: float


class _Quaternion(_Point):
    w: float


class _Pose(Struct):
    position: _Point
    heading: _Quaternion


def read(path: Path, group: dict[str, Path] | None = None) -> SceneTables:
    """Read the dataset's root, or one sequence's folder."""
    sequences, path = group or _sequences(path), path.resolve()
    root = path.parent if path in sequences.values() else path
    source = Source(str(path), str(root), LICENCE, "pandaset")
    return read_sequences("PandaSet sequences", sequences, partial(_read_sequence, source, root))


def groups(path: Path) -> list[dict[str, Path]]:
    """The sequences, in groups that :func:`read` takes."""
    return in_groups(_sequences(path))


def _sequences(path: Path) -> dict[str, Path]:
    markers = ["annotations/cuboids", "annotations/semseg", "meta/timestamps.json", "meta/gps.json"]
    return find_sequences(path, markers, "PandaSet sequence (a folder with annotations/cuboids)", depth=3)


def _read_sequence(source: Source, root: Path, name: str, folder: Path) -> SceneTables | None:
    cuboid_files, semseg_files = (_pickles(folder / "annotations" / kind) for kind in ("cuboids", "semseg"))
    frames = _frames(folder, max([*cuboid_files, *semseg_files], default=-1) + 1)
    if frames.empty:
        return None
    for kind, files in (("cuboids", cuboid_files), ("segmentation", semseg_files)):
        if files:
            warn_of(f"Frames whose file of {kind} is absent", len(frames) - len(files), first=name)
        else:
            warn_of(f"Sequences without {kind}", first=name)

    surroundings = _segmentation(semseg_files)
    cameras = sorted(camera.name for camera in folder.glob("camera/*/")) or CAMERAS
    under_root = folder.relative_to(root).as_posix()
    paths = {c: [f"{under_root}/camera/{c}/{row:02}.jpg" for row in range(len(frames))] for c in cameras}
    images = images_of(frames, paths)
    rows = _cuboids(cuboid_files)
    if rows.empty:
        return assemble(source, frames, None, surroundings=surroundings, images=images)

    kept, properties = _merge_siblings(rows)
    frame_row = kept["frame_row"].to_numpy()
    # PandaSet measures yaw from +y, and we from +x.
    facing = geometry.forward(geometry.about_z(kept["yaw"].to_numpy() + np.pi / 2))
    boxes = kept.rename(columns=_SIZE)[["frame_row", "track", "label", *_SIZE.values()]].assign(
        **geometry.in_ego_frame(frames, frame_row, kept[_POSITION].to_numpy(), facing)
    )
    labels = pd.concat([f"{kind}." + kept[f"attributes.{kind}"].dropna() for kind in _ATTRIBUTES])
    # A segmentation class that also has a cuboid in the frame is left out, or it would count twice.
    cuboid_classes = pd.MultiIndex.from_frame(rows[["frame_row", "label"]])
    boxed = pd.MultiIndex.from_frame(surroundings).isin(cuboid_classes)
    return assemble(
        source,
        frames,
        boxes,
        states=pd.DataFrame({"box_row": labels.index, "label": labels.array}),
        surroundings=surroundings[~boxed],
        images=images,
        properties=properties.assign(sequence=name),
    )


def _pickles(folder: Path) -> dict[int, Path]:
    """A folder's pickles by frame number. Some copies of the dataset have them unzipped."""
    found = [*folder.glob("*.pkl"), *folder.glob("*.pkl.gz")]
    files = {int(stem): path for path in found if (stem := path.name.partition(".")[0]).isdecimal()}
    if max(files, default=0) >= MAX_FRAMES:
        raise UserError(f"{files[max(files)]} is numbered past the limit of {MAX_FRAMES:,} frames.")
    return dict(sorted(files.items()))


def _frames(folder: Path, annotated_count: int) -> pd.DataFrame:
    """A sequence's frames, with their times, GPS positions and lidar poses."""

    def listed(record: type[T], loss: str, *names: str) -> list[T]:
        """The records of the first file of ``names`` that exists. Without one, warn that ``loss`` is lost."""
        for path in (folder / name for name in names if (folder / name).exists()):
            records = read_json(path, list[record])  # type: ignore[valid-type]
            if len(records) < annotated_count:
                raise UserError(f"{path} has {len(records)} records for {annotated_count} frames.")
            return records
        warn_of(f"Sequences without {names[0]}, so without {loss}", first=folder.name)
        return []

    times_s = np.array(listed(_Seconds, "time", "meta/timestamps.json", "lidar/timestamps.json"))
    fixes = listed(_GpsFix, "a position", "meta/gps.json")
    lidar = listed(_Pose, "heading or distances", "lidar/poses.json")
    rows = range(len(times_s) or annotated_count or len(fixes))
    frames = pd.DataFrame({"sequence": folder.name, "frame": map(str, rows), "frame_index": rows})
    frames["elapsed_s"] = (frames["frame_index"] * FRAME_INTERVAL_S).round(6)
    if len(times_s):
        time_us = np.rint(times_s * 1e6).astype(np.int64)
        frames = frames.assign(elapsed_s=(time_us - time_us[0]) / 1e6, **clock_columns(time_us, _ZONE))
    lat, lon = only_fixes(folder, *np.reshape([(fix.lat, fix.lon) for fix in fixes], (-1, 2)).T)
    frames = frames.join(pd.DataFrame({"lat": lat, "lon": lon}))

    poses = np.full((len(rows), 7), np.nan)
    for row, pose in zip(rows, lidar, strict=False):
        at, turn = pose.position, pose.heading
        # The lidar looks along its +y: a quarter turn about its own z puts x ahead.
        ahead = np.array([turn.w - turn.z, turn.x + turn.y, turn.y - turn.x, turn.z + turn.w]) / np.sqrt(2)
        poses[row] = [at.x, at.y, at.z, *ahead]
    ego = geometry.ego_columns(poses)
    heading_deg = geometry.heading_deg(ego["ego_yaw_rad"])
    return frames.assign(heading_deg=heading_deg, **ego, **geometry.pose_columns(poses))


def _cuboids(files: dict[int, Path]) -> pd.DataFrame:
    """The rows of every frame's file. Column order varies, and a column with no value may be missing."""
    required = ["uuid", "label", *_NUMBERS]
    parts = []
    for frame_row, path in files.items():
        columns = read_columns(path, {*required, *_OPTIONAL_TEXT, _SENSOR})
        count = max(map(len, columns.values()), default=0)
        if not count:
            continue
        if count > MAX_CUBOIDS_PER_FRAME:
            raise UserError(f"{path} has more than the limit of {MAX_CUBOIDS_PER_FRAME:,} cuboids.")
        for name in required:
            if name not in columns:
                raise UserError(f"{path} has no column {name!r}.")
            if (columns[name].dtype == object) == (name in _NUMBERS) or None in columns[name].tolist():
                kind = "a number" if name in _NUMBERS else "text"
                raise UserError(f"{path}: column {name!r} must hold {kind} in every row.")
        unset = {name: np.full(count, None) for name in _OPTIONAL_TEXT} | {_SENSOR: np.full(count, -1)}
        parts.append(unset | columns | {"frame_row": np.full(count, frame_row)})
    if not parts:
        return pd.DataFrame()
    rows = pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    return rows.astype(dict.fromkeys(["uuid", "label", *_OPTIONAL_TEXT], "str"))


def _merge_siblings(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Keep one row per object and frame, with its ``track``, and record the others as properties.

    An object seen by both lidars has two uuids. Links that resolve, even one way or in one frame
    only, join them for the whole sequence. The spinning lidar's uuid, label and box are preferred.
    """
    is_forward = rows[_SENSOR] == _FORWARD_LIDAR
    ranked = is_forward.groupby(rows["uuid"]).agg(["mean", "size"])
    uuids = ranked.sort_values(["mean", "size", "uuid"], ascending=[True, False, True]).index
    own, sibling = uuids.get_indexer(rows["uuid"]), uuids.get_indexer(rows[_SIBLING])
    linked = sibling >= 0
    links = coo_array((np.ones(linked.sum()), (own[linked], sibling[linked])), shape=(len(uuids),) * 2)
    _, group = connected_components(links, directed=False)
    leader = np.unique(group, return_index=True)[1][group[own]]
    rows = rows.assign(track=uuids[leader], rank=own).sort_values(["frame_row", "rank"], ignore_index=True)

    leading = rows["label"].where(rows["uuid"] == rows["track"])
    label = leading.groupby(rows["track"]).ffill().groupby(rows["track"]).bfill()
    merged = rows.duplicated(["frame_row", "track"])
    disagreeing = rows[rows["label"] != label]
    warn_of("Cuboids merged into their siblings", merged.sum())
    warn_of("Objects whose siblings disagree on the label", disagreeing["track"].nunique())

    others = rows[rows["uuid"] != rows["track"]]
    per_frame = rows[merged].groupby("frame_row").size().astype("str").reset_index(name="value")
    properties = pd.concat(
        [
            others.assign(entity=others["track"], key="sibling_id", value=others["uuid"]),
            disagreeing.assign(entity=disagreeing["track"], key="sibling_label", value=disagreeing["label"]),
            per_frame.assign(key="merged_cuboids"),
        ]
    )
    properties = properties[["entity", "key", "value"]].assign(frame=properties["frame_row"].astype("str"))
    return rows.assign(label=label)[~merged].reset_index(drop=True), properties


def _segmentation(files: dict[int, Path]) -> pd.DataFrame:
    """The classes that have a point in each frame, as ``frame_row`` and ``label``."""
    names = dict(enumerate(SEGMENTATION_CLASSES.split("|"), start=1))
    if files and (names_file := next(iter(files.values())).with_name("classes.json")).exists():
        names = read_json(names_file, dict[int, str])
    present = []
    for frame_row, path in files.items():
        classes = read_columns(path, ["class"]).get("class")
        if classes is None:
            raise UserError(f"{path} has no column 'class'.")
        ids = [int(id_) if str(id_).isdecimal() else id_ for id_ in pd.unique(classes).tolist()]
        present += sorted((frame_row, names[id_]) for id_ in ids if id_ in names)
        if not names.keys() >= set(ids):
            warn_of("Frames with a segmentation id that names no class, which is ignored", first=path)
    types = {"frame_row": "int64", "label": "str"}
    return pd.DataFrame(present, columns=list(types)).astype(types)
