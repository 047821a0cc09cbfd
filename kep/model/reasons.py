"""Why a class is predicted: the evidence that raised it most, with counts from the training frames."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import logit

from kep.data.frames import FrameBatch, spans
from kep.methods.base import Scorer
from kep.model.classifier import Classifier
from kep.model.counts import TrainingCounts
from kep.model.signals import Signals

_MIN_EFFECT = 0.05
"""In log odds. Evidence with a smaller effect is not mentioned."""
_COUNT_STEPS = np.array([1, 2, 3, 5, 10, 20, 50, 100, 200, 500])
"""A reason rounds a count down to one of these, as in "at least 10 Car"."""
_CLOCK_WINDOW_MIN = 30


class Explainer:
    """Writes reasons for predictions, by ablation: an effect is how far the log odds fall without it."""

    def __init__(self, training: TrainingCounts, labels: np.ndarray) -> None:
        self._training, self._labels = training, labels
        # Many frames share a reason, and each count is a pass over the training frames.
        self._cooccurring, self._recent = cache(self._say_cooccurring), cache(self._say_recent)
        self._base_rate = cache(self._counted)
        self._weak, self._hour = cache(self._say_weak), cache(self._say_hour)

    def explain(
        self,
        classifier: Classifier,
        batch: FrameBatch,
        signals: Signals,
        rows: np.ndarray,
        columns: np.ndarray,
    ) -> list[str]:
        """A reason for each cell of ``rows`` and ``columns``."""
        cells = rows, columns

        def log_odds(changed: Signals) -> np.ndarray:
            return logit(classifier.probabilities(changed)[cells].clip(1e-9, 1 - 1e-9))

        lone = Signals.of(signals.context, batch.alone())
        blank = replace(lone, weak=np.zeros_like(lone.weak), states=np.zeros_like(lone.states))
        as_lone = log_odds(lone)
        by_history = (log_odds(signals) - as_lone) * signals.seen[cells]
        by_weak = as_lone - log_odds(blank)
        slope = classifier.lone.weights.get("context", 0.0)
        timeless = classifier.scorer.scores(replace(batch, minute=np.full(len(batch), np.nan)))
        by_clock = slope * (signals.context - timeless)[cells]
        others, at_least, by_class = self._strongest_classes(classifier.scorer, batch, signals.context, cells)
        others[slope * by_class < _MIN_EFFECT] = -1
        effects = np.column_stack([by_history, by_weak, by_clock, slope * by_class.clip(0).sum(axis=1)])
        texts = []
        for cell, (row, column) in enumerate(zip(rows.tolist(), columns.tolist(), strict=True)):
            said = []
            for kind in np.argsort(-effects[cell])[: np.count_nonzero(effects[cell] >= _MIN_EFFECT)]:
                if kind == 0:
                    said.append(self._recent(column, int(signals.since[row, column])))
                elif kind == 1:
                    score = signals.weak[row, column]
                    said.append(f"a weak detection scored {score:.4g}{self._weak(column)}")
                elif kind == 2:
                    said.append(self._hour(column, int(batch.minute[row] // _CLOCK_WINDOW_MIN)))
                else:
                    named = zip(others[cell].tolist(), at_least[cell].tolist(), strict=True)
                    said.append(self._cooccurring(column, tuple(each for each in named if each[0] >= 0)))
            texts.append("; ".join([text for text in said if text][:2]) or self._base_rate(column))
        return texts

    def _strongest_classes(
        self, scorer: Scorer, batch: FrameBatch, context: np.ndarray, cells: tuple[np.ndarray, np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each cell, the two classes present that raise it most: (cells, 2) columns, counts and effects.

        An effect is against an average frame, so that a class which is always there explains nothing.
        """
        rows, columns = cells
        share, usual = self._training.usual
        shown = np.full((len(rows), 2), -1), np.ones((len(rows), 2), int), np.zeros((len(rows), 2))
        per_cell = max(int(batch.present.sum(axis=1).max()), 1)
        for span in spans(len(rows), per_cell):
            frames, frame_of = np.unique(rows[span], return_inverse=True)
            slot, other = np.nonzero(batch.present[frames])
            # `pairs` gives each cell the indices in `other` of its frame's classes, padded with -1.
            places, sizes = np.arange(per_cell + 1), np.bincount(slot, minlength=len(frames))[frame_of]
            pairs = np.where(places < sizes[:, None], np.searchsorted(slot, frame_of)[:, None] + places, -1)
            at_usual, without = (
                _scores_with(scorer, batch, frames[slot], other, count[other])[pairs, columns[span, None]]
                for count in (usual, 0 * usual)
            )
            evidence = np.r_[other, 0][pairs]
            by_count = context[rows[span], columns[span]][:, None] - at_usual
            by_presence = (1 - share[evidence]) * (at_usual - without)
            effect = np.where(pairs >= 0, by_count + by_presence, 0)
            counts = np.nan_to_num(batch.counts[rows[span, None], evidence], nan=1)
            many = (by_count > by_presence) & (counts > usual[evidence])
            steps = np.where(many, _COUNT_STEPS[np.searchsorted(_COUNT_STEPS, counts, "right") - 1], 1)
            best = np.argsort(-effect, axis=1, kind="stable")[:, :2]
            for kept, values in zip(shown, (evidence, steps, effect), strict=True):
                kept[span] = np.take_along_axis(values, best, axis=1)
        return shown

    def _say_cooccurring(self, column: int, others: tuple[tuple[int, int], ...]) -> str:
        """Name both ``others`` (column, least count), else the first, if the training counts bear it out."""
        for named in (others[:size] for size in range(len(others), 0, -1)):
            where = np.all([self._training.counts(other) >= count for other, count in named], axis=0)
            if self._raises(column, where):
                names = [f"at least {n} " * (n > 1) + self._labels[other] for other, n in named]
                return self._counted(column, where, f" with {' and '.join(names)}")
        return ""

    def _say_recent(self, column: int, frames_ago: int) -> str:
        span = f"{frames_ago} frame{'s' * (frames_ago > 1)}"
        where = self._training.had_earlier(column, frames_ago)
        counted = self._counted(column, where, f" that had it {span} before")
        return f"last seen {span} ago" + f", and {counted}" * bool(counted)

    def _say_weak(self, column: int) -> str:
        counted = self._counted(column, self._training.weak(column), " with one")
        return f", and {counted}" * bool(counted)

    def _say_hour(self, column: int, window: int) -> str:
        where = self._training.minute // _CLOCK_WINDOW_MIN == window
        start, end = ("{:02}:{:02}".format(*divmod(w * _CLOCK_WINDOW_MIN, 60)) for w in (window, window + 1))
        return self._counted(column, where, f" from {start} to {end}") if self._raises(column, where) else ""

    def _raises(self, column: int, where: np.ndarray) -> bool:
        """Whether the class is commoner in the training frames ``where`` than in all."""
        there, asked = self._training.share(column, where)
        all_there, all_asked = self._training.share(column)
        return there * all_asked > all_there * asked

    def _counted(self, column: int, where: np.ndarray | bool = True, condition: str = "") -> str:
        """Say how often the class is in the training frames ``where``, which ``condition`` describes."""
        there, asked = self._training.share(column, where)
        if not asked:
            return ""
        if self._training.has_truth:
            return f"missed in {there} of {asked} unreported training frames{condition}"
        return f"in {there} of {asked} training frames{condition}"


def _scores_with(
    scorer: Scorer, batch: FrameBatch, rows: np.ndarray, columns: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """(rows + 1, classes) scores of the frames ``rows``, each with the count of one class changed.

    The last row is zero, for padding to point at.
    """
    scores = np.zeros((len(rows) + 1, batch.counts.shape[1]), np.float32)
    for span in spans(len(rows), scores.shape[1]):
        own = rows[span]
        changed = FrameBatch(batch.counts[own], batch.scores[own], batch.minute[own], batch.position[own])
        changed.counts[np.arange(len(own)), columns[span]] = counts[span]
        scores[span] = scorer.scores(changed)
    return scores
