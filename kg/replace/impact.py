"""What replacing or removing a dataset does to the work that rests on it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kg.runs.cutting import Cut, cut, nodes_of
from kg.store import record, terms
from kg.store.change import Change
from kg.store.losses import Loss, share
from kg.store.manifest import Graph
from kg.store.state import State
from scenedata.tables import FRAME_KEY, PLACED_BY_POSE, rows_in

_STATEMENT_KINDS = ("run", "acceptance")


@dataclass(frozen=True)
class Outdated:
    """The part of a dataset that no longer holds: ``sequences`` and ``frames``, or else all of it."""

    graph: Graph
    sequences: Collection[str] = ()
    frames: pd.DataFrame | None = None
    """As ``Differences.frames``."""
    reposed: pd.DataFrame | None = None
    """As ``Differences.reposed``."""

    @property
    def is_whole(self) -> bool:
        """Whether nothing of the dataset stays."""
        return self.frames is None

    def frames_that(self, mark: str) -> pd.DataFrame:
        """The frames that have this mark, such as ``loses_map``."""
        assert self.frames is not None
        return self.frames[self.frames[mark]]


@dataclass
class Impact:
    """All that follows from one outdated dataset. Working it out changes nothing."""

    datasets: list[Outdated] = field(default_factory=list)
    """That dataset, and then its detections, each after the dataset that it is of."""
    cuts: list[Cut] = field(default_factory=list)
    losses: list[Loss] = field(default_factory=list)

    @classmethod
    def of(cls, state: State, outdated: Outdated) -> "Impact":
        """Follow ``outdated`` to its detections, map data, runs and acceptances."""
        impact = cls([outdated])
        for each in impact.datasets:
            impact.losses += _map_losses(state, each)
            for graph in state.manifest.of_kind("dataset"):
                if each.graph.name in graph.depends_on:
                    impact._add_detections(state, graph, each)
        for graph in state.manifest.of_kind(*_STATEMENT_KINDS):
            if done := _cut(state, graph, impact.datasets):
                impact.cuts.append(done)
                impact.losses += done.losses
        return impact

    def clear(self, change: Change) -> None:
        """Take the datasets out, with their maps and rule output, and cut the runs and acceptances down."""
        spared = {graph.name for graph in change.manifest.of_kind(*_STATEMENT_KINDS)}
        change.remove(self.datasets[0].graph.name, sparing=spared)
        for each in self.cuts:
            if each.kept is None:
                change.remove(each.graph.name)
        for each in self.cuts:
            if each.kept is not None:
                each.write(change)

    def _add_detections(self, state: State, graph: Graph, annotated: Outdated) -> None:
        """Detections hold while their frames do, whatever the annotations become."""
        outdated, lost = Outdated(graph), graph.details["frames"]
        if annotated.frames is not None:
            own = record.read_table(state, graph, "frames")
            frames = rows_in(annotated.frames, own, FRAME_KEY)
            if annotated.reposed is not None and PLACED_BY_POSE in own:
                misplaced = rows_in(annotated.reposed, own.dropna(subset=PLACED_BY_POSE), FRAME_KEY)
                misplaced = misplaced.assign(loses_map=True, loses_detections=True)
                frames = pd.concat([misplaced, frames], ignore_index=True).drop_duplicates(FRAME_KEY)
            lost = int(frames["loses_detections"].sum())
            if lost < graph.details["frames"]:
                frames = frames.assign(loses_map=frames["loses_map"] | frames["loses_detections"])
                outdated = Outdated(graph, set(frames["sequence"]), frames)
        self.datasets.append(outdated)
        if lost:
            self.losses.append(Loss(graph.name, share(lost, graph.details["frames"], "frames of detections")))


def _map_losses(state: State, outdated: Outdated) -> list[Loss]:
    graph = state.manifest.graphs.get(f"{outdated.graph.name}/osm")
    if graph is None:
        return []
    counts = graph.details["counts"]
    lost = mapped = counts["frames"] - counts["without_position"] - counts["outside"]
    if not outdated.is_whole:
        frames = record.read_table(state, outdated.graph, "frames")
        moved = terms.iris(rows_in(frames, outdated.frames_that("loses_map"), FRAME_KEY)["iri"]).to_pylist()
        marks = [terms.iri("dso:hasMapRadius"), terms.iri("dso:atSite")]
        lost = len(terms.concat(record.scan(state, [graph], p=marks, s=moved))["s"].unique())
        if not lost:
            return []
    return [Loss(graph.name, share(lost, mapped, "frames of map data"))]


def _cut(state: State, graph: Graph, datasets: list[Outdated]) -> Cut | None:
    """What is left of a run or an acceptance; None if it is untouched."""
    touched = [
        each for each in datasets if each.graph.name in graph.depends_on and (each.is_whole or each.sequences)
    ]
    gone = {each.graph.name for each in touched if each.is_whole}
    if not touched:
        return None
    if gone.issuperset(graph.depends_on):
        return Cut(graph)
    named = nodes_of(state, graph)
    nodes = pa.concat_arrays([found for each in touched for found in _outdated_among(named, state, each)])
    return cut(state, graph, nodes, {name for each in touched for name in each.sequences}, gone)


def _outdated_among(nodes: pa.Array, state: State, outdated: Outdated) -> Iterator[pa.Array]:
    """Those of the terms ``nodes`` that stand for something outdated."""
    graph = outdated.graph
    dataset = terms.dataset_iri(state.manifest.base, graph.name)
    if outdated.is_whole:
        yield nodes.filter(pc.or_(pc.starts_with(nodes, f"<{dataset}/"), pc.equal(nodes, f"<{dataset}>")))
        if graph.kind == "rdf":  # its classes are kept for those who use them, so only its data counts
            typed = terms.concat(record.scan(state, [graph], s=nodes.to_pylist()))
            classes = typed.filter(pc.equal(typed["p"], terms.iri("rdfs:subClassOf")))["s"]
            yield terms.column(typed["s"].filter(pc.invert(pc.is_in(typed["s"], terms.column(classes)))))
        return
    names = record.read_table(state, graph, "sequences")["sequence"]
    rows = names.index[names.isin(outdated.sequences)].tolist()
    # An export with per-frame ids names an entity's copy by one more segment.
    owners = pc.replace_substring_regex(nodes, "/[^/]*>$", ">")
    for triples in record.scan(
        state, state.manifest.family(graph.name), p=[terms.iri("rdf:type")], sequence=rows
    ):
        subjects = terms.column(triples["s"])
        yield nodes.filter(pc.or_(pc.is_in(nodes, subjects), pc.is_in(owners, subjects)))
