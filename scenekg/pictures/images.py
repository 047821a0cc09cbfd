"""From frames to their camera images, for ``find --images`` and ``kep predict --images``."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from scenedata.errors import UserError, unknown
from scenedata.files import user_path
from scenedata.options import option
from scenedata.report import log
from scenedata.tables import SceneTables, row_of, rows_in

MediaRoots = Path | str | Sequence[Path | str] | Mapping[str, Path | str] | None
"""Where the images are now: one folder for every dataset, ``NAME=FOLDER`` texts, or folders by name."""

_FRAME_KEY = ["sequence", "frame"]
_ABSOLUTE = r"/|[A-Za-z]:/|[A-Za-z][\w+.-]+://"


def with_images(
    rows: pd.DataFrame, datasets: Mapping[str, SceneTables], media_root: MediaRoots = None
) -> pd.DataFrame:
    """Repeat each row once per camera image of its frame, adding ``camera`` and an absolute ``filepath``.

    ``rows`` has ``sequence``, ``frame`` and, if there are several ``datasets``, ``dataset``. Its order and
    other columns are kept. Only each dataset's ``images`` table and ``source`` are read. Rows whose frame
    has no image are left out and counted.
    """
    moved = roots_by_dataset(media_root, list(datasets))
    nothing = pd.Series(dtype="str")
    parts = [pd.DataFrame({"row": np.empty(0, int), "camera": nothing, "filepath": nothing})]
    for name, tables in datasets.items():
        own = np.flatnonzero(rows["dataset"] == name) if "dataset" in rows else np.arange(len(rows))
        frames = rows[_FRAME_KEY].iloc[own]
        images = rows_in(tables.images, frames, _FRAME_KEY)
        if images.empty:
            continue
        filepaths = _filepaths(images["path"], tables.source.media_root, moved.get(name))
        _warn_if_absent(name, filepaths)
        # A frame may have several rows and several images, so both are joined through its first row.
        wanted = pd.DataFrame({"row": own, "first": row_of(frames, frames, _FRAME_KEY)})
        found = images[["camera"]].assign(filepath=filepaths, first=row_of(images, frames, _FRAME_KEY))
        parts.append(wanted.merge(found, on="first").drop(columns="first"))
    pairs = pd.concat(parts).sort_values("row", kind="stable", ignore_index=True)
    if without := len(rows) - pairs["row"].nunique():
        log.warning("Left out %s of %s rows, whose frames have no image.", f"{without:,}", f"{len(rows):,}")
    repeated = rows.iloc[pairs["row"]].reset_index(drop=True)
    return repeated.assign(camera=pairs["camera"], filepath=pairs["filepath"])


def roots_by_dataset(media_root: MediaRoots, names: list[str]) -> dict[str, Path]:
    """The absolute folder that ``media_root`` gives each of the datasets ``names``, where it gives one."""
    if isinstance(media_root, Mapping):
        roots = dict(media_root)
    else:
        shared: dict[str, Path | str] = {}
        named: dict[str, Path | str] = {}
        for text in [media_root] if isinstance(media_root, Path | str) else media_root or ():
            name, equals, folder = str(text).partition("=")
            if equals and "/" not in name and not user_path(text).exists():
                named[name] = folder
            elif shared:
                raise UserError(f"Give one {option('media_root')} for all datasets, or NAME=FOLDER for each.")
            else:
                shared = dict.fromkeys(names, text)
        roots = shared | named
    for name in roots:
        if name not in names:
            raise unknown(f"dataset in {option('media_root')}", name, names)
    return {name: user_path(folder).absolute() for name, folder in roots.items()}


def _filepaths(paths: pd.Series, loaded_root: str | None, moved_root: Path | None) -> pd.Series:
    """Paths under the root move with it. Other absolute paths, and URLs, stay as the source gave them."""
    old = str(Path(loaded_root or ".").absolute()).rstrip("/") + "/"
    new = old if moved_root is None else str(moved_root).rstrip("/") + "/"
    relative = paths.str.removeprefix(old).str.removeprefix("./")
    return relative.where(relative.str.match(_ABSOLUTE), new + relative)


def _warn_if_absent(dataset: str, filepaths: pd.Series) -> None:
    """Look for the first file only: a search may name hundreds of thousands."""
    first = filepaths.iloc[0]
    if "://" not in first and not Path(first).exists():
        advice = f"If the images are elsewhere, give {option('media_root')}."
        log.warning("%s: %s does not exist. %s", dataset, first, advice)
