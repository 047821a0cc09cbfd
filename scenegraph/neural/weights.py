"""Saving and loading a network: a folder with its weights as safetensors and its description as JSON."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from scenedata.errors import UserError
from scenedata.folders import read_info, write_folder

_FILE = "weights.safetensors"
Network = TypeVar("Network", bound=nn.Module)


def save(
    path: Path, kind: str, info: object, network: nn.Module, add_files: Callable[[Path], None] | None = None
) -> None:
    """Write the folder whole or not at all. ``add_files`` is given the folder to write more in."""
    state = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    with write_folder(path, kind, msgspec.to_builtins(info)) as folder:
        save_file(state, folder / _FILE)
        if add_files:
            add_files(folder)


def load(path: Path, kind: str, info_type: type, build: Callable[[Any], Network]) -> tuple[Any, Network]:
    """Read the description, ``build`` its network and give that its weights."""
    try:
        info: Any = msgspec.convert(read_info(path, kind), info_type)
        network = build(info)
        network.load_state_dict(load_file(path / _FILE))
    except (msgspec.ValidationError, SafetensorError, RuntimeError) as error:
        raise UserError(f"The {kind} {path} is damaged: {str(error).splitlines()[0]}") from None
    return info, network.eval()
