"""Finding a table's header, and naming its columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from scenedata.errors import UserError, suggestion, unknown
from scenedata.options import option
from scenedata.report import listing

MAX_TITLE_ROWS = 100
"""How many rows are searched for the header, since a title may stand above it."""


def normal_header(header: str) -> str:
    """A header in lower case, with an underscore for each run of spaces: ``Road Type`` is ``road_type``."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFC", header.strip().strip("\ufeff").casefold()))


def renaming_advice(column: str) -> str:
    """A sentence for an error message, on how to say which header holds ``column``."""
    return f"Name its header with {option('columns')} ({column}=HEADER)."


class MissingColumnError(UserError):
    """A table lacks the needed header ``column``. It has ``headers``."""

    def __init__(self, message: str, column: str = "", headers: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.column, self.headers = column, headers


class ExpectedColumns:
    """The columns that a reader expects, and the headers under which the user's table has them.

    ``columns`` is the user's mapping between the two, in either direction; None if the caller offers none.
    ``renamed`` holds it from our name to their header, and ``needed`` lists the headers that must be there.
    """

    def __init__(
        self, required: Sequence[str], optional: Sequence[str], columns: Mapping[str, str] | None
    ) -> None:
        self._can_rename = columns is not None
        self.required = list(required)
        self.known = [*required, *optional]
        self.renamed: dict[str, str] = {}
        for pair in (columns or {}).items():
            ours, theirs = map(normal_header, pair)
            if ours not in self.known and theirs in self.known:
                ours, theirs = theirs, ours
            if ours not in self.known:
                raise unknown("column", pair[0], self.known)
            if ours in required and not theirs:
                raise UserError(f"The column {ours!r} is required; name the header that holds it.")
            self.renamed[ours] = theirs
        self.needed = [self.renamed.get(name, name) for name in required]
        self.needed += [theirs for ours, theirs in self.renamed.items() if theirs and ours not in required]

    def header_score(self, cells: Iterable[str]) -> tuple[int, int]:
        """A key that is highest for the likeliest header row: needed headers found, then cells filled."""
        headers = {normal_header(cell) for cell in cells} - {""}
        found = sum(header in headers for header in self.needed)
        return found, 0 if found == len(self.needed) else len(headers)

    def is_header(self, cells: Iterable[str]) -> bool:
        """Whether a row has every needed header."""
        return self.header_score(cells)[0] == len(self.needed)

    def positions(self, source: object, cells: Sequence[str]) -> dict[str, int]:
        """Give each named column's position under its final name, or say what is wrong with the header."""
        headers = [normal_header(cell) for cell in cells]
        named = [header for header in headers if header]
        for header in self.needed:
            if header not in named:
                found = listing((repr(name[:40]) for name in named), 20) or "none"
                ours = next((name for name, theirs in self.renamed.items() if theirs == header), header)
                advice = f" {renaming_advice(ours)}" if self._can_rename else ""
                nearest = suggestion(header, named)
                message = f"{source} has no column {header!r}.{nearest} Its columns: {found}.{advice}"
                raise MissingColumnError(message, header, named)
        for header, times in Counter(named).items():
            if times > 1:
                raise UserError(f"{source} has {times} columns named {header!r}; rename all but one.")
        positions = {ours: headers.index(theirs) for ours, theirs in self.renamed.items() if theirs}
        for position, header in enumerate(headers):
            if header and header not in self.renamed.values():
                name = header
                while name in self.renamed or name in positions:
                    name = f"source_{name}"
                positions[name] = position
        return positions
