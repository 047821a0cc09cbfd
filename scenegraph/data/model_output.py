"""A model's scores, as arrays in the order of the scenes' pairs and objects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class ModelOutput:
    """What a model says of some ``Scenes`` with m pairs and n objects."""

    predicates: np.ndarray
    """(m, 26): each predicate's probability for each pair."""
    objects: np.ndarray | None = None
    """(n, len(classes)): each class's probability in SGCls. None in PredCls, where classes are given."""
    classes: tuple[str, ...] = ()
    """The class IRIs of the columns of ``objects``."""
    ranking: np.ndarray | None = None
    """(m, 26): the scores that order a model's candidates, where those are not its probabilities."""

    @property
    def scores(self) -> np.ndarray:
        """(m, 26): what recall ranks the candidates by."""
        return self.predicates if self.ranking is None else self.ranking

    @classmethod
    def concat(cls, parts: Sequence["ModelOutput"]) -> Self:
        """Join the outputs for several ``Scenes``, which name the same classes."""
        objects = [part.objects for part in parts if part.objects is not None]
        return cls(
            np.concatenate([part.predicates for part in parts]),
            np.concatenate(objects) if objects else None,
            parts[0].classes,
            np.concatenate([part.scores for part in parts]),
        )

    def take(self, pairs: np.ndarray, objects: np.ndarray) -> Self:
        """The rows ``pairs`` and ``objects``. A pair's row of -1 gives every predicate the score 0."""
        found = (pairs >= 0)[:, None]
        return replace(
            self,
            predicates=self.predicates[pairs] * found,
            objects=None if self.objects is None else self.objects[objects],
            ranking=self.scores[pairs] * found,
        )
