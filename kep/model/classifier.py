"""A calibrated multi-label classifier: from a batch of frames to each class's probability."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from kep.data.frames import FrameBatch
from kep.methods.base import Scorer
from kep.model.history import History
from kep.model.layers import Layer
from kep.model.signals import Signals


@dataclass(frozen=True)
class Classifier:
    """A method's scorer, with the logistic layers that turn its scores into probabilities."""

    scorer: Scorer
    lone: Layer
    """For a frame without earlier ones. It is fitted apart, so training on sequences cannot worsen it."""
    history: Layer | None = None
    """For a frame after others of its sequence; None if ``lone`` serves those too."""
    trusts_weak: bool = False
    """Whether a weak detection's score is taken as an independent chance, for want of truth to learn from."""

    def signals(self, batch: FrameBatch, earlier: History | None = None) -> Signals:
        """Score a batch, and advance the history of the ``earlier`` frames past it."""
        return Signals.of(self.scorer.scores(batch), batch, earlier)

    def logits(self, signals: Signals) -> np.ndarray:
        """(frames, classes) log odds, before ``trusts_weak`` is applied."""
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
