"""Fit a head. Every choice and calibration is made on inner folds of the frames given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
from scipy.special import expit, ndtri, stdtr

from kep.corpus import Corpus, sequence_folds
from kep.head import Head, hidden_scores
from kep.history import alone, recall
from kep.layers import Layer, fit_logistic
from kep.methods.base import Examples, Scorer
from kep.methods.linear import Linear, blend
from kep.methods.registry import FITTERS, Fitter, Part, blended_parts
from kep.signals import Signals
from learning.calibration import log_losses
from learning.intervals import group_sums

INNER_FOLDS = 5
LONGEST_MISS = 32
"""In frames. Without truth, a miss that lasts k frames is taken to be 1/k**2 as likely as one of 1."""

_VALIDATION_CELLS = 120_000
_TRUTH_VALIDATION_CELLS = 1_000_000
_MIN_VALIDATION_ROWS = 500
_MANY_CLASSES = 200
_BLEND_PENALTY = 8.0
_LAYER_PENALTY = 1.0
_MIN_SLOPE = 0.01
_AFTER_HIDING = (
    *("context", "context_if_unseen", "long_unseen", "once_unseen", "seen", "just_seen", "recency"),
    *("presence", "share", "calm", "last_size", "recent_size"),
)
_DOUBTFUL, _CLEARLY_BETTER = 2.0, 3.3
"""As :meth:`Validation.certainty` measures a gain."""
# A detector's misses come in a few long runs, so a fit to them is unsteady. These stand until a fit is
# clearly better. Alone, a miss has the odds of its weak score. With history, it has the geometric mean
# of the class's latest scores and its recent log count.
_LONE_MISS = {"log_weak": 1.0}
_MISS = {"log_fresh": 0.5, "log_size": 0.5}
_FAR_OFF = (1.0, 2.0)
"""In log odds: a default that is off by less is left alone, and one that is off by more is fully shifted."""
_MORE_FOR_LONE = ("context", "weak")
_MORE_FOR_MISS = ("context", "weak", "decay", "presence", "share", "just_seen", "calm")


@dataclass(frozen=True)
class Validation:
    """A sample of one domain's frames, scored by models that did not see their sequences."""

    corpus: Corpus
    domain: list[str]
    seed: int

    @cached_property
    def own(self) -> Corpus:
        """The domain's frames."""
        return self.corpus.own(self.domain)

    @cached_property
    def rows(self) -> np.ndarray:
        """The frames sampled."""
        frames = self.own.frames
        cells = _VALIDATION_CELLS if frames.truth is None else _TRUTH_VALIDATION_CELLS
        return frames.thinned(max(cells // frames.classes, _MIN_VALIDATION_ROWS))

    @cached_property
    def fold(self) -> np.ndarray:
        """(frames,) inner folds."""
        frames = self.own.frames
        return sequence_folds(frames, INNER_FOLDS if frames.classes < _MANY_CLASSES else 3, self.seed)

    @cached_property
    def outcomes(self) -> tuple[np.ndarray, np.ndarray]:
        """What is true, and which cells are examples: (rows, classes) twice."""
        truth, asked = self.own.frames.outcomes(self.rows)
        return truth, asked & self.own.candidates & self.own.frames.occurring()

    def fit(self, fitters: Sequence[Fitter], held_out: np.ndarray | None = None) -> list[Scorer]:
        """Fit each on all sequences but ``held_out``; on all, if those are all that the domain has."""
        corpus = self.corpus
        if held_out is not None and not np.isin(self.own.frames.sequence, held_out).all():
            corpus = corpus.take(~np.isin(corpus.frames.sequence, held_out))
        examples = Examples(corpus.own(self.domain), self.seed)
        others = [Examples(corpus.own(domain)) for domain in corpus.domains if domain != self.domain]
        return [fit(examples, [each for each in others if len(each.corpus.frames)]) for fit in fitters]

    def scores(self, fitters: Sequence[Fitter]) -> np.ndarray:
        """(fitters, rows, classes) out-of-fold scores, none of which saw its own class."""
        frames = self.own.frames
        scores = np.zeros((len(fitters), len(self.rows), frames.classes))
        for fold in np.unique(self.fold[self.rows]):
            within = self.fold[self.rows] == fold
            rows = self.rows[within]
            for found, scorer in zip(
                scores, self.fit(fitters, frames.sequence[self.fold == fold]), strict=True
            ):
                # A linear scorer has no weight from a class to itself, so there is nothing to hide.
                as_seen = frames.truth is not None or isinstance(scorer, Linear)
                found[within] = (
                    scorer.scores(frames.block(rows)) if as_seen else hidden_scores(scorer, frames, rows)
                )
        return scores

    def certainty(
        self, chances: np.ndarray, rivals: np.ndarray, rows: np.ndarray | slice = slice(None)
    ) -> float:
        """How surely ``chances`` beat ``rivals`` in log loss: a t-test over sequences, as a z-score."""
        truth, asked = self.outcomes
        gains = ((log_losses(rivals, truth) - log_losses(chances, truth)) * asked).sum(axis=1)
        by_sequence = group_sums(gains[rows], self.own.frames.sequence[self.rows][rows])
        if len(by_sequence) < 2:
            return 0.0
        t = by_sequence.mean() * len(by_sequence) ** 0.5 / (by_sequence.std(ddof=1) + 1e-9)
        return float(ndtri(stdtr(len(by_sequence) - 1, t)))

    def lone(self, context: np.ndarray) -> Signals:
        """The signals of the sample, each frame standing alone."""
        block = self.own.frames.block(self.rows)
        weak = block.scores * ~block.present
        return Signals(context, weak, alone(replace(block, scores=weak)), np.zeros(len(block), np.int64))

    def with_history(self, context: np.ndarray) -> tuple[Signals, np.ndarray]:
        """The signals of the sample after its earlier frames, and (rows,) weights.

        Without truth, each class is hidden for a random number of frames, as a miss would hide it.
        """
        frames, hidden_for = self.own.frames, np.zeros(len(self.rows), np.int64)
        weight = np.ones(len(self.rows))
        if frames.truth is None:
            # Long misses are drawn too often and weighted down, so that there are enough to learn from.
            hidden_for = (
                (LONGEST_MISS + 1) ** np.random.default_rng(self.seed).random(len(self.rows))
            ).astype(int)
            weight = 1 / hidden_for**2 / np.log1p(1 / hidden_for)
        position = frames.position[self.rows]
        signals = Signals(context, self.lone(context).weak, recall(frames, self.rows, hidden_for), position)
        return signals, weight * (position > 0)


def fit_head(corpus: Corpus, domain: list[str], method: str, seed: int = 0) -> Head:
    """Fit ``method`` for one of the corpus's domains."""
    validation = Validation(corpus, domain, seed)
    if method == "best":
        return _fit_best(validation)
    if method == "decay":
        return _fit_decay(validation)
    scores = validation.scores(FITTERS[method])
    truth, asked = validation.outcomes
    signals = [validation.lone(each) for each in scores]
    layers = [_fit_layer(validation, each, ("context",), floor=_MIN_SLOPE) for each in signals]
    losses = [
        log_losses(expit(a.logits(b)), truth)[asked].sum() for a, b in zip(layers, signals, strict=True)
    ]
    chosen = int(np.argmin(losses))
    return Head(validation.fit([FITTERS[method][chosen]])[0], layers[chosen])


def fit_blend(validation: Validation, parts: Sequence[Part]) -> tuple[np.ndarray, float, np.ndarray]:
    """Weigh the base rates, which are the first part, and each other part's departure from them.

    Returns the parts' weights, the bias, and the blend's out-of-fold log odds. The fitted blend
    replaces the cautious one only as far as its gain stands out from the noise between sequences.
    """
    scores = validation.scores([part.fit for part in parts])
    scores[1:] -= scores[0]
    truth, asked = validation.outcomes
    weight = min(validation.own.frames.sequences / len(validation.rows), 1)

    def calibrated(examples: np.ndarray, prior: np.ndarray) -> np.ndarray:
        found = fit_logistic(
            examples[:, asked].T,
            truth[asked],
            weight,
            penalty=_BLEND_PENALTY,
            prior=prior,
            floor=0.0,
            standardise=False,
        )
        return np.concatenate(found)

    def logits(weights: np.ndarray) -> np.ndarray:
        return np.tensordot(weights[:-1], scores, 1) + weights[-1]

    cautious = np.array([part.cautious for part in parts])
    slope, bias = calibrated(np.tensordot(cautious, scores, 1)[None], np.ones(1))
    cautious = np.r_[max(slope, _MIN_SLOPE) * cautious, bias]
    fitted = calibrated(scores, np.array([part.expected for part in parts]))
    certainty = validation.certainty(expit(logits(fitted)), expit(logits(cautious)))
    weights = cautious + np.interp(certainty, (_DOUBTFUL, _CLEARLY_BETTER), (0, 1)) * (fitted - cautious)
    return np.r_[weights[0] - weights[1:-1].sum(), weights[1:-1]], float(weights[-1]), logits(weights)


def _fit_best(validation: Validation) -> Head:
    frames = validation.own.frames
    parts = blended_parts(
        has_clock=not np.isnan(frames.minute).all(), has_others=len(validation.corpus.domains) > 1
    )
    weights, bias, context = fit_blend(validation, parts)
    used = np.flatnonzero(weights)
    scorer = blend(cast(list[Linear], validation.fit([parts[i].fit for i in used])), weights[used], bias)
    history, weight = validation.with_history(context)
    if frames.truth is None:
        layer = _fit_layer(validation, history, _AFTER_HIDING, weight) if weight.any() else None
        return Head(scorer, Layer({"context": 1.0}, [0.0] * frames.classes), layer, trusts_weak=True)
    lone = _miss_layer(validation, validation.lone(context), np.ones_like(weight), _LONE_MISS, _MORE_FOR_LONE)
    return Head(scorer, lone, _miss_layer(validation, history, weight, _MISS, _MORE_FOR_MISS))


def _miss_layer(
    validation: Validation,
    signals: Signals,
    weight: np.ndarray,
    default: dict[str, float],
    more: Sequence[str],
) -> Layer:
    """The default, unless a refit, or a fit with more signals, is clearly better on held-out sequences."""
    fold, used = validation.fold[validation.rows], weight > 0
    standing = _levelled(validation, signals, used, default)

    def fitted(names: Sequence[str], rows: np.ndarray) -> Layer:
        return _fit_layer(
            validation, signals, names, weight * rows, floor=0.0, by_class=len(names) > len(default)
        )

    chosen, to_beat = None, expit(standing.logits(signals))
    for names in (list(default), [*default, *more]):
        held_out = np.zeros_like(to_beat)
        for each in np.unique(fold):
            held_out[fold == each] = expit(fitted(names, fold != each).logits(signals.take(fold == each)))
        if validation.certainty(held_out, to_beat, used) > _CLEARLY_BETTER:
            chosen, to_beat = names, held_out
    return fitted(chosen, used) if chosen else standing


def _levelled(validation: Validation, signals: Signals, used: np.ndarray, default: dict[str, float]) -> Layer:
    """The default, shifted if it expects far more or far fewer misses than this detector has."""
    truth, asked = validation.outcomes
    asked = asked & used[:, None]
    logits = Layer(default, [0.0] * truth.shape[1]).logits(signals)[asked]
    shifts = np.linspace(-10, 10, 41)
    expected = [expit(logits + shift).sum() + expit(shift) for shift in shifts]
    shift = np.interp(truth[asked].sum() + 0.5, expected, shifts)
    return Layer(default, [float(shift * np.interp(abs(shift), _FAR_OFF, (0, 1)))] * truth.shape[1])


def _fit_decay(validation: Validation) -> Head:
    nothing = np.zeros(validation.outcomes[0].shape)
    history, weight = validation.with_history(nothing)
    lone = _fit_layer(validation, validation.lone(nothing), ("decay",), floor=_MIN_SLOPE)
    layer = _fit_layer(validation, history, ("decay",), weight, floor=_MIN_SLOPE) if weight.any() else None
    return Head(validation.fit(FITTERS["decay"])[0], lone, layer)


def _fit_layer(
    validation: Validation,
    signals: Signals,
    names: Sequence[str],
    weight: np.ndarray | None = None,
    *,
    floor: float | None = None,
    by_class: bool = False,
) -> Layer:
    truth, asked = validation.outcomes
    weight = np.ones(len(truth)) if weight is None else weight
    cells = np.nonzero(asked & (weight > 0)[:, None])
    weights, bias = fit_logistic(
        np.column_stack([signals[name][cells] for name in names]).astype(float),
        truth[cells],
        weight[cells[0]],
        penalty=_LAYER_PENALTY,
        floor=floor,
        groups=cells[1] if by_class else None,
        group_count=truth.shape[1],
    )
    return Layer(dict(zip(names, weights.tolist(), strict=True)), bias.tolist())
