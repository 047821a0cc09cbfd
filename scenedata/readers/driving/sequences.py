"""Datasets that keep each sequence in files of its own: finding, grouping and reading the sequences."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from scenedata.errors import UserError
from scenedata.omissions import once_per_kind, warn_of
from scenedata.readers.driving.files import find_folders
from scenedata.report import progress
from scenedata.tables import SceneTables

FRAME_INTERVAL_S = 0.1
"""The time between frames of KITTI and PandaSet, used where the files give no times."""


def find_sequences(path: Path, markers: Iterable[str], expected: str, *, depth: int) -> dict[str, Path]:
    """The folders that :func:`find_folders` finds, by name. ``expected`` describes one, for the error."""
    named: dict[str, Path] = {}
    for folder in find_folders(path, markers, depth=depth):
        if named.setdefault(folder.name, folder) != folder:
            raise UserError(f"{named[folder.name]} and {folder} are the same sequence; load one of them.")
    if not named:
        raise UserError(f"{path} holds no {expected}.")
    return dict(sorted(named.items()))


def in_groups(sequences: Mapping[str, Path], size: int = 4) -> list[dict[str, Path]]:
    """Split sequences into groups of ``size``, each of which one worker reads."""
    listed = list(sequences.items())
    return [dict(listed[start : start + size]) for start in range(0, len(listed), size)]


def read_sequences(
    title: str, sequences: Mapping[str, Path], read_one: Callable[[str, Path], SceneTables | None]
) -> SceneTables:
    """Read and join the sequences. ``read_one`` takes a name and a path, and gives None for no frames."""
    parts = []
    with progress(f"Reading {len(sequences):,} {title}", len(sequences)) as advance, once_per_kind():
        for name, path in sequences.items():
            parts.append(read_one(name, path))
            advance(1)
        if not any(parts):
            raise UserError(f"{next(iter(sequences.values()))} holds no frame.")
    warn_of("Sequences without a frame, left out", sum(part is None for part in parts))
    return SceneTables.concat(filter(None, parts))
