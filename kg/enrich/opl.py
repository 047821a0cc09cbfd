"""Scanning an OpenStreetMap extract as Arrow columns, a megabyte at a time.

The file is first rewritten as OPL, osmium's format of one element per line, which Arrow then scans. Visiting
each element from Python is slower, and osmium's own index of node locations grows with the file.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

Kind = Literal["node", "way", "relation"]
Box = tuple[float, float, float, float]
"""West, south, east and north, in degrees."""

_BLOCK_BYTES = 1 << 20  # also the longest line; a relation of OSM's largest size takes less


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
        return self.field(0).cast(pa.int64()).to_numpy()

    def names(self) -> pd.Series:
        """Names such as ``way/123``."""
        return f"{self.kind}/" + pd.Series(self.field(0), dtype="str")

    def lon_lat(self) -> np.ndarray:
        """The (n, 2) positions of nodes; NaN where one has none."""
        spelled = (self.field(2), self.field(3))
        axes = (pc.if_else(pc.equal(axis, ""), "nan", axis).cast(pa.float64()) for axis in spelled)
        return np.column_stack([axis.to_numpy() for axis in axes])

    def has_key(self, key: str) -> np.ndarray:
        """Which elements have a tag with this key, which must need no escapes."""
        return np.asarray(pc.match_substring_regex(self.field(1), f"(^|,){key}="))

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

    def field(self, position: int) -> pa.Array:
        """One field of each element, without the letter that names it."""
        return pc.utf8_slice_codeunits(pc.list_element(self.fields, position), 1)

    def _items(self, position: int) -> tuple[np.ndarray, pa.Array]:
        lists = pc.split_pattern(self.field(position), ",")
        items = lists.flatten()
        filled = pc.not_equal(items, "")
        return pc.list_parent_indices(lists).filter(filled).to_numpy(), items.filter(filled)


@dataclass(frozen=True)
class OplFile:
    """An extract in OPL, and the boxes that it declares."""

    path: Path
    declared_boxes: tuple[Box, ...]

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


def _unescaped(texts: pa.Array) -> pd.api.extensions.ExtensionArray:
    """Undo OPL's escapes, which write a character as its hexadecimal code point between percent signs."""
    distinct = texts.dictionary_encode()
    plain = [
        re.sub("%([0-9a-f]+)%", lambda code: chr(int(code[1], 16)), text) if "%" in text else text
        for text in distinct.dictionary.to_pylist()
    ]
    return pd.array(pa.array(plain, pa.string()).take(distinct.indices), dtype="str")
