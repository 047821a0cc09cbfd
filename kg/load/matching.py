"""Matching a detector's boxes to a dataset's annotated boxes, so that searches can find misses."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from kg.load.labels import Labelling
from kg.load.linked import id_paths
from kg.store import record, terms
from kg.store.classes import known_classes, superclasses
from kg.store.state import State
from kg.store.terms import dataset_iri
from ontology import EntityClass
from scenedata.options import option
from scenedata.report import log
from scenedata.tables import SceneTables, row_of

MATCH_DISTANCE_M = 2.0
"""Between box centres on the ground plane, as in the nuScenes detection benchmark."""

_FRAME_KEY = ["sequence", "frame"]
_ON_MAP = ["map_x_m", "map_y_m"]
_FROM_EGO = ["x_m", "y_m"]


def match_detections(
    state: State, detections: SceneTables, labelling: Labelling, name: str, of: str
) -> tuple[SceneTables, pa.Table]:
    """Match the tables (with IRIs) of the dataset ``name`` against the boxes of the dataset ``of``.

    Returns the tables with ``observations.matched_box``, and the triples that say where an unmatched box
    is a miss: in the frames that are ``dso:comparedWith`` theirs, if the dataset ``dso:detects`` its class.
    """
    graph = state.manifest.named(of, "dataset", "dataset")
    annotations = record.read_tables(state, graph, ["frames", "entities", "observations"])
    annotated_row = row_of(detections.frames, annotations.frames, _FRAME_KEY)
    on_map = all(_ON_MAP[0] in tables.observations for tables in (detections, annotations))
    axes = _ON_MAP if on_map else _FROM_EGO
    detected, annotated = (_boxes(tables, detections.frames, axes) for tables in (detections, annotations))

    # A detector's classes are those that it ever reports, and those that its benchmark's format lists.
    known = {*detected["class"].unique(), *detections.weak_detections["class"].unique()}
    known |= {labelling.classes[label] for label in detections.source.scoring_range_m}
    scored = set(annotated["class"].unique()) - set(detections.source.ignored_classes)
    compatible = compatible_classes(known, known | scored, known_classes(state))

    comparable = (annotated_row >= 0) & (graph.details["boxes"] > 0)
    if not on_map:
        comparable &= detections.frames["has_pose"].to_numpy()
        comparable &= annotations.frames["has_pose"].to_numpy()[annotated_row]
    # A box without a position cannot be matched, and would cause a false miss, so its frame is left out.
    for boxes in (detected, annotated):
        comparable[boxes.loc[~np.isfinite(boxes[["x", "y"]]).all(axis=1), "frame_row"]] = False
    detected, annotated = (boxes[comparable[boxes["frame_row"]]] for boxes in (detected, annotated))

    pairs = match(detected, annotated, compatible)
    found = annotations.observations.loc[pairs.to_numpy()]
    boxes_iri = f"{dataset_iri(state.manifest.base, of)}/observation/"
    frame_paths = id_paths(annotations, found, "frame")
    box_iris = terms.join(boxes_iri, frame_paths, "/", terms.segments(found["entity"]))
    matched_box = pd.Series(box_iris, dtype="str").set_axis(pairs.index)
    if graph.details["boxes"]:
        _report(of, comparable, len(pairs), len(detected))
    else:
        log.warning("%s has no boxes, so no detection is matched, and no miss can be found.", of)

    frames = detections.frames[comparable]
    compared = terms.triples_of(
        terms.iris(frames["iri"]),
        terms.iri("dso:comparedWith"),
        terms.iris(annotations.frames["iri"].iloc[annotated_row[comparable]]),
        row_of(frames, detections.sequences, ["sequence"]),
    )
    expected = terms.iris(sorted({annotated_class for _, annotated_class in compatible}))
    detects = terms.describe(terms.iri(dataset_iri(state.manifest.base, name)), {"dso:detects": expected})
    observations = detections.observations.assign(matched_box=matched_box)
    return replace(detections, observations=observations), terms.concat([compared, detects])


def compatible_classes(
    detected: Collection[str], annotated: Collection[str], classes: dict[str, EntityClass]
) -> set[tuple[str, str]]:
    """The (detected, annotated) pairs in which one class is the other, or lies under it."""

    above = {iri: superclasses(iri, classes) for iri in {*detected, *annotated}}
    return {(a, b) for a in detected for b in annotated if a in above[b] or b in above[a]}


def match(detected: pd.DataFrame, annotated: pd.DataFrame, compatible: set[tuple[str, str]]) -> pd.Series:
    """Pair boxes one to one: the best score goes first, and takes the nearest box that is still free.

    Both tables have ``frame_row``, ``x``, ``y``, ``class`` and ``score``. Returns the index of each
    matched annotated box, by the index of its detection.
    """
    from scipy.spatial import KDTree

    def tree(boxes: pd.DataFrame) -> KDTree:
        # Frames are stacked too far apart to match across, so that one search serves them all.
        return KDTree(np.column_stack([boxes["x"], boxes["y"], boxes["frame_row"] * 10 * MATCH_DISTANCE_M]))

    near = tree(detected).sparse_distance_matrix(tree(annotated), MATCH_DISTANCE_M, output_type="ndarray")
    classes = detected["class"].array.take(near["i"]), annotated["class"].array.take(near["j"])
    near = near[np.fromiter((pair in compatible for pair in zip(*classes, strict=True)), bool)]
    scores = detected["score"].fillna(-np.inf).to_numpy()[near["i"]]
    near = near[np.lexsort((near["j"], near["i"], near["v"], -scores))]

    chosen: dict[int, int] = {}
    taken = set()
    for detection, annotation in zip(near["i"].tolist(), near["j"].tolist(), strict=True):
        if detection not in chosen and annotation not in taken:
            chosen[detection] = annotation
            taken.add(annotation)
    return pd.Series(annotated.index.take(list(chosen.values())), detected.index.take(list(chosen)))


def _boxes(tables: SceneTables, frames: pd.DataFrame, axes: list[str]) -> pd.DataFrame:
    """The boxes of ``tables`` that lie in ``frames``, indexed by their row of ``observations``."""
    boxes = tables.observations[tables.observations["is_box"]]
    boxes = boxes.assign(frame_row=row_of(boxes, frames, _FRAME_KEY))
    boxes = boxes[boxes["frame_row"] >= 0]
    # A dataset without labels, such as a test split, stores no entities and so no column of classes.
    classes = tables.entities.get("class", tables.entities["label"]).array
    classes = classes.take(row_of(boxes, tables.entities, ["sequence", "entity"]))
    return boxes[["frame_row", "score"]].assign(x=boxes[axes[0]], y=boxes[axes[1]], **{"class": classes})


def _report(of: str, comparable: np.ndarray, matched: int, detected: int) -> None:
    if comparable.any():
        log.info("%s of %s detections match a box of %s.", f"{matched:,}", f"{detected:,}", of)
    if not comparable.all():
        message = "%s of %s frames lack 3D boxes on one side or the other, so %s leaves them out of a search."
        log.warning(message, f"{np.sum(~comparable):,}", f"{len(comparable):,}", option("missed"))
