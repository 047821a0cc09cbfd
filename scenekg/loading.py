"""Choosing a reader, checking its options, and handing its tables to the store."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kg import record
from kg.search.request import pairs
from kg.store import Store
from scenedata import readers
from scenedata.errors import UserError, unknown
from scenedata.tables import SceneTables

FORMATS = (*readers.MODULES, "rdf")
_SINGLE_FILE_FORMATS = ("table", "detections", "rdf")


def default_name(format_name: str, path: Path | None) -> str:
    """A file's stem for the formats that are one file, else the format."""
    if format_name not in FORMATS:
        raise unknown("format", format_name, FORMATS)
    if path is None and format_name != "nuscenes":
        raise UserError(f"Give the path of the {format_name} data: scenekg load {format_name} PATH")
    if path is None or format_name not in _SINGLE_FILE_FORMATS:
        return format_name
    return Path(path.resolve().name.removesuffix(".gz")).stem


def read_tables(store: Store, format_name: str, path: Path | None, options: Mapping[str, Any]) -> SceneTables:
    """Run a format's reader. ``of`` names the dataset whose frames detections refer to."""
    read = readers.reader(format_name)
    parameters = inspect.signature(read).parameters
    if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
        refuse_options(format_name, [name for name in options if name not in parameters])
    if format_name == "detections":
        if "of" not in options:
            raise UserError("Detections need --of NAME: the dataset whose frames they are for.")
        with store.snapshot() as snapshot:
            annotated = snapshot.manifest.named(options["of"], "dataset", "dataset")
            options = {**options, "of": record.read_tables(snapshot, annotated)}
    return read(path, **options)


def refuse_options(format_name: str, names: list[str]) -> None:
    """Refuse options that a format would ignore."""
    if names:
        raise UserError(f"--{names[0].replace('_', '-')} does not apply to the format {format_name}.")


def read_label_map(label_map: Mapping[str, str] | Path | str | None) -> dict[str, str]:
    """Classes by label, from a mapping, ``label=Class,...``, a JSON object or a ``label,class`` table."""
    if label_map is None or isinstance(label_map, Mapping):
        return dict(label_map or {})
    path = Path(label_map)
    if "=" in str(label_map) and not path.is_file():
        return dict(pairs(str(label_map).split(","), "--label-map"))
    if path.suffix.lower() == ".json":
        import msgspec

        try:
            return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=dict[str, str])
        except ValueError as error:
            raise UserError(f"{path} is not a JSON object of labels and classes: {error}") from None
    from scenedata.userfiles import read_user_table

    rows = read_user_table(path, ["label", "class"])[["label", "class"]].drop_duplicates()
    rows = rows[(rows != "").all(axis=1)]
    if (repeated := rows["label"].duplicated()).any():
        raise UserError(f"{path} gives the label {rows['label'][repeated].iloc[0]!r} two classes.")
    return dict(zip(rows["label"], rows["class"], strict=True))
