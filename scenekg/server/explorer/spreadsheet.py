"""CSV downloads, in which no cell can become a formula."""

import csv
import io
from collections.abc import Iterable

from fastapi import Response

from scenedata.spreadsheet import as_text


def download(name: str, rows: Iterable[Iterable[object]]) -> Response:
    """The rows as a file. Its byte order mark tells Excel that it is UTF-8."""
    text = io.StringIO()
    # Always quoted, since a spreadsheet set for semicolons would start a new cell at one.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(as_text, row) for row in rows)
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(text.getvalue().encode("utf-8-sig"), media_type="text/csv", headers=headers)
