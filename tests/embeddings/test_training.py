import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from embeddings.graph import Triples, hold_out
from embeddings.links import LinkPredictor
from embeddings.ranking import rank_both_ends, rank_metrics
from embeddings.settings import settings_for
from embeddings.trainer import Trainer, fit
from learning.checkpoints import Checkpoint
from scenedata.errors import UserError
from tests.embeddings.graphs import DEVICES, MODELS, clubs

GRAPH = clubs()


@pytest.mark.parametrize("name", [*MODELS, "rotate"])
@pytest.mark.parametrize("device", DEVICES)
def test_each_model_learns_who_knows_whom(name, device):
    settings = settings_for(name, dim=12, epochs=40, batch_size=128, negatives=8, learning_rate=0.05)
    model = fit(GRAPH, settings, device=device).embedding
    assert rank_metrics(rank_both_ends(model, GRAPH.test, GRAPH.facts(), GRAPH.node_count))["hits@3"] > 0.8


def test_the_default_stops_early_and_epochs_run_exactly():
    assert len(fit(GRAPH, settings_for("hole", batch_size=64)).curves.loss) < 100
    assert len(fit(GRAPH, settings_for("hole", epochs=7, patience=1)).curves.loss) == 7


@pytest.mark.parametrize("device", DEVICES)
def test_a_seed_repeats_a_run(device):
    first, again, other = (
        fit(GRAPH, settings_for(epochs=2), seed=seed, device=device).embedding.table for seed in (3, 3, 4)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize("name", ["convkb", "distmult"])
@pytest.mark.parametrize("device", DEVICES)
def test_a_resumed_run_equals_an_unbroken_one(name, device, tmp_path):
    def run(epochs, **options):
        settings = settings_for(
            name, dim=4, epochs=epochs, batch_size=8 if name == "convkb" else 128, negatives=1
        )
        return fit(
            Triples(node_count=70, relation_count=2, train=GRAPH.train[:60]),
            settings,
            device=device,
            **options,
        )

    whole, checkpoint = run(7), Checkpoint(tmp_path / "model", {})
    run(5, checkpoint=checkpoint)
    resumed = run(7, checkpoint=checkpoint, resume=True)
    torch.testing.assert_close(resumed.embedding.state_dict(), whole.embedding.state_dict())
    assert resumed.curves.loss == pytest.approx(whole.curves.loss)


def test_a_nan_stops_training_and_keeps_the_last_good_checkpoint(tmp_path, monkeypatch):
    run_epoch, calls = Trainer.run_epoch, []

    def spoil_the_second(trainer):
        calls.append(None)
        if len(calls) == 2:
            trainer.embedding.table[0, 0] = torch.nan
        return run_epoch(trainer)

    monkeypatch.setattr(Trainer, "run_epoch", spoil_the_second)
    settings, checkpoint = settings_for(epochs=3), Checkpoint(tmp_path / "model", {})
    with pytest.raises(UserError, match=r"NaN or infinite in epoch 2.*model\.checkpoint"):
        fit(GRAPH, settings, checkpoint=checkpoint)
    assert fit(GRAPH, settings, checkpoint=checkpoint, resume=True).embedding.table.isfinite().all()


@given(
    st.sets(st.tuples(st.integers(0, 6), st.integers(0, 2), st.integers(0, 6)), min_size=1),
    st.integers(0, 40),
)
def test_a_split_loses_nothing_and_leaves_nothing_unseen(triples, count):
    train, held = hold_out(np.array(sorted(triples)), count, seed=1)
    assert sorted(map(tuple, [*train.tolist(), *held.tolist()])) == sorted(triples)
    assert len(held) <= count
    assert all(set(held[:, column]) <= set(train[:, column]) for column in range(3))


def test_probabilities_match_the_share_of_hidden_facts():
    """Drop the test facts from the graph altogether: they should come back as often as predicted."""
    whole = clubs(members=400, size=10)
    graph = Triples(node_count=whole.node_count, relation_count=2, train=whole.train, valid=whole.valid)
    predictor = LinkPredictor(fit(graph, settings_for(epochs=15)).embedding, graph, 0)
    links = predictor.predict(predictor.heads, top=0)
    pairs = set(zip(links["head"], links["tail"], strict=True))
    assert not pairs & {(h, t) for h, r, t in graph.facts() if r == 0}
    assert (links["head"] != links["tail"]).all()
    # In training's eyes half of the unseen pairs of a club are validation facts, and the rest are not.
    hidden = links["head"] // 10 == links["tail"] // 10
    assert links["probability"][hidden].mean() == pytest.approx(0.5, abs=0.12)
    assert links["probability"][~hidden].mean() < 0.002
