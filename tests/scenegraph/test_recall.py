from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenedata.errors import UserError
from scenedata.indoor import PREDICATE_LABELS
from scenegraph.data.model_output import ModelOutput
from scenegraph.neural.trainer import Trainer
from scenegraph.recall import score
from scenegraph.settings import Settings
from scenegraph.training import fit_model
from tests.scenegraph.rooms import read_scenes, scenes_of

DINING = (
    ["floor", "chair", "chair"],
    [(1, "standing on", 0), (2, "standing on", 0), (1, "left", 2), (1, "close by", 2)],
)


def scores(scenes, *candidates):
    table = np.zeros(scenes.truth.shape)
    for subject, label, target, probability in candidates:
        table[scenes.pairs.tolist().index([subject, target]), PREDICATE_LABELS.index(label)] = probability
    return table


@pytest.mark.parametrize(
    ("rule", "constrained", "recall", "mean_recall"),
    [
        # The first candidate recalls both chairs by their labels; "left" is right about labels alone.
        ("paper", True, [2 / 4, 3 / 4, 4 / 4], [1 / 26, 2 / 26, 3 / 26]),
        ("strict", True, [1 / 4, 1 / 4, 2 / 4], [0.5 / 26, 0.5 / 26, 1.5 / 26]),
        # Three related pairs. The hit on "close by" also credits "left".
        ("vlsat", True, [1 / 3, 1 / 3, 2 / 3], [0.5 / 3, 0.5 / 3, 2.5 / 3]),
        # Without the constraint, a pair's second predicate takes the third place.
        ("strict", False, [1 / 4, 1 / 4, 1 / 4], [0.5 / 26, 0.5 / 26, 0.5 / 26]),
    ],
)
def test_hand_worked_predcls(rule, constrained, recall, mean_recall):
    scenes = scenes_of(DINING)
    table = scores(
        scenes,
        (1, "standing on", 0, 0.9),
        (2, "left", 1, 0.8),
        (2, "same as", 1, 0.7),
        (1, "close by", 2, 0.6),
    )
    result = score(scenes, ModelOutput(table), rule, constrained=constrained, ks=[1, 2, 3])
    assert result.recall == pytest.approx(recall)
    assert result.mean_recall == pytest.approx(mean_recall)


def test_recall_averages_scenes_and_mean_recall_pools_them():
    one = (["floor", "bed"], [(1, "standing on", 0)])
    scenes = scenes_of(DINING, one, (["floor", "wall"], []))
    table = scores(scenes, (1, "standing on", 0, 0.9), (4, "standing on", 3, 0.9))
    strict, vlsat = (score(scenes, ModelOutput(table), rule, ks=[1]) for rule in ("strict", "vlsat"))
    assert strict.recall == pytest.approx([(1 / 4 + 1) / 2])
    assert strict.by_predicate[PREDICATE_LABELS.index("standing on")] == pytest.approx([2 / 3])
    assert vlsat.by_predicate[PREDICATE_LABELS.index("standing on")] == pytest.approx([(1 / 2 + 1) / 2])


def test_only_vlsat_without_the_constraint_tries_a_second_class():
    scenes = scenes_of((["floor", "chair"], [(1, "standing on", 0)]))
    classes = np.array([[1, 0, 0], [0, 0.4, 0.6]])
    predicted = ModelOutput(scores(scenes, (1, "standing on", 0, 0.9)), classes, ("floor", "chair", "stool"))
    for rule, constrained in product(("paper", "strict", "vlsat"), (True, False)):
        found = score(scenes, predicted, rule, constrained=constrained, ks=[1, 2]).recall
        assert found.tolist() == [0, rule == "vlsat" and not constrained]


@given(st.integers(0, 10**6), st.sampled_from(["paper", "strict", "vlsat"]), st.booleans())
def test_sgcls_agrees_with_listing_every_candidate(seed, rule, constrained):
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=4)
    truth = {(s, int(rng.integers(3)), (s + int(rng.integers(1, 4))) % 4) for s in [0, 1, 2, 3] * 2}
    scenes = scenes_of((["abc"[c] for c in labels], [(s, PREDICATE_LABELS[p], o) for s, p, o in truth]))
    objects = rng.random((4, 3)) + 0.5 * np.eye(3)[labels]
    predicates = rng.random((12, 26)) * np.where(np.arange(26) < 3, 1, 0.3)

    candidates = []
    for pair, (s, o) in enumerate(scenes.pairs.tolist()):
        options = [range(3) if rule == "vlsat" else [objects[end].argmax()] for end in (s, o)]
        listed = [
            (objects[s, a] * predicates[pair, p] * objects[o, b], s, p, o, a, b)
            for a, b, p in product(*options, range(26))
        ]
        candidates += [max(listed)] if constrained else listed
    top = sorted(candidates, reverse=True)[:10]
    right = {(s, p, o) for _, s, p, o, a, b in top if (a, b) == (labels[s], labels[o])} & truth
    expected = {
        "paper": np.mean(
            [(labels[s], p, labels[o]) in {(a, p, b) for _, _, p, _, a, b in top} for s, p, o in truth]
        ),
        "strict": len(right) / len(truth),
        "vlsat": len({(s, o) for s, _, o in right}) / len({(s, o) for s, _, o in truth}),
    }[rule]
    found = score(
        scenes, ModelOutput(predicates, objects, tuple("abc")), rule, constrained=constrained, ks=[10]
    )
    assert found.recall == pytest.approx([expected])


def test_nothing_to_score_is_a_message():
    scenes = scenes_of((["floor", "wall"], []))
    with pytest.raises(UserError, match="no triplets"):
        score(scenes, ModelOutput(scores(scenes)))


def test_label_pairs_and_a_perfect_model_on_3dssg(real_data):
    scenes = read_scenes(real_data / "3dssg")
    validation = scenes.in_split("validation")
    model = fit_model(scenes.in_split("train"), "label-pairs", "labels", Settings(), Trainer())
    predicted = model.predict_pairs(validation)
    # R and mR with the constraint, then R without it, from a separate implementation of the rules.
    expected = {
        "strict": [45.2, 50.4, 50.8, 45.4, 52.5, 52.7, 48.1, 67.7, 81.6],
        "paper": [45.8, 50.4, 50.8, 47.1, 52.5, 52.7, 49.8, 68.6, 82.1],
        "vlsat": [58.4, 65.9, 66.5, 57.5, 65.5, 65.8, 58.2, 76.0, 86.7],
    }
    for rule, figures in expected.items():
        tight, loose = (score(validation, predicted, rule, constrained=c) for c in (True, False))
        assert 100 * np.r_[tight.recall, tight.mean_recall, loose.recall] == pytest.approx(figures, abs=0.3)
    perfect = score(validation, ModelOutput(validation.truth.astype(float)), "strict")
    assert 100 * perfect.recall == pytest.approx([73.1, 75.4, 75.4], abs=0.05)
