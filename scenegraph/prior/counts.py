"""Counts by pair of classes: their meetings (ordered pairs in one sub-scene), and the triplets of those."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from scenedata.indoor import PREDICATES
from scenegraph.data.scenes import Scenes

_GUESS_WEIGHT = 2.0
"""The pseudo-count of the smoothing: how many meetings the estimate from single classes is worth."""


def outcomes(scenes: Scenes) -> Tensor:
    """(m, 27): what each pair adds to the counts: one meeting, then a 1 for each of its predicates."""
    return torch.tensor(np.c_[np.ones(len(scenes.pairs), bool), scenes.truth]).float()


def own_room_counts(scenes: Scenes, classes: list[str]) -> Tensor:
    """(m, 27): what each pair's own room adds to the counts of its two classes."""
    room = pd.factorize(scenes.objects["room"])[0][scenes.pairs[:, 0]]
    subject, target = scenes.class_indices(classes)[scenes.pairs].T
    key = (room * len(classes) + subject) * len(classes) + target
    cells, cell = torch.tensor(key).unique(return_inverse=True)
    return torch.zeros(len(cells), 1 + len(PREDICATES)).index_add_(0, cell, outcomes(scenes))[cell]


class PairCounts(nn.Module):
    """Meetings and triplets by subject class and object class. The class -1 holds the sum over all."""

    counts: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("counts", torch.zeros(classes + 1, classes + 1, 1 + len(PREDICATES)))

    def add(self, scenes: Scenes, classes: list[str]) -> None:
        """Count the pairs of ``scenes``."""
        subject, target = torch.tensor(scenes.class_indices(classes)[scenes.pairs].T)
        self.counts.index_put_((subject, target), outcomes(scenes), accumulate=True)
        self.counts[-1] = self.counts[:-1].sum(dim=0)
        self.counts[:, -1] = self.counts[:, :-1].sum(dim=1)

    def forward(self, subject: Tensor, target: Tensor, less: Tensor | float = 0.0) -> tuple[Tensor, Tensor]:
        """Each predicate's rate (m, 26) for (m,) classes, and their meetings (m, 1), minus ``less``.

        Rates are smoothed towards the geometric mean of each class's own rates with any class.
        """
        overall = (self.counts[-1, -1, 1:] + 0.5) / (self.counts[-1, -1, 0] + 1)
        as_subject, as_object = (_smoothed(each, overall) for each in (self.counts[:, -1], self.counts[-1]))
        counts = self.counts[subject, target] - less
        return _smoothed(counts, (as_subject[subject] * as_object[target]).sqrt()), counts[:, :1]


def _smoothed(counts: Tensor, guess: Tensor) -> Tensor:
    return (counts[:, 1:] + _GUESS_WEIGHT * guess) / (counts[:, :1] + _GUESS_WEIGHT)
