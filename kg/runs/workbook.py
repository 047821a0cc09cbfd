"""What a reviewer did to a workbook's rows without typing: hiding, striking through and colouring them."""

import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from scenedata.errors import UserError
from scenedata.files import user_path
from scenedata.userfiles import UserTable
from scenedata.userfiles.formats import cell_text
from scenedata.userfiles.headers import MAX_TITLE_ROWS, ExpectedColumns

_MAX_COLUMNS = 256


@dataclass(frozen=True)
class Formatting:
    """How a sheet shows its rows, by row number."""

    hidden: set[int] = field(default_factory=set)
    """Hidden by hand or by a filter."""
    struck: set[int] = field(default_factory=set)
    colours: dict[int, frozenset[object]] = field(default_factory=dict)
    """The pairs of fill and font colour among each row's filled cells."""


def read_formatting(table: UserTable, required: Sequence[str], lines: pd.Index) -> Formatting:
    """The formatting of the rows ``lines``, in the sheet with the columns ``required``.

    Other tables have none. Call it after ``read_user_table``, which refuses a damaged or huge workbook.
    """
    if isinstance(table, pd.DataFrame) or not zipfile.is_zipfile(user_path(table)):
        return Formatting()
    import openpyxl

    # openpyxl's streaming mode, in which the values were read, does not tell which rows are hidden.
    with user_path(table).open("rb") as stream, warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(stream, data_only=True)
    # One formatted cell at a sheet's far edge would have openpyxl make every cell up to it.
    width = min(max(sheet.max_column for sheet in book.worksheets), _MAX_COLUMNS)
    expected = ExpectedColumns(required, (), None)
    sheet, *others = (
        sheet
        for sheet in book.worksheets
        if any(
            expected.is_header(map(cell_text, row))
            for row in sheet.iter_rows(max_row=MAX_TITLE_ROWS, max_col=width, values_only=True)
        )
    )
    if others:
        raise UserError(
            f"{table} has predictions on the sheets {sheet.title!r} and {others[0].title!r}. "
            "Save the reviewed sheet alone."
        )
    shown, wanted = Formatting(), set(lines)
    shown.hidden.update(line for line, row in sheet.row_dimensions.items() if row.hidden or row.height == 0)
    for line, row in enumerate(sheet.iter_rows(max_row=max(wanted, default=1), max_col=width), start=1):
        if line in wanted:
            cells = [cell for cell in row if cell.value is not None]
            if any(cell.font.strike for cell in cells):
                shown.struck.add(line)
            colours = ((cell.fill.fill_type and cell.fill.fgColor, cell.font.color) for cell in cells)
            shown.colours[line] = frozenset(colours)
    return shown
