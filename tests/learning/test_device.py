import os

import pytest
import torch

from learning.device import resolve_device, seed_torch

CPU, GPU = torch.device("cpu"), torch.device("cuda")


@pytest.fixture(autouse=True)
def usual_algorithms():
    yield
    seed_torch(0, CPU)
    torch.use_deterministic_algorithms(False)


def test_only_a_run_on_a_gpu_uses_deterministic_algorithms():
    for device in (CPU, GPU, GPU, CPU):
        seed_torch(0, device)
        assert torch.are_deterministic_algorithms_enabled() == (device == GPU)


def test_a_programs_own_choice_of_algorithms_stays():
    torch.use_deterministic_algorithms(True)
    for device in (GPU, CPU):
        seed_torch(0, device)
        assert torch.get_deterministic_debug_mode() == 2


def test_choosing_a_gpu_fixes_the_cublas_workspace(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    resolve_device("cpu")
    assert not os.environ
    resolve_device("auto")
    assert os.environ == {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
