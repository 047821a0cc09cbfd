"""Segmented point clouds: a PLY with instance ids, ScanNet's three files, or NPZ."""

import zipfile
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from scenedata.errors import UserError
from scenedata.ply import read_vertices, vertex_fields
from scenedata.readers.ssg3d.files import decode
from scenedata.scans.options import ScanOptions
from scenedata.userfiles.limits import check_size

MAX_OBJECTS = 3000
MAX_CLOUD_BYTES = 2 * 2**30
MAX_MEMBERSHIPS = 100_000_000
"""Points summed over the objects, whose masks may overlap."""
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
    """Either of those files."""

    seg_groups: list[SegGroup]


class Segments(msgspec.Struct, rename="camel"):
    """ScanNet's segment of each vertex."""

    seg_indices: list[int]


@dataclass(frozen=True)
class Cloud:
    """Points in the file's own frame, and the rows that belong to each object."""

    xyz: np.ndarray
    members: dict[str, np.ndarray]
    labels: dict[str, str] = field(default_factory=dict)
    background: tuple[str, ...] = ()
    """Ids that the format gives to points outside any object."""


def check_count(source: object, objects: int) -> None:
    """Refuse more objects than any room has."""
    if objects > MAX_OBJECTS:
        raise UserError(f"{source} has {objects:,} objects; the limit is {MAX_OBJECTS:,}.")


def read_ply(path: Path, options: ScanOptions) -> Cloud:
    """A PLY with an instance id for each vertex; or else with ScanNet's files."""
    check_size(path, path.stat().st_size, MAX_CLOUD_BYTES)
    fields = vertex_fields(path)
    scene = path.name.partition("_vh_clean")[0].removesuffix(path.suffix)
    stem = path.stem.removesuffix(".labels")
    aggregation = options.aggregation or _beside(
        path, f"{stem}.aggregation.json", f"{scene}.aggregation.json"
    )
    is_scannet = aggregation and not options.instance_field and not set(fields) & set(_ID_FIELDS)
    if is_scannet or options.aggregation or options.segments:
        segments = options.segments or _beside(path, f"{stem}.0.010000.segs.json", f"{stem}.segs.json")
        for given, option in ((segments, "--segments"), (aggregation, "--aggregation")):
            if not given:
                raise UserError(
                    f"{path}: one of ScanNet's two JSON files is not beside it; give {option} FILE."
                )
        return _scannet(path, Path(str(segments)), Path(str(aggregation)))
    name = options.instance_field or _first(path, "instance id for its vertices", _ID_FIELDS, fields)
    vertices = read_vertices(path, ["x", "y", "z", name])
    members = _members(f"{path}, property {name}", vertices[name])
    return Cloud(_xyz(vertices), members, background=("-1", "0") if name == RSCAN_FIELD else ("-1",))


def read_npz(path: Path, options: ScanOptions) -> Cloud:
    """``points`` (n, 3), and ``masks`` (objects, n) or an id for each point; also ``ids`` and ``labels``."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(
                f"{path}, unpacked,", sum(each.file_size for each in archive.infolist()), MAX_CLOUD_BYTES
            )
        with np.load(path, allow_pickle=False) as arrays:
            points = _first(path, "points", _POINT_ARRAYS, arrays.files)
            masks = _first(
                path,
                "masks",
                [options.instance_field] if options.instance_field else _MASK_ARRAYS,
                arrays.files,
            )
            xyz, mask = np.asarray(arrays[points]), np.asarray(arrays[masks])
            named = {
                name: np.ravel(arrays[name]).astype(str).tolist()
                for name in ("ids", "labels")
                if name in arrays
            }
    except (
        zipfile.BadZipFile,
        zlib.error,
        ValueError,
        EOFError,
        MemoryError,
        RuntimeError,
        OSError,
    ) as error:
        raise UserError(f"{path} is not an NPZ file of plain arrays: {error}") from None
    if xyz.ndim != 2 or xyz.shape[1] < 3 or xyz.dtype.kind not in "fiu":
        raise UserError(f"{path}: {points} must be numbers of shape (n, 3), not {xyz.dtype} {xyz.shape}.")
    if mask.ndim not in (1, 2) or len(xyz) not in mask.shape or mask.dtype.kind not in "bfiu":
        raise UserError(f"{path}: {masks} ({mask.dtype} {mask.shape}) does not fit the {len(xyz):,} points.")
    if mask.size == len(xyz):
        members = _members(f"{path}, array {masks}", mask.ravel())
        ids = named.get("ids") or [key for key in members if key != "-1"]
    else:
        mask = mask if mask.shape[1] == len(xyz) else mask.T
        check_count(path, len(mask))
        ids = named.get("ids") or [str(row) for row in range(len(mask))]
        if not len(set(ids)) == len(ids) == len(mask):
            raise UserError(f"{path}: ids must name each of the {len(mask):,} masks once.")
        _check_memberships(path, int(np.count_nonzero(mask > 0.5)))
        members = {key: np.flatnonzero(row > 0.5) for key, row in zip(ids, mask, strict=True)}
    labels = named.get("labels") or [""] * len(ids)
    if len(labels) != len(ids):
        raise UserError(
            f"{path} has {len(labels):,} labels for {len(ids):,} objects; name theirs in an array ids."
        )
    return Cloud(xyz[:, :3], members, dict(zip(ids, labels, strict=True)), background=("-1",))


def _scannet(path: Path, segments_path: Path, aggregation_path: Path) -> Cloud:
    xyz = _xyz(read_vertices(path, ["x", "y", "z"]))
    segment = np.array(decode(segments_path, Segments).seg_indices)
    if len(segment) != len(xyz):
        raise UserError(f"{segments_path} lists {len(segment):,} vertices, and {path} has {len(xyz):,}.")
    groups = decode(aggregation_path, SegGroups).seg_groups
    check_count(aggregation_path, len(groups))
    rows_of = _rows_by_value(segment)
    parts: dict[str, list[np.ndarray]] = {}
    for group in groups:
        found = [rows_of[number] for number in set(group.segments) if number in rows_of]
        parts.setdefault(str(group.object_id), [np.empty(0, int)]).extend(found)
    _check_memberships(aggregation_path, sum(len(rows) for found in parts.values() for rows in found))
    members = {key: np.concatenate(found) for key, found in parts.items()}
    return Cloud(xyz, members, {str(group.object_id): group.label for group in groups})


def _members(source: str, instance: np.ndarray) -> dict[str, np.ndarray]:
    if instance.dtype.kind == "f" and not (np.isfinite(instance) & (instance == instance.round())).all():
        raise UserError(f"{source}: instance ids must be whole numbers.")
    check_count(source, len(np.unique(instance)))
    return {str(int(key)): rows for key, rows in _rows_by_value(instance).items()}


def _rows_by_value(values: np.ndarray) -> dict[int, np.ndarray]:
    order = np.argsort(values, kind="stable")
    distinct, starts = np.unique(values[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts)[1:], strict=True))


def _check_memberships(source: object, count: int) -> None:
    if count > MAX_MEMBERSHIPS:
        raise UserError(f"{source}: the objects hold {count:,} points; the limit is {MAX_MEMBERSHIPS:,}.")


def _first(path: Path, what: str, usual: Sequence[str], found: Collection[str]) -> str:
    for name in usual:
        if name in found:
            return name
    advice = f"call the array {usual[0]}" if what == "points" else "name one with --instance-field"
    raise UserError(f"{path} has no {what}; {advice}. It has: {', '.join(found) or 'nothing'}.")


def _beside(path: Path, *names: str) -> Path | None:
    return next((path.with_name(name) for name in names if path.with_name(name).is_file()), None)


def _xyz(vertices: dict[str, np.ndarray]) -> np.ndarray:
    return np.column_stack([vertices[axis] for axis in "xyz"])
