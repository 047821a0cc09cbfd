"""Finding a dataset's folders, opening a zip, and reading a JSON array that is too large to hold at once."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any, TypeVar
from zipfile import ZipFile

import msgspec

from scenedata.errors import UserError
from scenedata.files import MEGABYTE, check_file
from scenedata.userfiles.limits import ZIP_ERRORS, check_expansion, unzipped_bytes

T = TypeVar("T")

MAX_TABLE_BYTES = 16_384 * MEGABYTE
"""The limit on a JSON table that is read in pieces. nuScenes' largest table has 1.3 GB."""
MAX_RECORD_BYTES = 32 * MEGABYTE

_PIECE_BYTES = MEGABYTE
_LAST_BOUNDARY = re.compile(rb".*\}\s*(,)\s*\{", re.DOTALL)
_NOT_A_NUMBER = re.compile(rb"-?Infinity(?=\s*[,\]}])|NaN(?=\s*[,\]}])")


def find_folders(path: Path, markers: Iterable[str], *, depth: int) -> list[Path]:
    """The shallowest folders that hold a match of one of the globs ``markers``, from ``path`` down."""
    if not path.is_dir():
        raise UserError(f"{path} is a file; name its folder." if path.exists() else f"{path} does not exist.")
    level = [path.resolve()]
    for steps_left in range(depth, -1, -1):
        found = [folder for folder in level if any(next(folder.glob(marker), None) for marker in markers)]
        if found or not steps_left:
            break
        level = [child for folder in level for child in sorted(folder.glob("[!._]*/"))]
    return found


def is_hidden(relative: PurePath) -> bool:
    """Whether a path is hidden, or is among what macOS adds to a zip."""
    return any(part.startswith(".") or part == "__MACOSX" for part in relative.parts)


@contextmanager
def open_zip(path: Path, limit_bytes: int) -> Iterator[ZipFile]:
    """Open a zip whose contents stay within ``limit_bytes``, and report any damage met in the block."""
    try:
        check_expansion(path, unzipped_bytes(path), limit_bytes)
        with ZipFile(path) as archive:
            yield archive
    except ZIP_ERRORS as error:
        raise UserError(f"{path} is damaged, encrypted or not a zip file: {error}.") from None


def nan_as_null(data: bytes) -> bytes:
    """Replace NaN and Infinity, which are not JSON. Python's json module writes them, as for a velocity."""
    return _NOT_A_NUMBER.sub(b"null", data) if b"NaN" in data or b"Infinity" in data else data


def read_pieces(path: Path, record: type[T]) -> Iterator[list[T]]:
    """Yield the records of one JSON array a megabyte at a time, so that memory stays flat.

    A piece ends between two objects. A cut that falls inside a string or a nested value leaves
    the piece unbalanced, so it fails to decode and is tried again with more of the file.
    """
    check_file(path, MAX_TABLE_BYTES)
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
                if (mended := nan_as_null(pending)) != pending:
                    file.seek(-len(more), os.SEEK_CUR)
                    pending = mended
                    continue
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
