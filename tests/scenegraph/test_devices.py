"""Models that are not on the CPU. Without a GPU, torch's ``meta`` device stands in where it can."""

from copy import deepcopy
from dataclasses import replace

import pandas as pd
import pytest
import torch

from learning.process_group import ProcessGroup
from ontology.spellings import label_table
from scenegraph.data.scenes import Scenes
from scenegraph.neural.trainer import Trainer
from scenegraph.prior.autoencoder import learn_prior
from scenegraph.training import fit_model
from scenekg import scenegraph
from tests.scenegraph.rooms import TINY

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["meta", pytest.param("cuda", marks=needs_gpu)]


def train(scenes, method, trainer):
    prior = learn_prior(scenes, TINY, trainer)
    return prior if method == "prior" else fit_model(scenes, method, "boxes", TINY, trainer, prior)


def moved(trained, device, monkeypatch):
    """A copy on ``device``. ``meta`` holds no values, so moving back to the CPU is made to restore them."""

    def restore(network):
        network.load_state_dict(trained.network.state_dict(), assign=True)
        return network

    if device == "meta":
        monkeypatch.setattr(torch.nn.Module, "cpu", restore)
    return replace(trained, network=deepcopy(trained.network).to(device))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", ["prior", "joint"])
def test_suggest_takes_a_model_on_another_device_and_leaves_it_there(few, method, device, monkeypatch):
    trained = train(few, method, Trainer())
    classes = {label_table("3dssg")[label]: label for label in trained.info.classes}
    trained = replace(trained, info=replace(trained.info, classes=classes))
    there = moved(trained, device, monkeypatch)
    pd.testing.assert_frame_equal(*(scenegraph.suggest(each, ["floor"]) for each in (there, trained)))
    assert next(there.network.parameters()).device.type == device


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", ["prior", "knowledge"])
def test_tsne_takes_a_model_on_another_device(few, method, device, monkeypatch, tmp_path):
    there = moved(train(few, method, Trainer()), device, monkeypatch)
    monkeypatch.setattr(scenegraph, "resolve", lambda *_, **__: None)
    monkeypatch.setattr(Scenes, "from_export", lambda _: few.where(few.scene_of < 2))
    scenegraph.tsne(there, out=tmp_path / "tsne.png", split="all")
    assert (tmp_path / "tsne.png").read_bytes().startswith(b"\x89PNG")


@needs_gpu
@pytest.mark.parametrize("method", ["prior", "joint", "knowledge"])
def test_one_seed_gives_one_model_on_a_gpu(few, method):
    first, second = (train(few, method, Trainer(ProcessGroup.join("cuda"))).network for _ in range(2))
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)
