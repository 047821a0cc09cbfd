"""Warnings about records that are absent from the input or left out of it: one line for each kind."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from scenedata.report import Count, gathering, listing, log, report_once


def warn_of(what: str, cases: int | Collection[object] = 1, *, first: object = "") -> None:
    """Warn ``what: 5 (a; b; c and 2 more).`` for a list of cases, or ``what: 5 (first: a).`` for a count.

    Nothing is logged if there is no case.
    """
    examples = f" (first: {first})" if first else ""
    if isinstance(cases, Collection):
        examples = f" ({listing(dict.fromkeys(cases), 3, '; ')})"
        cases = len(cases)
    if cases:
        # ``what`` is part of the template, since report_once adds up the messages that share a template.
        log.warning(what.replace("%", "%%") + ": %s%s.", Count(cases), examples)


@contextmanager
def once_per_kind() -> Iterator[None]:
    """Hold back this block's messages, then log each kind once with the sum of its counts."""
    with gathering() as messages:
        yield
    report_once(messages)
