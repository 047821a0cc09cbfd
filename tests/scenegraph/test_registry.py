"""The contract that every registered model keeps, and a new model that needs one class and one entry."""

import ast
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import scenekg
from scenedata.errors import UserError
from scenedata.indoor import PREDICATE_LABELS
from scenedata.synthetic.rooms import write_rooms
from scenegraph.data.model_output import ModelOutput
from scenegraph.data.scenes import Scenes
from scenegraph.evaluation.crossvalidation import retrain_by_fold
from scenegraph.models.registry import BUILT_IN, TRAINED, load_model
from scenegraph.models.trained import TrainedModel
from scenegraph.neural.trainer import Trainer
from scenegraph.prior.autoencoder import learn_prior
from scenegraph.settings import Schedule
from scenegraph.training import fit_model, wants_prior
from scenekg import scenegraph
from scenekg.rooms import predict_scan
from tests.scenegraph import bedroom
from tests.scenegraph.rooms import TINY

BRIEF = replace(TINY, members=1, prior=Schedule(1), training=Schedule(1))


@pytest.fixture(scope="module")
def scenes(rooms):
    return rooms.in_rooms(rooms.rooms[:2])


def made(method, scenes):
    if method in BUILT_IN:
        return load_model(method)
    prior = learn_prior(scenes, BRIEF, Trainer()) if wants_prior(method, (), scenes) else None
    return fit_model(scenes, method, "boxes", BRIEF, Trainer(), prior)


@pytest.fixture(scope="module", params=[*TRAINED, *BUILT_IN])
def method(request):
    return request.param


@pytest.fixture(scope="module")
def model(method, scenes):
    return made(method, scenes)


def test_it_gives_probabilities_without_reading_the_answers(method, model, scenes):
    assert model.info.method == method
    predicates = model.predict_pairs(scenes).predicates
    assert predicates.shape == (len(scenes.pairs), 26)
    assert 0 <= predicates.min() < predicates.max() <= 1
    unannotated = replace(scenes, triplets=scenes.triplets[:0])
    np.testing.assert_array_equal(model.predict_pairs(unannotated).predicates, predicates)


def test_it_classifies_objects_without_their_labels_or_refuses_to(model, scenes):
    if not model.classifies_objects:
        with pytest.raises(UserError, match="does not name objects"):
            model.predict(bedroom.boxes(), task="sgcls")
        return
    relabelled = replace(scenes, objects=scenes.objects.assign(**{"class": "chair"}))
    first, second = (model.predict_pairs(each, "sgcls") for each in (scenes, relabelled))
    assert first.objects.shape == (len(scenes.objects), len(first.classes))
    np.testing.assert_allclose(first.objects.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(first.objects, second.objects)


def test_its_predict_agrees_with_predict_scan_on_its_folder(method, model, tmp_path):
    source = method
    if method in TRAINED:
        model.save(source := tmp_path / "model")
    assert (type(load_model(source)), load_model(source).info) == (type(model), model.info)
    ours, theirs = model.predict(bedroom.boxes(), top=30), predict_scan(source, bedroom.boxes(), top=30)
    assert len(ours.relations) == 30
    pd.testing.assert_frame_equal(ours.relations, theirs.relations)
    pd.testing.assert_frame_equal(ours.objects, theirs.objects)


def test_a_fold_is_the_model_that_the_other_rooms_train(method, model, scenes):
    pooled = retrain_by_fold(model.info, scenes, scenes.rooms, 2)
    held_out, other = scenes.rooms
    fold, alone = pooled.models[pooled.fold_of_room[held_out]], made(method, scenes.in_rooms([other]))
    assert held_out not in fold.info.rooms
    np.testing.assert_array_equal(*(each.predict_pairs(scenes).predicates for each in (fold, alone)))


class RateModel(TrainedModel):
    """Gives every pair each predicate's rate in the training data."""

    classifies_objects = False

    @classmethod
    def build_network(cls, info):
        return torch.nn.ParameterDict({"rates": torch.zeros(26)}).requires_grad_(False)

    @classmethod
    def fit(cls, info, scenes, prior, trainer):
        network = cls.build_network(info)
        network["rates"].copy_(torch.tensor(scenes.truth.mean(axis=0)))
        return cls(info, network)

    def predict_pairs(self, scenes, task="predcls"):
        return ModelOutput(np.tile(self.network["rates"].cpu().numpy(), (len(scenes.pairs), 1)))


def test_a_new_model_is_trained_saved_loaded_used_and_cross_validated(monkeypatch, cli, tmp_path):
    monkeypatch.setitem(TRAINED, "rates", f"{__name__}:RateModel")
    write_rooms(tmp_path / "rooms", 8, points_per_object=20)
    graph = scenekg.open(tmp_path / "scenekg-store")
    graph.load("3dssg", tmp_path / "rooms", name="rooms")
    cli("scenegraph", "train", "--dataset", "rooms", "--method", "rates", "--out", "model")
    model = scenegraph.load_model(tmp_path / "model")
    assert isinstance(model, RateModel)

    rates = Scenes.from_export(graph.export(datasets="rooms")).in_split("train").truth.mean(axis=0)
    on_store = graph.scenegraph
    in_dataset = on_store.predict(model, datasets="rooms", top=1)
    in_room = on_store.predict_scan(model, bedroom.boxes(), top=1, name="bedroom")
    assert (in_dataset.attrs["run"], in_room.attrs["run"]) == ("run-1", "run-2")
    for found in (in_dataset, in_room, model.predict(bedroom.boxes(), top=1)):
        assert set(found.relations["predicate"]) == {PREDICATE_LABELS[rates.argmax()]}
        assert found.relations["probability"][0] == pytest.approx(rates.max(), abs=1e-6)

    table = on_store.evaluate(model, datasets="rooms", split="all", folds=2, rule="strict")
    assert table.loc[0, ["method", "split"]].tolist() == ["rates", "train+validation, 2 folds"]
    assert 0 < table["R@50"][0] < 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "geometry"], "needs no training"),
        (["--method", "jiont"], "Did you mean 'joint'"),
        (["--method", "joint", "--preset", "paper"], "leave out --preset or --method"),
        (["--method", "sgpn", "--without", "graph"], "leave out --without"),
        (["--without", "graf"], "Did you mean 'graph'"),
        (["--method", "sgpn", "--prior", "p"], "leave out --prior"),
        (["--without", "prior", "--prior", "p"], "leave out --prior"),
    ],
)
def test_options_that_do_not_suit_the_method_are_refused(options, message, cli, export):
    assert message in cli("scenegraph", "train", export, "--out", "model", *options, status=2).err


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    write_rooms(folder / "rooms", 1, points_per_object=20)
    graph = scenekg.open(folder / "store")
    graph.export(folder / "export", datasets=graph.load("3dssg", folder / "rooms"))
    return folder / "export"


def test_no_code_tells_the_default_or_a_built_in_model_by_its_name():
    names, root = {"joint", *BUILT_IN}, Path(scenekg.__file__).parents[1]
    assert not [
        f"{path}:{node.lineno}"
        for package in ("scenegraph", "scenekg", "benchmarks")
        for path in (root / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Compare)
        and any(isinstance(part, ast.Constant) and part.value in names for part in ast.walk(node))
    ]
