"""What every method gives, and the examples that it learns from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from kep.corpus import Corpus
from kep.frames import Block

_MAX_CELLS = 2_000_000
_MIN_ROWS = 2000
_ROWS_PER_SEQUENCE = 12


class Scorer(Protocol):
    """A frozen dataclass whose fields are all arrays, so that a model folder can hold it."""

    def scores(self, block: Block) -> np.ndarray:
        """(frames, classes), higher for a likelier class; meaningful where the class is absent."""
        ...


@dataclass(frozen=True)
class Examples:
    """The frames of one domain, thinned: neighbouring frames are near copies, and teach little more."""

    corpus: Corpus
    seed: int = 0

    @cached_property
    def rows(self) -> np.ndarray:
        """The frames kept. Misses are rare, so with truth as many are kept as fit."""
        frames = self.corpus.frames
        enough = len(frames) if frames.truth is not None else _ROWS_PER_SEQUENCE * frames.sequences
        return frames.thinned(max(min(enough, _MAX_CELLS // frames.classes, 30_000), _MIN_ROWS))

    @cached_property
    def block(self) -> Block:
        """Their evidence."""
        return self.corpus.frames.block(self.rows)

    @cached_property
    def targets(self) -> np.ndarray:
        """(classes,) the candidates that these frames can teach."""
        return self.corpus.candidates & self.corpus.frames.occurring()

    @cached_property
    def outcomes(self) -> tuple[np.ndarray, np.ndarray]:
        """What is true, and which cells are examples: (rows, classes) twice."""
        truth, asked = self.corpus.frames.outcomes(self.rows)
        return truth, asked & self.targets

    @cached_property
    def weight(self) -> float:
        """The weight of a row, such that all together count as one sample a sequence."""
        return self.corpus.frames.sequences / len(self.rows)

    @cached_property
    def base_rates(self) -> np.ndarray:
        """(classes,) how often each class is true where it is asked about, over every frame."""
        frames = self.corpus.frames
        present = frames.counts != 0
        if frames.truth is None:
            true, asked = present.sum(axis=0), np.full(frames.classes, len(frames))
        else:
            true, asked = ((frames.truth != 0) > present).sum(axis=0), len(frames) - present.sum(axis=0)
        overall = (true[self.targets].sum() + 0.5) / (asked[self.targets].sum() + 1)
        # One imaginary sequence, typical of all classes, keeps the rates off 0 and 1.
        imaginary = len(frames) / frames.sequences
        return (true + overall * imaginary) / (asked + imaginary)
