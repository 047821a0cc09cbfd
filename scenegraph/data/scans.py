"""A user's scan or table of boxes as one scene, and that scene as a dataset for the store."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from scenedata.files import user_path
from scenedata.indoor import BOX_COLUMNS
from scenedata.names import DSO
from scenedata.omissions import warn_of
from scenedata.options import option
from scenedata.report import log
from scenedata.scans.labels import classes_of
from scenedata.scans.options import ScanOptions
from scenedata.scans.reading import read_scan
from scenedata.tables import SceneTables, Source
from scenedata.userfiles.label_maps import read_label_map
from scenegraph.data.rooms import ALL_PAIRS_UP_TO, NEIGHBOURS, WholeRooms
from scenegraph.data.scenes import ROLES

_UNLABELLED = "unlabelled"


def read_room(
    scan: Path | str | pd.DataFrame,
    options: ScanOptions,
    label_map: Mapping[str, str] | Path | str | pd.DataFrame | None,
    model_classes: dict[str, str],
    name: str | None,
) -> WholeRooms:
    """Read ``scan`` as a scene called ``name``, else after its file. Unknown labels get the class ``""``."""
    mapped = read_label_map(label_map)
    source = scan if isinstance(scan, pd.DataFrame) else user_path(scan)
    name = name or (source.stem if isinstance(source, Path) else "room")
    objects = read_scan(source, options)
    labels = objects["label"].unique()
    classes = classes_of(labels, mapped, model_classes)
    warn_of(
        f"Labels outside the known classes, treated by their geometry ({option('label_map')} can map them)",
        [repr(label) for label in labels if label and label not in classes],
    )
    objects = objects.assign(
        **dict.fromkeys(["dataset", "room", "scene", "scan"], name),
        **{"class": objects["label"].map(classes).astype("str").fillna("")},
        split="none",
        iri=objects["instance"],
        cloud=np.where(objects["xyz"].notna(), objects.index, -1),
    )
    if len(objects) > ALL_PAIRS_UP_TO:
        log.info("%s objects: each is paired with its %d nearest.", f"{len(objects):,}", NEIGHBOURS)
    return WholeRooms.of(objects, pd.DataFrame(columns=ROLES, dtype="str"), model_classes)


def room_dataset(room: WholeRooms, scan: Path | str | pd.DataFrame) -> tuple[SceneTables, dict[str, str]]:
    """The tables that store ``room``, which was read from ``scan``, and the class IRI of each label.

    They hold only what the user gave: an object without a label is a ``dso:Object``.
    """
    rows = room.objects.rename(columns={"room": "sequence", "scene": "frame", "iri": "entity"})
    rows = rows.assign(
        frame_index=0, is_box=True, track=rows["instance"], label=rows["label"].replace("", _UNLABELLED)
    )
    origin = "memory" if isinstance(scan, pd.DataFrame) else str(user_path(scan).resolve())
    tables = SceneTables.of(
        Source(origin, vocabulary="3dssg", indoor=True, global_ids=True),
        sequences=rows[["sequence"]][:1],
        frames=rows[["sequence", "frame", "frame_index", "scan"]][:1],
        entities=rows[["sequence", "entity", "label", "track"]],
        observations=rows[["sequence", "frame", "entity", "is_box", *BOX_COLUMNS]],
        points=rows[["sequence", "scan", "track", "xyz"]].dropna(),
    )
    classes = rows["class"].mask(room.objects["label"] == "", DSO + "Object")
    return tables, {label: iri for label, iri in zip(rows["label"], classes, strict=True) if iri}
