"""Events as the rules find them: stretches of sightings."""

from dataclasses import dataclass

import numpy as np

from scenedata.motion.runs import Runs


@dataclass(frozen=True)
class Intervals:
    """The events of one class."""

    event: str
    """The local name of the class."""
    actor: Runs
    """The sightings of the one that acts."""
    other: np.ndarray | int = -1
    """The other party's sighting at the start."""
    gap_m: np.ndarray | float = np.nan
    ttc_s: np.ndarray | float = np.nan
