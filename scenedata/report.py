"""Messages and progress, both on standard error."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

log = logging.getLogger("scenekg")
"""``info`` says what is happening; ``warning`` says what was absent, skipped or removed."""


class Message(NamedTuple):
    """A log record that was held back. ``str`` gives its text."""

    level: int
    template: str
    arguments: tuple[object, ...]

    def __str__(self) -> str:
        return self.template % self.arguments if self.arguments else self.template


_gathered: ContextVar[list[Message] | None] = ContextVar("gathered", default=None)


class Count(int):
    """A number in a message, which :func:`report_once` adds up."""

    def __str__(self) -> str:
        return f"{int(self):,}"


def listing(names: Iterable[object], most: int = 10, separator: str = ", ") -> str:
    """Join names for a message, and count those past ``most``.

    >>> listing("abcde", most=2)
    'a, b and 3 more'
    """
    texts = list(map(str, names))
    return separator.join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


@contextmanager
def gathering() -> Iterator[list[Message]]:
    """Keep this thread's messages in a list, and show neither them nor progress."""
    messages: list[Message] = []
    token = _gathered.set(messages)
    try:
        yield messages
    finally:
        _gathered.reset(token)


def report_once(messages: Iterable[Message]) -> None:
    """Log the first message of each template, with the counts of all."""
    merged: dict[tuple[int, str], tuple[object, ...]] = {}
    for level, template, arguments in messages:
        if (level, template) in merged:
            pairs = zip(merged[level, template], arguments, strict=True)
            arguments = tuple(
                Count(a + b) if isinstance(a, Count) and isinstance(b, Count) else a for a, b in pairs
            )
        merged[level, template] = arguments
    for (level, template), arguments in merged.items():
        log.log(level, template, *arguments)


def _gather(record: logging.LogRecord) -> bool:
    if (messages := _gathered.get()) is not None:
        messages.append(Message(record.levelno, record.msg, tuple(record.args or ())))
    return messages is None


log.addFilter(_gather)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Show a bar on a terminal, or one line elsewhere. Yields ``advance(steps)``."""
    shown = _gathered.get() is None
    if not (shown and sys.stderr.isatty() and log.isEnabledFor(logging.INFO)):
        if shown:
            log.info("%s...", description)
        yield lambda steps: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(description), total=total)
        yield lambda steps: bar.advance(task, steps)


def report_licence(licence: str) -> None:
    """Name the terms of what was just written, if it has any."""
    if licence:
        log.info("It holds data under these terms: %s", licence)
