"""CSV downloads, in which no cell can become a formula."""

import csv
import io
import re
from collections.abc import Iterable

from fastapi import Response

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def download(name: str, rows: Iterable[Iterable[object]]) -> Response:
    """The rows as a file. Its byte order mark tells Excel that it is UTF-8."""
    text = io.StringIO()
    # Always quoted, since a spreadsheet set for semicolons would start a new cell at one.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(as_text, row) for row in rows)
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(text.getvalue().encode("utf-8-sig"), media_type="text/csv", headers=headers)


def as_text(cell: object) -> str:
    """A cell, after an apostrophe if a spreadsheet would otherwise evaluate it."""
    text = "" if cell is None else str(cell)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
