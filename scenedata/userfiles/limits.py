"""Reading a user's file, gzipped or not, within limits on its size."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path

from scenedata.errors import UserError

MAX_TABLE_BYTES = 2**30
MAX_ROWS = 20_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 200_000_000
MAX_CELL_CHARACTERS = 1_000_000
# Real tables and dumps shrink by 10 to 50 times; a compression bomb shrinks by about 1,000.
MAX_EXPANSION = 200
FREE_EXPANSION_BYTES = 32 * 2**20

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)
"""What reading a damaged zip file raises. RuntimeError is for encryption or an unknown compression."""

_CHUNK_BYTES = 2**20


def check_size(name: object, size_bytes: int, limit_bytes: int) -> None:
    """Refuse content of more than ``limit_bytes``."""
    if size_bytes > limit_bytes:
        raise UserError(f"{name} holds more than the limit of {limit_bytes / 2**30:g} GiB; split it.")


def allowed_expansion(size_bytes: int) -> int:
    """The most bytes that ``size_bytes`` of input may turn into."""
    return max(FREE_EXPANSION_BYTES, MAX_EXPANSION * size_bytes)


def check_expansion(path: Path, expanded_bytes: int, limit_bytes: int) -> None:
    """Refuse a file that unpacks past ``limit_bytes``, or out of all proportion to its size."""
    if expanded_bytes > allowed_expansion(path.stat().st_size):
        raise UserError(
            f"{path} expands to more than the limit of {MAX_EXPANSION} times its size, as a compression "
            "bomb does. If you trust it, save it uncompressed."
        )
    check_size(path, expanded_bytes, limit_bytes)


def check_shape(name: object, rows: int, columns: int) -> None:
    """Refuse a table with too many rows, columns or cells."""
    for what, found, limit in (
        ("rows", rows, MAX_ROWS),
        ("columns", columns, MAX_COLUMNS),
        ("cells", rows * columns, MAX_CELLS),
    ):
        if found > limit:
            raise UserError(f"{name} has more than the limit of {limit:,} {what}; split it.")


def unzipped_bytes(path: Path) -> int:
    """The size that a zip file, such as xlsx or NPZ, states for its contents."""
    with zipfile.ZipFile(path) as archive:
        return sum(entry.file_size for entry in archive.infolist())


def starts_with(path: Path, signature: bytes) -> bool:
    """Whether the file's first bytes are ``signature``."""
    with path.open("rb") as stream:
        return stream.read(len(signature)) == signature


def open_unpacked(path: Path) -> BufferedIOBase:
    """Open a file for its bytes, through gzip if it is gzipped."""
    return gzip.open(path) if starts_with(path, b"\x1f\x8b") else path.open("rb")


def chunks(path: Path, limit_bytes: int) -> Iterator[bytes]:
    """Yield the file's unpacked bytes piece by piece, and stop with an error as soon as a limit is passed."""
    check_size(path, path.stat().st_size, limit_bytes)
    total_bytes = 0
    try:
        with open_unpacked(path) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                total_bytes += len(chunk)
                check_expansion(path, total_bytes, limit_bytes)
                yield chunk
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is a damaged or cut-off gzip file: {error}") from None


def content_suffix(path: Path) -> str:
    """The ending that names the file's format, in lower case: ``.csv`` for ``A.CSV.gz``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix
