"""The real drives that the motion benchmarks read, and their halves for tuning and for scoring."""

import re
from pathlib import Path

import ontology
from benchmarks.measure import real_data
from kg.motion.kinds import kinds_by_label
from scenedata.labels import LabelResolver
from scenedata.motion.kinds import Kind
from scenedata.readers import reader
from scenedata.tables import SceneTables

HALVES = {"tuning": (0,), "held-out": (1,), "all": (0, 1)}


def kinds_of(tables: SceneTables) -> dict[str, Kind]:
    """The kind of each label, by the ontology."""
    resolver = LabelResolver(ontology.label_table(tables.source.vocabulary), ontology.known_labels())
    labels = {label: resolver.get(label) or "" for label in tables.entities["label"].unique()}
    return kinds_by_label(labels, ontology.entity_classes())


def half(tables: SceneTables, name: str) -> SceneTables:
    """The sequences with an even number ("tuning"), those with an odd one ("held-out"), or "all"."""
    names = tables.sequences["sequence"]
    return tables.with_sequences([n for n in names if int(re.sub(r"\D", "", n)) % 2 in HALVES[name]])


def read_drives(name: str, nuscenes: Path | None = None) -> SceneTables:
    """Read kitti, pvrcnn, av2, pandaset or paths; or nuscenes, centerpoint or sparsedrive.

    The last three lie in the folder ``nuscenes``, which ``nuscenes-val/write_nuscenes.py`` fills.
    """
    data = real_data()
    if name == "paths":
        return reader("table")(data / "tables" / "nuscenes-ego-paths.parquet")
    if name == "pvrcnn":
        return reader("detections")(data / "kitti-pvrcnn", of=read_drives("kitti"))
    if name in ("kitti", "av2", "pandaset"):
        return reader(name)(data / name)
    if nuscenes is None:
        raise SystemExit(f"{name} needs --nuscenes, the folder that write_nuscenes.py has filled.")
    annotated = reader("nuscenes")(nuscenes)
    return annotated if name == "nuscenes" else reader("detections")(nuscenes / f"{name}.json", of=annotated)
