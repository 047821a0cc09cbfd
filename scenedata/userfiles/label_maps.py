"""Label maps: a user's own list of which class each label stands for."""

from collections.abc import Mapping

import pandas as pd

from scenedata.errors import UserError
from scenedata.files import read_json, user_path
from scenedata.options import key_values
from scenedata.userfiles.tables import UserTable, read_user_table, table_name


def read_label_map(label_map: Mapping[str, str] | UserTable | None) -> dict[str, str]:
    """Classes by label, from a mapping, ``label=Class,...``, a JSON object or a ``label,class`` table."""
    if label_map is None or isinstance(label_map, Mapping):
        return dict(label_map or {})
    if not isinstance(label_map, pd.DataFrame):
        path = user_path(label_map)
        if "=" in str(label_map) and not path.is_file():
            return dict(key_values(str(label_map).split(","), "label_map"))
        if path.suffix.lower() == ".json":
            return read_json(path, dict[str, str])
    name = table_name(label_map, "The label map")
    rows = read_user_table(label_map, ["label", "class"], name=name)[["label", "class"]].drop_duplicates()
    rows = rows[(rows != "").all(axis=1)]
    if (repeated := rows["label"].duplicated()).any():
        raise UserError(f"{name} gives the label {rows['label'][repeated].iloc[0]!r} two classes.")
    return dict(zip(rows["label"], rows["class"], strict=True))
