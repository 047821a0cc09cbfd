"""Why a class is predicted: the evidence that raised it most, with counts from the training frames."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import logit

from kep.frames import Block, spans
from kep.head import Head
from kep.history import alone
from kep.signals import Signals
from kep.tally import Tally

_MIN_EFFECT = 0.05
"""In log odds."""
_COUNT_STEPS = np.array([1, 2, 3, 5, 10, 20, 50, 100, 200, 500])
_CLOCK_WINDOW_MIN = 30


class Reasons:
    """Puts predictions into words. An effect is how far the log odds fall without a piece of evidence."""

    def __init__(self, tally: Tally, labels: np.ndarray) -> None:
        self._tally, self._labels = tally, labels
        # Many frames share a reason, and each count is a pass over the training frames.
        self._company, self._recent = cache(self._say_company), cache(self._say_recent)
        self._weak, self._hour = cache(self._say_weak), cache(self._say_hour)

    def explain(
        self, head: Head, block: Block, signals: Signals, rows: np.ndarray, columns: np.ndarray
    ) -> list[str]:
        """A reason for each cell of ``rows`` and ``columns``."""
        cells = rows, columns

        def log_odds(changed: Signals) -> np.ndarray:
            return logit(head.probabilities(changed)[cells].clip(1e-9, 1 - 1e-9))

        lone = Signals(signals.context, signals.weak, alone(block), np.zeros_like(signals.position))
        blank = replace(lone, weak=np.zeros_like(lone.weak), states=np.zeros_like(lone.states))
        as_lone = log_odds(lone)
        by_history = (log_odds(signals) - as_lone) * signals.seen[cells]
        by_weak = as_lone - log_odds(blank)
        slope = head.lone.weights.get("context", 0.0)
        timeless = head.scorer.scores(replace(block, minute=np.full(len(block), np.nan)))
        by_clock = slope * (signals.context - timeless)[cells]
        company, at_least, by_class = self._strongest_classes(head, block, signals.context, rows, columns)
        company[slope * by_class < _MIN_EFFECT] = -1
        effects = np.column_stack([by_history, by_weak, by_clock, slope * by_class.clip(0).sum(axis=1)])
        texts = []
        for cell, (row, column) in enumerate(zip(rows.tolist(), columns.tolist(), strict=True)):
            said = []
            for kind in np.argsort(-effects[cell])[: np.count_nonzero(effects[cell] >= _MIN_EFFECT)]:
                if kind == 0:
                    said.append(self._recent(column, int(signals.since[row, column])))
                elif kind == 1:
                    said.append(
                        f"a weak detection scored {signals.weak[row, column]:.4g}{self._weak(column)}"
                    )
                elif kind == 2:
                    said.append(self._hour(column, int(block.minute[row] // _CLOCK_WINDOW_MIN)))
                else:
                    named = zip(company[cell].tolist(), at_least[cell].tolist(), strict=True)
                    said.append(self._company(column, tuple(each for each in named if each[0] >= 0)))
            texts.append("; ".join([text for text in said if text][:2]) or self._company(column, None))
        return texts

    def _strongest_classes(
        self, head: Head, block: Block, context: np.ndarray, rows: np.ndarray, columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each cell, the two classes present that raise it most: (cells, 2) columns, counts and effects.

        An effect is against an average frame, so that a class which is always there explains nothing.
        """
        share, usual = self._tally.usual
        classes = len(share)
        shown = np.full((len(rows), 2), -1), np.ones((len(rows), 2), int), np.zeros((len(rows), 2))
        per_cell = max(int(block.present.sum(axis=1).max()), 1)
        for span in spans(len(rows), per_cell):
            frames, frame_of = np.unique(rows[span], return_inverse=True)
            slot, other = np.nonzero(block.present[frames])
            changed = [
                _scores_with(head, block, frames[slot], other, count[other]) for count in (usual, 0 * usual)
            ]
            # Pair each cell with every class of its frame, padding with a last row of no effect.
            starts, sizes = (
                np.searchsorted(slot, frame_of),
                np.bincount(slot, minlength=len(frames))[frame_of],
            )
            pairs = np.where(
                np.arange(per_cell + 1) < sizes[:, None], starts[:, None] + np.arange(per_cell + 1), -1
            )
            at_usual, without = (
                np.r_[each, np.zeros((1, classes))][pairs, columns[span, None]] for each in changed
            )
            evidence = np.r_[other, 0][pairs]
            by_count = context[rows[span], columns[span]][:, None] - at_usual
            by_presence = (1 - share[evidence]) * (at_usual - without)
            effect = np.where(pairs >= 0, by_count + by_presence, 0)
            counts = np.nan_to_num(block.counts[rows[span, None], evidence], nan=1)
            many = (by_count > by_presence) & (counts > usual[evidence])
            steps = np.where(many, _COUNT_STEPS[np.searchsorted(_COUNT_STEPS, counts, "right") - 1], 1)
            best = np.argsort(-effect, axis=1, kind="stable")[:, :2]
            for kept, values in zip(shown, (evidence, steps, effect), strict=True):
                kept[span] = np.take_along_axis(values, best, axis=1)
        return shown

    def _say_company(self, column: int, company: tuple[tuple[int, int], ...] | None) -> str:
        if company is None:
            return self._counted(column, True, "")
        for named in (company[:size] for size in range(len(company), 0, -1)):
            where = np.all([self._tally.counts(other) >= count for other, count in named], axis=0)
            if self._raises(column, where):
                names = [f"at least {n} " * (n > 1) + self._labels[other] for other, n in named]
                return self._counted(column, where, f" with {' and '.join(names)}")
        return ""

    def _say_recent(self, column: int, frames_ago: int) -> str:
        span = f"{frames_ago} frame{'s' * (frames_ago > 1)}"
        counted = self._counted(
            column, self._tally.had_earlier(column, frames_ago), f" that had it {span} before"
        )
        return f"last seen {span} ago" + f", and {counted}" * bool(counted)

    def _say_weak(self, column: int) -> str:
        counted = self._counted(column, self._tally.weak(column), " with one")
        return f", and {counted}" * bool(counted)

    def _say_hour(self, column: int, window: int) -> str:
        where = self._tally.minute // _CLOCK_WINDOW_MIN == window
        start, end = ("{:02}:{:02}".format(*divmod(w * _CLOCK_WINDOW_MIN, 60)) for w in (window, window + 1))
        return self._counted(column, where, f" from {start} to {end}") if self._raises(column, where) else ""

    def _raises(self, column: int, where: np.ndarray) -> bool:
        (there, asked), (all_there, all_asked) = self._tally.share(column, where), self._tally.share(column)
        return there * all_asked > all_there * asked

    def _counted(self, column: int, where: np.ndarray | bool, condition: str) -> str:
        there, asked = self._tally.share(column, where)
        if not asked:
            return ""
        if self._tally.has_truth:
            return f"missed in {there} of {asked} unreported training frames{condition}"
        return f"in {there} of {asked} training frames{condition}"


def _scores_with(
    head: Head, block: Block, rows: np.ndarray, columns: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """(rows, classes) scores of the frames ``rows``, each with the count of one class changed."""
    scores = np.zeros((len(rows), block.counts.shape[1]), np.float32)
    for span in spans(*scores.shape):
        changed = Block(
            *(values[rows[span]] for values in (block.counts, block.scores, block.minute, block.position))
        )
        changed.counts[np.arange(len(changed)), columns[span]] = counts[span]
        scores[span] = head.scorer.scores(changed)
    return scores
