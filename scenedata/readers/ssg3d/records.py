"""The records in the JSON files of 3DSSG, 3RScan and Graph-to-3D, as types."""

from typing import Annotated

import msgspec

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
