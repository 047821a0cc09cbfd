"""The interface of a method: it learns from :class:`Examples`, and returns a :class:`Scorer`."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Protocol

import numpy as np

from kep.data.corpus import Corpus
from kep.data.frames import FrameBatch

_MAX_CELLS = 2_000_000
_MIN_ROWS = 2000
_ROWS_PER_SEQUENCE = 12


class Scorer(Protocol):
    """A fitted method: a frozen dataclass whose fields are all arrays, so that a model folder can hold it."""

    saved_as: ClassVar[str]
    """Its name in a model folder. Saved models depend on this and on the fields' names, so they must stay."""

    def scores(self, batch: FrameBatch) -> np.ndarray:
        """(frames, classes), higher for a likelier class; meaningful where the class is absent."""
        ...


@dataclass(frozen=True)
class Examples:
    """A training sample of one domain's frames. Neighbouring frames are near copies, so few are needed."""

    corpus: Corpus
    seed: int = 0

    @cached_property
    def rows(self) -> np.ndarray:
        """The sampled frames. Misses are rare, so with truth the sample is as large as memory allows."""
        frames = self.corpus.frames
        enough = len(frames) if frames.truth is not None else _ROWS_PER_SEQUENCE * frames.sequences
        return frames.thinned(max(min(enough, _MAX_CELLS // frames.classes, 30_000), _MIN_ROWS))

    @cached_property
    def batch(self) -> FrameBatch:
        """The sampled frames as dense arrays."""
        return self.corpus.frames.batch(self.rows)

    @cached_property
    def outcomes(self) -> tuple[np.ndarray, np.ndarray]:
        """The targets, and the mask of cells that are examples: (rows, classes) each."""
        truth, asked = self.corpus.frames.outcomes(self.rows)
        return truth, asked & self.corpus.targets

    @cached_property
    def weight(self) -> float:
        """The weight of a row, such that all together count as one sample a sequence."""
        return self.corpus.frames.sequences / len(self.rows)

    @cached_property
    def base_rates(self) -> np.ndarray:
        """(classes,) how often each class is there, or with truth is missed, over all frames."""
        frames, targets = self.corpus.frames, self.corpus.targets
        present = frames.counts != 0
        if frames.truth is None:
            true, asked = present.sum(axis=0), np.full(frames.classes, len(frames))
        else:
            true, asked = ((frames.truth != 0) > present).sum(axis=0), len(frames) - present.sum(axis=0)
        overall = (true[targets].sum() + 0.5) / (asked[targets].sum() + 1)
        # Smoothing by one sequence at the overall rate keeps the rates off 0 and 1.
        smoothing = len(frames) / frames.sequences
        return (true + overall * smoothing) / (asked + smoothing)
