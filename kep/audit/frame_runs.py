"""Runs of consecutive frames in which a class stays present or stays absent."""

import numpy as np
import pandas as pd

from kep.data.frames import Frames

FINDING = ["kind", "first", "last", "column", "log_odds", "reason"]
"""The columns of a table of findings: the first and last row of frames, the class's column, and the log
odds that the annotation is wrong."""


def class_runs(frames: Frames, classes: np.ndarray, context: np.ndarray) -> pd.DataFrame:
    """A row for each run of each of ``classes`` (a mask), by class and then in time.

    Columns: ``column``, ``first``, ``last``, ``present``, ``opens`` and ``closes`` (whether it is at
    its sequence's start or end), and the mean of ``context``, which is (frames, classes).
    """
    columns = np.flatnonzero(classes)
    present = (frames.counts[:, columns].toarray() != 0).T.ravel()
    opens = np.tile(frames.position == 0, len(columns))
    starts = np.flatnonzero(opens | (present != np.roll(present, 1)))
    ends = np.r_[starts[1:], len(present)][: len(starts)]
    return pd.DataFrame(
        {
            "column": columns[starts // len(frames)],
            "first": starts % len(frames),
            "last": (ends - 1) % len(frames),
            "present": present[starts],
            "opens": opens[starts],
            "closes": np.r_[opens, True][ends],
            "context": np.add.reduceat(context[:, columns].T.ravel(), starts) / (ends - starts),
        }
    )


def frame_count(count: int) -> str:
    """A number of frames, in words."""
    return f"{count} frame{'s' * (count != 1)}"
