"""One model's gain in recall on another, by predicate: the paper's Figure 7."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from scenedata.errors import UserError
from scenedata.export import Export
from scenedata.options import option
from scenedata.pictures import save_figure
from scenegraph.data.scenes import Scenes
from scenegraph.evaluation.tables import recall_table, unseen_scenes
from scenegraph.models.base import SceneGraphModel
from scenegraph.settings import RecallRule, Task


def compare(
    models: Sequence[SceneGraphModel],
    export: Export,
    split: str,
    task: Task,
    rule: RecallRule,
    k: int,
    plot: Path | str | None,
) -> pd.DataFrame:
    """Each occurring predicate's R@k under the graph constraint, for a model and its baseline."""
    if k < 1:
        raise UserError(f"{option('top')} must be at least 1.")
    for model in models:
        model.check_task(task)
    scenes = unseen_scenes(models, Scenes.from_export(export), split)
    ours, theirs = (recall_table(each, scenes, [task], [rule], per_predicate=True, ks=[k]) for each in models)
    ours[f"baseline R@{k}"] = theirs[f"R@{k}"]
    ours["gain"] = (ours[f"R@{k}"] - theirs[f"R@{k}"]).round(2)
    gains = ours[(ours["constraint"] == "with") & (ours["triplets"] > 0)]
    gains = gains.sort_values("triplets", ascending=False, kind="stable", ignore_index=True)
    if plot is not None:
        _draw(gains, plot, k)
    return gains


def _draw(gains: pd.DataFrame, path: Path | str, k: int) -> None:
    """Each predicate's gain in recall, above how often it occurs."""
    figure = Figure(figsize=(9, 6), layout="constrained")
    upper, lower = figure.subplots(2, sharex=True)
    about = gains.iloc[0]
    upper.set(
        title=f"{about['task']}, rule {about['rule']}, {about['input']}", ylabel=f"gain in R@{k}, points"
    )
    upper.bar(gains["predicate"], gains["gain"], color=np.where(gains["gain"] < 0, "tab:orange", "tab:green"))
    upper.axhline(0, color="black", linewidth=0.8)
    lower.bar(gains["predicate"], gains["triplets"], color="0.6", log=True)
    lower.set_ylabel(f"triplets in {about['split']}")
    lower.tick_params(axis="x", labelrotation=90)
    save_figure(figure, path, dpi=110)
