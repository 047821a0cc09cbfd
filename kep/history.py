"""What the earlier frames of a sequence say about each class. Later frames are never read."""

import numpy as np

from kep.frames import Block, Frames

DECAY_HALF_LIFE = 3
# Running sums, by half-life in frames. The last two never fade: they hold until the class is next seen.
STRENGTH, FRESH, PRESENCE, SIZE, ONSETS, SHARE, LAST_SEEN, LAST_SIZE = range(8)
_HALF_LIVES = np.array([DECAY_HALF_LIFE, 1, 3, 10, 30, 30, np.inf, np.inf])
KEEP = 0.5 ** (1 / _HALF_LIVES)


class History:
    """Runs through frames in order, a block at a time; a frame at position 0 starts afresh."""

    def __init__(self, classes: int) -> None:
        self._state = np.zeros((len(KEEP), classes))

    def advance(self, block: Block) -> np.ndarray:
        """The state after each frame of the block: (frames, channels, classes)."""
        present, position = block.present, block.position[:, None]
        before = np.concatenate([[self._state[LAST_SEEN] == position[0]], present[:-1]]) & (position > 0)
        size = np.log1p(np.nan_to_num(block.counts, nan=1.0))
        onset = present & ~before & (position > 0)
        states = np.stack(
            [block.scores, block.scores, present, size, onset, present, present * (position + 1.0), size],
            axis=1,
        )
        keep = np.empty_like(states)
        keep[:] = KEEP[:, None] * (position[:, None] > 0)
        keep[:, LAST_SEEN:] *= ~present[:, None]
        previous = self._state
        for state, kept in zip(states, keep, strict=True):
            kept *= previous
            state += kept
            previous = state
        self._state = previous.copy()
        return states


def mean_of(states: np.ndarray, channel: int, position: np.ndarray) -> np.ndarray:
    """A channel's running sum as a weighted mean over the frames so far: (frames, classes)."""
    keep = KEEP[channel]
    return states[:, channel] * ((1 - keep) / (1 - keep ** (position + 1.0)))[:, None]


def frames_since(states: np.ndarray, position: np.ndarray) -> np.ndarray:
    """(frames, classes) how many frames ago each class was last seen; infinite if never."""
    return np.where(states[:, LAST_SEEN] > 0, position[:, None] + 1 - states[:, LAST_SEEN], np.inf)


def recall(frames: Frames, rows: np.ndarray, hidden_for: np.ndarray | int = 0) -> np.ndarray:
    """The state at ``rows``, had each class been hidden in its last ``hidden_for`` frames.

    A class's state depends on that class alone, so one array answers for hiding each in turn.
    """
    hidden_for = np.broadcast_to(hidden_for, rows.shape)
    source = np.where(hidden_for > frames.position[rows], -1, rows - hidden_for)
    order = np.argsort(source)
    ordered = source[order]
    found = np.zeros((len(rows), len(KEEP), frames.classes))
    history = History(frames.classes)
    for span in frames.spans():
        wanted = order[np.searchsorted(ordered, span.start) : np.searchsorted(ordered, span.stop)]
        found[wanted] = history.advance(frames.block(span))[source[wanted] - span.start]
    return faded(found, hidden_for)


def faded(states: np.ndarray, blank_frames: np.ndarray | int) -> np.ndarray:
    """The states after some more frames in which nothing was seen."""
    return states * (KEEP ** np.reshape(blank_frames, (-1, 1)))[:, :, None]


def alone(block: Block) -> np.ndarray:
    """The states of frames that each stand first in their sequence."""
    first = Block(block.counts, block.scores, block.minute, np.zeros(len(block), dtype=np.int64))
    return History(block.counts.shape[1]).advance(first)
