"""Keeping each driving dataset's motion graph up to date, a batch of sequences at a time.

Beside its triples, the graph keeps the tables of :class:`scenedata.motion.derive.Motion`, a file a batch.
``states`` and ``events`` also have the row numbers of their frames and entities in the dataset's tables.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from kg.motion.kinds import kinds_by_label
from kg.motion.stated import yield_to_source
from kg.motion.triples import DECIMALS, MotionTriples
from kg.store import record, terms
from kg.store.change import Change
from kg.store.classes import known_classes
from kg.store.manifest import Graph
from kg.store.state import State
from ontology import EntityClass
from scenedata.motion.derive import Motion, derive_motion
from scenedata.motion.thresholds import Thresholds
from scenedata.names import HAS_PARTICIPANT
from scenedata.report import log, progress
from scenedata.tables import EGO_POSE, SceneTables, Source, row_of

_METHOD = 2
"""Raise it when the same boxes would give other motion; the next write then derives every dataset's anew."""
_INPUTS = ("sequences", "frames", "entities", "observations", "relations", "weak_detections")
_MEASURES = ["speed_mps", "acceleration_mps2", "top_speed_mps", "gap_m", "ttc_s"]


def set_thresholds(change: Change, dataset: str, thresholds: Thresholds) -> None:
    """Keep a user's thresholds for a dataset, through later loads of it. :func:`refresh` applies them."""
    kept = change.manifest.thresholds | {dataset: thresholds.changed()}
    change.manifest = msgspec.structs.replace(change.manifest, thresholds=kept)


def refresh(change: Change) -> None:
    """Derive the motion that is missing or out of date. After an append, that is the new sequences' alone."""
    drives = [each for each in change.manifest.of_kind("dataset") if _can_have_motion(change.state, each)]
    names = {each.name for each in drives}
    kept = {
        name: changes for name, changes in change.manifest.thresholds.items() if changes and name in names
    }
    change.manifest = msgspec.structs.replace(change.manifest, thresholds=kept)
    classes = known_classes(change.state) if drives else {}
    for dataset in drives:
        _refresh_dataset(change, dataset, classes)


def _can_have_motion(state: State, dataset: Graph) -> bool:
    """Rooms have none, and format version 1 kept no poses: such a dataset gets motion when it is reloaded."""
    if dataset.details["reader"]["indoor"]:
        return False
    return any(EGO_POSE[-1] in pq.read_schema(path).names for path in state.table_files(dataset, "frames"))


def _refresh_dataset(change: Change, dataset: Graph, classes: Mapping[str, EntityClass]) -> None:
    name, state = f"{dataset.name}/motion", change.state
    labels = dict(record.read_table(state, dataset, "labels").itertuples(index=False))
    kinds = kinds_by_label(labels, classes)
    thresholds = Thresholds.read(change.manifest.thresholds.get(dataset.name))

    def basis(label_count: int) -> str:
        """All inputs but the sequences. An append adds labels at the end, so earlier motion stays valid."""
        return record.checksum_of([_METHOD, thresholds.values, list(kinds.items())[:label_count]])

    old = change.manifest.graphs.get(name)
    total = dataset.details["sequences"]
    is_extended = old is not None and old.details["sequences"] < total
    if old is not None and not (
        old.details["basis"] == basis(old.details["labels"])
        and (is_extended or old.checksum == record.checksum_of([old.details["basis"], dataset.checksum]))
    ):
        change.remove(name)
        old = None
    done = old.details["sequences"] if old else 0
    if done == total:
        return
    iri = terms.dataset_iri(state.manifest.base, dataset.name)
    content = change.new_graph(indexed=dataset.indexed, extending=old)
    if old is None:
        content.append(_derivation(iri, thresholds), "schema")
    events, unjudged = old.details["events"] if old else 0, Counter[str]()
    with progress(f"Deriving the motion of {dataset.name}", total - done) as advance:
        for first_sequence, first_rows, tables in _batches(state, dataset, done):
            motion = derive_motion(tables, kinds, thresholds)
            motion = replace(motion, events=yield_to_source(motion, tables, labels.values(), classes))
            motion = Motion(*(_rounded(getattr(motion, table.name)) for table in fields(motion)))
            triples = MotionTriples(motion, tables, iri)
            content.append(terms.renumbered(triples.core(), first_sequence))
            content.append(terms.renumbered(triples.detail(), first_sequence), "detail")
            motion = _with_row_numbers(motion, tables, first_rows)
            for table in fields(motion):
                content.keep_table(table.name, getattr(motion, table.name))
            events += len(motion.events)
            unjudged.update(motion.unjudged["cause"].value_counts().to_dict())
            advance(len(tables.sequences))
    details = {"basis": basis(len(kinds)), "labels": len(kinds), "sequences": total, "events": events}
    checksum = record.checksum_of([details["basis"], dataset.checksum])
    graph = Graph(
        name=name,
        kind="motion",
        checksum=checksum,
        depends_on=(dataset.name,),
        licence=dataset.licence,
        details=details,
    )
    change.add(graph, content)
    if events:
        causes = "".join(f"; {count:,} frames have {cause}" for cause, count in unjudged.items())
        log.info("%s: %s events%s.", name, f"{events:,}", causes)


def _batches(
    state: State, dataset: Graph, first_sequence: int
) -> Iterator[tuple[int, Counter[str], SceneTables]]:
    """The dataset's batches from ``first_sequence`` on, with the sequences and the rows before each."""
    source = msgspec.convert(dataset.details["reader"], Source)
    # A batch has no file for a table without rows, so files are matched to batches by their first row.
    first_rows = [
        (name, path, pq.read_table(path, columns=["sequence"])["sequence"][0].as_py())
        for name in _INPUTS
        for path in state.table_files(dataset, name)
    ]
    start, before = 0, Counter[str]()
    for path in state.table_files(dataset, "sequences"):
        own = set(pq.read_table(path, columns=["sequence"])["sequence"].to_pylist())
        if start >= first_sequence:
            tables = {name: pd.read_parquet(file) for name, file, sequence in first_rows if sequence in own}
            tables.setdefault("entities", pd.DataFrame({"iri": [], "class": []}, dtype="str"))
            yield start, before.copy(), SceneTables.of(source, **tables)
        before.update({name: pq.read_metadata(file).num_rows for name, file, at in first_rows if at in own})
        start += len(own)


def _with_row_numbers(motion: Motion, tables: SceneTables, first_rows: Mapping[str, int]) -> Motion:
    """Add what saves a search from joining texts. A row number is -1 where there is no such row."""

    def rows(table: pd.DataFrame, column: str, target: str) -> np.ndarray:
        key = {"frames": "frame", "entities": "entity"}[target]
        found = row_of(table.assign(**{key: table[column]}), getattr(tables, target), ["sequence", key])
        return np.where(found < 0, -1, found + first_rows[target]).astype(np.int32)

    links = tables.relations[tables.relations["predicate"] == HAS_PARTICIPANT]
    link = row_of(motion.states, links.assign(entity=links["subject"]), ["sequence", "entity"])
    states = motion.states.assign(
        frame_row=rows(motion.states, "frame", "frames"),
        entity_row=rows(motion.states, "entity", "entities"),
        participant_row=np.append(rows(links, "object", "entities"), np.int32(-1))[link],
    )
    targets = {"frame": "frames", "last_frame": "frames", "entity": "entities", "other_entity": "entities"}
    numbers = {f"{column}_row": rows(motion.events, column, target) for column, target in targets.items()}
    return replace(motion, states=states, events=motion.events.assign(**numbers))


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    """The triples' precision, so that a search answers the same from the tables as from an endpoint."""
    return table.round(dict.fromkeys(_MEASURES, DECIMALS))


def _derivation(dataset: str, thresholds: Thresholds) -> pa.Table:
    """The statement that the graph is derived, and with which of the user's thresholds."""
    changed = json.dumps(thresholds.changed()) if thresholds.changed() else None
    properties = {
        "rdf:type": terms.iri("dso:DerivedMotion"),
        "prov:wasDerivedFrom": terms.iri(dataset),
        "dso:thresholds": terms.texts([changed]),
    }
    return terms.describe(terms.iri(f"{dataset}/motion"), properties)
