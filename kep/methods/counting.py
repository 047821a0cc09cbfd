"""Methods that only count: co-occurrence and association rules."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from kep.apriori import Rules, mine_rules
from kep.frames import Block
from kep.methods.base import Examples
from kep.methods.linear import Linear, allowed_evidence, fit_frequency

_NEVER_CERTAIN = 1e-3
_MAX_RULE_CLASSES = 100


@dataclass(frozen=True)
class Cooccurrence:
    """The mean, over the classes present, of how often a class comes with each."""

    given: np.ndarray
    """(evidence, classes) conditional shares."""
    base_rates: np.ndarray

    def scores(self, block: Block) -> np.ndarray:
        """(frames, classes) log odds of that mean."""
        seen = block.present.sum(axis=1, keepdims=True)
        return _log_odds(np.where(seen > 0, block.present @ self.given / seen.clip(1), self.base_rates))


@dataclass(frozen=True)
class BestRule:
    """The confidence of the best rule that applies; the base rate is the rule with no antecedent."""

    antecedents: np.ndarray
    consequents: np.ndarray
    confidences: np.ndarray
    antecedent_counts: np.ndarray
    base_rates: np.ndarray

    def scores(self, block: Block) -> np.ndarray:
        """(frames, classes) log odds of that confidence."""
        rules = Rules(self.antecedents, self.consequents, self.confidences, self.antecedent_counts)
        return _log_odds(np.maximum(rules.scores(block.present), self.base_rates))


def fit_cooccurrence(examples: Examples) -> Cooccurrence:
    """Count pairs, with one imaginary frame at the base rates."""
    present = examples.block.present.astype(np.float32)
    truth, asked = examples.outcomes
    given = (present.T @ (truth & asked) + examples.base_rates) / (present.T @ asked + 1)
    return Cooccurrence(given.astype(np.float32), examples.base_rates)


def fit_linear_cooccurrence(examples: Examples) -> Linear:
    """Co-occurrence as a linear scorer, which can be blended: its mean is taken over log odds."""
    start, present = fit_frequency(examples), examples.block.present
    truth, asked = examples.outcomes
    # One imaginary sequence at the base rates, since a pair never seen would have no finite log odds.
    rates, imaginary = examples.base_rates, 1 / examples.weight
    given = (present.T @ (truth & asked).astype(np.float32) + imaginary * rates) / (
        present.T @ asked.astype(np.float32) + imaginary
    )
    lift = (
        (logit(given) - logit(rates)) * allowed_evidence([examples]) / max(present.sum(axis=1).mean() - 1, 1)
    )
    return replace(start, presence_weights=lift.astype(np.float32))


def fit_rules(examples: Examples) -> BestRule:
    """Mine rules with Apriori, among the commonest classes: its work grows as their cube."""
    scenes = examples.block.present | examples.outcomes[0]
    scenes[:, np.argsort(-scenes.sum(axis=0), kind="stable")[_MAX_RULE_CLASSES:]] = False
    return BestRule(**vars(mine_rules(scenes)), base_rates=examples.base_rates)


def _log_odds(share: np.ndarray) -> np.ndarray:
    return logit(share * (1 - 2 * _NEVER_CERTAIN) + _NEVER_CERTAIN)
