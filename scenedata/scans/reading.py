"""Reading a scan of any format as a table of objects, in metres and with z up."""

from pathlib import Path

import numpy as np
import pandas as pd

from scenedata.errors import UserError, unknown
from scenedata.files import user_path
from scenedata.indoor import BOX_COLUMNS, pack_points
from scenedata.omissions import warn_of
from scenedata.options import option
from scenedata.report import listing, log
from scenedata.scans import boxtables, clouds
from scenedata.scans.fitting import fit_box, without_strays
from scenedata.scans.options import ScanOptions
from scenedata.userfiles import table_name

METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
# By up axis, a matrix whose rows are our x, y and z in the file's frame. Each is a rotation, not a mirror.
AXES = {
    "z": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "-z": [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
    "y": [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
    "-y": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
    "x": [[0, 1, 0], [0, 0, 1], [1, 0, 0]],
    "-x": [[0, 1, 0], [0, 0, -1], [-1, 0, 0]],
}
LEAST_SPAN_M, MOST_SPAN_M, MOST_HEIGHT_M, MOST_TYPICAL_OBJECT_M = 0.2, 1000, 50, 15
_HIGH_ROOM_M = 6
_CLOUD_READERS = {".ply": clouds.read_ply, ".npz": clouds.read_npz}
# The options that only some kinds of scan take.
_ONLY_FOR = {
    "instance_field": (".ply", ".npz"),
    "segments": (".ply",),
    "aggregation": (".ply",),
    "yaw_unit": ("table",),
    "columns": ("table",),
    "sheet": ("table",),
}


def read_scan(source: Path | pd.DataFrame, options: ScanOptions) -> pd.DataFrame:
    """A row for each object: ``instance``, ``label`` (empty if unknown), ``BOX_COLUMNS`` and ``xyz``.

    ``xyz`` holds packed points, or None for a table of boxes.
    """
    name = table_name(source, "The table of boxes")
    is_cloud = isinstance(source, Path) and source.suffix.lower() in _CLOUD_READERS
    kind = Path(name).suffix.lower() if is_cloud else "table"
    _check_options(name, kind, options)
    if isinstance(source, Path) and not source.is_file():
        raise UserError(f"{source} is not a file; {option('scan')} takes a PLY, an NPZ or a table of boxes.")
    labels = boxtables.read_labels(user_path(options.label_file), options) if options.label_file else {}
    to_room = np.transpose(AXES[options.up]) * METRES[options.unit]
    if is_cloud:
        objects = _fitted(name, _CLOUD_READERS[kind](Path(name), options), to_room, options, labels)
    else:
        objects = boxtables.read_boxes(source, name, options).assign(xyz=None)
        objects[BOX_COLUMNS[:3]] = objects[BOX_COLUMNS[:3]].to_numpy() @ to_room
        objects[BOX_COLUMNS[3:6]] *= METRES[options.unit]
    if len(objects) < 2:
        raise UserError(f"{name} has {len(objects)} object{'s' * (not len(objects))}; a relation needs two.")
    if options.label_file:
        ids = objects["instance"]
        if not ids.isin(list(labels)).any():
            raise UserError(f"{options.label_file} has no id of {name}, such as {ids.iloc[0]}.")
        objects["label"] = ids.map(labels).fillna(objects["label"])
    _check_size(name, objects, options)
    return objects.reset_index(drop=True)


def _check_options(name: str, kind: str, options: ScanOptions) -> None:
    for what, value, known in (
        ("up axis", options.up, AXES),
        ("unit", options.unit, METRES),
        ("yaw unit", options.yaw_unit or "rad", ("rad", "deg")),
    ):
        if value not in known:
            raise unknown(what, value, known)
    for keyword, kinds in _ONLY_FOR.items():
        if getattr(options, keyword) and kind not in kinds:
            raise UserError(f"{option(keyword)} does not apply to {name}.")


def _fitted(
    name: str, cloud: clouds.Cloud, to_room: np.ndarray, options: ScanOptions, labels: dict[str, str]
) -> pd.DataFrame:
    """A row for each object of a cloud, with the box fitted to its points after ``to_room``."""
    ignored = {str(key) for key in options.ignore_ids}
    warn_of(f"Ids to ignore that {name} lacks", sorted(ignored - cloud.members.keys()))
    for key in cloud.background:
        if key in cloud.members and key not in ignored and not (labels.get(key) or cloud.labels.get(key)):
            log.info("Left out the %s points with id %s, as background.", f"{len(cloud.members[key]):,}", key)
            ignored.add(key)
    finite = np.isfinite(cloud.xyz).all(axis=1)
    warn_of(f"{name}: points with no finite position, left out", (~finite).sum())
    clouds.check_precision(name, cloud.xyz if finite.all() else cloud.xyz[finite], METRES[options.unit])
    rows, empty = [], []
    for key, members in cloud.members.items():
        if key not in ignored:
            if len(xyz_m := cloud.xyz[members[finite[members]]] @ to_room):
                xyz_m = without_strays(xyz_m)
                rows.append((key, cloud.labels.get(key, "").strip(), *fit_box(xyz_m), pack_points(xyz_m)))
            else:
                empty.append(key)
    warn_of(f"Skipped objects of {name} that have no points", empty)
    objects = pd.DataFrame(rows, columns=["instance", "label", *BOX_COLUMNS, "xyz"])
    if len(objects) > 2:
        _warn_of_background(name, objects)
    return objects


def _warn_of_background(name: str, objects: pd.DataFrame) -> None:
    """Warn of an object so large that it is probably the points that belong to no object."""
    size_m = objects[BOX_COLUMNS[3:6]].to_numpy()
    volume_m3 = size_m.prod(axis=1)
    largest = volume_m3.argmax()
    if size_m[largest].min() > 1 and volume_m3[largest] > 0.5 * _span_m(objects).prod():
        key, ignore = objects["instance"].iloc[largest], option("ignore_ids")
        log.warning("%s: object %s fills the room. If it is background, name it in %s.", name, key, ignore)


def _span_m(objects: pd.DataFrame) -> np.ndarray:
    """The room's approximate size along x, y and z. The boxes' yaw is ignored."""
    centre_m, size_m = (objects[columns].to_numpy() for columns in (BOX_COLUMNS[:3], BOX_COLUMNS[3:6]))
    return (centre_m + size_m / 2).max(axis=0) - (centre_m - size_m / 2).min(axis=0)


def _check_size(name: str, objects: pd.DataFrame, options: ScanOptions) -> None:
    """Refuse a size that no room has, and warn of an unlikely one: signs of a wrong unit or up axis."""
    span_m, size_m = _span_m(objects), objects[BOX_COLUMNS[3:6]].to_numpy()
    measured = "{} would be a room of {:.3g} x {:.3g} m, and {:.3g} m high".format(name, *span_m)
    unit, up = option("unit", options.unit), option("up", options.up)
    advice = f"It was read with {unit} ({listing(METRES)}) and {up}"
    typical_m = np.median(size_m.max(axis=1))
    is_room_sized = LEAST_SPAN_M <= span_m.max() <= MOST_SPAN_M and span_m[2] <= MOST_HEIGHT_M
    if not is_room_sized or typical_m > MOST_TYPICAL_OBJECT_M:
        raise UserError(f"{measured}, with objects of about {typical_m:.3g} m. {advice}; give the file's.")
    floors = (objects["label"].str.casefold() == "floor").to_numpy()
    floor_stands = (size_m[floors, 2] > size_m[floors, :2].min(axis=1)).any()
    if floor_stands or (floors.any() and objects["z_m"][floors].min() > objects["z_m"].median()):
        log.warning("%s: the floor does not lie flat under the rest. %s; is that right?", name, advice)
    elif span_m[2] > _HIGH_ROOM_M:
        log.warning("%s. %s; is that right?", measured, advice)
