"""Calibration of probabilities: log loss, expected calibration error and the reliability diagram."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from scenedata.pictures import save_figure

BINS = 10
MIN_PROBABILITY = 0.1
"""Candidates under this are left out: the many easy zeros would hide any error."""


def log_losses(probability: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The log loss of each probability, in nats; certainty is clipped to one in a million."""
    return -np.log(np.clip(np.where(truth, probability, 1 - probability), 1e-6, 1))


def reliability(probability: np.ndarray, truth: np.ndarray) -> pd.DataFrame:
    """Sort the candidates of at least ``MIN_PROBABILITY`` into ``BINS`` bins of equal count.

    Returns a row a bin: ``predicted`` (mean probability), ``observed`` (share true) and ``count``.
    Equal probabilities share their outcomes, so that the order of the rows never matters.
    """
    kept = probability >= MIN_PROBABILITY
    values, value_of, counts = np.unique(probability[kept], return_inverse=True, return_counts=True)
    shares = np.bincount(value_of, truth[kept], len(values)) / counts
    bins = zip(*(np.array_split(np.repeat(v, counts), BINS) for v in (values, shares)), strict=True)
    rows = [
        (predicted.mean(), observed.mean(), len(predicted)) for predicted, observed in bins if len(predicted)
    ]
    return pd.DataFrame(rows, columns=["predicted", "observed", "count"])


def calibration_error(probability: np.ndarray, truth: np.ndarray) -> float:
    """The mean gap between predicted and observed over :func:`reliability`'s bins; NaN if there are none."""
    bins = reliability(probability, truth)
    if bins.empty:
        return float("nan")
    return float(np.average((bins["predicted"] - bins["observed"]).abs(), weights=bins["count"]))


def plot_reliability(curves: Mapping[str, pd.DataFrame], path: Path, title: str = "Calibration") -> None:
    """Draw named :func:`reliability` tables against the diagonal. The file's ending gives its format."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.5, 6.2), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=1, label="perfect")
    for name, bins in curves.items():
        axes.plot(bins["predicted"], bins["observed"], marker="o", markersize=4, label=name)
    axes.set(xlim=(0, 1.02), ylim=(0, 1.02), xlabel="Predicted probability", ylabel="Share that was true")
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, fontsize="small")
    save_figure(figure, path)
