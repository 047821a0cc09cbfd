"""Folders (exports, models) and files that are written whole or not at all, and never over a user's own."""

import json
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scenedata.errors import UserError
from scenedata.options import option

FORMAT_VERSION = 1
MARKER = "scenekg.json"
"""The file that marks a folder as ours. It gives the folder's kind, format version, files and info."""


def check_writable(path: Path, kind: str) -> None:
    """Refuse a target that exists and is neither empty nor our own ``kind``. Call it before long work."""
    _check_place(path)
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if folder_kind(path) != kind:
        raise UserError(f"{path} exists and is not a scenekg {kind}; choose another folder.")
    marker = _marker(path)
    others = sorted({entry.name for entry in path.iterdir()} - {MARKER, *marker["files"]})
    if marker["nested"] is not None:
        others = others or sorted(set(_nested(path)) - set(marker["nested"]))
    if others:
        raise UserError(f"{path} holds {others[0]}, which scenekg did not write; move it or write elsewhere.")


@contextmanager
def write_folder(path: Path, kind: str, info: dict[str, Any]) -> Iterator[Path]:
    """Yield a scratch folder to fill; on success it replaces ``path``, with ``info`` in its marker."""
    check_writable(path, kind)
    path = path.resolve()
    if path == Path.cwd():
        raise UserError(f"{path} is the current folder; name a new folder inside it.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
        fresh = Path(scratch, "new")
        fresh.mkdir()
        yield fresh
        files = sorted(entry.name for entry in fresh.iterdir())
        marker = {"kind": kind, "format_version": FORMAT_VERSION, "files": files, "info": info}
        marker["nested"] = _nested(fresh)
        (fresh / MARKER).write_text(json.dumps(marker, indent=1), encoding="utf-8")
        if path.exists():
            # The old folder waits under a fixed name, from which folder_kind restores it after a crash here.
            shutil.rmtree(_previous(path), ignore_errors=True)
            path.rename(_previous(path))
        fresh.rename(path)
        shutil.rmtree(_previous(path), ignore_errors=True)


def folder_kind(path: Path) -> str | None:
    """What ``path`` holds ("export", "embedding model"...), or None if it is not ours."""
    if not path.exists() and path.name and _previous(path).is_dir():
        _previous(path).rename(path)
    return _marker(path)["kind"] if (path / MARKER).is_file() else None


def read_info(path: Path, kind: str) -> dict[str, Any]:
    """Check that ``path`` is a whole ``kind`` which this release can read, and return its info."""
    found = folder_kind(path)
    if found is None:
        state = f"is not a scenekg {kind}" if path.exists() else f"does not exist; expected a scenekg {kind}"
        raise UserError(f"{path} {state}.")
    if found != kind:
        raise UserError(f"{path} holds a scenekg {found}, not a scenekg {kind}.")
    marker = _marker(path)
    for name in marker["files"]:
        if not (name.endswith(".png") or (path / name).exists()):  # pictures are for the user alone
            raise UserError(f"{path / name} is missing; copy the whole folder again.")
    return marker["info"]


@contextmanager
def write_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same name; on success it replaces ``path``."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".scenekg.", dir=path.parent) as scratch:
        yield Path(scratch, path.name)
        Path(scratch, path.name).replace(path)


def check_output(path: Path, *, replace: bool) -> None:
    """Refuse to overwrite a file, unless it is just as :func:`write_output` left it. Call it early."""
    _check_place(path)
    if path.is_dir():
        raise UserError(f"{path} is a folder; name a file.")
    if replace or not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    receipt = _receipt(path)
    if not receipt.is_file():
        raise overwrite_error(path, "which scenekg has no record of writing")
    if receipt.read_bytes() != fingerprint(path).encode():
        raise overwrite_error(path, "which has changed since scenekg wrote it")


def overwrite_error(path: Path, why_it_matters: str) -> UserError:
    """The refusal to write over a file."""
    return UserError(
        f"This would lose {path}, {why_it_matters}. Name another file, or add {option('replace', True)}."
    )


@contextmanager
def write_output(path: Path) -> Iterator[Path]:
    """As :func:`write_file`, for a file that the user named. A hidden receipt beside it marks it as ours."""
    with write_file(path) as draft:
        yield draft
        written = fingerprint(draft)
    with write_file(_receipt(path)) as draft:
        draft.write_text(written, encoding="ascii")


def fingerprint(path: Path) -> str:
    """A file's size and CRC-32, which tell whether someone has edited it."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
        return f"{file.tell()} {checksum:08x}"


def _receipt(path: Path) -> Path:
    return path.with_name(f".{path.name}.scenekg")


def _check_place(path: Path) -> None:
    """Refuse a target whose folder cannot be made or written."""
    folder = next(each for each in path.absolute().parents or [path] if each.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(f"Cannot write {path} in {folder}: {error.strerror}. Name another place.") from None


def _nested(folder: Path) -> list[str]:
    """All that lies in a folder's subfolders."""
    return sorted(entry.relative_to(folder).as_posix() for entry in folder.glob("*/**/*"))


def _previous(path: Path) -> Path:
    """Where a folder's old contents wait while it is being replaced."""
    return path.with_name(f".{path.name}.previous")


def _marker(path: Path) -> dict[str, Any]:
    try:
        marker = json.loads((path / MARKER).read_bytes())
        if marker["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path} was written by a newer scenekg; upgrade to read it.")
        return {key: marker[key] for key in ("kind", "files", "info")} | {"nested": marker.get("nested")}
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path / MARKER} is damaged: {error}") from None
