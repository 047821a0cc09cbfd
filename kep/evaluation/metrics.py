"""Metrics of recorded answers. Each is a function of a weight for each sequence, for the bootstrap."""

from collections.abc import Callable, Mapping
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse

from kep.evaluation.trials import Answers
from kep.methods.registry import BASELINES
from learning.calibration import calibration_error
from learning.intervals import bootstrap_interval, group_sums

Figures = Callable[[np.ndarray], dict[str, float]]
"""From (sequences,) weights to figures by name."""

PRECISIONS = (0.5, 0.8)
_COMPARED = ("hits@1", "class_mean", "average_precision")


def summarise(by_method: Mapping[str, Answers], seed: int) -> pd.DataFrame:
    """A row a method, for one setting. A figure's 95% interval is in its ``_low`` and ``_high`` columns.

    ``_gain`` columns give a method's lead over the best baseline, with the interval of that difference.
    """
    sequences = pd.Index(np.unique(pd.concat(next(iter(by_method.values())).losses)["sequence"]))
    measures = {method: _figures(answers, sequences) for method, answers in by_method.items()}
    observed = {method: measure(np.ones(len(sequences))) for method, measure in measures.items()}
    baselines = [method for method in by_method if method in BASELINES]
    compared = [name for name in _COMPARED if baselines and name in observed[baselines[0]]]
    others = [method for method in by_method if method not in BASELINES]
    rivals = {name: baselines[np.argmax([observed[each][name] for each in baselines])] for name in compared}

    def all_figures(weights: np.ndarray) -> dict[tuple[str, str], float]:
        found = {(m, name): value for m in measures for name, value in measures[m](weights).items()}
        for method, name in product(others, compared):
            found[method, f"{name}_gain"] = found[method, name] - found[rivals[name], name]
        return found

    count = len(sequences)
    values = all_figures(np.ones(count))
    low, high = bootstrap_interval(lambda weights: list(all_figures(weights).values()), count, seed=seed)
    if len(sequences) < 2:
        low = high = np.full(len(values), np.nan)
    rows: dict[str, dict] = {method: {"method": method} | _sizes(each) for method, each in by_method.items()}
    for ((method, name), value), lowest, highest in zip(values.items(), low, high, strict=True):
        rows[method] |= {name: value, f"{name}_low": lowest, f"{name}_high": highest}
    for method, answers in by_method.items():
        rows[method]["calibration_error"] = calibration_error(*answers.calibration_pairs())
    return pd.DataFrame(rows.values())


def precision_recall(scores: np.ndarray, truth: np.ndarray, groups: np.ndarray, group_count: int) -> Figures:
    """Average precision, and the best recall at each of ``PRECISIONS``. Tied scores are taken together."""
    thresholds = np.unique(-scores[truth])
    # Only the scores of true cells are thresholds that matter; the last level holds all that is lower.
    level, shape = np.searchsorted(thresholds, -scores), (len(thresholds) + 1, group_count)
    true = sparse.csr_array((truth * 1.0, (level, groups)), shape)
    every = sparse.csr_array((np.ones(len(truth)), (level, groups)), shape)

    def figures(weights: np.ndarray) -> dict[str, float]:
        found = true @ weights
        total = found.sum() or np.nan
        precision = found.cumsum() / (every @ weights).cumsum().clip(1e-12)
        recalls = {f"recall@p{p}": found.cumsum()[precision >= p].max(initial=0) / total for p in PRECISIONS}
        return {"average_precision": precision @ found / total} | recalls

    return figures


def ranking(ranks: np.ndarray, columns: np.ndarray, groups: np.ndarray, group_count: int) -> Figures:
    """Hits@1, Hits@3 and MRR over hidden classes, and the mean over classes of each one's Hits@1."""
    shape = columns.max(initial=0) + 1, group_count
    hits = sparse.csr_array(((ranks == 1) * 1.0, (columns, groups)), shape)
    trials = sparse.csr_array((np.ones(len(ranks)), (columns, groups)), shape)
    top_three, reciprocal = (np.bincount(groups, values, group_count) for values in (ranks <= 3, 1 / ranks))

    def figures(weights: np.ndarray) -> dict[str, float]:
        right, tried = hits @ weights, trials @ weights
        total = tried.sum() or np.nan
        return {
            "hits@1": right.sum() / total,
            "hits@3": top_three @ weights / total,
            "mrr": reciprocal @ weights / total,
            "class_mean": (right / tried.clip(1e-12)).sum() / (np.count_nonzero(tried) or np.nan),
        }

    return figures


def _figures(answers: Answers, sequences: pd.Index) -> Figures:
    """Log loss, with the ranking figures of hidden classes or the precision and recall of real misses."""
    losses = pd.concat(answers.losses)
    sums = group_sums(losses[["loss", "cells"]].to_numpy(), losses["sequence"])
    table = pd.concat(answers.ranks or answers.cells)
    groups = sequences.get_indexer(table["sequence"])
    if answers.ranks:
        figures = ranking(table["rank"].to_numpy(), table["column"].to_numpy(), groups, len(sequences))
    else:
        scores, truth = table["score"].to_numpy(), table["truth"].to_numpy()
        figures = precision_recall(scores, truth, groups, len(sequences))

    def with_loss(weights: np.ndarray) -> dict[str, float]:
        loss, cells = weights @ sums
        return figures(weights) | {"log_loss": loss / (cells or np.nan)}

    return with_loss


def _sizes(answers: Answers) -> dict[str, int]:
    """How many cases the figures rest on."""
    if answers.ranks:
        return {"hidden": sum(map(len, answers.ranks))}
    _, truth = answers.calibration_pairs()
    return {"pairs": len(truth), "misses": int(truth.sum())}
