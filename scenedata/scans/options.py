"""The options for reading a scan. The command line imports this module, so it imports nothing heavy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Up = Literal["x", "y", "z", "-x", "-y", "-z"]
Unit = Literal["m", "cm", "mm", "in", "ft"]
YawUnit = Literal["rad", "deg"]


@dataclass(frozen=True)
class ScanOptions:
    """The conventions of a scan's file, and the files that go with it."""

    up: Up = "z"
    """The file's axis that points up."""
    unit: Unit = "m"
    """The file's unit of length."""
    ignore_ids: Sequence[str | int] = ()
    """Instance ids to leave out, such as the background's."""
    label_file: Path | str | None = None
    """A semseg JSON, or a table of ``id`` and ``label``."""
    instance_field: str | None = None
    """The PLY property or NPZ array that says which object each point belongs to."""
    segments: Path | str | None = None
    aggregation: Path | str | None = None
    """``segments`` and ``aggregation`` are ScanNet's two JSON files, if those are not beside the PLY."""
    yaw_unit: YawUnit | None = None
    """Radians by default, or degrees if some yaw is over a full turn."""
    columns: Mapping[str, str] | None = None
    encoding: str | None = None
    sheet: str | None = None
    """``columns``, ``encoding`` and ``sheet`` say how to read a table of boxes, as for any table."""
