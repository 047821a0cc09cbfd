"""Recall (R@K) and mean recall over predicates (mR@K), under the three rules that papers count hits by.

``paper`` counts a triplet as recalled when a top candidate has its three *labels*; ``strict`` also wants
its two instances. ``vlsat`` counts related *pairs*, each recalled by any one of its predicates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from scenedata.errors import UserError
from scenedata.indoor import PREDICATES
from scenegraph.data.model_output import ModelOutput
from scenegraph.data.scenes import Scenes
from scenegraph.settings import RecallRule, check_choice

KS = (20, 50, 100)
EVERY_PREDICATE = np.ones(len(PREDICATES), bool)


@dataclass(frozen=True)
class Recall:
    """Recalls between 0 and 1; the last axis of each array is K."""

    rule: RecallRule
    by_scene: np.ndarray
    """(scenes, K); NaN for a scene without triplets."""
    hits: np.ndarray
    """(scenes, predicates, K): the triplets that were recalled."""
    totals: np.ndarray
    """(scenes, predicates, 1): the annotated triplets."""

    def weighted(self, weights: np.ndarray | float = 1.0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """R@K, mR@K and each predicate's recall, if each scene counted ``weights`` (scenes,) times."""
        weights = np.broadcast_to(weights, len(self.by_scene))
        hits, totals = self.hits, self.totals
        if self.rule == "vlsat":  # by sub-scene first, then over the predicates that occur
            hits, totals = hits / np.maximum(totals, 1), totals > 0
        with np.errstate(invalid="ignore"):
            by_predicate = np.tensordot(weights, hits, 1) / np.tensordot(weights, totals, 1)
            counted = np.isfinite(by_predicate).sum(axis=0) if self.rule == "vlsat" else len(by_predicate)
            recall = weights @ np.nan_to_num(self.by_scene) / (weights @ np.isfinite(self.by_scene))
            return recall, np.nansum(by_predicate, axis=0) / counted, by_predicate

    @property
    def recall(self) -> np.ndarray:
        """R@K: the mean over the sub-scenes that have a triplet."""
        return self.weighted()[0]

    @property
    def mean_recall(self) -> np.ndarray:
        """mR@K: the mean of the predicates' recalls."""
        return self.weighted()[1]

    @property
    def by_predicate(self) -> np.ndarray:
        """(predicates, K); NaN for a predicate without triplets."""
        return self.weighted()[2]


def score(
    scenes: Scenes,
    predicted: ModelOutput,
    rule: RecallRule = "paper",
    *,
    constrained: bool = True,
    ks: Sequence[int] = KS,
    among: np.ndarray = EVERY_PREDICATE,
) -> Recall:
    """Score ``predicted``. Under the graph constraint each ordered pair offers only its best candidate.

    Equal scores keep the order of the pairs, which is that of their instance ids. Predicates outside
    ``among`` (26,) are neither truth nor candidates.
    """
    check_choice("rule", rule, RecallRule)
    truth = scenes.truth[:, among]
    if not truth.any():
        raise UserError("These sub-scenes have no triplets to score against.")
    if predicted.objects is None:
        true_class = scenes.class_indices(list(scenes.classes))
        class_order, class_score = true_class[:, None], np.ones((len(true_class), 1))
    else:
        true_class = scenes.class_indices(list(predicted.classes))
        other_labels = rule == "vlsat" and not constrained
        class_order, class_score = _best(predicted.objects, max(ks) if other_labels else 1)
    predicate_order, predicate_score = _best(predicted.scores[:, among], 1 if constrained else among.sum())
    subject_rank, predicate_rank, object_rank = _ranks(
        class_order.shape[1], predicate_order.shape[1], max(ks)
    )

    hits = np.zeros((len(scenes), among.sum(), len(ks)))
    totals = np.zeros((len(scenes), among.sum(), 1))
    by_scene = np.full((len(scenes), len(ks)), np.nan)
    for scene, rows in enumerate(map(slice, scenes.pair_starts[:-1], scenes.pair_starts[1:])):
        pair, predicate = np.nonzero(truth[rows])
        if not len(pair):
            continue
        subject, target = scenes.pairs[rows].T
        scores = class_score[subject][:, subject_rank] * class_score[target][:, object_rank]
        scores *= predicate_score[rows][:, predicate_rank]
        top_pair, rank = np.divmod(np.argsort(-scores.ravel(), kind="stable")[: max(ks)], scores.shape[1])
        top_predicate = predicate_order[rows][top_pair, predicate_rank[rank]]
        # match is (true triplets, top candidates).
        match = true_class[subject[pair], None] == class_order[subject[top_pair], subject_rank[rank]]
        match &= true_class[target[pair], None] == class_order[target[top_pair], object_rank[rank]]
        match &= (
            truth[rows][top_pair, top_predicate] if rule == "vlsat" else predicate[:, None] == top_predicate
        )
        if rule != "paper":
            match &= pair[:, None] == top_pair
        found = np.column_stack([match[:, :k].any(axis=1) for k in ks])
        counted = np.unique(pair, return_index=True)[1] if rule == "vlsat" else slice(None)
        by_scene[scene] = found[counted].mean(axis=0)
        np.add.at(hits[scene], predicate, found)
        np.add.at(totals[scene], predicate, 1)
    return Recall(rule, by_scene, hits, totals)


def _best(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns and the values of each row's ``count`` highest scores."""
    order = scores.argmax(axis=1)[:, None] if count == 1 else np.argsort(-scores, kind="stable")[:, :count]
    return order, np.take_along_axis(scores, order, axis=1).astype(float)


@cache
def _ranks(classes: int, predicates: int, k: int) -> tuple[np.ndarray, ...]:
    """The (subject class, predicate, object class) ranks that can be among a pair's ``k`` best.

    Ranks (a, b, c) are preceded by (a + 1)(b + 1)(c + 1) - 1 combinations that score at least as much.
    """
    return np.nonzero((np.indices((classes, predicates, classes)) + 1).prod(axis=0) <= k)
