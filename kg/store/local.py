"""A store in a local folder: snapshots for readers, one writer at a time, and garbage collection."""

import fcntl
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import pyoxigraph

from kg.store.manifest import FILE_NAME, Manifest, read_manifest, write_manifest
from kg.store.state import HELD_GRAPHS, Snapshot, is_corruption, is_intact
from scenedata.errors import UserError
from scenedata.files import user_path
from scenedata.report import log

if TYPE_CHECKING:
    from kg.store.change import Change

T = TypeVar("T")
_LOCK = "write.lock"


class Store:
    """A store's folder: ``path``, else ``$SCENEKG_STORE``, else ``./scenekg-store``.

    ``base`` starts the data IRIs of a new store.
    """

    def __init__(self, path: Path | str | None = None, base: str | None = None) -> None:
        try:
            self.base = base and pyoxigraph.NamedNode(base + "/" * (base[-1] not in "/#:")).value
        except ValueError as error:
            raise UserError(f"The base {base!r} is not an absolute IRI: {error}") from None
        self.path = user_path(path or os.environ.get("SCENEKG_STORE") or "scenekg-store").absolute()

    def manifest(self) -> Manifest:
        """The published manifest. It is an error if nothing was ever written."""
        manifest = read_manifest(self.path)
        if manifest is None or manifest.index is None:
            raise UserError(
                f"There is no store at {self.path}. Make one with `scenekg load`, or give another's path."
            )
        return manifest

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        """Keep the published state readable for a block. A missing or truncated index is rebuilt first."""
        while True:
            manifest = self.manifest()
            assert manifest.index is not None
            with _try_lock(self.path / "index" / manifest.index.folder, fcntl.LOCK_SH) as held:
                if held and is_intact(self.path, manifest.index):
                    yield Snapshot(self.path, manifest)
                    return
            if self.manifest() == manifest:
                self._rebuild(manifest)

    def read(self, reader: Callable[[Snapshot], T]) -> T:
        """Call ``reader`` on a snapshot. If it meets a damaged index, rebuild that and call it again."""
        with self.snapshot() as snapshot:
            try:
                return reader(snapshot)
            except (OSError, RuntimeError) as error:
                if not is_corruption(error):
                    raise
        self._rebuild(snapshot.manifest)
        with self.snapshot() as snapshot:
            return reader(snapshot)

    @contextmanager
    def write(self) -> Iterator["Change"]:
        """Open a transaction, and publish it if the block ends without an error."""
        from kg.store.change import Change

        self._check_ours()
        self.path.mkdir(parents=True, exist_ok=True)
        with self._writer_lock():
            manifest = read_manifest(self.path)
            if manifest is None or manifest.index is None:
                manifest = Manifest(base=self.base) if self.base else Manifest()
                write_manifest(self.path, manifest)
            if self.base and self.base != manifest.base:
                raise UserError(
                    f"The store {self.path} was made with the base {manifest.base}; it cannot change."
                )
            self._clear_leftovers()
            change = Change(self.path, manifest)
            try:
                yield change
                change.publish()
            finally:
                change.close()
                self._clear_leftovers()

    def _rebuild(self, damaged: Manifest) -> None:
        with self.write() as change:
            if change.manifest.index == damaged.index:  # else another process has done it
                log.warning(
                    "The index of %s is missing or damaged; rebuilding it from the record.", self.path
                )
                change.rebuild_index()

    def _check_ours(self) -> None:
        """Refuse a newer store, or a folder of other files, before anything is written to it."""
        if read_manifest(self.path) is None and self.path.exists():
            names = {entry.name for entry in self.path.iterdir() if not entry.name.startswith(".")}
            if names - {_LOCK, f"{FILE_NAME}.new", "lost+found"} and read_manifest(self.path) is None:
                raise UserError(
                    f"{self.path} is not empty and is not a scenekg store; choose another folder."
                )

    @contextmanager
    def _writer_lock(self) -> Iterator[None]:
        with (self.path / _LOCK).open("a+", encoding="utf-8") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                lock.seek(0)
                log.warning("Waiting for %s, which is writing to %s.", lock.read() or "a process", self.path)
                fcntl.flock(lock, fcntl.LOCK_EX)
            lock.truncate(0)
            lock.write(f"process {os.getpid()} ({' '.join([Path(sys.argv[0]).name, *sys.argv[1:3]])!r})")
            lock.flush()
            yield

    def _clear_leftovers(self) -> None:
        """Delete what is neither published nor held by a reader. Only the writer calls this."""
        manifest = read_manifest(self.path)
        assert manifest is not None
        needed = {graph.folder for graph in manifest.graphs.values()}
        for generation in list(self.path.glob("index/*")):
            if manifest.index and generation.name == manifest.index.folder:
                continue
            with _try_lock(generation, fcntl.LOCK_EX | fcntl.LOCK_NB) as unused:
                if unused:
                    shutil.rmtree(generation, ignore_errors=True)
                elif (generation / HELD_GRAPHS).exists():
                    needed.update((generation / HELD_GRAPHS).read_text().split())
        for folder in list(self.path.glob("graphs/*")):
            if folder.name not in needed:
                shutil.rmtree(folder, ignore_errors=True)
        (self.path / f"{FILE_NAME}.new").unlink(missing_ok=True)


@contextmanager
def _try_lock(folder: Path, mode: int) -> Iterator[bool]:
    """Lock a folder, which needs no write permission. Yields False if it is taken or gone."""
    with ExitStack() as stack:
        try:
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, mode)
            locked = True
        except (FileNotFoundError, BlockingIOError):
            locked = False
        yield locked
