"""From an export, or a table as its reader gives it, to :class:`Frames`.

Only what a frame itself shows is read. A sequence's classes and description never are.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from kep.frames import Frames, matrix
from kep.vocabulary import PREDICTED_KINDS, Column, Vocabulary
from scenedata.export import Export
from scenedata.names import DSO, HAS_PARTICIPANT
from scenedata.tables import SceneTables, row_of

FRAME_KEY = ["sequence", "frame"]
NIGHT = DSO + "Night"
WEATHER = "weather"
"""The frame property that is evidence; its values become classes named ``weather=VALUE``."""
_ENTITY_KEY = ["sequence", "entity"]


@dataclass(frozen=True)
class Sightings:
    """Frames and what they show, before any vocabulary gives the classes columns."""

    frames: pd.DataFrame
    """``dataset``, ``origin``, ``sequence``, ``frame``, ``iri``, ``position``, ``minute``."""
    facts: pd.DataFrame
    """``row`` (of frames), ``name`` (a class IRI, or a table's label), ``count`` (0 for a weak detection
    or an accepted prediction), ``score`` and ``accepted``."""
    context: pd.DataFrame
    """``row``, ``name``: night and weather that the frame's own fields give."""
    events: pd.DataFrame
    """``row``, ``name``, ``participant`` (its class) and ``count``."""

    @cached_property
    def names(self) -> list[str]:
        """The names in ``facts``."""
        return list(self.facts["name"].unique())

    def to_frames(self, vocabulary: Vocabulary, columns: Mapping[str, int] | None = None) -> Frames:
        """Lay the facts out by ``columns``; by default their names are the vocabulary's IRIs."""
        columns = {iri: i for i, iri in enumerate(vocabulary.iris)} if columns is None else columns
        shape = len(self.frames), len(vocabulary)

        def column(names: pd.Series, by_name: Mapping[str, int] = columns) -> np.ndarray:
            codes, distinct = pd.factorize(names)
            return np.array([by_name.get(name, -1) for name in distinct], dtype=np.int64)[codes]

        facts, events = self.facts, self.events
        rows, of_fact = facts["row"].to_numpy(), column(facts["name"])
        reported, accepted = facts["count"].to_numpy() > 0, facts["accepted"].to_numpy(bool)
        counts = matrix(np.where(reported, rows, -1), of_fact, facts["count"].to_numpy(), shape)
        # Context says that something is so, never how many there are.
        counts.data[~vocabulary.of_kind(*PREDICTED_KINDS)[counts.indices]] = 1
        of_context = column(
            self.context["name"], {n: vocabulary.column_of(n) for n in self.context["name"].unique()}
        )
        context = matrix(
            self.context["row"].to_numpy(), of_context, np.ones(len(of_context)), shape, best=True
        )
        event, participant = column(events["name"]), column(events["participant"])
        pair = np.where(np.minimum(event, participant) < 0, -1, participant * shape[1] + event)
        scores = facts["score"].fillna(1.0).clip(0, 1).to_numpy()
        return Frames(
            table=self.frames.drop(columns=["position", "minute"]),
            sequence=self.frames.groupby(["origin", "sequence"], sort=False).ngroup().to_numpy(),
            position=self.frames["position"].to_numpy(),
            minute=self.frames["minute"].to_numpy(),
            counts=counts.maximum(context),
            scores=matrix(np.where(accepted, -1, rows), of_fact, scores, shape, best=True),
            accepted=matrix(np.where(accepted, rows, -1), of_fact, np.ones(len(rows)), shape, best=True),
            borne=matrix(
                events["row"].to_numpy(), pair, events["count"].to_numpy(), (shape[0], shape[1] ** 2)
            ),
        )


def export_sightings(export: Export, datasets: list[str]) -> Sightings:
    """Read some datasets of an export; the names are class IRIs."""
    parts, before = [], 0
    for name in datasets:
        tables, info = export.tables[name], export.info.datasets[name]
        frames = _ordered(tables, name, info.detections_of or name, in_time=not info.source.indoor)
        presence = export.presence[export.presence["dataset"] == name]
        counts = presence["count"].fillna(1).clip(lower=1).mask(presence["accepted"], 0)
        reported = presence.assign(name=presence["class"], count=counts)
        facts = _facts(frames, reported, tables.weak_detections.rename(columns={"class": "name"}))
        found = [facts, _context(tables, frames), _events(tables, frames)]
        parts.append(
            [frames, *(rows[rows["row"] >= 0].assign(row=lambda t, n=before: t["row"] + n) for rows in found)]
        )
        before += len(frames)
    return Sightings(*(pd.concat(tables, ignore_index=True) for tables in zip(*parts, strict=True)))


def table_sightings(tables: SceneTables, name: str) -> Sightings:
    """Read what a reader gave, with no store in between; the names are its labels."""
    frames = _ordered(tables, name, name, in_time=not tables.source.indoor)
    label = tables.entities["label"].array.take(row_of(tables.observations, tables.entities, _ENTITY_KEY))
    reported = tables.observations.assign(name=label, accepted=False)
    facts = _facts(frames, reported, tables.weak_detections.rename(columns={"label": "name"}))
    return Sightings(frames, facts, _context(tables, frames), _no_events())


def build_vocabulary(export: Export, sightings: Sightings, aliases: Mapping[str, str]) -> Vocabulary:
    """A column for each class that was seen. ``aliases`` are class IRIs by further labels."""
    classes = export.classes.set_index("iri")
    labels = export.labels[export.labels["dataset"].isin(sightings.frames["dataset"].unique())]
    spelled = own_labels(export, list(sightings.frames["dataset"].unique()))
    seen = pd.concat([sightings.facts["name"], sightings.context["name"]]).value_counts().sort_index()
    columns = [
        Column(iri, classes["kind"].get(iri, "condition"), spelled.get(iri, iri), int(frames))
        for iri, frames in zip(seen.index, seen, strict=True)
    ]
    # Earlier spellings win: those of the classes at hand, then of any class.
    ordered = [(column.label, column.iri) for column in columns]
    ordered += zip(labels["label"], labels["class"], strict=True)
    ordered += [(iri.rpartition("#")[2], iri) for iri in seen.index]
    ordered += [*aliases.items(), *zip(classes["label"], classes.index, strict=True)]
    spellings: dict[str, str] = {}
    for label, iri in ordered:
        spellings.setdefault(label, iri)
    return Vocabulary(columns, {iri: list(parents) for iri, parents in classes["parents"].items()}, spellings)


def own_labels(export: Export, datasets: list[str]) -> dict[str, str]:
    """How to spell each class: as the datasets' entities do, else their label tables, else the ontology."""
    spelled = dict(zip(export.classes["iri"], export.classes["label"], strict=True))
    listed = [export.labels[export.labels["dataset"] == name] for name in datasets]
    used = [export.tables[name].entities for name in datasets]
    for rows in reversed([*used, *listed]):
        if len(rows):
            first = rows.drop_duplicates("class")
            spelled.update(zip(first["class"], first["label"], strict=True))
    return spelled


def _ordered(tables: SceneTables, dataset: str, origin: str, *, in_time: bool) -> pd.DataFrame:
    source = tables.frames
    sequence = pd.factorize(source["sequence"])[0]
    order = np.lexsort((source["frame_index"].to_numpy(), sequence))
    source, sequence = source.iloc[order].reset_index(drop=True), sequence[order]
    utc_min = (source["time"] - source["time"].dt.floor("D")) / pd.Timedelta(minutes=1)
    return source[FRAME_KEY].assign(
        dataset=dataset,
        origin=origin,
        iri=source.get("iri", ""),
        position=np.arange(len(source)) - np.searchsorted(sequence, sequence) if in_time else 0,
        minute=(utc_min + source["utc_offset_min"].fillna(0).astype(float)) % (24 * 60),
    )


def _facts(frames: pd.DataFrame, reported: pd.DataFrame, weak: pd.DataFrame) -> pd.DataFrame:
    parts = [reported, weak.assign(count=0, accepted=False)] if len(weak) else [reported]
    return pd.concat(
        [
            part[["name", "count", "score", "accepted"]].assign(row=row_of(part, frames, FRAME_KEY))
            for part in parts
        ]
    )


def _context(tables: SceneTables, frames: pd.DataFrame) -> pd.DataFrame:
    night = tables.frames.loc[tables.frames["night"].fillna(False).to_numpy(bool), FRAME_KEY].assign(
        name=NIGHT
    )
    weather = tables.properties[tables.properties["key"].str.lower() == WEATHER].dropna(subset="value")
    named = pd.concat([night, weather[FRAME_KEY].assign(name=f"{WEATHER}=" + weather["value"].str.lower())])
    return pd.DataFrame({"row": row_of(named, frames, FRAME_KEY), "name": named["name"].to_numpy()})


def _events(tables: SceneTables, frames: pd.DataFrame) -> pd.DataFrame:
    links = tables.relations[tables.relations["predicate"] == HAS_PARTICIPANT]
    if links.empty:
        return _no_events()

    def class_of(end: str) -> np.ndarray:
        row = row_of(links.rename(columns={end: "entity"}), tables.entities, _ENTITY_KEY)
        return np.where(row >= 0, tables.entities["class"].to_numpy()[row], "")

    ends = links.assign(entity=links["subject"], name=class_of("subject"), participant=class_of("object"))
    ends = ends[[*_ENTITY_KEY, "name", "participant"]].drop_duplicates()
    seen = tables.observations[[*FRAME_KEY, "entity", "count"]].merge(ends, on=_ENTITY_KEY)
    return seen[["name", "participant", "count"]].assign(row=row_of(seen, frames, FRAME_KEY))


def _no_events() -> pd.DataFrame:
    dtypes = {"name": "str", "participant": "str", "count": "int64", "row": "int64"}
    return pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in dtypes.items()})
