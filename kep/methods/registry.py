"""Every method by name."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from embeddings.settings import OWN_MODELS
from kep.methods.base import Examples, Scorer
from kep.methods.counting import BestRule, Cooccurrence, fit_cooccurrence, fit_linear_cooccurrence, fit_rules
from kep.methods.folded import FoldedIn, fit_folded
from kep.methods.linear import Linear, Prior, fit_frequency, fit_linear
from scenedata.errors import unknown

Fitter = Callable[[Examples, Sequence[Examples]], Scorer]
"""Learns from one domain, and may borrow from the others."""

BASELINES = ("frequency", "cooccurrence", "logistic", "rules", "decay")
METHODS = ("best", *BASELINES, *OWN_MODELS)
SCORERS: dict[str, type] = {each.__name__: each for each in (Linear, Cooccurrence, BestRule, FoldedIn)}

_USUAL = Prior(presence=0.02, counts=0.1, shared=2.0, mutual=0.5)
_WITH_CLOCK = Prior(presence=0.02, counts=0.1, clock=0.4, shared=2.0, mutual=0.5)
_LOOSE = Prior(presence=1.0, counts=0.5)


def _alone(fit: Callable[..., Scorer], *settings: object) -> Fitter:
    return lambda examples, others: fit(examples, *settings)


FITTERS: dict[str, list[Fitter]] = {
    "frequency": [_alone(fit_frequency)],
    "cooccurrence": [_alone(fit_cooccurrence)],
    "logistic": [_alone(fit_linear, Prior(presence=variance)) for variance in (0.03, 0.3, 3.0)],
    "rules": [_alone(fit_rules)],
    "decay": [_alone(fit_frequency)],
} | {model: [_alone(fit_folded, model)] for model in OWN_MODELS}
"""Where a method has several settings, validation chooses one."""


class Part(NamedTuple):
    """A linear scorer that ``best`` blends."""

    fit: Fitter
    cautious: float = 0.0
    """Its weight while validation shows no clear gain."""
    expected: float = 0.0
    """The weight toward which its fitted weight is pulled."""


def blended_parts(*, has_clock: bool, has_others: bool) -> list[Part]:
    """The parts of ``best``, the base rates first."""
    parts = [
        Part(_alone(fit_frequency), cautious=1.0, expected=1.0),
        Part(_alone(fit_linear_cooccurrence), cautious=0.6),
        Part(_alone(fit_linear, _WITH_CLOCK if has_clock else _USUAL), expected=0.9),
        Part(_alone(fit_linear, _LOOSE)),
    ]
    if has_clock:
        parts.append(Part(_alone(fit_linear, _USUAL)))
    if has_others:
        parts.append(Part(lambda examples, others: fit_linear(examples, _USUAL, others)))
    return parts


def check_method(name: str) -> str:
    """The method's name in lower case, or an error."""
    if name.lower() not in METHODS:
        raise unknown("method", name, METHODS)
    return name.lower()
