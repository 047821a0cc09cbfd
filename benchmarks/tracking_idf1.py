"""IDF1 (Ristani et al., 2016) of tracks on the ground plane. Both trackers' environments import this."""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

MATCH_M = 2.0


def close_pairs(boxes: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """Each ``row`` of ``boxes`` with each ``true_track`` of its label that is within reach at its time."""
    key = ["sequence", "time_s", "label"]
    own = boxes[[*key, "x_m", "y_m"]].assign(row=np.arange(len(boxes)))
    pairs = own.merge(truth[[*key, "x_m", "y_m", "true_track"]], on=key, suffixes=("", "_true"))
    apart_m = np.hypot(pairs["x_m"] - pairs["x_m_true"], pairs["y_m"] - pairs["y_m_true"])
    return pairs.loc[apart_m <= MATCH_M, ["sequence", "row", "true_track"]]


def identified(pairs: pd.DataFrame, track: np.ndarray) -> pd.Series:
    """By sequence, the boxes that are right under the best one-to-one match of tracks with true tracks.

    IDF1 is twice this count over the number of boxes and true boxes.
    """

    def best(rows: pd.DataFrame) -> int:
        own, true = pd.factorize(track[rows["row"]])[0], pd.factorize(rows["true_track"])[0]
        shared = np.zeros((own.max() + 1, true.max() + 1), int)
        np.add.at(shared, (own, true), 1)
        return shared[linear_sum_assignment(shared, maximize=True)].sum()

    return pd.Series({name: best(rows) for name, rows in pairs.groupby("sequence")}, dtype=int)
