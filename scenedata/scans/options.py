"""How to read a scan. The command line imports this, so it imports nothing heavy."""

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
    unit: Unit = "m"
    ignore_ids: Sequence[str | int] = ()
    label_file: Path | str | None = None
    """A semseg JSON, or a table of ``id`` and ``label``."""
    instance_field: str | None = None
    """The PLY property or NPZ array that says which object each point belongs to."""
    segments: Path | str | None = None
    aggregation: Path | str | None = None
    """With ``segments``, ScanNet's two JSON files, if they are not beside the PLY."""
    yaw_unit: YawUnit | None = None
    """Radians by default, or degrees if some yaw is over a full turn."""
    columns: Mapping[str, str] | None = None
    encoding: str | None = None
    sheet: str | None = None
    """With ``columns`` and ``encoding``, as for any table."""
