"""Preparing scene tables for the triple writer: IRIs, classes, and row numbers in place of foreign keys."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from kg.load.daylight import is_night
from kg.load.labels import Labelling, entity_classes
from kg.store import terms
from scenedata.tables import SceneTables, row_of

_FRAME_KEY = ["sequence", "frame"]
_ENTITY_KEY = ["sequence", "entity"]


def id_paths(tables: SceneTables, rows: pd.DataFrame, id_column: str) -> pa.Array:
    """The ends of IRIs for ``rows``: ``<sequence>/<id>``, or just the id if the source's ids are global."""
    ids = terms.segments(rows[id_column])
    return ids if tables.source.global_ids else terms.join(terms.segments(rows["sequence"]), "/", ids)


def with_iris(tables: SceneTables, dataset: str, labelling: Labelling) -> SceneTables:
    """Add the ``iri`` and ``class`` columns, fill in night, and put frames in order."""

    def iris(kind: str, paths: pa.Array) -> pd.Series:
        return pd.Series(terms.join(f"{dataset}/{kind}/", paths), dtype="str")

    order = np.lexsort((tables.frames["frame_index"], row_of(tables.frames, tables.sequences, ["sequence"])))
    frames = tables.frames.iloc[order].reset_index(drop=True)
    sequence_kind, frame_kind = ("room", "scan") if tables.source.indoor else ("sequence", "frame")
    sequence_iris = iris(sequence_kind, terms.segments(tables.sequences["sequence"]))
    entity_iris = iris("entity", id_paths(tables, tables.entities, "entity"))
    weak_classes = tables.weak_detections["label"].map(labelling.classes).astype("str")
    return replace(
        tables,
        sequences=tables.sequences.assign(iri=sequence_iris),
        frames=frames.assign(iri=iris(frame_kind, id_paths(tables, frames, "frame")), night=is_night(frames)),
        entities=tables.entities.assign(iri=entity_iris, **{"class": entity_classes(tables, labelling)}),
        weak_detections=tables.weak_detections.assign(**{"class": weak_classes}),
    )


@dataclass(frozen=True)
class LinkedTables:
    """Scene tables whose foreign keys are row numbers: ``sequence_row``, ``frame_row``, ``entity_row``."""

    dataset: str
    tables: SceneTables
    rows: dict[str, pd.DataFrame]
    """Each table, and ``presence``, sorted by sequence; the index is the row in ``tables``."""

    @classmethod
    def of(cls, tables: SceneTables, dataset: str) -> "LinkedTables":
        """Link the result of :func:`with_iris`. ``dataset`` is the dataset's IRI."""
        rows = {}
        for name, table in tables.items():
            links = {"sequence_row": row_of(table, tables.sequences, ["sequence"])}
            if "frame" in table and name != "frames":
                links["frame_row"] = row_of(table, tables.frames, _FRAME_KEY)
            if "entity" in table and name != "entities":
                links["entity_row"] = row_of(table, tables.entities, _ENTITY_KEY)
            if name == "relations":
                for end in ("subject", "object"):
                    ends = table.rename(columns={end: "entity"})
                    links[f"{end}_row"] = row_of(ends, tables.entities, _ENTITY_KEY)
            for link, target_rows in links.items():
                if (target_rows < 0).any() and (name, link) != ("properties", "entity_row"):
                    raise ValueError(f"The reader left a row of {name} whose {link} is not there.")
            linked = table.assign(**links)
            in_order = linked["sequence_row"].is_monotonic_increasing
            rows[name] = linked if in_order else linked.sort_values("sequence_row", kind="stable")
        return cls(dataset, tables, rows | {"presence": _presence(rows["observations"], tables)})

    def groups(self, rows_per_group: int) -> Iterator[dict[str, pd.DataFrame]]:
        """Split ``rows`` into groups of whole sequences, each with about this many rows."""
        count = len(self.tables.sequences)
        sizes = sum(np.bincount(table["sequence_row"], minlength=count) for table in self.rows.values())
        group_of_sequence = (np.cumsum(sizes) - sizes) // rows_per_group
        starts = np.unique(group_of_sequence, return_index=True)[1]
        for bounds in pairwise([*starts, count]):
            yield {
                name: table.iloc[slice(*np.searchsorted(table["sequence_row"], bounds))]
                for name, table in self.rows.items()
            }

    def presence_table(self) -> pd.DataFrame:
        """One row per frame and class, by the source's own ids."""
        presence = self.rows["presence"]
        frames = self.tables.frames[[*_FRAME_KEY, "iri"]].iloc[presence["frame_row"]].reset_index(drop=True)
        return frames.join(presence[["class", "count", "nearest_m", "score"]])


def _presence(observations: pd.DataFrame, tables: SceneTables) -> pd.DataFrame:
    """For each frame and class: how many were observed, the nearest distance and the best score."""
    codes, classes = pd.factorize(tables.entities["class"], sort=True)
    distance_m = np.nan if tables.source.indoor else np.hypot(observations["x_m"], observations["y_m"])
    rows = observations[["sequence_row", "frame_row", "count", "score"]].assign(
        code=codes[observations["entity_row"]], nearest_m=distance_m
    )
    presence = rows.groupby(["frame_row", "code"], as_index=False).agg(
        {"sequence_row": "first", "count": "sum", "nearest_m": "min", "score": "max"}
    )
    return presence.assign(**{"class": classes.take(presence["code"])})
