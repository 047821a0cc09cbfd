"""The error for an optional dependency that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from scenedata.errors import UserError


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Turn a failed import into a message that names the extra which provides it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f"This needs the package {error.name}, which comes with the extra {extra!r}. "
            f'In your copy of scenekg, run: pip install ".[{extra}]"'
        ) from None
