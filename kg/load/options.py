"""The options of a load, and which of a dataset's earlier options a reload or an append keeps."""

import os.path
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from kg.store.manifest import Graph
from scenedata.errors import UserError, unknown
from scenedata.options import as_flag, option
from scenedata.report import listing, log

ALL_OPTIONS = "all"
_OWN = ("label_map", "every_s", "boxes")
_READER_OPTIONS_OF_APPENDS = ("of", "min_score", "min_points")


@dataclass(frozen=True)
class LoadOptions:
    """The options of a load that decide a dataset's contents. The manifest keeps them."""

    format: str
    label_map: dict[str, str] = field(default_factory=dict)
    every_s: float | None = None
    boxes: bool | None = None
    """None if the caller did not say; boxes are then written."""
    detections_of: str | None = None
    reader: dict[str, Any] = field(default_factory=dict)
    """The reader's own options."""

    @classmethod
    def of(cls, dataset: Graph) -> "LoadOptions":
        """The options that a dataset was loaded with."""
        return msgspec.convert(dataset.options, cls)

    @property
    def with_boxes(self) -> bool:
        """Whether each box becomes a node."""
        return self.boxes is not False

    def described(self) -> dict[str, Any]:
        """The options as the manifest keeps them."""
        reader = dict(self.reader)
        if reader.get("scans"):
            reader["scans"] = Path(reader["scans"]).expanduser().resolve()
        described = replace(self, boxes=self.with_boxes, reader=reader)
        return msgspec.json.decode(msgspec.json.encode(described, enc_hook=str))

    def given(self) -> dict[str, Any]:
        """The options that are set, by keyword."""
        own = {"label_map": self.label_map or None, "every_s": self.every_s, "boxes": self.boxes}
        return {name: value for name, value in (own | self.reader).items() if value is not None}


def for_reload(
    old: Graph | None, given: LoadOptions, source: Path | None = None, forget: Collection[str] = ()
) -> LoadOptions:
    """``given``, with the options of the earlier load ``old`` that it lacks and ``forget`` does not name."""
    if old is None or old.kind != "dataset" or old.options["format"] != given.format:
        return given
    earlier = LoadOptions.of(old).given()
    if earlier["boxes"]:
        del earlier["boxes"]
    dropped = _forgotten(forget, earlier, old.name)
    kept = {name: value for name, value in earlier.items() if name not in {*dropped, *given.given()}}
    if not kept:
        return given
    if "scans" in kept:
        kept["scans"] = _followed(Path(kept["scans"]), old.source, source)
    shown = ", ".join(option(name, _shown(value)) for name, value in kept.items())
    log.info("Keeping the options of %s: %s. %s drops one.", old.name, shown, option("forget"))
    reader = {name: value for name, value in kept.items() if name not in _OWN} | given.reader
    own = {name: kept[name] for name in _OWN if name in kept}
    return replace(given, **own, detections_of=reader.get("of"), reader=reader)


def for_append(old: Graph, given: LoadOptions) -> LoadOptions:
    """Appended sequences are thinned, scored and labelled as the dataset's first were."""
    first = LoadOptions.of(old)
    differing = {
        "every_s": given.every_s not in (None, first.every_s),
        "boxes": given.boxes not in (None, first.boxes),
        "of": given.detections_of not in (None, first.detections_of),
        "label_map": any(first.label_map.get(label, to) != to for label, to in given.label_map.items()),
    }
    # A table can be appended to any driving dataset, and brings its own column options.
    reader = dict(given.reader)
    if given.format == first.format:
        kept = {key: value for key, value in first.reader.items() if key in _READER_OPTIONS_OF_APPENDS}
        differing |= {k: reader.setdefault(k, v) != v for k, v in kept.items()}
    elif given.format != "table" or first.detections_of or old.details["reader"]["indoor"]:
        raise UserError(
            f"{old.name} was loaded as {first.format}, so {given.format} cannot be appended to it."
        )
    for name in filter(differing.get, differing):
        raise UserError(
            f"{old.name} was loaded with another {as_given(name)}; appending keeps that, so leave it out."
        )
    return replace(first, format=given.format, label_map=first.label_map | given.label_map, reader=reader)


def as_given(name: str) -> str:
    """An option's name for a message. The switches that are on by default are named as turned off."""
    return option(name, False if name in ("boxes", "index") else None)


def _forgotten(names: Collection[str], earlier: Collection[str], dataset: str) -> Collection[str]:
    """The keywords of the options that ``names`` give as keywords or as flags."""
    if ALL_OPTIONS in names:
        return earlier
    by_flag = {as_flag(name): name for name in earlier}
    flags = [as_flag(name.lstrip("-").removeprefix("no-").replace("-", "_")) for name in names]
    for name, flag in zip(names, flags, strict=True):
        if flag not in by_flag:
            raise unknown(f"option of {dataset}:", name, [ALL_OPTIONS, *(each[2:] for each in by_flag)])
    return [by_flag[flag] for flag in flags]


def _followed(folder: Path, old_source: str, source: Path | None) -> Path:
    """A folder that an option names; if it is gone, the one that lies as it did beside the moved source."""
    if folder.exists() or source is None or not folder.is_absolute():
        return folder
    return (source.resolve() / os.path.relpath(folder, old_source)).resolve()


def _shown(value: object) -> object:
    if isinstance(value, dict):
        return listing((f"{key}={each}" for key, each in value.items()), most=3, separator=",")
    return str(value) if isinstance(value, Path) else value
