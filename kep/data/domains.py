"""Grouping datasets into domains, within which a class that a frame lacks was really not there."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import betaln

from kep.data.frames import Frames
from kep.data.labelled import spoken_classes
from kep.data.vocabulary import Vocabulary
from scenedata.export import Export

_SAME_DOMAIN_OVERLAP = 0.5
"""Only datasets whose sets of classes have at least this Jaccard index are one domain."""
_BY_CHANCE = 0.001
"""Where a class's absence from a whole dataset is less likely than this, the dataset does not label it."""


@dataclass(frozen=True)
class _Pool:
    """One or more datasets, and what they say of each candidate."""

    datasets: list[str]
    sequences: int
    holding: np.ndarray
    """(classes,) how many sequences hold each."""
    unlabelled: np.ndarray
    """(classes,) whether a dataset's format has no label for it."""

    def joined(self, other: Self) -> "_Pool":
        return _Pool(
            self.datasets + other.datasets,
            self.sequences + other.sequences,
            self.holding + other.holding,
            self.unlabelled | other.unlabelled,
        )

    def overlap(self, other: Self) -> float:
        mine, theirs = self.holding > 0, other.holding > 0
        return float((mine & theirs).sum() / max((mine | theirs).sum(), 1))

    def is_silent_on_some_of(self, other: Self) -> bool:
        """Whether ``other`` holds a class that is not labelled here.

        A table has no list of labels, so it is judged by the chance that the sequences which hold the class
        would all be the other's, were they dealt at random. One sequence is too few to judge by.
        """
        only_theirs = (other.holding > 0) & (self.holding == 0)
        held = other.holding[only_theirs]
        # The log of choose(theirs, held) / choose(all, held).
        log_chance = betaln(other.sequences + self.sequences - held + 1, held) - betaln(
            other.sequences - held + 1, held
        )
        can_judge = min(self.sequences, other.sequences) > 1
        return bool(
            self.unlabelled[only_theirs].any() or (can_judge and (log_chance < np.log(_BY_CHANCE)).any())
        )


def group_datasets(
    export: Export, frames: Frames, vocabulary: Vocabulary, candidates: np.ndarray
) -> list[list[str]]:
    """Each dataset joins a larger one that labels the same classes, or else starts a domain.

    A dataset of one sequence cannot be validated alone, so for it any overlap is enough. One without
    candidates always joins.
    """
    names = sorted(frames.table["dataset"].unique())
    if len(names) == 1:
        return [names]
    alone = [_pool(export, name, frames, vocabulary, candidates) for name in names]
    pools: list[_Pool] = []
    for own in sorted(alone, key=lambda each: -each.sequences):
        fitting = [place for place, pool in enumerate(pools) if _may_join(own, pool)]
        if fitting:
            best = fitting[np.argmax([own.overlap(pools[place]) for place in fitting])]
            pools[best] = pools[best].joined(own)
        else:
            pools.append(own)
    return [pool.datasets for pool in pools]


def _may_join(own: _Pool, pool: _Pool) -> bool:
    if not own.holding.any():
        return True
    if own.is_silent_on_some_of(pool) or pool.is_silent_on_some_of(own):
        return False
    return own.sequences < 2 or own.overlap(pool) >= _SAME_DOMAIN_OVERLAP


def _pool(export: Export, name: str, frames: Frames, vocabulary: Vocabulary, candidates: np.ndarray) -> _Pool:
    own = frames.take(frames.of_datasets([name]))
    present = own.counts != 0 if own.truth is None else (own.counts != 0) + (own.truth != 0)
    rows, columns = present.nonzero()
    pairs = np.unique(own.sequence[rows].astype(np.int64) * own.classes + columns)
    holding = np.bincount(pairs % own.classes, minlength=own.classes) * candidates
    unlabelled = np.zeros(own.classes, bool)
    if (spoken := spoken_classes(export, name)) is not None:
        labelled = np.isin(vocabulary.iris, list(set().union(*spoken.values())))
        unlabelled = vocabulary.of_kind("object") & ~labelled
    return _Pool([name], own.sequences, holding, unlabelled)
