"""Reading segmented point clouds: a PLY with instance ids, ScanNet's three files, or NPZ."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from scenedata.errors import UserError
from scenedata.files import read_json, user_path
from scenedata.indoor import rows_by_value
from scenedata.options import option
from scenedata.ply import read_vertices, vertex_fields
from scenedata.scans.options import ScanOptions
from scenedata.userfiles.limits import ZIP_ERRORS, check_size, unzipped_bytes

MAX_OBJECTS = 3000
MAX_CLOUD_BYTES = 2 * 2**30
MAX_MEMBERSHIPS = 100_000_000
"""The limit on the number of points, summed over the objects, whose masks may overlap."""
_COARSEST_STEP_M = 0.02
RSCAN_FIELD = "objectId"
_ID_FIELDS = (RSCAN_FIELD, "object_id", "instance", "instance_id", "instanceId", "instances", "instance_ids")
_MASK_ARRAYS = ("masks", "mask", "pred_masks", *_ID_FIELDS)
_POINT_ARRAYS = ("points", "xyz", "coords", "vertices")


class SegGroup(msgspec.Struct, rename="camel"):
    """An object of 3RScan's semseg file or ScanNet's aggregation file."""

    object_id: int
    label: str = ""
    segments: list[int] = []


class SegGroups(msgspec.Struct, rename="camel"):
    """A semseg or aggregation file."""

    seg_groups: list[SegGroup]


class Segments(msgspec.Struct, rename="camel"):
    """ScanNet's segs.json: the segment of each vertex."""

    seg_indices: list[int]


@dataclass(frozen=True)
class Cloud:
    """A segmented point cloud: points in the file's own frame, and each object's rows and label by id."""

    xyz: np.ndarray
    members: dict[str, np.ndarray]
    labels: dict[str, str] = field(default_factory=dict)
    background: tuple[str, ...] = ()
    """Ids that the format gives to points outside any object."""


def check_count(source: object, objects: int) -> None:
    """Refuse more objects than any room has."""
    if objects > MAX_OBJECTS:
        raise UserError(f"{source} has {objects:,} objects; the limit is {MAX_OBJECTS:,}.")


def read_seg_groups(path: Path) -> list[SegGroup]:
    """The objects of a semseg or aggregation file."""
    return read_json(path, SegGroups, MAX_CLOUD_BYTES).seg_groups


def read_ply(path: Path, options: ScanOptions) -> Cloud:
    """Read a PLY whose vertices have instance ids, or whose objects are in ScanNet's two JSON files."""
    check_size(path, path.stat().st_size, MAX_CLOUD_BYTES)
    fields = vertex_fields(path)
    scene = path.name.partition("_vh_clean")[0].removesuffix(path.suffix)
    stem = path.stem.removesuffix(".labels")
    aggregation = options.aggregation or _beside(path, [stem, scene], ".aggregation.json")
    name = id_field(fields, options.instance_field)
    is_scannet = aggregation and not name
    if is_scannet or options.aggregation or options.segments:
        segments = options.segments or _beside(path, [f"{stem}.0.010000", stem], ".segs.json")
        if not (segments and aggregation):
            lacking = option("aggregation" if segments else "segments")
            raise UserError(f"{path}: one of ScanNet's two JSON files is not beside it; give {lacking}.")
        return _scannet(path, user_path(segments), user_path(aggregation))
    if name is None:
        raise _lacking(
            path, "instance id for its vertices", f"name one with {option('instance_field')}", fields
        )
    vertices = read_vertices(path, ["x", "y", "z", name])
    members = _members(f"{path}, property {name}", vertices[name])
    is_rscan = _unprefixed(name) == RSCAN_FIELD.lower()
    return Cloud(_xyz(vertices), members, background=("-1", "0") if is_rscan else ("-1",))


def id_field(fields: Sequence[str], given: str | None = None) -> str | None:
    """The PLY property that is the ``given`` one, or else one of the usual names for instance ids."""
    if given in fields:
        return given
    by_name = {_unprefixed(name): name for name in reversed(fields)}
    wanted = map(_unprefixed, [given] if given else _ID_FIELDS)
    return next((by_name[name] for name in wanted if name in by_name), given)


def _unprefixed(name: str) -> str:
    """A property's name in lower case, without the ``scalar_`` that CloudCompare puts before it."""
    return re.sub("^(scalar_)+", "", name.lower())


def rows_by_id(source: object, instance: np.ndarray) -> dict[int, np.ndarray]:
    """By instance id, the rows of the points that have it. NaN is no id."""
    if instance.dtype.kind != "f":
        return rows_by_value(instance)
    rows = np.flatnonzero(~np.isnan(instance))
    ids = instance[rows]
    if not ((abs(ids) < 2.0**63).all() and (ids == ids.round()).all()):
        raise UserError(f"{source}: instance ids must be whole numbers.")
    return {key: rows[found] for key, found in rows_by_value(ids.astype(np.int64)).items()}


def check_precision(source: object, xyz: np.ndarray, metres_per_unit: float = 1.0) -> None:
    """Refuse finite points that were saved in too few bits for their distance from the origin."""
    if xyz.dtype.kind == "f" and xyz.size:
        farthest = max(xyz.max(), -xyz.min())
        if (step_m := float(np.spacing(farthest)) * metres_per_unit) > _COARSEST_STEP_M:
            raise UserError(
                f"{source} holds coordinates of up to {farthest:,.0f} as {xyz.dtype}, which has rounded "
                f"them to steps of {step_m:.2g} m. Save the original scan in double precision."
            )


def read_npz(path: Path, options: ScanOptions) -> Cloud:
    """Read ``points`` (n, 3) with ``masks`` (objects, n) or an id a point, and any ``ids`` and ``labels``."""
    try:
        check_size(f"{path}, unpacked,", unzipped_bytes(path), MAX_CLOUD_BYTES)
        with np.load(path, allow_pickle=False) as arrays:
            points = _first(path, "points", _POINT_ARRAYS, arrays.files)
            usual = [options.instance_field] if options.instance_field else _MASK_ARRAYS
            masks = _first(path, "masks", usual, arrays.files)
            xyz, mask = np.asarray(arrays[points]), np.asarray(arrays[masks])
            ids, labels = (np.ravel(arrays.get(name, [])).astype(str).tolist() for name in ("ids", "labels"))
    except (*ZIP_ERRORS, MemoryError) as error:
        raise UserError(f"{path} is not an NPZ file of plain arrays: {error}") from None
    if xyz.ndim != 2 or xyz.shape[1] < 3 or xyz.dtype.kind not in "fiu":
        raise UserError(f"{path}: {points} must be numbers of shape (n, 3), not {xyz.dtype} {xyz.shape}.")
    if mask.ndim not in (1, 2) or len(xyz) not in mask.shape or mask.dtype.kind not in "bfiu":
        raise UserError(f"{path}: {masks} ({mask.dtype} {mask.shape}) does not fit the {len(xyz):,} points.")
    if mask.size == len(xyz):
        members = _members(f"{path}, array {masks}", mask.ravel())
        ids = ids or [key for key in members if key != "-1"]
    else:
        mask = mask if mask.shape[1] == len(xyz) else mask.T
        check_count(path, len(mask))
        ids = ids or [str(row) for row in range(len(mask))]
        if not len(set(ids)) == len(ids) == len(mask):
            raise UserError(f"{path}: ids must name each of the {len(mask):,} masks once.")
        _check_memberships(path, int(np.count_nonzero(mask > 0.5)))
        members = {key: np.flatnonzero(row > 0.5) for key, row in zip(ids, mask, strict=True)}
    labels = labels or [""] * len(ids)
    if len(labels) != len(ids):
        raise UserError(f"{path} has {len(labels):,} labels for {len(ids):,} objects; add an array ids.")
    return Cloud(xyz[:, :3], members, dict(zip(ids, labels, strict=True)), background=("-1",))


def _scannet(path: Path, segments_path: Path, aggregation_path: Path) -> Cloud:
    """Read ScanNet's layout, in which a vertex has a segment and an object lists its segments."""
    xyz = _xyz(read_vertices(path, ["x", "y", "z"]))
    segment = np.array(read_json(segments_path, Segments, MAX_CLOUD_BYTES).seg_indices)
    if len(segment) != len(xyz):
        raise UserError(f"{segments_path} lists {len(segment):,} vertices, and {path} has {len(xyz):,}.")
    groups = read_seg_groups(aggregation_path)
    check_count(aggregation_path, len(groups))
    rows_of = rows_by_value(segment)
    parts: dict[str, list[np.ndarray]] = {}
    for group in groups:
        found = [rows_of[number] for number in set(group.segments) if number in rows_of]
        parts.setdefault(str(group.object_id), [np.empty(0, int)]).extend(found)
    _check_memberships(aggregation_path, sum(len(rows) for found in parts.values() for rows in found))
    members = {key: np.concatenate(found) for key, found in parts.items()}
    return Cloud(xyz, members, {str(group.object_id): group.label for group in groups})


def _members(source: str, instance: np.ndarray) -> dict[str, np.ndarray]:
    """:func:`rows_by_id`, with the ids as text."""
    check_count(source, len(np.unique(instance)))
    return {str(int(key)): rows for key, rows in rows_by_id(source, instance).items()}


def _check_memberships(source: object, count: int) -> None:
    if count > MAX_MEMBERSHIPS:
        raise UserError(f"{source}: the objects hold {count:,} points; the limit is {MAX_MEMBERSHIPS:,}.")


def _first(path: Path, what: str, usual: Sequence[str], found: Collection[str]) -> str:
    """The first of the ``usual`` names that the file has, or an error that says it has no ``what``."""
    for name in usual:
        if name in found:
            return name
    advice = f"call the array {usual[0]}" if what == "points" else f"name one with {option('instance_field')}"
    raise _lacking(path, what, advice, found)


def _lacking(path: Path, what: str, advice: str, found: Collection[str]) -> UserError:
    return UserError(f"{path} has no {what}; {advice}. It has: {', '.join(found) or 'nothing'}.")


def _beside(path: Path, stems: list[str], ending: str) -> Path | None:
    """The first file in the folder of ``path`` that has one of ``stems`` and this ending."""
    return next(filter(Path.is_file, (path.with_name(stem + ending) for stem in stems)), None)


def _xyz(vertices: dict[str, np.ndarray]) -> np.ndarray:
    return np.column_stack([vertices[axis] for axis in "xyz"])
