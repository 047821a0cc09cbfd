"""The reader of a user's table of ``sequence``, ``frame`` and ``label``, from any dataset or detector."""

import math
from pathlib import Path

import pandas as pd

from scenedata.errors import UserError
from scenedata.readers.table.entities import entity_tables, properties
from scenedata.readers.table.frames import frames_of, images
from scenedata.report import log
from scenedata.tables import DEFAULT_MIN_SCORE, SceneTables, Source
from scenedata.userfiles import UserTable, numbered_ids, parquet, read_user_table, refuse, table_name
from scenedata.userfiles.headers import ExpectedColumns
from scenedata.userfiles.parquet import RowSelection
from scenedata.userfiles.times import TimeFormat

REQUIRED = ("sequence", "frame", "label")
OPTIONAL = ("count", "id", "score", "time", "lat", "lon", "image", "x", "y", "z")
ROWS_PER_GROUP = 150_000


def read(
    path: UserTable,
    group: RowSelection | None = None,
    *,
    columns: dict[str, str] | None = None,
    min_score: float = DEFAULT_MIN_SCORE,
    time_format: TimeFormat | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> SceneTables:
    """Read a table's file, or a DataFrame. ``columns`` maps our column names to the table's headers.

    Image paths are relative to the file's folder, or for a DataFrame to the current folder.
    """
    name = table_name(path)
    rows = read_user_table(
        path, REQUIRED, optional=OPTIONAL, columns=columns or {}, encoding=encoding, sheet=sheet, only=group
    )
    file = Path() if isinstance(path, pd.DataFrame) else Path(path)
    source = Source(
        path="" if isinstance(path, pd.DataFrame) else str(file.resolve()),
        media_root=str((file if file.is_dir() else file.parent).absolute()) if "image" in rows else None,
        min_score=min_score if "score" in rows else None,
    )
    if math.isnan(min_score):
        raise UserError("The minimum score must be a number.")
    if rows.empty:
        raise UserError(f"{name} has a header but no rows.")
    for key in ("sequence", "frame"):
        refuse(name, rows[key], rows[key] == "", f"is empty; every row needs its {key}.")
    rows = rows.assign(frame=numbered_ids(name, rows["frame"]))
    frames, frame_of_row = frames_of(name, rows, time_format)
    found = entity_tables(name, rows, frame_of_row, min_score)
    if "x" in rows and "y" in rows:
        frames["has_pose"] = found.frames_with_positions(len(frames))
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


read_dataframe = read
"""Another name for :func:`read`."""


def groups(path: UserTable, *, columns: dict[str, str] | None = None, **_: object) -> list[RowSelection]:
    """A Parquet table's sequences, in groups that :func:`read` takes. Other tables are read whole."""
    if isinstance(path, pd.DataFrame) or not parquet.files_of(Path(path)):
        return []
    expected = ExpectedColumns(REQUIRED, OPTIONAL, columns or {})
    return parquet.split_by(Path(path), expected, "sequence", ROWS_PER_GROUP)
