"""Choosing torch's device, and seeding its random numbers."""

import re

import torch

from scenedata.errors import UserError
from scenedata.options import option


def resolve_device(name: str = "auto") -> torch.device:
    """Turn ``auto``, ``cpu``, ``cuda`` or ``cuda:N`` into a device that this machine has."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]?))?", name):
        raise UserError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.")
    device = torch.device(name)
    if device.type == "cpu":
        return device
    if not torch.cuda.is_available():
        cause = "no GPU is visible" if torch.version.cuda else "this build of torch has no CUDA support"
        raise UserError(f"{option('device', name)} needs a GPU, but {cause}. Use {option('device', 'cpu')}.")
    if (device.index or 0) >= (count := torch.cuda.device_count()):
        raise UserError(f"There is no {name}: this machine has cuda:0 to cuda:{count - 1}.")
    return device


def seed_torch(seed: int) -> None:
    """Seed torch's generators on every device. Checkpoints save and restore those."""
    if not 0 <= seed < 2**32:
        raise UserError(f"The seed must lie between 0 and {2**32 - 1}, not {seed}.")
    torch.manual_seed(seed)
