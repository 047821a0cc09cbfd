"""Fit a head. Every choice and calibration is made on inner folds of the frames given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from kep.corpus import Corpus, sequence_folds
from kep.head import Head, hidden_scores
from kep.history import alone, recall
from kep.layers import Layer, fit_logistic
from kep.methods.base import Examples, Scorer
from kep.methods.linear import Linear, blend
from kep.methods.registry import FITTERS, Fitter, blended_fitters
from kep.signals import Signals
from learning.calibration import log_losses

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
_LONE_MISS = ("context", "weak", "any_weak")
_MISS = ("presence", "log_decay", "size", "calm")
_MISS_CHOICES = (_MISS, (*_MISS, "context"), (*_MISS, "context", "weak", "decay"))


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


def fit_blend(
    validation: Validation, parts: Sequence[tuple[Fitter, float]]
) -> tuple[np.ndarray, float, np.ndarray]:
    """Weigh the base rates and each part's departure from them.

    Returns the weights of the base rates and the parts, the bias, and the blend's out-of-fold log odds.
    With few sequences the weights stay near their defaults.
    """
    scores = validation.scores([*FITTERS["frequency"], *(fit for fit, _ in parts)])
    scores[1:] -= scores[0]
    truth, asked = validation.outcomes
    weights, bias = fit_logistic(
        scores[:, asked].T,
        truth[asked],
        min(validation.own.frames.sequences / len(validation.rows), 1),
        penalty=_BLEND_PENALTY,
        prior=np.array([1.0, *(weight for _, weight in parts)]),
        floor=0.0,
        standardise=False,
    )
    blended = np.tensordot(weights, scores, 1) + bias[0]
    return np.r_[weights[0] - weights[1:].sum(), weights[1:]], float(bias[0]), blended


def _fit_best(validation: Validation) -> Head:
    frames = validation.own.frames
    parts = blended_fitters(
        has_clock=not np.isnan(frames.minute).all(), has_others=len(validation.corpus.domains) > 1
    )
    weights, bias, context = fit_blend(validation, parts)
    used = np.r_[0, np.flatnonzero(weights[1:]) + 1]
    fitters = [*FITTERS["frequency"], *(fit for fit, _ in parts)]
    fitted = [each for each in validation.fit([fitters[i] for i in used]) if isinstance(each, Linear)]
    scorer = blend(fitted, weights[used], bias)
    history, weight = validation.with_history(context)
    if frames.truth is None:
        layer = _fit_layer(validation, history, _AFTER_HIDING, weight) if weight.any() else None
        return Head(scorer, Layer({"context": 1.0}, [0.0] * frames.classes), layer, trusts_weak=True)
    lone = _fit_layer(validation, validation.lone(context), _LONE_MISS, floor=0.0, by_class=True)
    return Head(scorer, lone, _choose_miss_layer(validation, history, weight) if weight.any() else None)


def _choose_miss_layer(validation: Validation, signals: Signals, weight: np.ndarray) -> Layer:
    """Misses are few, so every weight keeps its natural sign, and a signal must earn its place."""
    truth, asked = validation.outcomes
    fold = validation.fold[validation.rows]

    def fitted(names: Sequence[str], rows: np.ndarray | bool = True) -> Layer:
        return _fit_layer(validation, signals, names, weight * rows, floor=0.0, by_class=True)

    def held_out_loss(names: Sequence[str]) -> float:
        return sum(
            log_losses(expit(fitted(names, fold != each).logits(signals)), truth)[
                asked & ((fold == each) & (weight > 0))[:, None]
            ].sum()
            for each in np.unique(fold)
        )

    return fitted(min(_MISS_CHOICES, key=held_out_loss))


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
