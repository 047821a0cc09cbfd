"""A table of ``sequence``, ``frame`` and ``label``: the way in for any other dataset or detector."""

import math
from pathlib import Path

import pandas as pd

from scenedata.errors import UserError
from scenedata.readers.table.contents import contents, properties
from scenedata.readers.table.frames import frames_of, images
from scenedata.report import log
from scenedata.tables import DEFAULT_MIN_SCORE, SceneTables, Source
from scenedata.userfiles import from_dataframe, numbered_ids, parquet, read_user_table, refuse
from scenedata.userfiles.headers import Wanted
from scenedata.userfiles.times import TimeFormat

REQUIRED = ("sequence", "frame", "label")
OPTIONAL = ("count", "id", "score", "time", "lat", "lon", "image", "x", "y", "z")
ROWS_PER_GROUP = 150_000


def read(
    path: Path,
    group: parquet.RowsWith | None = None,
    *,
    columns: dict[str, str] | None = None,
    min_score: float = DEFAULT_MIN_SCORE,
    time_format: TimeFormat | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> SceneTables:
    """Read a CSV, TSV, Parquet, JSON Lines or xlsx file. ``columns`` maps our names to its headers."""
    path = Path(path)
    rows = read_user_table(
        path, REQUIRED, optional=OPTIONAL, columns=columns or {}, encoding=encoding, sheet=sheet, only=group
    )
    source = Source(
        path=str(path.resolve()),
        media_root=str((path if path.is_dir() else path.parent).absolute()) if "image" in rows else None,
        min_score=min_score if "score" in rows else None,
    )
    return _tables(str(path), rows, source, min_score, time_format)


def groups(path: Path, *, columns: dict[str, str] | None = None, **_: object) -> list[parquet.RowsWith]:
    """A Parquet table's sequences, in groups that :func:`read` takes. Other formats are read whole."""
    if not parquet.files_of(path):
        return []
    return parquet.split_by(path, Wanted(REQUIRED, OPTIONAL, columns or {}), "sequence", ROWS_PER_GROUP)


def read_dataframe(
    table: pd.DataFrame,
    *,
    columns: dict[str, str] | None = None,
    min_score: float = DEFAULT_MIN_SCORE,
    time_format: TimeFormat | None = None,
) -> SceneTables:
    """As :func:`read`, for a table in memory. Image paths are relative to the current folder."""
    name = "The DataFrame"
    rows = from_dataframe(name, table, REQUIRED, optional=OPTIONAL, columns=columns or {})
    source = Source(
        media_root=str(Path.cwd()) if "image" in rows else None,
        min_score=min_score if "score" in rows else None,
    )
    return _tables(name, rows, source, min_score, time_format)


def _tables(
    name: str, rows: pd.DataFrame, source: Source, min_score: float, time_format: TimeFormat | None
) -> SceneTables:
    if math.isnan(min_score):
        raise UserError("The minimum score must be a number.")
    if rows.empty:
        raise UserError(f"{name} has a header but no rows.")
    for key in ("sequence", "frame"):
        refuse(name, rows[key], rows[key] == "", f"is empty; every row needs its {key}.")
    rows = rows.assign(frame=numbered_ids(name, rows["frame"]))
    frames, frame_of_row = frames_of(name, rows, time_format)
    found = contents(name, rows, frame_of_row, min_score)
    if "x" in rows and "y" in rows:
        frames["has_pose"] = found.placed_frames(len(frames))
    others = [column for column in rows if column not in (*REQUIRED, *OPTIONAL)]
    if others:
        log.info("%s: other columns are kept as properties: %s.", name, ", ".join(map(repr, others)))
    return SceneTables.of(
        source,
        sequences=frames[["sequence"]].drop_duplicates(),
        frames=frames,
        entities=found.entities,
        observations=found.observations,
        weak_detections=found.weak_detections,
        images=images(rows),
        properties=properties(rows, others, frame_of_row, found),
    )
