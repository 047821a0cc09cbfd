"""R@K and mR@K under the three rules that share those names.

``paper`` counts a triplet as recalled when a top candidate has its three *labels*; ``strict`` also wants
its two instances. ``vlsat`` counts related *pairs*, each recalled by any one of its predicates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from scenedata.errors import UserError
from scenedata.indoor import PREDICATES
from scenegraph.scenes import Scenes
from scenegraph.settings import Rule, check_choice

KS = (20, 50, 100)


@dataclass(frozen=True)
class Predicted:
    """A model's output for some ``Scenes``."""

    predicates: np.ndarray
    """(m, 26): a probability for each of ``pairs``, without the none column."""
    objects: np.ndarray | None = None
    """(n, len(classes)) in SGCls; None in PredCls, where the true classes are given."""
    classes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recall:
    """Recalls between 0 and 1; the last axis of each array is K."""

    by_scene: np.ndarray
    """(scenes, K); NaN for a scene without triplets."""
    by_predicate: np.ndarray
    """(26, K); NaN for a predicate without triplets."""
    mean_recall: np.ndarray

    @property
    def recall(self) -> np.ndarray:
        """R@K: the mean over the sub-scenes that have a triplet."""
        return np.nanmean(self.by_scene, axis=0)


def score(
    scenes: Scenes,
    predicted: Predicted,
    rule: Rule = "paper",
    *,
    constrained: bool = True,
    ks: Sequence[int] = KS,
) -> Recall:
    """Score ``predicted``. Under the graph constraint each ordered pair offers only its best candidate.

    Equal scores keep the order of the pairs, which is that of their instance ids.
    """
    check_choice("rule", rule, Rule)
    if not len(scenes.triplets):
        raise UserError("These sub-scenes have no triplets to score against.")
    if predicted.objects is None:
        true_class = scenes.class_indices(list(scenes.classes))
        class_order, class_score = true_class[:, None], np.ones((len(true_class), 1))
    else:
        true_class = scenes.class_indices(list(predicted.classes))
        other_labels = rule == "vlsat" and not constrained
        class_order, class_score = _best(predicted.objects, max(ks) if other_labels else 1)
    predicate_order, predicate_score = _best(predicted.predicates, 1 if constrained else len(PREDICATES))
    subject_rank, predicate_rank, object_rank = _ranks(
        class_order.shape[1], predicate_order.shape[1], max(ks)
    )

    hits = np.zeros((len(scenes), len(PREDICATES), len(ks)))
    totals = np.zeros((len(scenes), len(PREDICATES), 1))
    by_scene = np.full((len(scenes), len(ks)), np.nan)
    for scene, rows in enumerate(map(slice, scenes.pair_starts[:-1], scenes.pair_starts[1:])):
        pair, predicate = np.nonzero(scenes.truth[rows])
        if not len(pair):
            continue
        subject, target = scenes.pairs[rows].T
        scores = class_score[subject][:, subject_rank] * class_score[target][:, object_rank]
        scores *= predicate_score[rows][:, predicate_rank]
        top_pair, rank = np.divmod(np.argsort(-scores.ravel(), kind="stable")[: max(ks)], scores.shape[1])
        top_predicate = predicate_order[rows][top_pair, predicate_rank[rank]]
        # (true triplets, top candidates)
        match = true_class[subject[pair], None] == class_order[subject[top_pair], subject_rank[rank]]
        match &= true_class[target[pair], None] == class_order[target[top_pair], object_rank[rank]]
        match &= (
            scenes.truth[rows][top_pair, top_predicate]
            if rule == "vlsat"
            else predicate[:, None] == top_predicate
        )
        if rule != "paper":
            match &= pair[:, None] == top_pair
        found = np.column_stack([match[:, :k].any(axis=1) for k in ks])
        counted = np.unique(pair, return_index=True)[1] if rule == "vlsat" else slice(None)
        by_scene[scene] = found[counted].mean(axis=0)
        np.add.at(hits[scene], predicate, found)
        np.add.at(totals[scene], predicate, 1)

    with np.errstate(invalid="ignore"):
        if rule == "vlsat":  # by sub-scene first, then over the predicates that occur
            by_predicate = np.nansum(hits / totals, axis=0) / (totals > 0).sum(axis=0)
            return Recall(by_scene, by_predicate, np.nanmean(by_predicate, axis=0))
        by_predicate = hits.sum(axis=0) / totals.sum(axis=0)
    return Recall(by_scene, by_predicate, np.nan_to_num(by_predicate).mean(axis=0))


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
