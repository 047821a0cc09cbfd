"""``UserError``, raised for every mistake in a user's input, and help with wording its message."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Bad input. The command line prints the message alone and exits with status 2."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return ``" Did you mean 'X'?"`` for the known name nearest to ``name``, or ``""``."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """Build the error for a name that is not among ``known``, listing those when they are few."""
    names = sorted(known)
    listing = f" Known: {', '.join(names)}." if 0 < len(names) <= 30 else ""
    return UserError(f"Unknown {kind} {name!r}.{suggestion(name, names)}{listing}")
