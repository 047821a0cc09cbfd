"""Loading typed tables as a dataset: its facts, and the output of the core rules."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa

import ontology
from kg import rules, terms
from kg.change import Change
from kg.load.imported import refresh_ontology
from kg.load.labels import Labelling, choose_classes
from kg.load.linked import Linked, dataset_iri, identified
from kg.load.matching import match_detections
from kg.load.replacing import clear_name
from kg.load.triples import TripleWriter
from kg.manifest import Graph
from scenedata.errors import UserError
from scenedata.names import DSO
from scenedata.report import log, progress
from scenedata.sampling import thin
from scenedata.tables import SceneTables

_ROWS_PER_GROUP = 60_000


@dataclass(frozen=True)
class LoadOptions:
    """How a source's tables become a dataset."""

    format: str
    label_map: Mapping[str, str] = field(default_factory=dict)
    every_s: float | None = None
    boxes: bool = True
    detections_of: str | None = None
    reader: Mapping[str, Any] = field(default_factory=dict)
    """The reader's own options, for the manifest."""


def load_dataset(
    change: Change, tables: SceneTables, name: str, options: LoadOptions, *, replace: bool
) -> Graph:
    """Load ``tables`` as the dataset ``name``, in place of an earlier load of it."""
    if tables.frames.empty:
        raise UserError(f"{tables.source.path} holds no frames.")
    if options.every_s is not None:
        tables = thin(tables, options.every_s)
    base = change.manifest.base
    labelling = choose_classes(change.state, tables, options.label_map)
    tables = identified(tables, dataset_iri(base, name), labelling)
    comparisons = terms.concat([])
    if options.detections_of and options.boxes:
        tables, comparisons = match_detections(change.state, tables, labelling, name, options.detections_of)
    linked = Linked.of(tables, dataset_iri(base, name))

    facts = change.new_graph()
    _without_boxes(tables, options).write(facts.folder / "tables")
    facts.keep_table("presence", linked.presence_table())
    facts.keep_table(
        "labels", pd.DataFrame(labelling.classes.items(), columns=["label", "class"], dtype="str")
    )
    described = msgspec.to_builtins(options, enc_hook=str)
    wanted = Graph(
        name=name,
        kind="dataset",
        checksum=_checksum(facts.folder / "tables", [described, msgspec.to_builtins(tables.source)]),
        depends_on=(options.detections_of,) if options.detections_of else (),
        source=tables.source.path,
        licence=tables.source.licence,
        options=described,
        details={
            "format": options.format,
            "reader": msgspec.to_builtins(tables.source),
            **_counts(tables, options),
        },
    )
    if not clear_name(change, wanted, replace=replace):
        return change.manifest.graphs[name]

    refresh_ontology(change)
    derived = change.new_graph()
    facts.append(_schema(base, name, options, labelling), "schema")
    facts.append(comparisons, "detail")
    writer = TripleWriter(linked, boxes=options.boxes)
    with progress(f"Writing {name}", len(tables.sequences)) as advance:
        for rows in linked.groups(_ROWS_PER_GROUP):
            core = writer.core(rows)
            facts.append(core)
            facts.append(writer.detail(rows), "detail")
            derived.append(rules.derive(rules.core_rules(), core))
            advance(len(rows["sequences"]))
    graph = change.add(wanted, facts)
    change.add(
        Graph(name=f"{name}/rules", kind="rules", checksum=graph.checksum, depends_on=(name,)), derived
    )
    counts = ", ".join(
        f"{graph.details[what]:,} {what}" for what in ("sequences", "frames", "objects", "boxes")
    )
    log.info("%s: %s; %s triples.", name, counts, f"{facts.triples + derived.triples:,}")
    return graph


def _without_boxes(tables: SceneTables, options: LoadOptions) -> SceneTables:
    """The tables to keep. They hold the boxes' places even under ``--no-boxes``, but not as boxes."""
    if options.boxes:
        return tables
    return SceneTables.of(
        tables.source, **dict(tables.items()) | {"observations": tables.observations.assign(is_box=False)}
    )


def _counts(tables: SceneTables, options: LoadOptions) -> dict[str, int]:
    classes = ontology.entity_classes()

    def is_scenery(iri: str) -> bool:
        return iri == DSO + "Scenery" or (iri in classes and any(map(is_scenery, classes[iri].parents)))

    not_objects = [iri for iri, each in classes.items() if each.kind != "object" or is_scenery(iri)]
    return {
        "sequences": len(tables.sequences),
        "frames": len(tables.frames),
        "objects": int(np.sum(~tables.entities["class"].isin(not_objects))),
        "boxes": int(tables.observations["is_box"].sum()) if options.boxes else 0,
    }


def _schema(base: str, name: str, options: LoadOptions, labelling: Labelling) -> pa.Table:
    dataset = {"rdf:type": terms.iri("dso:Dataset"), "rdfs:label": terms.texts([name])}
    if options.detections_of:
        dataset["dso:detectionsOf"] = terms.iri(dataset_iri(base, options.detections_of))
    minted = {
        "rdf:type": terms.iri("owl:Class"),
        "rdfs:subClassOf": terms.iri("dso:Object"),
        "rdfs:label": terms.texts(list(labelling.minted.values())),
    }
    return terms.concat(
        [
            terms.describe(terms.iri(dataset_iri(base, name)), dataset),
            terms.describe(terms.iris(list(labelling.minted)), minted),
        ]
    )


def _checksum(folder: Path, settings: object) -> str:
    digest = hashlib.sha256(msgspec.json.encode(settings, order="sorted"))
    for path in sorted(folder.iterdir()):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
