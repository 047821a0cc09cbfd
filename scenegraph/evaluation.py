"""Tables of recall, in percent. Each row says what it measured."""

from collections.abc import Sequence
from itertools import product

import pandas as pd

from scenedata.errors import UserError
from scenedata.indoor import PREDICATE_LABELS
from scenegraph.model import Model
from scenegraph.recall import KS, score
from scenegraph.scenes import Scenes
from scenegraph.settings import Rule, Task


def unseen_scenes(models: Sequence[Model], scenes: Scenes, split: str) -> Scenes:
    """The sub-scenes of ``split`` that every model can read. Rooms that one has seen are refused."""
    scenes = scenes.in_split(split)
    for model in models:
        if seen := sorted(set(scenes.rooms) & set(model.info.rooms)):
            raise UserError(
                f"The model or its prior was trained on {len(seen):,} of these {len(scenes.rooms):,} rooms "
                f"(first: {seen[0]}), so a score would mean nothing. Evaluate on other rooms."
            )
        scenes = scenes.usable_with(model.info.input)
    return scenes


def recall_table(
    model: Model,
    scenes: Scenes,
    tasks: Sequence[Task],
    rules: Sequence[Rule],
    *,
    per_predicate: bool = False,
    ks: Sequence[int] = KS,
) -> pd.DataFrame:
    """A row for each task, rule and graph constraint, or for each predicate within those."""
    predicted = {task: model.predict(scenes, task) for task in tasks}
    tables = []
    for task, rule, constrained in product(predicted, dict.fromkeys(rules), (True, False)):
        result = score(scenes, predicted[task], rule, constrained=constrained, ks=ks)
        about = {
            "method": model.info.method,
            "task": task,
            "rule": rule,
            "split": "+".join(sorted(scenes.objects["split"].unique())),
            "input": model.info.input,
            "vocabulary": f"{len(model.info.classes)} classes, {len(PREDICATE_LABELS)} predicates",
            "constraint": "with" if constrained else "without",
        }
        if per_predicate:
            counts = {"predicate": PREDICATE_LABELS, "triplets": scenes.truth.sum(axis=0)}
            recalls = {"R": result.by_predicate}
        else:
            counts = {"scenes": [len(scenes)], "triplets": [len(scenes.triplets)]}
            recalls = {"R": result.recall[None], "mR": result.mean_recall[None]}
        figures = {
            f"{name}@{k}": (100 * values[:, place]).round(2)
            for name, values in recalls.items()
            for place, k in enumerate(ks)
        }
        tables.append(pd.DataFrame(about | counts | figures))
    return pd.concat(tables, ignore_index=True)


def gain_table(model: Model, baseline: Model, scenes: Scenes, task: Task, rule: Rule, k: int) -> pd.DataFrame:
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
