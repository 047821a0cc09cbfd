"""The reader of Lyft Level 5. Its map's origin is not published, so frames get no latitude or longitude."""

from pathlib import Path

from scenedata.readers.driving.assemble import assemble
from scenedata.readers.driving.token_tables import TABLES, TokenTables, find_tables
from scenedata.tables import SceneTables, Source

LICENCE = "CC BY-NC-SA 4.0"
_ZONE = "America/Los_Angeles"


def read(path: Path, *, version: str | None = None) -> SceneTables:
    """Read the dataset's root or one folder of tables. ``version`` names the folder among several."""
    folder = find_tables(path, version, "Lyft")
    required = {"scene", "sample"}
    # The test split has neither annotations nor instances; a folder with only one of them is incomplete.
    if (folder / "sample_annotation.json").exists() or (folder / "instance.json").exists():
        required |= {"sample_annotation", "instance", "category"}
    tables = TokenTables(folder, optional=set(TABLES) - required, zone=_ZONE)
    sequences, frames, images, boxes, states = tables.read()
    return assemble(
        Source(str(folder), str(folder.parent), LICENCE, "lyft", global_ids=True),
        frames,
        boxes,
        states=states,
        sequences=sequences.drop(columns="logfile"),
        images=images,
    )
