"""Tables of recall, in percent. Each row says what it measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from learning.calibration import calibration_error
from learning.intervals import bootstrap_interval
from scenedata.errors import UserError
from scenedata.indoor import PREDICATE_LABELS
from scenegraph.data.predicates import SUPPORT
from scenegraph.data.rooms import jittered, predict_whole_scans, readable
from scenegraph.data.scenes import Scenes
from scenegraph.models.base import SceneGraphModel
from scenegraph.recall import EVERY_PREDICATE, KS, Recall, score
from scenegraph.settings import Rule, Task

INTERVAL_K = 50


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

    def __str__(self) -> str:
        names = ["whole scans", f"jitter {self.jitter_m:g} m", "no support predicates"]
        chosen = (self.whole_scans, self.jitter_m, self.without_support)
        return ", ".join(name for name, holds in zip(names, chosen, strict=True) if holds)


_PLAIN = Conditions()


def unseen_scenes(models: Sequence[SceneGraphModel], scenes: Scenes, split: str) -> Scenes:
    """The sub-scenes of ``split`` that every model can read. Rooms that one has seen are refused."""
    scenes = scenes.in_split(split)
    for model in models:
        if seen := sorted(set(scenes.rooms) & set(model.info.rooms)):
            raise UserError(
                f"The model or its prior was trained on {len(seen):,} of these {len(scenes.rooms):,} rooms "
                f"(first: {seen[0]}), so a score would mean nothing. Evaluate on other rooms, "
                "or retrain with --folds 5."
            )
        scenes = readable(scenes, model.info)
    return scenes


def recall_table(
    model: SceneGraphModel,
    scenes: Scenes,
    tasks: Sequence[Task],
    rules: Sequence[Rule],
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
    predicted = {
        task: predict_whole_scans(model, shown, task)
        if conditions.whole_scans
        else model.predict(shown, task)
        for task in tasks
    }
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


def gain_table(
    model: SceneGraphModel, baseline: SceneGraphModel, scenes: Scenes, task: Task, rule: Rule, k: int
) -> pd.DataFrame:
    """Each occurring predicate's R@k under the graph constraint for two models, commonest first."""
    if k < 1:
        raise UserError("K must be at least 1.")
    ours, theirs = (
        recall_table(each, scenes, [task], [rule], per_predicate=True, ks=[k]) for each in (model, baseline)
    )
    ours[f"baseline R@{k}"] = theirs[f"R@{k}"]
    ours["gain"] = (ours[f"R@{k}"] - theirs[f"R@{k}"]).round(2)
    kept = ours[(ours["constraint"] == "with") & (ours["triplets"] > 0)]
    return kept.sort_values("triplets", ascending=False, kind="stable", ignore_index=True)
