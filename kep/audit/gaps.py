"""Findings of the kind ``gap``: a class that drops out of a sequence and returns.

No dataset says which of its gaps are faults. So synthetic gaps are cut into the runs of other sequences,
and a logistic regression learns to tell those from the gaps that the sequences already have.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from kep.audit.frame_runs import FINDING, frame_count
from kep.data.frames import Frames
from kep.model.fitting import LONGEST_MISS
from kep.model.layers import fit_logistic

FAULT_RATE = 0.005
"""The share of a class's frames at which a faulty gap is assumed to start."""
_CUTS = 4000
_LONGEST_FLANK = 30
# The prior weights of the features: a faulty gap is short, lies between long runs, and has one track on
# both sides. "fewest" and "change" compare the class's counts just before and after it.
_PRIOR = {"length": -1.0, "same_track": 2.0, "flank": 0.5, "fewest": 0.5, "change": -0.5}


@dataclass(frozen=True)
class _GapFeatures:
    """Computes the features of gaps, real or synthetic."""

    frames: Frames
    tracks: sparse.csr_array
    """(frames, tracks) where each track is seen. A track with two classes counts as two."""
    track_column: np.ndarray
    """(tracks,) each one's class."""

    def shared_tracks(self, gaps: pd.DataFrame) -> np.ndarray:
        """(gaps,) how many tracks of the class are seen both just before and just after each."""
        both = (self.tracks[gaps["first"].to_numpy() - 1] * self.tracks[gaps["last"].to_numpy() + 1]).tocoo()
        own = self.track_column[both.col] == gaps["column"].to_numpy()[both.row]
        return np.bincount(both.row[own], minlength=len(gaps))

    def features(self, gaps: pd.DataFrame) -> np.ndarray:
        """(gaps, features), in the order of ``_PRIOR``."""
        rows = gaps["first"].to_numpy() - 1, gaps["last"].to_numpy() + 1
        before, after = (np.log(self.frames.counts[row, gaps["column"].to_numpy()]) for row in rows)
        found = {
            "length": np.log(gaps["last"] - gaps["first"] + 1),
            "same_track": self.shared_tracks(gaps) > 0,
            "flank": np.log(gaps[["before", "after"]].clip(upper=_LONGEST_FLANK)).mean(axis=1),
            "fewest": np.minimum(before, after),
            "change": np.abs(before - after),
        }
        return np.column_stack([found[name] for name in _PRIOR]).astype(float)


def gap_findings(
    frames: Frames, runs: pd.DataFrame, sightings: pd.DataFrame, fold: np.ndarray, seed: int
) -> pd.DataFrame:
    """Score each gap among ``runs`` by a regression on the other folds.

    The columns ``before`` and ``after`` of ``runs`` are the lengths of the neighbouring runs.
    """
    gaps = runs[is_gap(runs)].reset_index(drop=True)
    if gaps.empty:
        return gaps.reindex(columns=FINDING)
    pairs, pair_of = np.unique(sightings["track"] * frames.classes + sightings["column"], return_inverse=True)
    tracks = sparse.csr_array((np.ones(len(pair_of)), (sightings["row"], pair_of)), (len(frames), len(pairs)))
    extractor = _GapFeatures(frames, tracks, pairs % frames.classes)
    features, gap_fold = extractor.features(gaps), fold[gaps["first"]]
    log_odds, prior = np.zeros(len(gaps)), np.array(list(_PRIOR.values()))
    regression = partial(fit_logistic, penalty=1.0, prior=prior, standardise=False)
    for each in np.unique(gap_fold):
        held_out = gap_fold == each
        cuts = _synthetic_gaps(runs[runs["present"] & (fold[runs["first"]] != each)], seed)
        examples = np.r_[features[~held_out], extractor.features(cuts)] if len(cuts) else features[:0]
        truth = np.arange(len(examples)) >= len(examples) - len(cuts)
        weight = np.r_[np.ones((~truth).sum()), cuts["weight"]]
        classes = np.r_[gaps["column"][~held_out], cuts["column"]][: len(examples)].astype(np.int64)
        weights, bias = regression(examples, truth, weight, groups=classes, group_count=frames.classes)
        log_odds[held_out] = features[held_out] @ weights + bias[gaps["column"][held_out]]
    reasons = [
        f"absent for {frame_count(gap.last - gap.first + 1)}, between runs of {gap.before} and {gap.after}"
        + f"; {shared} of its tracks continue{'s' * (shared == 1)} across the gap" * (shared > 0)
        for gap, shared in zip(gaps.itertuples(), extractor.shared_tracks(gaps).tolist(), strict=True)
    ]
    return gaps.assign(kind="gap", log_odds=log_odds, reason=reasons)[FINDING]


def is_gap(runs: pd.DataFrame) -> pd.Series:
    """Which runs are short absences inside a sequence."""
    return ~runs["present"] & ~runs["opens"] & ~runs["closes"] & (runs["last"] - runs["first"] < LONGEST_MISS)


def _synthetic_gaps(runs: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Random gaps inside runs of presence, weighted to stand for the faults that are assumed."""
    random = np.random.default_rng(seed)
    lengths = (runs["last"] - runs["first"] + 1).to_numpy()
    cell = random.integers(max(lengths.sum(), 1), size=_CUTS if len(runs) else 0)
    run = np.searchsorted(lengths.cumsum(), cell, "right")
    before = cell - (lengths.cumsum() - lengths)[run]
    chances = 1 / np.arange(1, LONGEST_MISS + 1) ** 2
    length = 1 + random.choice(LONGEST_MISS, len(cell), p=chances / chances.sum())
    first = runs["first"].to_numpy()[run] + before
    cuts = pd.DataFrame({"column": runs["column"].to_numpy()[run], "first": first, "before": before})
    cuts = cuts.assign(last=first + length - 1, after=lengths[run] - before - length)
    cuts["weight"] = FAULT_RATE * lengths.sum() / _CUTS
    return cuts[(cuts["before"] > 0) & (cuts["after"] > 0)]
