"""The evaluation of section 5 of the driving paper, always beside the baselines that show its leak."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from embeddings.graph import split_export
from embeddings.model import Embedding
from embeddings.settings import Preset, settings_for
from embeddings.trained import ModelInfo, TrainedModel
from embeddings.trainer import Fitted, fit
from kep.paper.baselines import BASELINES, baseline_scores
from kep.paper.task import ClassTask
from scenedata.errors import UserError
from scenedata.export import Export
from scenedata.options import option
from scenedata.report import log

METRICS = ("mrr", "hits@1", "hits@3", "hits@10", "accuracy", "micro_f1", "macro_f1")
_QUIET_TRIPLES = 100_000  # up to here a run takes seconds, and needs no line for each epoch
_LEAK = (
    "The paper's split leaks: a held-out class usually stays in the neighbouring frames and in the frame's "
    "own objects. Judge a model against neighbour-copy and two-hop-join, or use `scenekg kep evaluate "
    "--protocol unseen`."
)


def evaluate(
    export: Export,
    *,
    methods: Sequence[str] = ("hole",),
    preset: Preset = "default",
    runs: int = 1,
    seed: int = 0,
    device: str = "auto",
    **overrides: float | None,
) -> pd.DataFrame:
    """Split the triples 8:1:1, train each method, and rank the held-out classes of scenes.

    ``methods`` are transe, hole, convkb or PyKEEN models. The baselines (frequency, apriori or rules,
    neighbour-copy, two-hop-join) are always there, so naming one adds nothing. Run i splits and trains with
    ``seed + i``. ``overrides`` are ``dim``, ``epochs``, ``batch_size``, ``negatives`` and ``learning_rate``.

    Returns a row a method: ``method``, ``runs``, and the means of ``epochs``, ``kept_epoch`` and each of
    ``METRICS``, which with several runs is followed by its standard deviation (``mrr_sd``...).
    """
    if runs < 1:
        raise UserError(f"{option('runs')} must be at least 1, not {runs}.")
    names = [name for name in dict.fromkeys(methods) if name not in (*BASELINES, "rules")]
    models = [settings_for(name, preset, **overrides) for name in names]
    rows = []
    for run in range(runs):
        graph = split_export(export, seed + run)
        task = ClassTask.of(graph)
        for settings in models:
            log.info("Training %s, run %d of %d...", settings.model, run + 1, runs)
            level = logging.INFO if len(graph.train) > _QUIET_TRIPLES else logging.DEBUG
            fitted = fit(graph, settings, seed=seed + run, device=device, log_level=level)
            scores = class_scores(fitted.embedding, task)
            rows.append(_model_row(settings.model, fitted) | task.metrics(scores))
        rows += _baseline_rows(task, baseline_scores(task, graph, export))
    log.warning(_LEAK)
    return summarise(rows)


def evaluate_model(model: TrainedModel | Path, export: Export) -> pd.DataFrame:
    """As :func:`evaluate`, for a model that is already trained on ``export``, under its own split."""
    model = TrainedModel.load(model) if isinstance(model, Path) else model
    model.info.check_data(export)
    task = ClassTask.of(model.graph)
    scores = class_scores(model.embedding, task)
    row = _model_row(model.info.settings.model, model.info) | task.metrics(scores)
    log.warning(_LEAK)
    return summarise([row, *_baseline_rows(task, baseline_scores(task, model.graph, export))])


@torch.no_grad()
def class_scores(embedding: Embedding, task: ClassTask) -> np.ndarray:
    """The embedding's own (scenes, classes) scores."""
    scenes = torch.as_tensor(task.scenes, device=embedding.device).long()
    classes = torch.as_tensor(task.classes, device=embedding.device).long()
    return embedding.score_candidates(scenes, torch.full_like(scenes, task.relation), classes).cpu().numpy()


def summarise(rows: Iterable[dict]) -> pd.DataFrame:
    """Average the rows of single runs into a row for each method, as :func:`evaluate` returns."""
    by_method = pd.DataFrame(rows).groupby("method", sort=False)
    table = by_method.size().to_frame("runs").join(by_method[["epochs", "kept_epoch"]].mean())
    for metric in METRICS:
        table[metric] = by_method[metric].mean()
        if table["runs"].max() > 1:
            table[f"{metric}_sd"] = by_method[metric].std()
    return table.reset_index()


def _model_row(method: str, run: Fitted | ModelInfo) -> dict:
    return {"method": method, "epochs": len(run.curves.loss), "kept_epoch": run.kept_epoch}


def _baseline_rows(task: ClassTask, scores: dict[str, np.ndarray]) -> list[dict]:
    untrained = {"epochs": np.nan, "kept_epoch": np.nan}
    return [{"method": name} | untrained | task.metrics(table) for name, table in scores.items()]
