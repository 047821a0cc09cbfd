"""A file of triples: three names on each line, plain or as pandas' ``to_csv`` writes them."""

import csv
import io
import re
from itertools import islice
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from scenedata.errors import UserError
from scenedata.userfiles.headers import normal_header

_HEADERS = {
    "head": r"(head|subject|subj|source|src|from|entity_?1)(_(id|label|name|entity))?|h|s",
    "relation": r"(relation|relationship|rel|predicate|pred|edge|property)(_(id|label|name|type))?|r|p",
    "tail": r"(tail|object|obj|target|dst|to|entity_?2)(_(id|label|name|entity))?|t|o",
}
_UNNAMED = ["0", "1", "2"]
"""The header that pandas writes for columns without names."""


def is_plain(path: Path) -> bool:
    """Whether a file starts with three names and two tabs, and has no header or quoting."""
    first, *others = _first_lines(path)
    cells = first.split("\t")
    all_quoted = all(re.fullmatch('".*"', cell) for cell in cells)  # as R writes them
    return len(cells) == len(_HEADERS) and not all_quoted and not _is_header(cells, others)


def read_triples_file(path: Path) -> pd.DataFrame:
    """Read ``head``, ``relation`` and ``tail`` as text, indexed by line number. Blank lines are skipped.

    In a plain file, all but a tab is part of a name. Any other is CSV, where quotation marks enclose one.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text: {error}") from None
    if not is_plain(path):
        return _read_csv(path, text)
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
    filled = pc.not_equal(pc.utf8_trim_whitespace(lines), "")
    numbers, lines = np.flatnonzero(filled) + 1, lines.filter(filled)
    if (bad := pc.index(pc.match_substring_regex(lines, r"^[^\t]+\t[^\t]+\t[^\t]+$"), False).as_py()) >= 0:
        raise _not_a_triple(path, numbers[bad], lines[bad].as_py())
    fields = pc.split_pattern(lines, "\t")
    columns = {name: pc.list_element(fields, position) for position, name in enumerate(_HEADERS)}
    return pa.table(columns).to_pandas().set_axis(numbers)


def _first_lines(path: Path) -> list[str]:
    """A file's first lines that are not blank. An empty file counts as a plain one."""
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        return [line.rstrip("\n") for line in islice(filter(str.strip, lines), 100)] or ["\t\t"]


def _read_csv(path: Path, text: str) -> pd.DataFrame:
    first_text, *others = _first_lines(path)
    delimiter = "\t" if "\t" in first_text else max(",;", key=first_text.count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        numbered = ((reader.line_num, _trimmed(cells)) for cells in reader)
        records = {line: cells for line, cells in numbered if cells}
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: not CSV: {error}.") from None
    first_line, first = next(iter(records.items()), (1, [first_text]))
    if _is_header(first, others):
        # Files joined end to end repeat the header.
        records = {line: cells for line, cells in records.items() if cells != first}
    elif len(first) != len(_HEADERS) and not (len(first) == len(_HEADERS) + 1 and _has_index(records)):
        raise _not_a_triple(path, first_line, first_text)
    positions = _named_positions(first) or range(len(first) - len(_HEADERS), len(first))
    for line, cells in records.items():
        if not max(positions) < len(cells) <= len(first) or not all(cells[at] for at in positions):
            raise _not_a_triple(path, line, delimiter.join(cells))
    rows = map(itemgetter(*positions), records.values())
    return pd.DataFrame(rows, index=list(records), columns=list(_HEADERS), dtype="str")


def _trimmed(cells: list[str]) -> list[str]:
    """A record without spaces around its cells, or empty cells at its end."""
    cells = [cell.strip(" ") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _has_index(records: dict[int, list[str]]) -> bool:
    """Whether each record starts with a number of its own."""
    return len({cells[0] for cells in records.values() if cells[0].isdigit()}) == len(records)


def _is_header(cells: list[str], other_lines: list[str]) -> bool:
    """Whether a file's first cells name its columns. Above nothing but numbers, ``0 1 2`` is a triple."""
    over_index = len(cells) == len(_HEADERS) + 1 and not cells[0]
    unnamed = cells == _UNNAMED and any(re.search(r"[^\d\s,;]", line) for line in other_lines)
    return over_index or unnamed or bool(_named_positions(cells))


def _named_positions(cells: list[str]) -> list[int]:
    """Where a header has the head, the relation and the tail; empty unless it names all three."""
    headers = [normal_header(cell.strip('"# ')) for cell in cells]
    found = [
        [at for at, text in enumerate(headers) if re.fullmatch(each, text)] for each in _HEADERS.values()
    ]
    return [positions[0] for positions in found] if all(found) else []


def _not_a_triple(path: Path, line: int, text: str) -> UserError:
    return UserError(
        f"{path}, line {line}: expected a head, a relation and a tail with a tab between each, "
        f"not {text[:80]!r}."
    )
