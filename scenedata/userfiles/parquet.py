"""Parquet tables: one file or a folder of them, whole or a group of rows at a time."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from scenedata.errors import UserError
from scenedata.files import check_file
from scenedata.userfiles import limits
from scenedata.userfiles.formats import RawTable, column_text, text_rows
from scenedata.userfiles.headers import ExpectedColumns

_BATCH_ROWS = 16_384
_SUFFIXES = (".parquet", ".pq")

RowGroup = tuple[Path, int]
"""A file, and the number of one of its row groups."""


@dataclass(frozen=True)
class RowSelection(Collection[str]):
    """The rows that have one of ``values`` in the column ``header``. They all lie in ``row_groups``."""

    header: str
    values: tuple[str, ...]
    row_groups: tuple[RowGroup, ...]

    def __contains__(self, value: object) -> bool:
        return value in self.values

    def __iter__(self) -> Iterator[str]:
        return iter(self.values)

    def __len__(self) -> int:
        return len(self.values)


def files_of(path: Path) -> list[Path]:
    """A Parquet file, or those of a folder in order of name; none if ``path`` is neither."""
    if path.is_dir():
        return sorted(file for file in path.glob("[!._]*") if file.suffix.lower() in _SUFFIXES)
    check_file(path, math.inf)
    return [path] if limits.content_suffix(path) in _SUFFIXES or limits.starts_with(path, b"PAR1") else []


def read_parquet(path: Path, only: RowSelection | None = None) -> RawTable:
    """Read Parquet, measuring what it expands to before expanding it."""
    row_groups = _row_groups(path, limits.MAX_ROWS) if only is None else only.row_groups
    header = _header(row_groups[0][0] if row_groups else files_of(path)[0])
    texts, places, size_bytes = [], [], 0
    for file, row_group in row_groups:
        with _reading(file):
            for first_row, batch in _batches(file, row_group, header):
                kept = np.arange(len(batch))
                if only is not None:
                    _check_batch(file, batch[only.header])
                    kept = np.flatnonzero(pc.is_in(column_text(batch[only.header]), pa.array(only.values)))
                    batch = batch.take(kept)
                size_bytes += sum(map(_expanded_bytes, batch.columns))
                limits.check_size(path, size_bytes, limits.MAX_TABLE_BYTES)
                texts.append([column_text(column) for column in batch.columns])
                rows = pa.array(kept + first_row + 1)
                places.append(rows if file == path else _with_file_name(rows, file))
    columns = [pa.chunked_array([part[at] for part in texts], pa.large_string()) for at in range(len(header))]
    index = pd.Index(pa.chunked_array(places).to_pandas() if places else [], name="row")
    limits.check_shape(path, len(index), len(header))
    return RawTable(header, text_rows(columns, index))


def split_by(path: Path, expected: ExpectedColumns, key: str, rows_per_group: int) -> list[RowSelection]:
    """Split the rows by the values of ``key``, in order of appearance, reading only that column."""
    files = files_of(path)
    header = _header(files[0])
    name = header[expected.positions(path, header)[key]]
    sizes: Counter[str] = Counter()
    row_groups_of: defaultdict[str, dict[RowGroup, None]] = defaultdict(dict)
    # No real table has more rows than bytes; one that claims to would take hours to go through.
    for file, number in _row_groups(path, max(limits.MAX_ROWS, sum(file.stat().st_size for file in files))):
        with _reading(file):
            for _, batch in _batches(file, number, [name]):
                _check_batch(file, batch[name])
                counted = pc.value_counts(column_text(batch[name]))
                for value, count in zip(*(each.to_pylist() for each in counted.flatten()), strict=True):
                    sizes[value] += count
                    row_groups_of[value][file, number] = None
                    limits.check_shape(f"{path}: the {key} {value[:80]!r}", sizes[value], len(header))
    grouped: list[list[str]] = [[]]
    rows = 0
    spellings: defaultdict[str, list[str]] = defaultdict(list)
    for value in sizes:
        spellings[unicodedata.normalize("NFC", value)].append(value)
    for value, alike in spellings.items():
        if rows >= rows_per_group and value:
            grouped.append([])
            rows = 0
        grouped[-1] += alike
        rows += sum(sizes[each] for each in alike) if value else 0

    def selection(values: list[str]) -> RowSelection:
        holding = {row_group for value in values for row_group in row_groups_of[value]}
        return RowSelection(name, tuple(values), tuple(sorted(holding)))

    return list(map(selection, grouped))


def _header(file: Path) -> list[str]:
    """The names of a file's columns, without those in which pandas saved an unnamed index."""
    with _reading(file):
        return [name for name in pq.read_schema(file).names if not name.startswith("__index_")]


def _row_groups(path: Path, most_rows: int) -> list[RowGroup]:
    """Every row group, once the sizes that the files state are within the limits."""
    files = files_of(path)
    header, row_groups, rows = _header(files[0]), [], 0
    for file in files:
        if (own := _header(file)) != header and sorted(own) != sorted(header):
            raise UserError(f"{file} has other columns than {files[0].name}; a folder's tables must agree.")
        with _reading(file):
            metadata = pq.read_metadata(file)
        rows += metadata.num_rows
        limits.check_shape(path, rows if rows > most_rows else 0, metadata.num_columns)
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            stored = [group.column(index) for index in range(group.num_columns)]
            if sum(each.num_values for each in stored) > limits.MAX_CELLS:
                raise UserError(f"{file} has more than the limit of {limits.MAX_CELLS:,} cells; split it.")
            size_bytes = sum(each.total_uncompressed_size for each in stored)
            limits.check_size(file, size_bytes, limits.MAX_TABLE_BYTES)
            row_groups.append((file, number))
    return row_groups


def _batches(file: Path, row_group: int, header: list[str]) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Some columns of a row group, still dictionary-coded, with each batch's first row in the file."""
    metadata = pq.read_metadata(file)
    group = metadata.row_group(row_group)
    stored = map(group.column, range(group.num_columns))
    coded = [each.path_in_schema for each in stored if each.has_dictionary_page]
    first_row = sum(metadata.row_group(number).num_rows for number in range(row_group))
    with pq.ParquetFile(file, metadata=metadata, read_dictionary=coded) as opened:
        for batch in opened.iter_batches(_BATCH_ROWS, [row_group], header, use_threads=False):
            batch.validate(full=True)  # Parquet's reader does not check that text is UTF-8.
            yield first_row, batch if batch.column_names == header else batch.select(header)
            first_row += len(batch)


def _with_file_name(rows: pa.Array, file: Path) -> pa.Array:
    return pc.binary_join_element_wise(rows.cast(pa.string()), f"of {file.name}", " ")


def _check_batch(file: Path, column: pa.Array) -> None:
    limits.check_size(file, _expanded_bytes(column), limits.MAX_TABLE_BYTES)


def _expanded_bytes(column: pa.Array) -> int:
    """The size of a column once its dictionary codes are replaced by their values."""
    if pa.types.is_dictionary(column.type):
        return pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0
    if pa.types.is_struct(column.type):
        return sum(map(_expanded_bytes, column.flatten()))
    return _expanded_bytes(column.values) if pa.types.is_nested(column.type) else column.nbytes


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    """Turn the errors of a damaged Parquet file into a UserError."""
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise UserError(f"{file} is not a readable Parquet file: {error}") from None
