"""The JSON files of 3DSSG, 3RScan and Graph-to-3D, as types."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

import msgspec

from scenedata.errors import UserError
from scenedata.report import log

Name = Annotated[str, msgspec.Meta(min_length=1)]
# A scan's id names its folder.
ScanId = Annotated[str, msgspec.Meta(pattern=r"^[^./\\\x00][^/\\\x00]*$", max_length=200)]
Vector = tuple[float, float, float]
Size = Annotated[float, msgspec.Meta(ge=0)]


class SubScene(msgspec.Struct):
    """Some objects of one scan; a relationship is subject id, object id, predicate index and name."""

    scan: ScanId
    split: int
    objects: dict[int, Name]
    relationships: list[tuple[int, int, int, str]]


class SubScenes(msgspec.Struct):
    """relationships_train.json or relationships_validation.json."""

    scans: list[SubScene]


class Rescan(msgspec.Struct):
    """A later scan of a room. ``reference`` is its own id."""

    reference: str
    transform: Annotated[list[float], msgspec.Meta(min_length=16, max_length=16)] | None = None


class Room(msgspec.Struct):
    """An entry of 3RScan.json."""

    reference: Name
    scans: list[Rescan] = []


class RefinedBox(msgspec.Struct):
    """A Graph-to-3D box: three sizes, the centre, and yaw in degrees."""

    param7: tuple[Size, Size, Size, float, float, float, float]


class OrientedBox(msgspec.Struct, rename="camel"):
    """A semseg box, in its scan's raw frame; one axis per row."""

    centroid: Vector
    axes_lengths: tuple[Size, Size, Size]
    normalized_axes: Annotated[list[float], msgspec.Meta(min_length=9, max_length=9)]


class SegGroup(msgspec.Struct, rename="camel"):
    """One instance of a semseg file."""

    object_id: int
    obb: OrientedBox | None = None


class Semseg(msgspec.Struct, rename="camel"):
    """semseg.v2.json."""

    seg_groups: list[SegGroup]


def decode(path: Path, kind: Any, part: tuple[str, msgspec.Raw] | None = None) -> Any:
    """Decode a file, or one named ``part`` of it, as ``kind``."""
    where, content = (f"{path}, {part[0]}", part[1]) if part else (str(path), path.read_bytes())
    try:
        return msgspec.json.decode(content, type=kind, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"{where} cannot be read: {error}") from None


def report(what: str, examples: Collection[str]) -> None:
    """Warn of skipped or absent records, with their number and the first few."""
    if examples:
        shown = list(dict.fromkeys(examples))
        more = f" and {len(shown) - 3:,} more" if len(shown) > 3 else ""
        log.warning("%s: %s (%s%s).", what, f"{len(examples):,}", "; ".join(shown[:3]), more)
