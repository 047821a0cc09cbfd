"""Finding the triples that several graphs hold, without comparing each graph with every other."""

from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from kg.store import record, terms
from kg.store.manifest import Graph
from kg.store.state import State

_OWN_SUBJECTS = ("dataset", "rules", "motion", "run")
"""The kinds of graph whose subjects, outside the schema layer, lie under their own dataset or run."""


class Sieve:
    """Filters out the triples of the graphs that were added to it.

    Equal triples have equal subjects, and most subjects lie under the IRI of one dataset or run. So a
    graph is compared only with those that speak of the same datasets and runs. The few triples about shared
    things, such as classes and map elements, are kept in memory.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self._base = rf"^<\Q{state.manifest.base}\E"
        self._graphs_about: defaultdict[str, list[Graph]] = defaultdict(list)
        self._loaded_rdf: list[Graph] = []
        self._shared: set[str] = set()

    def add(self, graph: Graph) -> None:
        """From now on, filter out this graph's triples."""
        if graph.kind == "rdf":  # it may be about anything, and too large to keep
            self._loaded_rdf.append(graph)
            return
        owners = {terms.dataset_iri(self._state.manifest.base, graph.family)}
        for part in record.scan(self._state, [graph], ["schema"] if graph.kind in _OWN_SUBJECTS else None):
            is_shared = self._is_shared(part)
            self._shared.update(terms.lines(part.filter(is_shared)).to_pylist())
            owners.update(self._owners(part.filter(pc.invert(is_shared))))
        for owner in owners:
            self._graphs_about[owner].append(graph)

    def layers_that_may_repeat(self, graph: Graph) -> list[str] | None:
        """The layers of ``graph`` that can hold a triple of an added graph; None for all."""
        return ["schema"] if graph.kind in _OWN_SUBJECTS and not self._loaded_rdf else None

    def new_triples(self, graph: Graph, part: pa.Table) -> pa.Table:
        """The triples in a part of ``graph`` that no added graph holds."""
        others = {each.name: each for each in self._loaded_rdf}
        if graph.kind not in _OWN_SUBJECTS or part["sequence"][0].as_py() < 0:
            is_shared = self._is_shared(part)
            for owner in self._owners(part.filter(pc.invert(is_shared))):
                others |= {each.name: each for each in self._graphs_about.get(owner, ())}
            if held := self._shared.intersection(terms.lines(part.filter(is_shared)).to_pylist()):
                part = part.filter(pc.invert(pc.is_in(terms.lines(part), pa.array(list(held)))))
        return record.absent_from(part, self._state, others.values()) if others and len(part) else part

    def _is_shared(self, part: pa.Table) -> pa.ChunkedArray:
        is_class = pc.match_substring_regex(part["s"], f"{self._base}class/[^/]*$")
        return pc.or_(is_class, pc.invert(pc.starts_with(part["s"], f"<{self._state.manifest.base}")))

    def _owners(self, part: pa.Table) -> list[str]:
        """The IRIs of the datasets and runs under which a part's subjects lie."""
        names = pc.replace_substring_regex(part["s"].unique(), f"{self._base}([^/>]*).*", r"\1")
        return [self._state.manifest.base + name for name in names.unique().to_pylist()]
