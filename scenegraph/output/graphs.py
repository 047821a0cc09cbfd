"""Predicted scene graphs as tables, under the data's own ids and labels."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from scenedata.errors import UserError
from scenedata.indoor import BOX_COLUMNS, PREDICATE_LABELS, PREDICATES
from scenedata.options import option
from scenedata.report import log
from scenegraph.data.model_output import ModelOutput
from scenegraph.data.rooms import WholeRooms
from scenegraph.data.scenes import ROLES, Scenes
from scenegraph.output import formats

RELATION_COLUMNS = ["scene", *ROLES, "subject_class", "object_class", "probability"]
CONFIDENT = 0.5
"""The least probability of the relations that are given by default."""


@dataclass(frozen=True)
class Selection:
    """Which of a scene's candidates to return. A candidate is a pair with one predicate."""

    top: int = 0
    """How many of the likeliest; 0 is all."""
    min_probability: float = 0.0
    one_per_pair: bool = False
    """Only the predicate that each pair offers under the graph constraint."""

    @classmethod
    def of(cls, top: int | None, min_probability: float | None, one_per_pair: bool) -> "Selection":
        """A caller's choice. With neither ``top`` nor ``min_probability``, the confident relations."""
        if min_probability is None:
            min_probability = CONFIDENT if top is None else 0
        return cls(top or 0, min_probability, one_per_pair)

    def __post_init__(self) -> None:
        if self.top < 0:
            raise UserError(f"{option('top')} must be 0 or more.")
        if not 0 <= self.min_probability <= 1:
            raise UserError(f"{option('min_probability')} must be from 0 to 1.")


@dataclass(frozen=True)
class SceneGraphs:
    """The predicted scene graphs of some sub-scenes, or of one room."""

    relations: pd.DataFrame
    """A row a relation, likeliest first within each scene: ``scene``, ``subject``, ``predicate``, ``object``,
    ``subject_class``, ``object_class`` and ``probability``; after ``dataset``, if there are several."""
    objects: pd.DataFrame
    """A row an object: its ``instance``, ``class``, ``label``, their ``probability``, its ``annotated`` label
    and its box; and its ``iri``, if it is in a store or an export."""
    attrs: dict[str, Any] = field(default_factory=dict)
    """As a DataFrame's. ``attrs["run"]`` is the run's name, if the predictions were stored."""

    def node_link(self) -> dict[str, Any]:
        """The graphs as node-link JSON, which NetworkX and D3 read.

        Returns:
            ``nodes``, each with its box in metres, and ``links``.

        Example:
            >>> found = graph.scenegraph.predict("geometry", datasets="rooms", top=1)
            >>> list(found.node_link()["links"][0])
            ['source', 'target', 'predicate', 'probability']
        """
        return formats.node_link(self.objects, self.relations)

    def ssg3d(self) -> dict[str, Any]:
        """The graphs in the layout of 3DSSG's relationships files.

        Returns:
            ``scans``, with an entry for each scene.

        Example:
            >>> found = graph.scenegraph.predict("geometry", datasets="rooms", top=1)
            >>> list(found.ssg3d()["scans"][0])
            ['scan', 'split', 'objects', 'relationships']
        """
        return formats.ssg3d(self.objects, self.relations)


@dataclass(frozen=True)
class RoomGraph(SceneGraphs):
    """The scene graph of a user's room."""

    room: WholeRooms = field(kw_only=True, repr=False)
    """The room as it was read, with its points and its given labels."""


def object_rows(scenes: Scenes, output: ModelOutput, labels: dict[str, str]) -> pd.DataFrame:
    """Each object with its ``class``, ``label`` and their ``probability``: predicted in SGCls, else given."""
    objects = scenes.objects[["dataset", "scan", "scene", "iri", "instance", "class", "label", *BOX_COLUMNS]]
    objects = objects.assign(probability=1.0, annotated=objects["label"])
    if output.objects is not None:
        objects["class"] = pd.Index(output.classes)[output.objects.argmax(axis=1)]
        objects["label"] = objects["class"].map(labels)
        objects["probability"] = _rounded(output.objects.max(axis=1))
    return objects


def relation_rows(
    scenes: Scenes, output: ModelOutput, objects: pd.DataFrame, selection: Selection
) -> pd.DataFrame:
    """Each scene's selected candidates, likeliest first. ``objects`` is from :func:`object_rows`."""
    wanted = output.predicates >= selection.min_probability
    if selection.one_per_pair:
        wanted &= output.scores.argmax(axis=1)[:, None] == np.arange(len(PREDICATES))
    candidates = np.flatnonzero(wanted)
    if not len(candidates):
        least = selection.min_probability
        log.warning("No relation reaches %g; %s gives the likeliest.", least, option("top", 20))
    scores = output.predicates.ravel()[candidates]
    chosen = [
        candidates[first + np.argsort(-scores[first:last], kind="stable")[: selection.top or None]]
        for first, last in pairwise(np.searchsorted(candidates, scenes.pair_starts * len(PREDICATES)))
    ]
    pair, predicate = np.divmod(np.concatenate(chosen), len(PREDICATES))
    named = objects[["dataset", "scene", "instance", "label"]]
    subject, target = (named.iloc[end].reset_index(drop=True) for end in scenes.pairs[pair].T)
    relations = subject.rename(columns={"instance": "subject", "label": "subject_class"}).assign(
        predicate=pd.Index(PREDICATE_LABELS)[predicate],
        object=target["instance"],
        object_class=target["label"],
        probability=_rounded(output.predicates[pair, predicate]),
    )
    return relations[["dataset", *RELATION_COLUMNS] if objects["dataset"].nunique() > 1 else RELATION_COLUMNS]


def _rounded(probability: np.ndarray) -> np.ndarray:
    return probability.astype(float).clip(0, 1).round(6)
