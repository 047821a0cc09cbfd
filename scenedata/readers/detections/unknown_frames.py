"""Messages about frames that a detector's results name and the annotated dataset lacks."""

from pathlib import Path

import pandas as pd

from scenedata.errors import UserError
from scenedata.omissions import warn_of
from scenedata.options import option


def frame_names(frames: pd.DataFrame) -> list[str]:
    """Frames as messages name them: ``sequence/frame``."""
    return (frames["sequence"] + "/" + frames["frame"]).tolist()


def report_unknown_frames(path: Path | str, unknown: list[str], total: int) -> None:
    """Warn of the frames that the annotated dataset lacks, or refuse if it lacks all ``total``."""
    annotated = f"the dataset named by {option('of')}"
    if unknown and len(unknown) == total:
        raise UserError(f"None of the {total:,} frames in {path} is in {annotated} (first: {unknown[0]}).")
    warn_of(f"Of {total:,} frames, those that {annotated} lacks are left out", unknown)
