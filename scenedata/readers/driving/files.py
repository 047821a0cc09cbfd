"""Finding a dataset's files by name, and decoding JSON within stated limits."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from scenedata.errors import UserError

T = TypeVar("T")

MEGABYTE = 2**20
MAX_TABLE_BYTES = 16_384 * MEGABYTE
"""For a JSON table read in pieces. nuScenes' largest has 1.3 GB."""
MAX_RECORD_BYTES = 32 * MEGABYTE
MAX_FILE_BYTES = 256 * MEGABYTE
"""For a file of one sequence or frame, read whole, also once decompressed."""

_PIECE_BYTES = MEGABYTE
_LAST_BOUNDARY = re.compile(rb".*\}\s*(,)\s*\{", re.DOTALL)


def find_folders(path: Path, markers: Iterable[str], *, depth: int) -> list[Path]:
    """The folders nearest under ``path``, or itself, that hold something matching one of ``markers``."""
    if not path.is_dir():
        raise UserError(f"{path} is a file; name its folder." if path.exists() else f"{path} does not exist.")
    level = [path.resolve()]
    for steps_left in range(depth, -1, -1):
        found = [folder for folder in level if any(next(folder.glob(marker), None) for marker in markers)]
        if found or not steps_left:
            break
        level = [child for folder in level for child in sorted(folder.glob("[!._]*/"))]
    return found


def by_name(folders: list[Path]) -> dict[str, Path]:
    """Sequences' folders by their names, which must differ."""
    named: dict[str, Path] = {}
    for folder in folders:
        if named.setdefault(folder.name, folder) != folder:
            raise UserError(f"{named[folder.name]} and {folder} are the same sequence; load one of them.")
    return dict(sorted(named.items()))


def check_size(path: Path, limit_bytes: int = MAX_FILE_BYTES) -> None:
    """Refuse a file that is missing or larger than ``limit_bytes``."""
    if not path.is_file():
        raise UserError(f"{path} is missing.")
    if path.stat().st_size > limit_bytes:
        raise UserError(f"{path} is larger than the limit of {limit_bytes // MEGABYTE:,} MB.")


def decode(data: bytes | msgspec.Raw, shape: Any, where: Path | str) -> Any:
    """Decode JSON as ``shape``, or say what is wrong at ``where``."""
    try:
        return msgspec.json.decode(data, type=shape, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"{where}: {error}.") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{where} is cut off or is not JSON: {error}.") from None


def read_json(path: Path, shape: type[T]) -> T:
    """Read a small JSON file as ``shape``."""
    check_size(path)
    return decode(path.read_bytes().removeprefix(BOM_UTF8), shape, path)


def read_pieces(path: Path, record: type[T]) -> Iterator[list[T]]:
    """Yield the records of one JSON array a megabyte at a time, so that memory stays flat.

    A piece ends between two objects. A cut that falls inside a string or a nested value leaves
    the piece unbalanced, so it fails to decode and is tried again with more of the file.
    """
    check_size(path, MAX_TABLE_BYTES)
    shape: Any = list[record]  # type: ignore[valid-type]
    decoder = msgspec.json.Decoder(shape, strict=False)
    done = 0
    with path.open("rb") as file:
        pending = file.read(_PIECE_BYTES).removeprefix(BOM_UTF8)
        while True:
            more = file.read(_PIECE_BYTES)
            boundary = _LAST_BOUNDARY.match(pending) if more else None
            try:
                piece = decoder.decode(pending[: boundary.start(1)] + b"]" if boundary else pending)
            except msgspec.ValidationError as error:
                message = re.sub(r"\$\[(\d+)", lambda at: f"$[{done + int(at[1])}", str(error))  # noqa: B023
                raise UserError(f"{path}: {message}.") from None
            except (ValueError, RecursionError):
                if not more or len(pending) > MAX_RECORD_BYTES:
                    place = f" after record {done:,}" if done else ""
                    raise UserError(f"{path} is cut off or is not JSON{place}.") from None
                pending += more
                continue
            yield piece
            if not more:
                return
            done += len(piece)
            pending = b"".join([b"[", pending[boundary.end(1) :], more] if boundary else [b"[]", more])
