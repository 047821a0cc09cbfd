"""Lyft Level 5, which has nuScenes' tables but no published map origin, so no latitude and longitude."""

from pathlib import Path

from scenedata.readers.driving.assemble import assemble, clock_columns
from scenedata.readers.driving.notes import Notes
from scenedata.readers.driving.token_tables import TABLES, TokenTables, find_tables
from scenedata.tables import SceneTables, Source

LICENCE = "CC BY-NC-SA 4.0"
_ZONE = "America/Los_Angeles"


def read(path: Path, *, version: str | None = None) -> SceneTables:
    """Read the dataset's root or one folder of tables. ``version`` names the folder among several."""
    folder = find_tables(path, version, "Lyft")
    required = {"scene", "sample"}
    # The test split has neither of these two tables; one alone means a broken copy.
    if (folder / "sample_annotation.json").exists() or (folder / "instance.json").exists():
        required |= {"sample_annotation", "instance", "category"}
    notes = Notes()
    tables = TokenTables(folder, notes, optional=set(TABLES) - required)
    sequences, frames = tables.scenes()
    frames, images = tables.with_sensors(frames)
    boxes, states = tables.boxes(frames, min_points=0)
    notes.report()
    return assemble(
        Source(str(folder), str(folder.parent), LICENCE, "lyft", global_ids=True),
        frames.assign(**clock_columns(frames["time"].dt.as_unit("us").astype("int64").to_numpy(), _ZONE)),
        boxes,
        states=states,
        sequences=sequences.drop(columns="logfile"),
        images=images,
    )
