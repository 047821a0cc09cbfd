"""A fitted predictor: a method's scores, turned into probabilities with or without history."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from kep.frames import Block, Frames
from kep.layers import Layer
from kep.methods.base import Scorer
from kep.signals import Signals


@dataclass(frozen=True)
class Head:
    """A lone frame has a layer of its own, so that history in training costs it nothing."""

    scorer: Scorer
    lone: Layer
    history: Layer | None = None
    trusts_weak: bool = False
    """Without truth to learn from, a weak detection's score is taken as an independent chance."""

    def signals(self, block: Block, states: np.ndarray) -> Signals:
        """Score the frames. ``states`` are from :class:`kep.history.History`."""
        return Signals(self.scorer.scores(block), block.scores, states, block.position)

    def logits(self, signals: Signals) -> np.ndarray:
        """(frames, classes) log odds, before any trust in weak detections."""
        first = signals.position == 0
        if self.history is None or first.all():
            return self.lone.logits(signals)
        logits = self.history.logits(signals)
        if first.any():
            logits[first] = self.lone.logits(signals.take(first))
        return logits

    def probabilities(self, signals: Signals) -> np.ndarray:
        """(frames, classes); meaningful where the class was not reported."""
        chance = expit(self.logits(signals))
        return chance + (1 - chance) * signals.weak if self.trusts_weak else chance


def hidden_scores(scorer: Scorer, frames: Frames, rows: np.ndarray) -> np.ndarray:
    """(rows, classes): each class's score from the rest of its frame, so with itself hidden if present."""
    block = frames.block(rows)
    scores = scorer.scores(block)
    row, hidden = np.nonzero(block.present)
    for span in frames.spans(len(row)):
        without = scorer.scores(frames.hiding(rows[row[span]], hidden[span]))
        scores[row[span], hidden[span]] = without[np.arange(len(without)), hidden[span]]
    return scores
