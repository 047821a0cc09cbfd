"""Tables of a room's objects: their boxes, or only their labels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from scenedata.indoor import BOX_COLUMNS
from scenedata.readers.ssg3d.files import decode
from scenedata.report import log
from scenedata.scans.clouds import SegGroups, check_count
from scenedata.scans.options import ScanOptions
from scenedata.userfiles import numbered_ids, numbers, read_user_table, refuse

_PLACE, _SIZES = ["x", "y", "z"], ["length", "width", "height"]
_FULL_TURN_RAD = 6.3


def read_boxes(source: Path | pd.DataFrame, name: str, options: ScanOptions) -> pd.DataFrame:
    """``instance``, ``label`` and ``BOX_COLUMNS``, still in the table's own unit and frame."""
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
        advice = f"if {_either(unused)} is one, give --columns {absent[0]}=HEADER"
        log.warning("%s has no column %s; %s.", name, " or ".join(absent), advice)
    table = table.assign(**dict.fromkeys(absent, ""))
    table = _with_ids(name, table)
    table = table[~table["id"].isin([str(key) for key in options.ignore_ids])]
    values = {column: numbers(name, table[column]) for column in (*_PLACE, *_SIZES, "yaw")}
    for column in (*_PLACE, *_SIZES):
        refuse(name, table[column], np.isnan(values[column]), "needs a number.")
    for column in _SIZES:
        refuse(name, table[column], values[column] < 0, "is negative.")
    yaw = np.nan_to_num(values["yaw"])
    looks_like_degrees = options.yaw_unit is None and (np.abs(yaw) > _FULL_TURN_RAD).any()
    if looks_like_degrees:
        log.warning("%s: yaw reaches %g, so it is read as degrees (see --yaw-unit).", name, np.abs(yaw).max())
    values["yaw"] = np.radians(yaw) if looks_like_degrees or options.yaw_unit == "deg" else yaw
    boxes = dict(zip(BOX_COLUMNS, values.values(), strict=True))
    return pd.DataFrame({"instance": table["id"], "label": table["label"].str.strip(), **boxes})


def read_labels(path: Path, options: ScanOptions) -> dict[str, str]:
    """Labels by id, from a semseg or aggregation JSON, or from a table."""
    if path.suffix.lower() == ".json":
        return {str(group.object_id): group.label.strip() for group in decode(path, SegGroups).seg_groups}
    table = read_user_table(path, ["id", "label"], encoding=options.encoding)[["id", "label"]]
    table = _with_ids(path, table.drop_duplicates())
    return dict(zip(table["id"], table["label"].str.strip(), strict=True))


def _with_ids(source: object, table: pd.DataFrame) -> pd.DataFrame:
    ids = table["id"].str.strip()
    refuse(source, ids, ids == "", "is empty.")
    is_total = ids.str.fullmatch(r"(grand )?(totals?|sum):?", case=False)
    refuse(
        source, ids, is_total, "looks like a row of totals; delete the row, or give the object another id."
    )
    ids = numbered_ids(source, ids)
    refuse(source, ids, ids.duplicated(), "is there twice; each object needs one row and its own id.")
    return table.assign(id=ids)


def _either(names: Sequence[str]) -> str:
    return " or ".join(repr(name) for name in names[:5])
