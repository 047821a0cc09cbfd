"""SPARQL kept as ``.rq`` files: the CONSTRUCT rules and the named queries."""

from pathlib import Path

FOLDER = Path(__file__).parent


def text(name: str) -> str:
    """The query in ``<name>.rq``, such as ``rules/includes_type``."""
    return (FOLDER / f"{name}.rq").read_text(encoding="utf-8")
