"""``manifest.json``, which lists a store's graphs and index. Replacing this file publishes a write."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

import msgspec

from kg.closure import closure
from scenedata.errors import UserError, unknown

FORMAT_VERSION = 2
"""Version 2 only adds to version 1, motion graphs above all. So an older store is read as it is."""
DEFAULT_BASE = "https://w3id.org/scenekg/data/"
FILE_NAME = "manifest.json"
_EARLIER_VERSIONS = 100

GraphKind = Literal[
    "ontology", "dataset", "rdf", "rules", "motion", "osm", "user-rules", "osm-rules", "run", "acceptance"
]
LOADED_KINDS = ("dataset", "rdf")
"""The kinds of graph that ``load`` makes."""


class Graph(msgspec.Struct, frozen=True, kw_only=True):
    """The description of one named graph. Its triples are in ``graphs/<folder>``."""

    name: str
    kind: GraphKind
    checksum: str
    depends_on: tuple[str, ...] = ()
    """The graphs that this one was derived from. Removing any of them removes this one."""
    source: str = ""
    licence: str = ""
    options: dict[str, Any] = {}
    details: dict[str, Any] = {}
    folder: str = ""
    triples: int = 0
    indexed: bool = True
    """False for a dataset that was loaded without the index, and for its rule output and map data."""
    earlier: tuple[str, ...] = ()
    """The checksums of a dataset's latest earlier versions, of those whose sequences it holds unchanged."""
    exported_as: dict[str, str] = {}
    """By layer, the checksum of an earlier version that had the same links up to that layer."""

    @property
    def family(self) -> str:
        """The name before any slash: ``kitti`` for ``kitti``, ``kitti/rules`` and ``kitti/osm``."""
        return self.name.partition("/")[0]

    def holds(self, checksum: str) -> bool:
        """Whether all that the version with this checksum held is still here, unchanged."""
        return checksum == self.checksum or checksum in self.earlier

    def export_checksum(self, *, with_boxes: bool) -> str:
        """The checksum by which an export knows this graph."""
        return self.exported_as.get("detail" if with_boxes else "core", self.checksum)

    def succeeded(self) -> tuple[str, ...]:
        """``earlier`` for a next version that only adds to this one."""
        return (*self.earlier, self.checksum)[-_EARLIER_VERSIONS:]


class Generation(msgspec.Struct, frozen=True):
    """One published version of the index, in ``index/<folder>``. It never changes."""

    folder: str
    file_sizes: dict[str, int]
    writes_since_compaction: int


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """What a store holds: its graphs, the user's rules and the current index."""

    format_version: int = FORMAT_VERSION
    id: str = msgspec.field(default_factory=lambda: uuid4().hex)
    """Tells this store's graphs from another's on a shared endpoint."""
    base: str = DEFAULT_BASE
    graphs: dict[str, Graph] = {}
    rules: dict[str, str] = {}
    """The user's CONSTRUCT rules by name, in the order that they run."""
    rule_files: dict[str, str] = {}
    """The file that each rule came from, where that is known."""
    thresholds: dict[str, dict[str, float]] = {}
    """By dataset: the thresholds of motion that the user changed."""
    last_number: dict[str, int] = {}
    """The last number given to each prefix, such as 3 for ``run-3``, so that no name is used twice."""
    index: Generation | None = None

    def of_kind(self, *kinds: str) -> list[Graph]:
        """The graphs of these kinds, oldest first."""
        return [graph for graph in self.graphs.values() if graph.kind in kinds]

    def named(self, name: str, what: str, *kinds: str) -> Graph:
        """The graph of this name, or an error that calls it a ``what`` and lists the known ones."""
        graph = self.graphs.get(name)
        if graph is None or graph.kind not in kinds:
            raise unknown(what, name, [graph.name for graph in self.of_kind(*kinds)])
        return graph

    def check_holds(self, name: str, checksum: str) -> None:
        """Refuse work on a version of a dataset that was read earlier, and has since changed or gone."""
        if name not in self.graphs or not self.graphs[name].holds(checksum):
            raise UserError(f"Another process changed {name} meanwhile, so nothing is stored; try again.")

    def family(self, name: str) -> list[Graph]:
        """The graphs of one dataset: its facts, rule output and map data."""
        return [graph for graph in self.graphs.values() if graph.family == name]

    def derived_from(self, name: str) -> list[Graph]:
        """Every graph that depends on ``name``, directly or not."""
        found = with_dependents([name], self.graphs.values()) - {name}
        return [graph for graph in self.graphs.values() if graph.name in found]


def with_dependents(names: Iterable[str], graphs: Collection[Graph]) -> set[str]:
    """``names``, and the names of those ``graphs`` that were derived from them, directly or not."""
    return closure(names, lambda name: (graph.name for graph in graphs if name in graph.depends_on))


def read_manifest(store: Path) -> Manifest | None:
    """Read a store's manifest; None if there is none."""
    path = store / FILE_NAME
    if not path.is_file():
        return None
    try:
        content = msgspec.json.decode(path.read_bytes(), type=dict)
        version = msgspec.convert(content.get("format_version"), int)
        if version > FORMAT_VERSION:
            raise UserError(
                f"The store {store} has format {version}, and this scenekg reads up to {FORMAT_VERSION}. "
                "Upgrade scenekg to open it."
            )
        return msgspec.convert(content, Manifest)
    except msgspec.DecodeError as error:
        raise UserError(f"{path} is damaged, or is not a scenekg store's: {error}") from None


def write_manifest(store: Path, manifest: Manifest) -> None:
    """Replace the manifest in one step."""
    draft = store / f"{FILE_NAME}.new"
    current = msgspec.structs.replace(manifest, format_version=FORMAT_VERSION)
    draft.write_bytes(msgspec.json.format(msgspec.json.encode(current), indent=1))
    sync(draft)
    draft.replace(store / FILE_NAME)
    sync(store)


def sync(path: Path) -> None:
    """Force a file or a folder's listing to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
