"""The scene graph of the user's own room: the twin of ``scenekg scenegraph predict MODEL --scan FILE``.

The model ``geometry`` needs no torch, and nothing touches a store unless it is given a ``name``.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from scenedata.errors import UserError
from scenedata.indoor import BOX_COLUMNS
from scenedata.names import DSO
from scenedata.omissions import warn_of
from scenedata.pictures import check_picture_name
from scenedata.report import log
from scenedata.runs import Run
from scenedata.scans.labels import classes_of
from scenedata.scans.options import ScanOptions
from scenedata.scans.reading import read_scan
from scenedata.tables import SceneTables, Source
from scenegraph.data.rooms import ALL_PAIRS_UP_TO, NEIGHBOURS, Rooms
from scenegraph.models.base import ModelInfo, SceneGraphModel
from scenegraph.models.registry import load_model
from scenegraph.output import graphs as answers
from scenegraph.output.graphs import SceneGraphs
from scenegraph.recall import Predicted
from scenegraph.settings import Task, check_choice
from scenekg.api.stores import open_store, writing

if TYPE_CHECKING:
    from scenekg.graph import SceneKG

__all__ = ["CONFIDENT", "ScanOptions", "SceneGraphs", "load_model", "predict_scan"]

CONFIDENT = 0.5
_UNLABELLED = "unlabelled"
_DEFAULTS = ScanOptions()


def predict_scan(
    model: SceneGraphModel | Path | str,
    scan: Path | str | pd.DataFrame,
    *,
    options: ScanOptions = _DEFAULTS,
    label_map: Mapping[str, str] | Path | str | None = None,
    task: Task | None = None,
    top: int | None = None,
    min_probability: float | None = None,
    one_per_pair: bool = False,
    draw: Path | str | None = None,
    name: str | None = None,
    replace: bool = False,
    store: "SceneKG | Path | str | None" = None,
    device: str = "auto",
) -> SceneGraphs:
    """Predict the relations in a PLY, an NPZ, or a table of boxes in a file or in memory.

    Given labels are used and missing ones predicted, unless ``task`` says otherwise. Without ``top`` and
    ``min_probability``, the relations of at least ``CONFIDENT`` are returned. ``name`` also stores the room
    as a dataset, and its relations as a run.
    """
    check_choice("task", task or "predcls", Task)
    if min_probability is None:
        min_probability = CONFIDENT if top is None else 0
    selection = answers.Selection(top or 0, min_probability, one_per_pair)
    if draw is not None:
        check_picture_name(Path(draw))
    if label_map is not None and not isinstance(label_map, Mapping):
        from scenedata.userfiles.label_maps import read_label_map

        label_map = read_label_map(label_map)
    model = load_model(model, device)
    source = scan if isinstance(scan, pd.DataFrame) else Path(scan).expanduser()
    scene = name or ("room" if isinstance(source, pd.DataFrame) else source.stem)
    room = _room(read_scan(source, options), scene, label_map or {}, model.info)
    predicted, objects = _predict(model, room, task)
    relations = answers.relation_rows(room, predicted, objects, selection)
    if relations.empty:
        log.warning("No relation reaches %g; --top K gives the likeliest.", min_probability)
    if draw is not None:
        from scenegraph.output.room_picture import draw_room

        draw_room(objects, relations, scene, Path(draw))
        log.info("Drew the room in %s.", draw)
    found = SceneGraphs.of(relations, objects.drop(columns="iri"), None)
    if name is None:
        return found
    path = "memory" if isinstance(source, pd.DataFrame) else str(source.resolve())
    return _stored(
        found,
        relations,
        objects,
        room,
        model.info,
        Source(path, vocabulary="3dssg", indoor=True, global_ids=True),
        store,
        replace,
    )


def _room(objects: pd.DataFrame, scene: str, label_map: Mapping[str, str], info: ModelInfo) -> Rooms:
    classes = classes_of(objects["label"].unique(), label_map, info.classes)
    warn_of(
        "Labels outside the known classes, treated by their geometry (--label-map can map them)",
        [repr(label) for label in objects["label"].unique() if label and label not in classes],
    )
    objects = objects.assign(
        **dict.fromkeys(["dataset", "room", "scene", "scan"], scene),
        **{"class": objects["label"].map(classes).astype("str").fillna("")},
        split="none",
        iri=objects["instance"],
        cloud=np.where(objects["xyz"].notna(), objects.index, -1),
    )
    if len(objects) > ALL_PAIRS_UP_TO:
        log.info("%s objects: each is paired with its %d nearest.", f"{len(objects):,}", NEIGHBOURS)
    if info.input == "points" and info.method != "joint" and objects["xyz"].isna().any():
        raise UserError("This model needs points, and a table of boxes has none.")
    if info.input == "labels":
        log.warning("This model was trained on labels alone, and ignores the room's geometry.")
    return Rooms.of(objects, pd.DataFrame(columns=answers.ROLES, dtype="str"), info.classes)


def _predict(model: SceneGraphModel, room: Rooms, task: Task | None) -> tuple[Predicted, pd.DataFrame]:
    """The relations, and the objects with their given labels, or else predicted ones."""
    to_name = (room.objects["label"] == "").to_numpy() | (task == "sgcls")
    if task == "predcls" or (task is None and model.info.method == "geometry"):
        if to_name.all() and model.info.method != "geometry":
            raise UserError("--task predcls needs labels, and the scan has none; give --label-file.")
        to_name[:] = False
    if to_name.any() and model.info.input == "labels":
        raise UserError("This model sees only labels, so it cannot name objects; give each one a label.")
    predicted = model.predict(room, "sgcls" if to_name.all() else "predcls")
    objects = answers.object_rows(room, predicted, model.info.classes)
    if to_name.any() and not to_name.all():
        named = answers.object_rows(room, model.predict(room, "sgcls"), model.info.classes)
        objects = pd.concat([objects[~to_name], named[to_name]]).sort_index()
    if to_name.any():
        log.info("Predicted the classes of %s objects.", f"{to_name.sum():,}")
    return predicted, objects.assign(named=to_name)


def _stored(
    found: SceneGraphs,
    relations: pd.DataFrame,
    objects: pd.DataFrame,
    room: Rooms,
    info: ModelInfo,
    source: Source,
    store: "SceneKG | Path | str | None",
    replace: bool,
) -> SceneGraphs:
    """In one change: the objects, with their given labels, as a dataset; all that was predicted as a run."""
    from kg.load.dataset import LoadOptions, load_dataset
    from kg.load.replacing import check_name
    from kg.runs.predictions import store_run
    from kg.store import record

    name = objects["scene"].iloc[0]
    check_name(name)
    given = room.objects.assign(
        sequence=name,
        frame=name,
        frame_index=0,
        is_box=True,
        label=room.objects["label"].replace("", _UNLABELLED),
    )
    given = given.assign(entity=given["instance"], track=given["instance"])
    tables = SceneTables.of(
        source,
        sequences=given[["sequence"]][:1],
        frames=given[["sequence", "frame", "frame_index", "scan"]][:1],
        entities=given[["sequence", "entity", "label", "track"]],
        observations=given[["sequence", "frame", "entity", "is_box", *BOX_COLUMNS]],
        points=given[["sequence", "scan", "track", "xyz"]].dropna(),
    )
    classes = given["class"].mask(room.objects["label"] == "", DSO + "Object")
    options = LoadOptions(
        "scan", {label: iri for label, iri in zip(given["label"], classes, strict=True) if iri}
    )
    with writing(open_store(store), create=True) as change:
        dataset = load_dataset(change, tables, name, options, replace=replace)
        iri = record.read_tables(change.state, dataset).entities.set_index("entity")["iri"]
        objects = objects.assign(iri=objects["instance"].map(iri))
        relations = relations.assign(
            **{f"{end}_iri": relations[end].map(iri) for end in ("subject", "object")}
        )
        run = store_run(
            change,
            Run(
                answers.statements(relations, objects[objects["named"]]),
                datasets=[name],
                model=f"scenegraph {info.method} from {info.input}",
                data_checksum=info.checksum,
                seed=info.seed,
                keep_facts=True,
            ),
        )
    return SceneGraphs(found.relations, objects, run.name)
