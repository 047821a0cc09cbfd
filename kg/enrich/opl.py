"""Scanning an OpenStreetMap extract as Arrow columns, a megabyte at a time.

osmium rewrites the file as OPL, its format of one element per line, which Arrow then scans. Visiting each
element from Python is slower, and osmium's own index of node locations grows with the file.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np
import osmium
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from scenedata.errors import UserError

Kind = Literal["node", "way", "relation"]
Box = tuple[float, float, float, float]
"""West, south, east and north, in degrees."""

_BLOCK_BYTES = 1 << 20  # also the longest line; a relation of OSM's largest size takes less
_ENDINGS = (".osm", ".xml", ".pbf", ".o5m", ".opl")


@dataclass(frozen=True)
class Elements:
    """OSM elements of one kind. ``fields`` has each one's id, tags, and position, nodes or members."""

    kind: Kind
    fields: pa.ListArray

    def __len__(self) -> int:
        return len(self.fields)

    def where(self, keep: np.ndarray) -> "Elements":
        """The elements for which ``keep`` is true."""
        return Elements(self.kind, self.fields.filter(pa.array(keep, pa.bool_())))

    def ids(self) -> np.ndarray:
        """The elements' OSM ids."""
        return self._field(0).cast(pa.int64()).to_numpy()

    def names(self) -> pd.Series:
        """Names such as ``way/123``."""
        return f"{self.kind}/" + pd.Series(self._field(0), dtype="str")

    def lon_lat(self) -> np.ndarray:
        """The (n, 2) positions of nodes; NaN where one has none."""
        spelled = (self._field(2), self._field(3))
        axes = (pc.if_else(pc.equal(axis, ""), "nan", axis).cast(pa.float64()) for axis in spelled)
        return np.column_stack([axis.to_numpy() for axis in axes])

    def has_key(self, key: str) -> np.ndarray:
        """Which elements have a tag with this key, which must need no escapes."""
        return np.asarray(pc.match_substring_regex(self._field(1), f"(^|,){key}="))

    def tags(self) -> pd.DataFrame:
        """One row per tag: ``element``, ``key`` and ``value``."""
        rows, items = self._items(1)
        pairs = pc.split_pattern(items, "=", max_splits=1)
        keys, values = (_unescaped(pc.list_element(pairs, at)) for at in (0, 1))
        return pd.DataFrame({"element": self.names().array.take(rows), "key": keys, "value": values})

    def nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """For each node of each way, in order: the way's row here, and the node's id."""
        rows, items = self._items(2)
        return rows, pc.utf8_slice_codeunits(items, 1).cast(pa.int64()).to_numpy()

    def member_ways(self) -> pd.DataFrame:
        """One row per way of each relation: ``row`` here, ``way`` and ``is_inner``."""
        rows, items = self._items(2)
        is_way = pc.starts_with(items, "w")
        ways = pc.utf8_slice_codeunits(items.filter(is_way), 1)
        numbers = pc.list_element(pc.split_pattern(ways, "@"), 0).cast(pa.int64())
        inner = np.asarray(pc.ends_with(ways, "@inner"))
        return pd.DataFrame({"row": rows[np.asarray(is_way)], "way": numbers.to_numpy(), "is_inner": inner})

    def _field(self, position: int) -> pa.Array:
        return pc.utf8_slice_codeunits(pc.list_element(self.fields, position), 1)

    def _items(self, position: int) -> tuple[np.ndarray, pa.Array]:
        lists = pc.split_pattern(self._field(position), ",")
        items = lists.flatten()
        filled = pc.not_equal(items, "")
        return pc.list_parent_indices(lists).filter(filled).to_numpy(), items.filter(filled)


@dataclass(frozen=True)
class OplFile:
    """An extract in OPL, and the box that its header declares, if any."""

    path: Path
    declared_box: Box | None

    def scan(self, kind: Kind) -> Iterator[Elements]:
        """Scan the file for the elements of one kind, wherever in it they are."""
        with pyarrow.csv.open_csv(
            self.path,
            pyarrow.csv.ReadOptions(column_names=["line"], block_size=_BLOCK_BYTES, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False),
            pyarrow.csv.ConvertOptions(column_types={"line": pa.string()}),
        ) as batches:
            for batch in batches:
                lines = batch["line"].filter(pc.starts_with(batch["line"], kind[0]))
                if len(lines):
                    yield Elements(kind, pc.split_pattern(lines, " "))


def joined(kind: Kind, blocks: list[Elements]) -> Elements:
    """Concatenate elements, each once. Overpass may list one twice; the listing with most tags stays."""
    fields = pa.concat_arrays([pa.array([], pa.list_(pa.string())), *(block.fields for block in blocks)])
    tag_bytes = pc.binary_length(pc.list_element(fields, 1)).to_numpy()
    ids = Elements(kind, fields).ids()
    order = np.lexsort((-tag_bytes, ids))
    return Elements(kind, fields.take(order[np.unique(ids[order], return_index=True)[1]]))


@contextmanager
def as_opl(path: Path) -> Iterator[OplFile]:
    """Convert an extract to OPL, in a temporary file."""
    if not path.name.removesuffix(".gz").removesuffix(".bz2").endswith(_ENDINGS):
        raise UserError(
            f"{path}: an extract's name must end in .osm (XML) or .osm.pbf, which tells its format."
        )
    if not path.stat().st_size:
        raise UserError(f"{path} is empty (0 bytes). Download the extract again.")
    with TemporaryDirectory(prefix="scenekg-osm-") as folder:
        target = Path(folder) / "extract.opl"
        try:
            with (
                osmium.io.Reader(path.resolve(), osmium.osm.OBJECT) as reader,
                osmium.SimpleWriter(osmium.io.File(str(target), "opl,add_metadata=false")) as writer,
            ):
                header = reader.header()
                if header.has_multiple_object_versions:
                    raise UserError(f"{path} holds edits or history; give an extract of the map as it is.")
                osmium.apply(reader, writer)
        except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
            if "Write failed" in str(error):
                raise UserError(f"No room for a working copy of {path} in {folder}; set TMPDIR.") from None
            raise UserError(f"{path} is cut off, damaged or not OpenStreetMap data ({error}).") from None
        if not target.stat().st_size:
            raise UserError(f"{path} is empty: it holds no nodes, ways or relations.")
        box = header.box()
        low, high = box.bottom_left, box.top_right
        declared = (low.lon, low.lat, high.lon, high.lat) if box.valid() else None
        try:
            yield OplFile(target, declared)
        except pa.ArrowInvalid as error:
            raise UserError(f"{path} holds an element that is damaged or over 1 MB ({error}).") from None


def _unescaped(texts: pa.Array) -> pd.api.extensions.ExtensionArray:
    """Undo OPL's escapes, which write a character as its hexadecimal code point between percent signs."""
    distinct = texts.dictionary_encode()
    plain = [
        re.sub("%([0-9a-f]+)%", lambda code: chr(int(code[1], 16)), text) if "%" in text else text
        for text in distinct.dictionary.to_pylist()
    ]
    return pd.array(pa.array(plain, pa.string()).take(distinct.indices), dtype="str")
