"""Writing CSV for a spreadsheet, in which no cell can become a formula."""

import re
from collections.abc import Iterable, Iterator

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|-inf")
# A spreadsheet that is set for semicolons or tabs would start a new cell at one.
_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]')


def as_text(cell: object) -> str:
    """A cell, after an apostrophe if a spreadsheet would otherwise evaluate it.

    >>> as_text("=1+1"), as_text(-1.5), as_text(None)
    ("'=1+1", '-1.5', '')
    """
    text = "" if cell is None else str(cell)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def csv_lines(columns: Iterable[list[object]]) -> Iterator[str]:
    """The lines of a CSV file, from columns that each start with their header.

    The ``csv`` module cannot be told to quote only the cells that hold a semicolon.
    """
    for row in zip(*map(_fields, columns), strict=True):
        yield (",".join(row) or '""') + "\n"


def _fields(column: list[object]) -> list[str]:
    texts = ["" if cell is None else str(cell) for cell in column]
    fields = {text: as_text(text) for text in set(texts)}
    fields |= {
        text: '"' + fields[text].replace('"', '""') + '"' for text in filter(_NEEDS_QUOTES.search, fields)
    }
    return [fields[text] for text in texts]
