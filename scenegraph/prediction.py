"""Predicting the sub-scenes of an export, and turning predictions into runs for the store."""

from pathlib import Path

import pandas as pd

from scenedata.errors import unknown
from scenedata.export import Export
from scenedata.indoor import PREDICATE_LABELS, PREDICATES
from scenedata.names import TYPE
from scenedata.runs import Run
from scenedata.tables import SceneTables, row_of
from scenegraph.data.scenes import ROLES, Scenes
from scenegraph.models.base import ModelInfo, SceneGraphModel
from scenegraph.output.graphs import RoomGraph, SceneGraphs, Selection, object_rows, relation_rows
from scenegraph.settings import Task


def predict(
    model: SceneGraphModel,
    export: Export,
    split: str,
    scene: str | None,
    task: Task,
    selection: Selection,
    draw: Path | str | None = None,
) -> SceneGraphs:
    """The graphs of the sub-scenes in ``split``, or of ``scene`` alone. The first is drawn in ``draw``."""
    model.check_task(task)
    scenes = Scenes.from_export(export).in_split(split)
    if scene is not None:
        if scene not in (names := set(scenes.objects["scene"])):
            raise unknown("sub-scene", scene, names)
        scenes = scenes.where(scenes.objects["scene"] == scene)
    scenes = model.readable(scenes)
    output = model.predict_pairs(scenes, task)
    objects = object_rows(scenes, output, model.info.classes | scenes.classes)
    relations = relation_rows(scenes, output, objects, selection)
    if draw is not None:
        from scenegraph.output.graph_picture import draw_graph

        first = scenes.scene_of == 0
        shown = relations.merge(objects[["dataset", "scene"]][:1])
        draw_graph(scenes.where(first), objects[first], shown, draw)
    return SceneGraphs(relations, objects)


def dataset_run(found: SceneGraphs, info: ModelInfo, task: Task) -> Run:
    """The run of what :func:`predict` found."""
    return _run(found, found.objects if task == "sgcls" else None, info, f", {task}")


def room_run(found: RoomGraph, info: ModelInfo, loaded: SceneTables) -> Run:
    """The run of a room that the store now holds as ``loaded``. ``found.objects`` gains their ``iri``."""
    objects = found.objects
    objects.insert(3, "iri", objects["instance"].map(loaded.entities.set_index("entity")["iri"]))
    return _run(found, objects[objects["named"]], info)


def _run(found: SceneGraphs, classified: pd.DataFrame | None, info: ModelInfo, remark: str = "") -> Run:
    """A statement for each relation, and one of ``rdf:type`` for each of the objects ``classified``."""
    relations, objects = found.relations, found.objects
    if "dataset" not in relations:
        relations = relations.assign(dataset=objects["dataset"].iloc[0])
    printed = {role: f"printed_{role}" for role in ROLES}
    key = ["dataset", "scene", "instance"]
    iris = {
        end: objects["iri"].array[row_of(relations.rename(columns={end: "instance"}), objects, key)]
        for end in ("subject", "object")
    }
    predicates = relations["predicate"].map(dict(zip(PREDICATE_LABELS, PREDICATES, strict=True)))
    parts = [relations.rename(columns=printed).assign(**iris, predicate=predicates)]
    if classified is not None:
        roles = {
            "iri": "subject",
            "class": "object",
            "instance": "printed_subject",
            "label": "printed_object",
        }
        parts.append(classified.rename(columns=roles).assign(predicate=TYPE, printed_predicate="type"))
    columns = ["dataset", "scene", *printed.values(), *ROLES, "probability"]
    return Run(
        pd.concat([part[columns] for part in parts], ignore_index=True),
        datasets=list(objects["dataset"].unique()),
        model=f"scenegraph {info.method} from {info.input}{remark}",
        data_checksum=info.checksum,
        seed=info.seed,
        keep_facts=True,
        licence=info.licence,
    )
