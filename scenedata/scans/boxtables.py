"""Reading a table of a room's objects: their boxes, or only their labels."""

from pathlib import Path

import numpy as np
import pandas as pd

from scenedata.indoor import BOX_COLUMNS
from scenedata.options import option
from scenedata.report import listing, log
from scenedata.scans.clouds import check_count, read_seg_groups
from scenedata.scans.options import ScanOptions
from scenedata.userfiles import numbered_ids, numbers, read_user_table, refuse
from scenedata.userfiles.headers import renaming_advice
from scenedata.userfiles.tables import TOTALS_LABEL

_PLACE, _SIZES = ["x", "y", "z"], ["length", "width", "height"]
_FULL_TURN_RAD = 6.3


def read_boxes(source: Path | pd.DataFrame, name: str, options: ScanOptions) -> pd.DataFrame:
    """Read boxes as ``instance``, ``label`` and ``BOX_COLUMNS``, in the table's own unit and frame."""
    required, optional = ["id", *_PLACE, *_SIZES], ["label", "yaw"]
    table = read_user_table(
        source,
        required,
        optional=optional,
        columns=options.columns or {},
        encoding=options.encoding,
        sheet=options.sheet,
        name=name,
    )
    check_count(name, len(table))
    unused = [column for column in table if column not in (*required, *optional)]
    absent = [column for column in optional if column not in table]
    if unused and absent:
        advice = f"It has {listing(map(repr, unused), 5)}. {renaming_advice(absent[0])}"
        log.warning("%s has no column %s. %s", name, " or ".join(absent), advice)
    table = table.assign(**dict.fromkeys(absent, ""))
    table = _with_ids(name, table)
    table = table[~table["id"].isin([str(key) for key in options.ignore_ids])]
    values = {column: numbers(name, table[column]) for column in (*_PLACE, *_SIZES, "yaw")}
    for column in (*_PLACE, *_SIZES):
        refuse(name, table[column], np.isnan(values[column]), "needs a number.")
    for column in _SIZES:
        refuse(name, table[column], values[column] < 0, "is negative.")
    yaw = np.nan_to_num(values["yaw"])
    largest = np.abs(yaw).max(initial=0)
    looks_like_degrees = options.yaw_unit is None and largest > _FULL_TURN_RAD
    if looks_like_degrees:
        log.warning("%s: yaw reaches %g, so is read as degrees; see %s.", name, largest, option("yaw_unit"))
    values["yaw"] = np.radians(yaw) if looks_like_degrees or options.yaw_unit == "deg" else yaw
    boxes = dict(zip(BOX_COLUMNS, values.values(), strict=True))
    return pd.DataFrame({"instance": table["id"], "label": table["label"].str.strip(), **boxes})


def read_labels(path: Path, options: ScanOptions) -> dict[str, str]:
    """Labels by id, from a semseg or aggregation JSON, or from a table."""
    if path.suffix.lower() == ".json":
        return {str(group.object_id): group.label.strip() for group in read_seg_groups(path)}
    table = read_user_table(path, ["id", "label"], encoding=options.encoding)[["id", "label"]]
    table = _with_ids(path, table.drop_duplicates())
    return dict(zip(table["id"], table["label"].str.strip(), strict=True))


def _with_ids(source: object, table: pd.DataFrame) -> pd.DataFrame:
    """The table with its ids tidied, once each is known to be filled and unique."""
    ids = table["id"].str.strip()
    refuse(source, ids, ids == "", "is empty.")
    is_total = ids.str.fullmatch(TOTALS_LABEL, case=False)
    refuse(source, ids, is_total, "looks like a row of totals; delete the row, or change the id.")
    ids = numbered_ids(source, ids)
    refuse(source, ids, ids.duplicated(), "is there twice; each object needs one row and its own id.")
    return table.assign(id=ids)
