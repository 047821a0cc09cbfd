"""A write transaction: graphs are added and removed, and then published together."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from kg.store import record
from kg.store.index import IndexBuilder
from kg.store.losses import Consent, Loss, check_losses, unaccounted
from kg.store.manifest import Generation, Graph, Manifest, sync, write_manifest
from kg.store.new_graph import NewGraph
from kg.store.state import HELD_GRAPHS, State, is_corruption, is_intact
from scenedata.errors import UserError

# Deleting a triple from Oxigraph costs about this many times what loading one does.
_DELETE_COST = 4


class Change:
    """The open transaction that ``Store.write`` yields.

    Remove graphs before adding any. The first addition decides, from how much was removed, whether the index
    is cloned or built afresh.
    """

    def __init__(self, path: Path, published: Manifest) -> None:
        self.path = path
        self.manifest = published
        """The state so far, with this change's finished graphs."""
        self._published = published
        self._must_rebuild = False
        self._builder: IndexBuilder | None = None
        self._indexed: list[Graph] = []
        self._extended: list[Graph] = []
        self._given_up: set[str] = set()

    @property
    def state(self) -> State:
        """The state so far, for reading the record."""
        return State(self.path, self.manifest)

    @property
    def published(self) -> State:
        """The state before this change. Its files stay readable until the change is published."""
        return State(self.path, self._published)

    @property
    def removed(self) -> list[Graph]:
        """The published graphs that this change has removed, or written again."""
        staying = {graph.folder for graph in (*self.manifest.graphs.values(), *self._extended)}
        return [graph for graph in self._published.graphs.values() if graph.folder not in staying]

    def give_up(self, action: str, losses: Sequence[Loss], consent: Consent) -> None:
        """Stop, unless the user consents to ``losses``. Call it before anything goes, and before long work.

        :meth:`publish` refuses to drop work that neither this nor :meth:`asked_to_remove` has named.
        """
        check_losses(action, losses, consent)
        self._given_up.update(loss.name for loss in losses)

    def asked_to_remove(self, name: str) -> None:
        """Note that the user named this very graph or rule, so that it may go."""
        self._given_up.add(name)

    def remove(self, name: str, sparing: Collection[str] = ()) -> None:
        """Remove a graph, if it is there, and all that was derived from it but the graphs ``sparing``."""
        gone = {name, *(graph.name for graph in self.manifest.derived_from(name))}.difference(sparing)
        kept = {key: graph for key, graph in self.manifest.graphs.items() if key not in gone}
        self.manifest = replace(self.manifest, graphs=kept)

    def describe(self, graph: Graph) -> None:
        """Change what the manifest says of a graph, whose files stay as they are."""
        assert self.manifest.graphs[graph.name].folder == graph.folder
        self._put(graph)

    def new_graph(self, *, indexed: bool = True, extending: Graph | None = None) -> NewGraph:
        """Start writing a graph, for :meth:`add`. ``extending`` begins it with the files of an existing one.

        Triples are indexed as they are appended, so a graph that is never added must get none.
        """
        content = NewGraph(self.path, self._index_part if indexed else None)
        if extending:
            content.start_from(self.state, extending)
        return content

    def add(self, graph: Graph, content: NewGraph) -> Graph:
        """Put a finished graph into the manifest. It takes the place of the one that it extends or copies."""
        held = self.manifest.graphs.get(graph.name)
        assert held == content.extends or (held is not None and held.folder == graph.folder)
        graph = replace(
            graph,
            folder=content.folder.name,
            triples=content.triples,
            details=graph.details | {"parts": len(content.parts)},
            indexed=content.on_part is not None,
        )
        for path in (*content.folder.rglob("*"), content.folder, content.folder.parent):
            sync(path)
        self._put(graph)
        if content.extends:
            self._extended.append(content.extends)
        if content.parts and graph.indexed:
            self._indexed.append(graph)
        return graph

    def set_indexed(self, graphs: list[Graph], indexed: bool) -> None:
        """Bring graphs that the record holds into the index, or take them out of it."""
        for graph in (replace(each, indexed=indexed) for each in graphs if each.indexed != indexed):
            if indexed:
                for part in self.state.parts(graph):
                    self._index_part(part)
                self._indexed.append(graph)
            self._put(graph)

    @contextmanager
    def graph(self, **description: Any) -> Iterator[NewGraph]:
        """Write and add a graph with these :class:`Graph` fields, replacing any graph of the same name."""
        self.remove(description["name"])
        content = self.new_graph()
        yield content
        self.add(Graph(**description), content)

    def next_name(self, prefix: str) -> str:
        """A name such as ``run-3`` that this store has never used."""
        number = self.manifest.last_number.get(prefix, 0) + 1
        while f"{prefix}-{number}" in self.manifest.graphs:
            number += 1
        self.manifest = replace(self.manifest, last_number=self.manifest.last_number | {prefix: number})
        return f"{prefix}-{number}"

    def rebuild_index(self) -> None:
        """Have :meth:`publish` build the index from the record, instead of cloning the published one."""
        self.close()
        self._must_rebuild = True

    def publish(self) -> None:
        """Finish the index and replace the manifest."""
        if self.manifest == self._published and not self._must_rebuild:
            return
        if lost := unaccounted(self._published, self.manifest, self._given_up):
            raise AssertionError(f"This change would lose {', '.join(lost)} without having asked.")
        try:
            generation = self._finish_index()
        except (OSError, RuntimeError, UserError) as error:
            # Damage in the old index, or in the record of a graph being removed, need not stop a write.
            if self._must_rebuild or not (is_corruption(error) or isinstance(error, UserError)):
                raise
            self.rebuild_index()
            generation = self._finish_index()
        folders = [graph.folder for graph in self.manifest.graphs.values()]
        (self.path / "index" / generation.folder / HELD_GRAPHS).write_text("\n".join(folders))
        write_manifest(self.path, replace(self.manifest, index=generation))

    def close(self) -> None:
        """Stop any indexing."""
        if self._builder is not None:
            self._builder.close()
        self._builder = None

    def _put(self, graph: Graph) -> None:
        self.manifest = replace(self.manifest, graphs=self.manifest.graphs | {graph.name: graph})

    def _index_part(self, path: Path) -> None:
        self._started().add(path)

    def _gone(self, graphs: list[Graph]) -> list[Graph]:
        """Those of ``graphs`` whose triples the index must lose."""
        staying = {graph.folder for graph in (*_in_index(self.manifest), *self._extended)}
        return [graph for graph in graphs if graph.folder not in staying]

    def _finish_index(self) -> Generation:
        builder = self._started()
        builder.drain()
        for triples in record.scan(self.state, self._gone(self._indexed)):
            builder.delete(record.absent_from(triples, self.state, _in_index(self.manifest)))
        return builder.finish()

    def _started(self) -> IndexBuilder:
        """The builder of the next generation, which is started on first use."""
        if self._builder is None:
            self._builder = self._clone() or self._fresh()
        return self._builder

    def _clone(self) -> IndexBuilder | None:
        """A copy of the published index; None if it is damaged, or if building afresh is quicker."""
        old, kept = _in_index(self._published), _in_index(self.manifest)
        removed_triples = sum(graph.triples for graph in self._gone(old))
        generation = self._published.index
        if (
            self._must_rebuild
            or generation is None
            or removed_triples * _DELETE_COST > sum(graph.triples for graph in kept)
            or not is_intact(self.path, generation)
        ):
            return None
        self._indexed = old
        try:
            return IndexBuilder(self.path, clone_of=generation)
        except (OSError, RuntimeError):
            return None

    def _fresh(self) -> IndexBuilder:
        builder = self._builder = IndexBuilder(self.path, clone_of=None)
        self._indexed = _in_index(self.manifest)
        for graph in self._indexed:
            for path in self.state.parts(graph):
                builder.add(path)
        return builder


def _in_index(manifest: Manifest) -> list[Graph]:
    return [graph for graph in manifest.graphs.values() if graph.indexed]
