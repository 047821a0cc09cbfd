"""The numbers from which a probability is made, for every class of some frames."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kep.history import FRESH, KEEP, LAST_SIZE, ONSETS, PRESENCE, SHARE, SIZE, STRENGTH, frames_since, mean_of

_LONGEST_ABSENCE = 60
_FLOOR = 0.01


@dataclass(frozen=True)
class Signals:
    """Arrays are (frames, classes), and mean something only where the class was not reported."""

    context: np.ndarray
    """A method's score from the frame's other classes and its circumstances."""
    weak: np.ndarray
    """The best score of a weak detection, or 0."""
    states: np.ndarray
    position: np.ndarray

    def __getitem__(self, name: str) -> np.ndarray:
        return _SIGNALS[name](self)

    def take(self, rows: np.ndarray) -> "Signals":
        """The signals of some of the frames."""
        return Signals(self.context[rows], self.weak[rows], self.states[rows], self.position[rows])

    def mean(self, channel: int) -> np.ndarray:
        """A weighted mean of the history."""
        return mean_of(self.states, channel, self.position)

    @cached_property
    def since(self) -> np.ndarray:
        """Frames since the class was last seen; infinite if never."""
        return frames_since(self.states, self.position)

    @cached_property
    def seen(self) -> np.ndarray:
        """Whether the class was seen earlier in the sequence."""
        return np.isfinite(self.since)

    @cached_property
    def absence(self) -> np.ndarray:
        """``since``, between 1 and the longest absence that is told apart."""
        return self.since.clip(1, _LONGEST_ABSENCE)


_SIGNALS: dict[str, Callable[[Signals], np.ndarray]] = {
    "context": lambda s: s.context,
    "weak": lambda s: s.weak,
    "log_weak": lambda s: np.log(s.weak + _FLOOR),
    "decay": lambda s: s.mean(STRENGTH),
    "log_fresh": lambda s: np.log(s.mean(FRESH) + _FLOOR),
    "log_size": lambda s: np.log(s.mean(SIZE) + _FLOOR),
    "presence": lambda s: s.mean(PRESENCE),
    # A class that keeps coming and going is more often a false alarm than a real object.
    "calm": lambda s: -s.states[:, ONSETS] * (1 - KEEP[ONSETS]),
    "seen": lambda s: s.seen,
    "just_seen": lambda s: s.seen / s.absence,
    "recency": lambda s: -np.log(s.absence) * s.seen,
    "last_size": lambda s: s.states[:, LAST_SIZE],
    "recent_size": lambda s: s.states[:, LAST_SIZE] / s.absence,
    "share": lambda s: s.mean(SHARE),
    "context_if_unseen": lambda s: s.context * ~s.seen,
    "long_unseen": lambda s: -np.log(s.position.clip(1, _LONGEST_ABSENCE))[:, None] * ~s.seen,
    "once_unseen": lambda s: ~s.seen / s.position.clip(1)[:, None],
}
