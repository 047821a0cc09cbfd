import pytest
import torch

from learning.checkpoints import Checkpoint
from learning.curves import Curves
from learning.device import resolve_device, seed_torch
from learning.stopping import EarlyStopping, check_loss
from scenedata.errors import UserError


def run(checkpoint, epochs, resume):
    seed_torch(0)
    model = torch.nn.Linear(3, 1)
    optimiser = torch.optim.Adam(model.parameters(), 0.1)
    parts = {"model": model, "optimiser": optimiser, "stopping": EarlyStopping(9), "curves": Curves()}
    for epoch in range(checkpoint.start(parts, resume=resume) + 1, epochs + 1):
        optimiser.zero_grad()
        loss = model(torch.randn(8, 3)).square().mean()
        loss.backward()
        optimiser.step()
        parts["stopping"].update(-loss.item(), epoch, model)
        parts["curves"].add(loss.item())
        checkpoint.save(parts, epoch)
    return parts


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    whole = run(Checkpoint(tmp_path / "a", {}), 6, resume=False)
    run(Checkpoint(tmp_path / "b", {}), 3, resume=False)
    resumed = run(Checkpoint(tmp_path / "b", {}), 6, resume=True)
    assert torch.equal(whole["model"].weight, resumed["model"].weight)
    assert whole["curves"] == resumed["curves"]
    assert whole["stopping"].best_epoch == resumed["stopping"].best_epoch


def test_a_checkpoint_of_another_run_is_refused(tmp_path):
    run(Checkpoint(tmp_path / "m", {"rate": 0.1}), 1, resume=False)
    with pytest.raises(UserError, match=r"its rate is 0\.1, not 0\.2"):
        run(Checkpoint(tmp_path / "m", {"rate": 0.2}), 2, resume=True)


@pytest.mark.parametrize("resume", [False, True])
def test_a_file_that_is_not_ours_is_never_replaced(tmp_path, resume):
    (tmp_path / "m.checkpoint").write_text("notes")
    with pytest.raises(UserError, match="no scenekg checkpoint"):
        run(Checkpoint(tmp_path / "m", {}), 1, resume)
    assert (tmp_path / "m.checkpoint").read_text() == "notes"


def test_early_stopping_keeps_the_best_weights_and_ignores_tiny_gains():
    model, stopping = torch.nn.Linear(1, 1), EarlyStopping(patience=2, min_gain=0.01)
    stops = []
    for epoch, score in enumerate([0.5, 0.7, 0.705, 0.6], 1):
        model.bias.data.fill_(epoch)
        stopping.update(score, epoch, model)
        stops.append(stopping.should_stop)
    stopping.restore_best(model)
    assert stops == [False, False, False, True]
    assert model.bias.item() == stopping.best_epoch == 3


def test_a_nan_loss_names_the_checkpoint(tmp_path):
    checkpoint = Checkpoint(tmp_path / "m", {})
    checkpoint.save({}, 1)
    with pytest.raises(UserError, match=r"epoch 2.*m\.checkpoint"):
        check_loss(float("nan"), 2, checkpoint)


def test_devices(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert resolve_device("auto").type == "cpu"
    with pytest.raises(UserError, match="needs a GPU"):
        resolve_device("cuda")
    with pytest.raises(UserError, match="Unknown device"):
        resolve_device("gpu")


def test_curves_become_a_picture(tmp_path):
    Curves("MRR", [2.0, 1.0], [None, 0.5]).plot(tmp_path / "curves.png", "a run", kept_epoch=2)
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_an_interrupted_run_is_given_up_only_when_asked(tmp_path):
    checkpoint = Checkpoint(tmp_path / "m", {})
    run(checkpoint, 3, resume=False)
    saved = checkpoint.path.read_bytes()
    with pytest.raises(UserError, match=r"at epoch 3\. Add resume=True .* or replace=True"):
        run(checkpoint, 1, resume=False)
    assert checkpoint.path.read_bytes() == saved
    assert checkpoint.start({}, resume=False, replace=True) == 0
