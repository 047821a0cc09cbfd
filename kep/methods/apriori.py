"""Association rules between classes, mined with Apriori (section 5.2 of the driving paper)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

_BATCH_CELLS = 2**22


@dataclass(frozen=True)
class Rules:
    """r rules of the form "a scene with all the antecedents holds the consequent", sorted by consequent."""

    antecedents: np.ndarray
    """(r, classes) bool."""
    consequents: np.ndarray
    """(r,) class numbers."""
    confidences: np.ndarray
    """(r,) the share of the scenes with the antecedents that hold the consequent."""

    def best_confidences(self, observed: np.ndarray) -> np.ndarray:
        """For (n, classes) bool scenes, the best confidence of a rule that gives each class, or 0."""
        scores = np.zeros(observed.shape, np.float32)
        if not len(self.consequents):
            return scores
        classes, starts = np.unique(self.consequents, return_index=True)
        # Few classes occur in rules, so scenes with the same pattern of those classes are scored once.
        used = np.flatnonzero(self.antecedents.any(axis=0))
        packed = np.ascontiguousarray(np.packbits(observed[:, used], axis=1))
        _, firsts, pattern_of = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], True, True)
        absent = (~observed[np.ix_(firsts, used)]).astype(np.float32)
        needs = self.antecedents[:, used].T.astype(np.float32)
        confidences = self.confidences.astype(np.float32)
        best = np.zeros((len(absent), len(classes)), np.float32)
        size = max(_BATCH_CELLS // len(self.consequents), 1)
        for start in range(0, len(absent), size):
            applies = absent[start : start + size] @ needs == 0
            best[start : start + size] = np.maximum.reduceat(applies * confidences, starts, axis=1)
        scores[:, classes] = best[pattern_of]
        return scores


def mine_rules(scenes: np.ndarray, min_support: float = 0.01, max_antecedents: int = 2) -> Rules:
    """Find each rule with one consequent whose classes share ``min_support`` of (n, classes) bool scenes."""
    from mlxtend.frequent_patterns import apriori

    found = apriori(pd.DataFrame(scenes), min_support, max_len=max_antecedents + 1, low_memory=True)
    supports = dict(zip(found["itemsets"], found["support"], strict=True))
    rules = sorted(
        (int(consequent), sorted(itemset - {consequent}), support, supports[itemset - {consequent}])
        for itemset, support in supports.items()
        if len(itemset) > 1
        for consequent in itemset
    )
    antecedents = np.zeros((len(rules), scenes.shape[1]), bool)
    for row, (_, classes, _, _) in zip(antecedents, rules, strict=True):
        row[classes] = True
    together, alone = np.array([rule[2:] for rule in rules]).reshape(-1, 2).T
    consequents = np.array([rule[0] for rule in rules], np.int64)
    return Rules(antecedents, consequents, together / alone)
