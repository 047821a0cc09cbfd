"""Evaluating a model: tables of recall in percent, whose rows say what they measured."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import get_args

import numpy as np
import pandas as pd

from learning.calibration import calibration_error
from learning.intervals import bootstrap_interval
from scenedata.errors import UserError
from scenedata.export import Export
from scenedata.indoor import BOX_COLUMNS, PREDICATE_LABELS
from scenedata.options import option
from scenedata.report import log
from scenegraph.data.model_output import ModelOutput
from scenegraph.data.predicates import SUPPORT
from scenegraph.data.rooms import WholeRooms
from scenegraph.data.scenes import Scenes
from scenegraph.models.base import SceneGraphModel
from scenegraph.recall import EVERY_PREDICATE, KS, Recall, score
from scenegraph.settings import RecallRule, Task, check_choice

INTERVAL_K = 50
"""The K whose recalls get confidence intervals."""


@dataclass(frozen=True)
class Conditions:
    """Ways to make the test harder, or more like a user's own scan."""

    whole_scans: bool = False
    """Give the model all objects of a scan at once."""
    jitter_m: float = 0.0
    """The standard deviation of noise on each box's centre and sizes."""
    without_support: bool = False
    """Leave the support predicates out of the truth and the candidates."""
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.jitter_m <= 1:
            raise UserError(f"{option('jitter_m')} is in metres, from 0 to 1.")

    def __str__(self) -> str:
        names = ["whole scans", f"jitter {self.jitter_m:g} m", "no support predicates"]
        chosen = (self.whole_scans, self.jitter_m, self.without_support)
        return ", ".join(name for name, holds in zip(names, chosen, strict=True) if holds)


_PLAIN = Conditions()


def evaluate(
    model: SceneGraphModel,
    export: Export,
    split: str = "validation",
    task: Task | Sequence[Task] | None = None,
    rule: RecallRule | Sequence[RecallRule] | None = None,
    conditions: Conditions = _PLAIN,
    per_predicate: bool = False,
    folds: int | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """The table of :func:`scenekg.scenegraph.evaluate`, which describes the arguments."""
    tasks = np.atleast_1d(task or "predcls").tolist()
    rules = np.atleast_1d(rule or (get_args(RecallRule) if folds else "paper")).tolist()
    for each in tasks:
        model.check_task(each)
    for each in rules:
        check_choice("rule", each, RecallRule)
    everything = Scenes.from_export(export)
    if folds is None:
        scenes = unseen_scenes([model], everything, split)
    else:
        from scenegraph.evaluation.crossvalidation import retrain_by_fold

        scenes = model.readable(everything.in_split(split))
        model = retrain_by_fold(model.info, everything, scenes.rooms, folds, conditions.seed, device)
        log.info(
            "Cross-validated by room: this is not the papers' protocol, so their figures do not compare."
        )
    table = recall_table(
        model, scenes, tasks, rules, per_predicate=per_predicate, conditions=conditions, intervals=bool(folds)
    )
    return table.assign(split=table["split"] + f", {folds} folds") if folds else table


def unseen_scenes(models: Sequence[SceneGraphModel], scenes: Scenes, split: str) -> Scenes:
    """The sub-scenes of ``split`` that every model can read. WholeRooms that one has seen are refused."""
    scenes = scenes.in_split(split)
    for model in models:
        if seen := sorted(set(scenes.rooms) & set(model.info.rooms)):
            raise UserError(
                f"The model or its prior was trained on {len(seen):,} of these {len(scenes.rooms):,} rooms "
                f"(first: {seen[0]}), so a score would mean nothing. Evaluate on other rooms, "
                f"or retrain with {option('folds', 5)}."
            )
        scenes = model.readable(scenes)
    return scenes


def recall_table(
    model: SceneGraphModel,
    scenes: Scenes,
    tasks: Sequence[Task],
    rules: Sequence[RecallRule],
    *,
    per_predicate: bool = False,
    ks: Sequence[int] = KS,
    conditions: Conditions = _PLAIN,
    intervals: bool = False,
) -> pd.DataFrame:
    """A row for each task, rule and graph constraint, or for each predicate within those.

    ``intervals`` adds 95% bounds by room for R@50 and mR@50, and the calibration error.
    """
    shown = jittered(scenes, conditions.jitter_m, conditions.seed) if conditions.jitter_m else scenes
    predict = partial(predict_whole_scans, model) if conditions.whole_scans else model.predict_pairs
    predicted = {task: predict(shown, task) for task in tasks}
    among = ~SUPPORT if conditions.without_support else EVERY_PREDICATE
    truth, tables = scenes.truth[:, among], []
    for task, rule, constrained in product(predicted, dict.fromkeys(rules), (True, False)):
        result = score(scenes, predicted[task], rule, constrained=constrained, ks=ks, among=among)
        about = {
            "method": model.info.method + "".join(f", no {part}" for part in model.info.settings.without),
            "task": task,
            "rule": rule,
            "split": "+".join(sorted(scenes.objects["split"].unique())),
            "input": ", ".join(filter(None, [model.info.input, str(conditions)])),
            "vocabulary": f"{len(model.info.classes or scenes.classes)} classes, {among.sum()} predicates",
            "constraint": "with" if constrained else "without",
        }
        if per_predicate:
            counts = {"predicate": np.array(PREDICATE_LABELS)[among], "triplets": truth.sum(axis=0)}
            recalls = {"R": result.by_predicate}
        else:
            counts = {"scenes": np.array([len(scenes)]), "triplets": truth.sum(keepdims=True)[0]}
            recalls = {"R": result.recall[None], "mR": result.mean_recall[None]}
        figures = {
            f"{name}@{k}": (100 * values[:, place]).round(2)
            for name, values in recalls.items()
            for place, k in enumerate(ks)
        }
        if intervals and not per_predicate:
            figures |= _intervals(result, scenes, list(ks).index(INTERVAL_K), conditions.seed)
            error = calibration_error(predicted[task].predicates[:, among].ravel(), truth.ravel())
            figures["calibration error"] = round(error, 4)
        tables.append(pd.DataFrame(about | counts | figures))
    return pd.concat(tables, ignore_index=True)


def _intervals(result: Recall, scenes: Scenes, place: int, seed: int) -> dict[str, float]:
    """Bootstrap bounds, with rooms resampled, for R and mR at the K in column ``place``."""
    room, rooms = pd.factorize(scenes.objects["room"].iloc[scenes.starts[:-1]], sort=True)
    at_k = Recall(result.rule, result.by_scene[:, [place]], result.hits[..., [place]], result.totals)
    bounds = bootstrap_interval(
        lambda weights: np.ravel(at_k.weighted(weights[room])[:2]), len(rooms), seed=seed
    )
    return {
        f"{name}@{INTERVAL_K} {end}": round(100 * bound[row], 2)
        for row, name in enumerate(("R", "mR"))
        for end, bound in zip(("low", "high"), bounds, strict=True)
    }


def predict_whole_scans(model: SceneGraphModel, scenes: Scenes, task: Task) -> ModelOutput:
    """Give ``model`` all objects of each scan at once, and keep the pairs that share a sub-scene.

    The other pairs were never annotated: they are unknown, not unrelated.
    """
    key = ["dataset", "scene", "instance"]
    objects = scenes.objects.assign(scene=scenes.objects["scan"])
    distinct = objects.drop_duplicates(key).sort_values(key[:2], kind="stable", ignore_index=True)
    rooms = WholeRooms(distinct, np.empty((0, 3), np.int64), scenes.classes)
    row = pd.MultiIndex.from_frame(distinct[key]).get_indexer(pd.MultiIndex.from_frame(objects[key]))
    number = np.array([len(distinct), 1])
    pair = pd.Index(rooms.pairs @ number).get_indexer(row[scenes.pairs] @ number)
    return model.predict_pairs(rooms, task).take(pair, row)


def jittered(scenes: Scenes, deviation_m: float, seed: int) -> Scenes:
    """Add Gaussian noise to each coordinate and size; the same to an object in all its sub-scenes."""
    number = scenes.objects.groupby(["dataset", "scan", "instance"]).ngroup().to_numpy()
    noise_m = np.random.default_rng(seed).normal(0, deviation_m, (number.max() + 1, 6))[number]
    objects = scenes.objects.copy()
    objects[BOX_COLUMNS[:6]] += noise_m
    objects[BOX_COLUMNS[3:6]] = objects[BOX_COLUMNS[3:6]].clip(lower=0)
    return replace(scenes, objects=objects)
