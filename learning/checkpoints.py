"""Checkpoints: one safetensors file, replaced atomically, from which a killed run goes on exactly."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from learning.process_group import ProcessGroup
from scenedata.errors import UserError
from scenedata.folders import write_file
from scenedata.options import option
from scenedata.report import log

_HEADER = "scenekg checkpoint 1"


class Stateful(Protocol):
    """Anything whose state a checkpoint can keep, such as a torch module or an optimiser."""

    def state_dict(self) -> Mapping[str, Any]: ...

    def load_state_dict(self, state: Any, /) -> Any: ...


class Checkpoint:
    """The checkpoint of the run that will write the model folder ``out``. It lies beside that folder.

    ``settings`` holds, as JSON values, whatever must be the same for a run to go on: the data's checksum,
    the seed, the rate. Call :meth:`start` before the first epoch, :meth:`save` after each, and
    :meth:`remove` once the model is written. Torch's random state is kept along with ``parts``.
    Of several ``processes``, each reads it and the leader alone writes it.
    """

    def __init__(self, out: Path, settings: Mapping[str, Any], processes: ProcessGroup | None = None) -> None:
        self.processes = processes or ProcessGroup()
        out = out.resolve()
        self.path = out.with_name(f"{out.name}.checkpoint")
        self.settings = json.loads(json.dumps(settings))

    def start(self, parts: Mapping[str, Stateful], *, resume: bool, replace: bool = False) -> int:
        """Return the number of epochs already done, having restored ``parts`` if ``resume`` is set.

        An interrupted run's checkpoint is given up only with ``replace``.
        """
        done = 0 if replace and not resume else self._restore(parts, resume)
        if self.processes.broadcast(done) != done:
            raise UserError(f"To resume, every machine must see the same {self.path}.")
        return done

    def _restore(self, parts: Mapping[str, Stateful], resume: bool) -> int:
        if not self.path.exists():
            if resume:
                log.warning("There is no checkpoint at %s; starting from the first epoch.", self.path)
            return 0
        saved = self._read()
        resuming, replacing = option("resume", True), option("replace", True)
        if not resume:
            raise UserError(
                f"Starting afresh would lose {self.path}, an interrupted run's checkpoint at epoch "
                f"{saved['epoch']}. Add {resuming} to go on from it, or {replacing} to start afresh."
            )
        for name, value in self.settings.items():
            if (before := saved["settings"].get(name)) != value:
                raise UserError(
                    f"{self.path} is from another run: its {name} is {before}, not {value}. "
                    f"Repeat that run's settings, or start afresh with {replacing} in place of {resuming}."
                )
        for name, part in parts.items():
            part.load_state_dict(saved["parts"][name])
        torch.set_rng_state(saved["cpu_random"])
        if torch.cuda.is_available():
            torch.cuda.set_rng_state_all(saved["cuda_random"][: torch.cuda.device_count()])
        log.info("Resuming after epoch %d.", saved["epoch"])
        return saved["epoch"]

    def save(self, parts: Mapping[str, Stateful], epoch: int) -> None:
        """Record that ``epoch`` epochs are done. A kill meanwhile leaves the previous checkpoint."""
        if not self.processes.is_leader:
            return
        state = {
            "settings": self.settings,
            "epoch": epoch,
            "parts": {name: part.state_dict() for name, part in parts.items()},
            "cpu_random": torch.get_rng_state(),
            "cuda_random": torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else [],
        }
        tensors: dict[str, torch.Tensor] = {}
        outline = json.dumps(_pack(state, tensors, set()))
        with write_file(self.path) as scratch:
            save_file(tensors, scratch, metadata={_HEADER: outline})

    def remove(self) -> None:
        """Delete the checkpoint."""
        if self.processes.is_leader:
            self.path.unlink(missing_ok=True)

    def _read(self) -> dict[str, Any]:
        try:
            with safe_open(self.path, "pt") as file:
                return _unpack(json.loads((file.metadata() or {})[_HEADER]), file)
        except (SafetensorError, KeyError, ValueError):
            raise UserError(f"{self.path} is damaged or is no scenekg checkpoint; move it away.") from None


def _pack(value: Any, tensors: dict[str, torch.Tensor], storages: set[int]) -> Any:
    """Turn a nested state into JSON values. Each tensor moves to ``tensors`` and leaves its name behind."""
    if isinstance(value, torch.Tensor):
        name, storage = str(len(tensors)), value.untyped_storage().data_ptr()
        # safetensors refuses two tensors on one storage.
        tensors[name] = value.detach().to("cpu", copy=storage in storages).contiguous()
        storages.add(storage)
        return {"tensor": name}
    if isinstance(value, Mapping):  # as pairs, since an optimiser's keys are integers
        return {"pairs": [[key, _pack(item, tensors, storages)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [_pack(item, tensors, storages) for item in value]
    return value


def _unpack(value: Any, file: Any) -> Any:
    """Undo :func:`_pack`, reading the tensors from an open safetensors ``file``."""
    if isinstance(value, list):
        return [_unpack(item, file) for item in value]
    if not isinstance(value, dict):
        return value
    if "tensor" in value:
        return file.get_tensor(value["tensor"])
    return {key: _unpack(item, file) for key, item in value["pairs"]}
