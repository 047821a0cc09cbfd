"""Figures from recorded answers, as functions of sequence weights, so that sequences can be resampled."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from scipy import sparse

from kep.methods.registry import BASELINES
from kep.unseen.trials import Record
from learning.calibration import calibration_error
from learning.intervals import bootstrap_interval, group_sums

Figures = Callable[[np.ndarray], dict[str, float]]
"""From (sequences,) weights to figures by name."""

PRECISIONS = (0.5, 0.8)
_COMPARED = ("hits@1", "class_mean", "average_precision")


def summarise(records: Mapping[str, Record], seed: int) -> pd.DataFrame:
    """A row a method, for one setting. A figure's 95% interval is in its ``_low`` and ``_high`` columns.

    ``_gain`` columns give a method's lead over the best baseline, with the interval of that difference.
    """
    sequences = pd.Index(np.unique(pd.concat(next(iter(records.values())).losses)["sequence"]))
    measures = {method: _figures(record, sequences) for method, record in records.items()}
    observed = {method: measure(np.ones(len(sequences))) for method, measure in measures.items()}
    baselines = [method for method in records if method in BASELINES]
    rivals = {
        name: max(baselines, key=lambda method, name=name: observed[method][name])  # type: ignore[misc]
        for name in _COMPARED
        if baselines and name in observed[baselines[0]]
    }

    def everything(weights: np.ndarray) -> dict[tuple[str, str], float]:
        found = {
            (m, name): value for m, measure in measures.items() for name, value in measure(weights).items()
        }
        others = [method for method in records if method not in BASELINES]
        return found | {
            (m, f"{name}_gain"): found[m, name] - found[rival, name]
            for m in others
            for name, rival in rivals.items()
        }

    values = everything(np.ones(len(sequences)))
    low, high = bootstrap_interval(
        lambda weights: list(everything(weights).values()), len(sequences), seed=seed
    )
    if len(sequences) < 2:
        low = high = np.full(len(values), np.nan)
    rows: dict[str, dict] = {
        method: {"method": method} | _sizes(record) for method, record in records.items()
    }
    for ((method, name), value), lowest, highest in zip(values.items(), low, high, strict=True):
        rows[method] |= {name: value, f"{name}_low": lowest, f"{name}_high": highest}
    for method, record in records.items():
        cells = pd.concat(record.cells)
        rows[method]["calibration_error"] = calibration_error(
            cells["probability"].to_numpy(), cells["truth"].to_numpy()
        )
    return pd.DataFrame(rows.values())


def precision_recall(scores: np.ndarray, truth: np.ndarray, groups: np.ndarray, group_count: int) -> Figures:
    """Average precision, and the best recall at each of ``PRECISIONS``. Tied scores are taken together."""
    thresholds = np.unique(-scores[truth])
    # Only the scores of true cells are thresholds that matter; the last level holds all that is lower.
    level, shape = np.searchsorted(thresholds, -scores), (len(thresholds) + 1, group_count)
    true, every = (
        sparse.csr_array((counted * 1.0, (level, groups)), shape) for counted in (truth, truth | True)
    )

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
    hits, trials = (
        sparse.csr_array((counted * 1.0, (columns, groups)), shape) for counted in (ranks == 1, ranks > 0)
    )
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


def _figures(record: Record, sequences: pd.Index) -> Figures:
    losses = pd.concat(record.losses)
    sums = group_sums(losses[["loss", "cells"]].to_numpy(), losses["sequence"])
    table = pd.concat(record.ranks or record.cells)
    groups = sequences.get_indexer(table["sequence"])
    if record.ranks:
        figures = ranking(table["rank"].to_numpy(), table["column"].to_numpy(), groups, len(sequences))
    else:
        figures = precision_recall(
            table["score"].to_numpy(), table["truth"].to_numpy(), groups, len(sequences)
        )

    def with_loss(weights: np.ndarray) -> dict[str, float]:
        loss, cells = weights @ sums
        return figures(weights) | {"log_loss": loss / (cells or np.nan)}

    return with_loss


def _sizes(record: Record) -> dict[str, int]:
    if record.ranks:
        return {"hidden": sum(map(len, record.ranks))}
    return {
        "pairs": sum(map(len, record.cells)),
        "misses": sum(int(part["truth"].sum()) for part in record.cells),
    }
