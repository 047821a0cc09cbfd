"""A store as readers see it: one manifest, and where the files that it names are."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol, TypeVar

import pyoxigraph

from kg.store.manifest import Generation, Graph, Manifest
from scenedata.errors import UserError

T = TypeVar("T")
HELD_GRAPHS = "graphs.txt"
"""The file in a generation that lists its graphs' folders, which are kept while a reader holds it."""


@dataclass(frozen=True)
class State:
    """A store's folder with one manifest, published or not. It is enough for reading the record."""

    path: Path
    manifest: Manifest

    def folder(self, graph: Graph) -> Path:
        """Where a graph's files are."""
        return self.path / "graphs" / graph.folder

    def table_files(self, graph: Graph, name: str) -> list[Path]:
        """The files of a table kept beside a graph, in order."""
        return sorted(self.folder(graph).glob(f"tables/{name}.*.parquet"))

    def parts(self, graph: Graph, layers: Collection[str] | None = None) -> list[Path]:
        """A graph's parts in these layers (see :mod:`kg.store.record`), in the order written."""
        found = sorted(self.folder(graph).glob("*.parquet"), key=lambda path: path.stem.split("-")[-1])
        if len(found) != graph.details["parts"]:
            raise damaged_record(self.folder(graph), f"a part of {graph.name!r} is missing")
        return [path for path in found if layers is None or layer_of(path) in layers]


class Snapshot(State):
    """A published state with its index. No write changes it while it is open."""

    @cached_property
    def index(self) -> pyoxigraph.Store:
        """The union of all graphs, in the default graph."""
        assert self.manifest.index is not None
        try:
            return pyoxigraph.Store.read_only(str(database_folder(self.path, self.manifest.index.folder)))
        except (OSError, RuntimeError) as error:
            raise RuntimeError(f"Corruption: {error}") from error


class Readable(Protocol):
    """A source of snapshots: a local store, or a SPARQL endpoint."""

    def manifest(self) -> Manifest: ...

    def snapshot(self) -> AbstractContextManager[Snapshot]: ...

    def read(self, reader: Callable[[Snapshot], T]) -> T: ...


def layer_of(part: Path) -> str:
    """The layer of a part of the record, which starts its file name."""
    return part.name.partition("-")[0]


def damaged_record(path: Path, cause: str) -> UserError:
    """The error for a file of the record that cannot be read."""
    return UserError(
        f"The store's record is damaged at {path} ({cause}). "
        "Restore it from a copy, or remove its dataset and load it again."
    )


@contextmanager
def reading_record(path: Path) -> Iterator[None]:
    """Inside this block, a Parquet file that cannot be read is a :func:`damaged_record`."""
    from pyarrow import ArrowInvalid

    try:
        yield
    except (ArrowInvalid, OSError) as error:
        raise damaged_record(path, str(error)) from None


def database_folder(store: Path, generation: str) -> Path:
    """Where a generation keeps Oxigraph's files."""
    return store / "index" / generation / "oxigraph"


def file_sizes(store: Path, generation: str) -> dict[str, int]:
    """The size of each file that Oxigraph needs."""
    files = sorted(database_folder(store, generation).glob("*"))
    return {file.name: file.stat().st_size for file in files if not file.name.startswith(("LOG", "LOCK"))}


def is_intact(store: Path, generation: Generation) -> bool:
    """Whether a generation's files are all there, at their published sizes."""
    return generation.file_sizes.items() <= file_sizes(store, generation.folder).items()


def is_corruption(error: BaseException) -> bool:
    """Whether Oxigraph is reporting damaged files, for which it has no error class."""
    return "Corruption" in str(error)
