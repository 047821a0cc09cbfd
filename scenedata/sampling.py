"""Thinning a dataset in time, to one frame every few seconds."""

import numpy as np
import pandas as pd

from scenedata.errors import UserError
from scenedata.options import option
from scenedata.tables import FRAME_KEY, SceneTables

# Sensor clocks jitter: at 2 Hz, the frame meant for 4 s may be stamped 3.95 s.
_JITTER_OF_FRAME_GAP = 0.25


def thin(tables: SceneTables, every_s: float) -> SceneTables:
    """Keep each sequence's first frame in every span of ``every_s`` seconds."""
    if not 0 < every_s < np.inf:
        raise UserError(f"{option('every_s')} needs a positive number of seconds, not {every_s}.")
    frames = tables.frames.sort_values("frame_index", kind="stable")
    by_sequence = frames.groupby("sequence")
    from_clock_s = (frames["time"] - by_sequence["time"].transform("min")).dt.total_seconds()
    is_only_frame = by_sequence["frame"].transform("size") == 1
    elapsed_s = frames["elapsed_s"].fillna(from_clock_s).mask(is_only_frame, 0.0)
    if elapsed_s.isna().any():
        sequence, frame = frames.loc[elapsed_s.isna(), FRAME_KEY].iloc[0]
        raise UserError(f"{option('every_s')} needs times, and frame {frame!r} of {sequence!r} has none.")
    gap_s = elapsed_s.groupby(frames["sequence"]).diff().groupby(frames["sequence"]).transform("median")
    span = (elapsed_s + gap_s.fillna(0).clip(upper=every_s) * _JITTER_OF_FRAME_GAP) // every_s
    repeats = pd.DataFrame({"sequence": frames["sequence"], "span": span}).duplicated()
    return tables.with_frames(~repeats.reindex(tables.frames.index).to_numpy())
