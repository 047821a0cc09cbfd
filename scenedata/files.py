"""Paths as users give them, checking an input file's size, and decoding JSON into typed records."""

import os.path
from codecs import BOM_UTF8
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from scenedata.errors import UserError

T = TypeVar("T")

MEGABYTE = 2**20
MAX_FILE_BYTES = 256 * MEGABYTE
"""The limit on a file that is read whole, such as one sequence's or one frame's, also once decompressed."""


def user_path(path: Path | str) -> Path:
    """A path that a user gave, with a leading ``~`` expanded as a shell would."""
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path.expanduser raises for a name like ~old.csv


def check_file(path: Path, limit_bytes: float = MAX_FILE_BYTES) -> None:
    """Refuse a path that is not a regular file, or a file larger than ``limit_bytes``."""
    if not path.is_file():
        raise UserError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    if path.stat().st_size > limit_bytes:
        raise UserError(f"{path} is larger than the limit of {limit_bytes // MEGABYTE:,} MB.")


def decode_json(data: bytes | msgspec.Raw, shape: Any, where: Path | str) -> Any:
    """Decode JSON as the type ``shape``. An error names ``where`` and the record at fault."""
    try:
        return msgspec.json.decode(data, type=shape, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"{where}: {error}.") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{where} is cut off or is not JSON: {error}.") from None


def read_json(path: Path, shape: type[T], limit_bytes: int = MAX_FILE_BYTES) -> T:
    """Read a whole JSON file as the type ``shape``."""
    check_file(path, limit_bytes)
    return decode_json(path.read_bytes().removeprefix(BOM_UTF8), shape, path)
