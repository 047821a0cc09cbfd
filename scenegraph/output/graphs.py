"""A model's output as rows that speak the data's own ids and labels."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from scenedata.errors import UserError
from scenedata.indoor import BOX_COLUMNS, PREDICATE_LABELS, PREDICATES
from scenedata.names import TYPE
from scenegraph.data.scenes import Scenes
from scenegraph.output import formats
from scenegraph.recall import Predicted

ROLES = ["subject", "predicate", "object"]
PRINTED = ["scene", *ROLES, "subject_class", "object_class", "probability"]


@dataclass(frozen=True)
class Selection:
    """Which of a scene's (pair, predicate) candidates to give."""

    top: int = 0
    """The likeliest so many; 0 is all."""
    min_probability: float = 0.0
    one_per_pair: bool = False
    """Only the predicate that each pair offers under the graph constraint."""

    def __post_init__(self) -> None:
        if self.top < 0:
            raise UserError("--top must be 0 or more.")
        if not 0 <= self.min_probability <= 1:
            raise UserError("--min-probability must be from 0 to 1.")


@dataclass(frozen=True)
class SceneGraphs:
    """What was predicted for a room, or for some sub-scenes."""

    relations: pd.DataFrame
    """The ``PRINTED`` columns, after ``dataset`` if there are several."""
    objects: pd.DataFrame
    """Each object's ``instance``, ``class``, ``label``, their ``probability``, its ``annotated`` label and
    its box; and its ``iri`` if it is in a store."""
    run: str | None
    """The name of the stored run, if there is one."""

    @classmethod
    def of(cls, relations: pd.DataFrame, objects: pd.DataFrame, run: str | None) -> Self:
        """From :func:`relation_rows` and :func:`object_rows`."""
        return cls(relations[["dataset"] * (objects["dataset"].nunique() > 1) + PRINTED], objects, run)

    def node_link(self) -> dict[str, Any]:
        """Node-link JSON, with each node's box."""
        return formats.node_link(self.objects, self.relations)

    def ssg3d(self) -> dict[str, Any]:
        """3DSSG's JSON."""
        return formats.ssg3d(self.objects, self.relations)


def object_rows(scenes: Scenes, predicted: Predicted, labels: dict[str, str]) -> pd.DataFrame:
    """Each object with its ``class``, ``label`` and their ``probability``: predicted in SGCls, else given."""
    objects = scenes.objects[["dataset", "scan", "scene", "iri", "instance", "class", "label", *BOX_COLUMNS]]
    objects = objects.assign(probability=1.0, annotated=objects["label"])
    if predicted.objects is None:
        return objects
    classes = pd.Series(predicted.classes).iloc[predicted.objects.argmax(axis=1)].reset_index(drop=True)
    found = {
        "class": classes,
        "label": classes.map(labels),
        "probability": _rounded(predicted.objects.max(axis=1)),
    }
    return objects.assign(**found)


def relation_rows(
    scenes: Scenes, predicted: Predicted, objects: pd.DataFrame, selection: Selection
) -> pd.DataFrame:
    """Each scene's selected (pair, predicate) candidates, likeliest first."""
    wanted = predicted.predicates >= selection.min_probability
    if selection.one_per_pair:
        wanted &= predicted.scores.argmax(axis=1)[:, None] == np.arange(len(PREDICATES))
    candidates = np.flatnonzero(wanted)
    scores = predicted.predicates.ravel()[candidates]
    chosen = [
        candidates[first + np.argsort(-scores[first:last], kind="stable")[: selection.top or None]]
        for first, last in pairwise(np.searchsorted(candidates, scenes.pair_starts * len(PREDICATES)))
    ]
    pair, predicate = np.divmod(np.concatenate(chosen), len(PREDICATES))
    named = objects[["dataset", "scene", "instance", "label", "iri"]]
    subject, target = (named.iloc[end].reset_index(drop=True) for end in scenes.pairs[pair].T)
    return pd.DataFrame(
        {
            "dataset": subject["dataset"],
            "scene": subject["scene"],
            "subject": subject["instance"],
            "predicate": pd.Index(PREDICATE_LABELS)[predicate],
            "object": target["instance"],
            "subject_class": subject["label"],
            "object_class": target["label"],
            "probability": _rounded(predicted.predicates[pair, predicate]),
            "subject_iri": subject["iri"],
            "predicate_iri": pd.Index(PREDICATES)[predicate],
            "object_iri": target["iri"],
        }
    )


def statements(relations: pd.DataFrame, objects: pd.DataFrame | None) -> pd.DataFrame:
    """The rows of a prediction run: relations, and the classes of ``objects`` if those were predicted."""
    names = {role: f"printed_{role}" for role in ROLES} | {f"{role}_iri": role for role in ROLES}
    parts = [relations.rename(columns=names)]
    if objects is not None:
        typed = objects.rename(
            columns={
                "iri": "subject",
                "class": "object",
                "instance": "printed_subject",
                "label": "printed_object",
            }
        )
        parts.append(typed.assign(predicate=TYPE, printed_predicate="type"))
    return pd.concat(
        [part[["dataset", "scene", *names.values(), "probability"]] for part in parts], ignore_index=True
    )


def _rounded(probability: np.ndarray) -> np.ndarray:
    return probability.astype(float).clip(0, 1).round(6)
