"""A reviewer's verdict on each row of a table, from its columns of marks and its workbook's formatting."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from kg.runs.workbook import Formatting
from scenedata.errors import UserError
from scenedata.report import log
from scenedata.userfiles import refuse

_KEEPING = r"accept(ed)?|keep|kept|approved?|confirm(ed)?|included?"
_RIGHT = r"ok(ay)?|correct|right|valid|good"
_WRONG = (
    r"reject(ed)?|drop(ped)?|deleted?|removed?|discard(ed)?|excluded?|wrong|incorrect|invalid|bad"
    r"|false[ _]positive|not[ _](ok|correct|accepted)"
)
# A header may ask a question, and list the usual answers: "Is correct? (y/n)".
_HEADER = r"(is_|to_)?({})\??_?[(\[]?(y/n|yes/no|1/0|0/1|true/false|t/f)?[)\]]?[?:]?"
_NOTE_HEADER = r"(my_|reviewer_)?(notes?|comments?|remarks?)|reviewer|reviewed_(by|on|at)|date"
_INDEX_HEADER = r"column_1|unnamed:_0|index|level_0|id|row|#"

# These marks answer the header's question, so under `reject` a yes rejects. The others mean what they say.
_YES = r"yes|y|true|t|1|\+|[\u2713\u2714\u2705\u2611\u221a\U0001f44d]"
_NO = r"no|n|false|f|0|\u2610"
_CROSSED_OUT = r"[\u2715-\u2718\u274c\u274e\U0001f44e]"
_X = r"x|\u2612"
_MARK = "|".join([_YES, _NO, _CROSSED_OUT, _X, _KEEPING, _RIGHT, _WRONG])
_MOST_KINDS_OF_MARK = 5


@dataclass(frozen=True)
class Verdicts:
    """For each row, whether it is approved and whether it is rejected. An unreviewed row is neither."""

    approved: pd.Series
    rejected: pd.Series


def read_verdicts(name: str, rows: pd.DataFrame, printed: Collection[str], shown: Formatting) -> Verdicts:
    """Read the columns that the reviewer added to the ``printed`` ones, and log what was understood.

    Unmarked rows are approved unless some row is marked as right. Whatever is unclear is refused.
    """
    added = {header: _plain(rows[header]) for header in rows if header not in printed}
    marks = {header: cells for header, cells in added.items() if _is_for_marks(header)}
    for header, cells in added.items():
        if header not in marks and _looks_like_marks(header, cells, beside_marks=bool(marks)):
            raise UserError(
                f"{name}: the column {header!r} looks like a reviewer's marks, but its meaning is unclear. "
                "Name it `accept` or `reject` and fill it with yes and no, or delete it."
            )
    hidden, no = (pd.Series(rows.index.isin(each), rows.index) for each in (shown.hidden, shown.struck))
    struck, yes = no.sum(), pd.Series(False, rows.index)
    for header, cells in marks.items():
        right, wrong = _read_marks(name, rows[header], cells)
        yes, no = yes | right, no | wrong
        refuse(name, rows[header], yes & no, "contradicts the row's other mark, or its being struck through.")
        refuse(name, rows[header], yes & hidden, "approves a hidden row; show the row, or delete it.")
    if marks and not (yes | no | hidden).any():
        raise UserError(
            f"{name}: the column {next(iter(marks))!r} holds no mark. "
            "Mark some rows yes or no, or delete the column to accept them all."
        )
    blank = ~(yes | no | hidden)
    if not yes.any() and len({shown.colours.get(line) for line in rows.index[blank]}) > 1:
        raise UserError(
            f"{name}: the rows differ in colour, whose meaning is unclear. "
            "Write yes for the right ones in a column `accept`, or clear the colours."
        )
    if marks or struck or hidden.any():
        counts = [f"{yes.sum():,} marked as right", f"{no.sum():,} as wrong"]
        counts[-1] += f" ({struck:,} struck through)" if struck else ""
        counts += [f"{(hidden & ~no).sum():,} hidden and left out"] if (hidden & ~no).any() else []
        fate = "left out, since others are marked as right" if yes.any() else "taken as right"
        counts.append(f"{blank.sum():,} unmarked" + (f" and {fate}" if blank.any() else ""))
        (log.warning if blank.any() else log.info)("Rows of %s: %s.", name, ", ".join(counts))
    return Verdicts(yes if yes.any() else blank, no)


def _plain(cells: pd.Series) -> pd.Series:
    """Marks in lower case, with ``1.0`` as ``1``, and without a full stop or an emoji's variation selector.

    They come as Python strings, so that Python's regular expressions apply and not Arrow's.
    """
    return (
        cells.astype(object).str.strip().str.casefold().str.replace(r"([.,]0+|[.!\ufe0f])$", "", regex=True)
    )


def _has_header(header: str, words: str) -> bool:
    return re.fullmatch(_HEADER.format(words), header) is not None


def _is_for_marks(header: str) -> bool:
    return _has_header(header, f"{_KEEPING}|{_RIGHT}|{_WRONG}|verdict|decision|y/n|yes/no")


def _read_marks(name: str, written: pd.Series, cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Which rows a column of marks calls right, and which wrong."""
    header, is_ = str(written.name), cells.str.fullmatch
    refuse(name, written, (cells != "") & ~is_(_MARK), "is no mark; write yes or no.")
    if is_(_YES).any() or not _has_header(header, f"{_KEEPING}|{_WRONG}"):
        refuse(name, written, is_(_X), "could be a tick or a cross; write yes or no.")
    right, wrong = is_(f"{_YES}|{_X}"), is_(_NO)
    if _has_header(header, _WRONG):
        right, wrong = wrong, right
    return right | is_(f"{_KEEPING}|{_RIGHT}"), wrong | is_(f"{_WRONG}|{_CROSSED_OUT}")


def _looks_like_marks(header: str, cells: pd.Series, *, beside_marks: bool) -> bool:
    """Whether a column under an unknown header may hold verdicts, in any language."""
    filled = cells[cells != ""]
    is_whole = cells.str.fullmatch("[0-9]+")
    if filled.empty or (re.fullmatch(_INDEX_HEADER, header) and is_whole.all() and cells.is_unique):
        return False
    is_note = re.fullmatch(_NOTE_HEADER, header) is not None
    if beside_marks:
        return not is_note and filled.str.fullmatch(_MARK).all()
    if filled.str.fullmatch(r"-?[0-9]*[.,]?[0-9]+").all():
        return filled.str.fullmatch(f"-1|[0-{_MOST_KINDS_OF_MARK}]").all()
    starts_with_mark = filled.str.match(rf"({_MARK}|not)($|[\s,;:])").any()
    return starts_with_mark or (not is_note and filled.nunique() <= _MOST_KINDS_OF_MARK)
