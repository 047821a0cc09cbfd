"""Boxes and points of 3RScan objects, in the frame of each room's reference scan."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np

from scenedata.errors import UserError
from scenedata.files import decode_json, read_json
from scenedata.indoor import pack_points
from scenedata.omissions import warn_of
from scenedata.ply import read_vertices, vertex_fields
from scenedata.readers.ssg3d.records import OrientedBox, RefinedBox, Semseg
from scenedata.report import log, progress
from scenedata.scans.clouds import RSCAN_FIELD, check_precision, id_field, rows_by_id

Instances = Mapping[str, set[int]]
"""By scan, the instance ids that its sub-scenes name."""
Transforms = Mapping[str, np.ndarray]
"""By scan, the (4, 4) matrix that takes its raw row vectors to the reference frame, where it is known."""
Boxes = dict[tuple[str, int], list[float]]
"""By scan and instance id, a box in the order of ``BOX_COLUMNS``."""

# A scan's point cloud, in order of preference. The last file is published already aligned.
PLY_NAMES = (
    "labels.instances.annotated.v2.ply",
    "labels.instances.annotated.ply",
    "labels.instances.align.annotated.v2.ply",
)
SEMSEG_NAMES = ("semseg.v2.json", "semseg.json")


def refined_boxes(folder: Path, instances: Instances) -> Boxes:
    """Graph-to-3D's boxes, which are aligned already. Any of its files may hold any scan."""
    boxes: Boxes = {}
    for path in sorted(folder.glob("obj_boxes*.json"), key=lambda path: ("refined" in path.name, path)):
        for scan, entries in read_json(path, dict[str, dict[str, msgspec.Raw]]).items():
            for instance in instances.get(scan, ()):
                if str(instance) in entries:
                    where = f"{path}, scan {scan}, object {instance}"
                    *sizes, x, y, z, yaw_deg = decode_json(entries[str(instance)], RefinedBox, where).param7
                    boxes[scan, instance] = [x, y, z, *sizes, np.radians(yaw_deg)]
    return boxes


def semseg_boxes(scans: Path, instances: Instances, transforms: Transforms) -> Boxes:
    """The boxes in each scan's semseg file, aligned. A damaged file is reported and skipped."""
    boxes: Boxes = {}
    for scan, wanted in instances.items():
        path = _first_file(scans / scan, SEMSEG_NAMES)
        if path is None or scan not in transforms:
            continue
        try:
            groups = read_json(path, Semseg).seg_groups
        except UserError as error:
            log.warning("Skipped the boxes of scan %s: %s", scan, error)
            continue
        for group in groups:
            if group.obb and group.object_id in wanted:
                boxes[scan, group.object_id] = _upright(group.obb, transforms[scan])
    return boxes


def object_points(scans: Path, instances: Instances, transforms: Transforms) -> dict[tuple[str, int], bytes]:
    """Each object's packed points, aligned. Absent and damaged files are reported and skipped."""
    points: dict[tuple[str, int], bytes] = {}
    no_file, no_points = [], []
    with progress("Reading point clouds", len(instances)) as advance:
        for scan, wanted in instances.items():
            advance(1)
            path = _first_file(scans / scan, PLY_NAMES if scan in transforms else PLY_NAMES[-1:])
            if path is None:
                no_file += [scan] * (scan in transforms)
                continue
            try:
                clouds = _clouds(path, np.eye(4) if path.name == PLY_NAMES[-1] else transforms[scan])
            except UserError as error:
                log.warning("Skipped the points of scan %s: %s", scan, error)
                continue
            points |= {(scan, key): pack_points(clouds[key]) for key in sorted(wanted & clouds.keys())}
            no_points += [f"object {key} of {scan}" for key in sorted(wanted - clouds.keys())]
    warn_of(f"Scans without {scans / 'SCAN' / PLY_NAMES[0]}, loaded without points", no_file)
    warn_of("Objects with no points in their scan's PLY", no_points)
    return points


def _first_file(folder: Path, names: tuple[str, ...]) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_file()), None)


def _clouds(path: Path, transform: np.ndarray) -> dict[int, np.ndarray]:
    """By instance id, the object's (n, 3) points after ``transform``."""
    name = id_field(vertex_fields(path), RSCAN_FIELD) or RSCAN_FIELD
    *axes, instance = read_vertices(path, ["x", "y", "z", name]).values()
    xyz_m = np.column_stack(axes)
    finite = np.isfinite(xyz_m).all(axis=1)
    warn_of(f"{path}: vertices with no finite position, left out", (~finite).sum())
    xyz_m = xyz_m[finite]
    check_precision(path, xyz_m)
    aligned_m = xyz_m @ transform[:3, :3] + transform[3, :3]
    return {key: aligned_m[rows] for key, rows in rows_by_id(path, instance[finite]).items()}


def _upright(box: OrientedBox, transform: np.ndarray) -> list[float]:
    """An oriented box as an upright one in the reference frame. Its most vertical axis gives the height."""
    axes = np.reshape(box.normalized_axes, (3, 3)) @ transform[:3, :3]
    sizes_m = np.array(box.axes_lengths)
    along, across = np.delete(np.arange(3), np.abs(axes[:, 2]).argmax())
    centre_m = np.array(box.centroid) @ transform[:3, :3] + transform[3, :3]
    height_m = np.abs(axes[:, 2]) @ sizes_m
    return [*centre_m, sizes_m[along], sizes_m[across], height_m, np.arctan2(axes[along, 1], axes[along, 0])]
