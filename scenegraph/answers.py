"""A model's output as rows that speak the data's own ids and labels."""

from itertools import pairwise

import numpy as np
import pandas as pd

from scenedata.indoor import PREDICATE_LABELS, PREDICATES
from scenedata.names import TYPE
from scenegraph.recall import Predicted
from scenegraph.scenes import Scenes


def object_rows(scenes: Scenes, predicted: Predicted, labels: dict[str, str]) -> pd.DataFrame:
    """Each object with its ``class``, ``label`` and their ``probability``: predicted in SGCls, else given."""
    objects = scenes.objects[["dataset", "scene", "iri", "instance", "class", "label"]]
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


def relation_rows(scenes: Scenes, predicted: Predicted, objects: pd.DataFrame, top: int) -> pd.DataFrame:
    """Each scene's ``top`` likeliest (pair, predicate) candidates, or all if ``top`` is 0."""
    scores, bounds = predicted.predicates.ravel(), scenes.pair_starts * len(PREDICATES)
    chosen = [
        first + np.argsort(-scores[first:last], kind="stable")[: top or None]
        for first, last in pairwise(bounds)
    ]
    pair, predicate = np.divmod(np.concatenate(chosen), len(PREDICATES))
    subject, target = (objects.iloc[end].reset_index(drop=True) for end in scenes.pairs[pair].T)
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
    roles = ("subject", "predicate", "object")
    names = {role: f"printed_{role}" for role in roles} | {f"{role}_iri": role for role in roles}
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
