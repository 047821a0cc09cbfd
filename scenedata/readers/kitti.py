"""The reader of KITTI tracking: labels, GPS and heading, and the paths of the left colour images."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from pyproj import Proj
from scipy.spatial.transform import Rotation

from scenedata.errors import UserError
from scenedata.omissions import warn_of
from scenedata.options import option
from scenedata.readers.driving import geometry, kitti_rows
from scenedata.readers.driving.assemble import assemble, images_of
from scenedata.readers.driving.files import find_folders
from scenedata.readers.driving.sequences import FRAME_INTERVAL_S, in_groups, read_sequences
from scenedata.report import listing, log
from scenedata.tables import EGO_POSE, SceneTables, Source

LICENCE = "CC BY-NC-SA 3.0"

_SPLIT_FOLDERS = ("label_02", "oxts", "calib")
_OXTS_VALUES = 30
_CAMERA_FROM_GPS_M = (1.08, -0.32, 0.72)  # ahead, left and up, in KITTI's drawing of its vehicle
# The transforms between the rectified camera and the GPS unit: each one's name in the tracking set, its
# name in KITTI's other sets, and the columns of its three-row matrix.
_CALIBRATION_CHAIN = (
    ("R_rect", "R0_rect", 3),
    ("Tr_velo_cam", "Tr_velo_to_cam", 4),
    ("Tr_imu_velo", "Tr_imu_to_velo", 4),
)


def read(path: Path, group: dict[str, Path] | None = None) -> SceneTables:
    """Read the dataset's root, one split, a folder of label files, or one sequence's file."""
    path = path.resolve()
    split, labels = _locate(path)
    source = Source(str(path), str(split), LICENCE, "kitti")
    sequences = group or _label_files(path, split, labels)
    return read_sequences("KITTI sequences", sequences, partial(_read_sequence, source, split))


def groups(path: Path) -> list[dict[str, Path]]:
    """The sequences, in groups that :func:`read` takes."""
    return in_groups(_label_files(path.resolve(), *_locate(path.resolve())))


def _label_files(path: Path, split: Path, labels: Path) -> dict[str, Path]:
    """Each sequence's label file, by name. In the test split these files do not exist."""
    if path.is_file() and path.parent == labels:
        return {path.stem: path}
    files = [path] if path.is_file() else [*labels.glob("[!.]*.txt"), *split.glob("oxts/[!.]*.txt")]
    if not files:
        raise UserError(f"{path} holds no KITTI tracking files (label_02/0000.txt, oxts/0000.txt...).")
    return {name: labels / f"{name}.txt" for name in sorted(file.stem for file in files)}


def _locate(path: Path) -> tuple[Path, Path]:
    """The split's folder, and the folder of its label files."""
    folder = path.parent if path.is_file() else path
    if folder.name in _SPLIT_FOLDERS:
        return folder.parent, folder.parent / "label_02"
    splits = [] if path.is_file() else find_folders(path, ["label_02", "oxts"], depth=3)
    if not splits:
        return folder, folder
    labelled = [split for split in splits if (split / "label_02").is_dir()] or splits
    if len(labelled) > 1:
        raise UserError(f"{path} holds several splits; name one of {listing(labelled)}.")
    for other in (split for split in splits if split not in labelled):
        name = option("name")
        log.warning("%s has no labels and reuses the sequence names; load it under another %s.", other, name)
    return labelled[0], labelled[0] / "label_02"


def _read_sequence(source: Source, split: Path, name: str, labels: Path) -> SceneTables | None:
    oxts, calibration = (split / kind / f"{name}.txt" for kind in ("oxts", "calib"))
    rows = kitti_rows.read_rows(labels) if labels.exists() else None
    origin_m = (0, 0, 0) if calibration.exists() else _CAMERA_FROM_GPS_M
    fixes = _gps_fixes(oxts, origin_m) if oxts.exists() else pd.DataFrame()
    pictures = sum(1 for _ in (split / "image_02" / name).glob("[0-9]*.png"))
    labelled = 0 if rows is None else rows["frame_index"].to_numpy().max(initial=-1) + 1
    count = max(len(fixes), pictures, labelled)
    if not count:
        return None
    warn_of("Sequences without labels, as in the test split", rows is None, first=name)
    warn_of("Empty label files", rows is not None and rows.empty, first=labels)
    if oxts.exists():
        warn_of("Frames past the end of their oxts, so without a position", count - len(fixes), first=oxts)
    else:
        warn_of("Sequences without oxts, so without a position", first=name)
    warn_of("Sequences without calib, so measured from the camera", not calibration.exists(), first=name)

    indices = np.arange(count)
    pose = _ego_pose(calibration) if calibration.exists() else kitti_rows.POSE_AT_CAMERA
    frames = pd.DataFrame(
        {
            "sequence": name,
            "frame": indices.astype(str),
            "frame_index": indices,
            "elapsed_s": (indices * FRAME_INTERVAL_S).round(6),
            **geometry.pose_columns(np.tile(pose, (count, 1))),
        }
    ).join(fixes)
    boxes = None if rows is None else kitti_rows.boxes_of(rows.assign(frame_row=rows["frame_index"]), frames)
    images = images_of(frames, {"image_02": [f"image_02/{name}/{index:06}.png" for index in indices]})
    return assemble(source, frames, boxes, images=images)


def _gps_fixes(path: Path, origin_m: tuple[float, float, float]) -> pd.DataFrame:
    """Each frame's position and heading, and the ego pose in metres east and north of the first fix.

    ``origin_m`` is the point from which boxes are measured: ahead of, left of and above the GPS unit.
    """
    lines = kitti_rows.read_lines(path)
    if not lines:
        return pd.DataFrame()
    # The last value of a line is read only to notice a cut-off file.
    values = kitti_rows.read_floats(path, lines, [*range(6), _OXTS_VALUES - 1])
    lat, lon, altitude_m, _, _, yaw_rad, _ = values.T
    kitti_rows.refuse_lines(path, lines, (abs(lat) > 90) | (abs(lon) > 180), "the position is out of range")
    east_m, north_m = Proj(proj="aeqd", lat_0=lat[0], lon_0=lon[0], ellps="WGS84")(lon, lat)
    offset_m = Rotation.from_euler("xyz", values[:, 3:6]).apply(origin_m)
    ego = np.column_stack([np.column_stack([east_m, north_m, altitude_m]) + offset_m, yaw_rad])
    return pd.DataFrame(ego, columns=EGO_POSE).assign(
        lat=lat, lon=lon, heading_deg=geometry.heading_deg(yaw_rad)
    )


def _ego_pose(path: Path) -> list[float]:
    """The pose of the GPS unit, above the rear axle, in the rectified camera's coordinates."""
    lines = {values[0].rstrip(":"): {line: values} for line, values in kitti_rows.read_lines(path).items()}
    camera_from_ego = np.eye(4)
    for name, other_name, width in _CALIBRATION_CHAIN:
        line = lines.get(name) or lines.get(other_name)
        if line is None:
            raise UserError(f"{path} has no line {name}.")
        step = np.eye(4)
        step[:3, :width] = kitti_rows.read_floats(path, line, list(range(1, 3 * width + 1))).reshape(3, width)
        if not np.isclose(np.linalg.det(step), 1, atol=0.01):
            raise UserError(f"{path}: {name} is not a rotation.")
        camera_from_ego = camera_from_ego @ step
    x, y, z, w = Rotation.from_matrix(camera_from_ego[:3, :3]).as_quat()
    return [*camera_from_ego[:3, 3], w, x, y, z]
