"""Options as callers give them, and as messages name them.

An option has one name in the code: its Python keyword. :func:`option` spells that name for whoever called,
so one message serves Python, the command line and the server.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from scenedata.errors import UserError

Names = Sequence[str] | str | None
"""One name, several, or none."""

Spelling = Callable[[str, object], str]
"""Writes an option, from its Python keyword and a value (None for any), as one kind of caller would."""

_IRREGULAR_FLAGS = {
    "datasets": "dataset",
    "sequences": "sequence",
    "cameras": "camera",
    "methods": "method",
    "models": "model",
    "heads": "head",
    "ignore_ids": "ignore-id",
    "params": "param",
    "everything": "all",
    "allowed_hosts": "allow-host",
    "allowed_origins": "allow-origin",
    "media_roots": "media-root",
}


def as_keyword(name: str, value: object = None) -> str:
    """An option in Python: ``unit=``, ``unit='m'`` or ``replace=True``."""
    return f"{name}=" if value is None else f"{name}={value!r}"


def as_flag(name: str, value: object = None) -> str:
    """An option as a flag, which carries no unit: ``--every``, ``--unit m``, ``--no-index``."""
    flag = _IRREGULAR_FLAGS.get(name) or name.removesuffix("_s").removesuffix("_m").strip("_")
    flag = f"--{'no-' * (value is False)}{flag.replace('_', '-')}"
    return flag if value is None or isinstance(value, bool) else f"{flag} {value}"


def as_field(fields: Mapping[str, str]) -> Spelling:
    """Options as a request's or a form's ``fields``, by keyword. Any other is one of the command line's."""

    def spell(name: str, value: object = None) -> str:
        if name not in fields:
            return as_flag(name, value)
        return json.dumps(fields[name]) + ("" if value is None else f": {json.dumps(value)}")

    return spell


spelling: ContextVar[Spelling] = ContextVar("spelling", default=as_keyword)
"""The present caller's spelling. Work that moves to another thread or process has to take it along."""


def option(name: str, value: object = None) -> str:
    """Name an option in a message, as the present caller spells it.

    >>> option("every_s"), option("replace", True)
    ('every_s=', 'replace=True')
    >>> with spelled(as_flag):
    ...     option("every_s"), option("replace", True), option("index", False), option("unit", "m")
    ('--every', '--replace', '--no-index', '--unit m')
    """
    return spelling.get()(name, value)


@contextmanager
def spelled(how: Spelling) -> Iterator[None]:
    """Spell options ``how`` inside this block."""
    token = spelling.set(how)
    try:
        yield
    finally:
        spelling.reset(token)


def listed(names: Names) -> list[str]:
    """One name, several or none, as a list."""
    return [names] if isinstance(names, str) else list(names or ())


def key_values(texts: Iterable[str], name: str) -> list[tuple[str, str]]:
    """Split the ``KEY=VALUE`` texts given for the option ``name``, keeping their order."""
    pairs = []
    for text in texts:
        key, equals, value = map(str.strip, text.partition("="))
        if not (key and equals):
            raise UserError(f"{option(name)} takes KEY=VALUE, not {text!r}.")
        pairs.append((key, value))
    return pairs
