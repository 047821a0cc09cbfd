"""Label maps: a user's own list of which class each label stands for."""

import unicodedata
from collections.abc import Iterable, Mapping

import pandas as pd

from scenedata.errors import UserError
from scenedata.files import read_json, user_path
from scenedata.options import key_values
from scenedata.userfiles.tables import UserTable, read_user_table, table_name


def read_label_map(label_map: Mapping[str, str] | UserTable | None) -> dict[str, str]:
    """Classes by label, from a mapping, ``label=Class,...``, a JSON object or a ``label,class`` table.

    Accents are joined to their letters, as in a table's labels.
    """
    classes: dict[str, str] = {}
    for pair in _pairs(label_map):
        label, name = (unicodedata.normalize("NFC", str(text)) for text in pair)
        if classes.setdefault(label, name) != name:
            raise UserError(f"The label map gives the label {label!r} two classes.")
    return classes


def _pairs(label_map: Mapping[str, str] | UserTable | None) -> Iterable[tuple[str, str]]:
    if label_map is None or isinstance(label_map, Mapping):
        return (label_map or {}).items()
    if not isinstance(label_map, pd.DataFrame):
        path = user_path(label_map)
        if "=" in str(label_map) and not path.is_file():
            return dict(key_values(str(label_map).split(","), "label_map")).items()
        if path.suffix.lower() == ".json":
            return read_json(path, dict[str, str]).items()
    name = table_name(label_map, "The label map")
    rows = read_user_table(label_map, ["label", "class"], name=name)[["label", "class"]]
    return rows[(rows != "").all(axis=1)].itertuples(index=False, name=None)
