"""The one training loop, for the prior, the point encoders and the model."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.optim import lr_scheduler
from torch_geometric.data import Batch, Data

from learning.checkpoints import Checkpoint, Stateful
from learning.curves import Curves
from learning.process_group import ProcessGroup
from learning.stopping import EarlyStopping, check_loss
from scenedata.options import option
from scenedata.report import log, progress
from scenegraph.neural.batches import shuffled_batches
from scenegraph.settings import Schedule

DECAY = 0.7
"""The factor on the learning rate every ``Schedule.decay_epochs``."""
T = TypeVar("T")


@dataclass
class Trainer:
    """Runs the training stages of one command. Each has a checkpoint beside ``out`` until :meth:`finish`."""

    processes: ProcessGroup = field(default_factory=ProcessGroup)
    seed: int = 0
    out: Path | None = None
    resume: bool = False
    replace: bool = False
    _checkpoints: list[Checkpoint] = field(default_factory=list)
    _latest_results: dict[str, tuple[str, Any]] = field(default_factory=dict)

    @property
    def device(self) -> torch.device:
        """Where this process trains."""
        return self.processes.device

    def fit(
        self,
        stage: str,
        module: nn.Module,
        loss_of: Callable[[Batch], Tensor],
        graphs: list[Data],
        schedule: Schedule,
        identity: dict[str, Any],
        validate: Callable[[], float] | None = None,
    ) -> tuple[Curves, int]:
        """Train ``module``, and keep the epoch with the highest ``validate`` score, or else the last.

        ``identity`` is what else must be the same for a run to be resumed. Returns the curves and that epoch.
        """
        processes = self.processes
        processes.broadcast_weights(module.to(self.device))
        if schedule.batch_size < processes.size:
            log.warning(
                "A step has fewer sub-scenes than there are processes; raise %s.", option("batch_size")
            )
        weights = [weight for weight in module.parameters() if weight.requires_grad]
        optimiser = torch.optim.Adam(
            weights, schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True
        )
        steps = math.ceil(len(graphs) / schedule.batch_size)
        rate = (
            lr_scheduler.StepLR(optimiser, schedule.decay_epochs * steps, DECAY)
            if schedule.decay_epochs
            else lr_scheduler.CosineAnnealingLR(optimiser, schedule.epochs * steps)
        )
        best, curves = EarlyStopping(patience=schedule.epochs), Curves("held-out (R@50 + mR@50) / 2, strict")
        parts: dict[str, Stateful] = {
            "module": module,
            "adam": optimiser,
            "rate": rate,
            "best": best,
            "curves": curves,
        }
        checkpoint = self._checkpoint(stage, identity | asdict(schedule) | {"seed": self.seed})
        done = 0
        # On resuming, only the first stage must have a checkpoint: later ones may not have begun.
        if checkpoint and (checkpoint.path.exists() or len(self._checkpoints) == 1):
            done = checkpoint.start(parts, resume=self.resume, replace=self.replace)
        with progress(
            f"Training the {stage} on {len(graphs):,} sub-scenes", (schedule.epochs - done) * steps
        ) as advance:
            for epoch in range(done + 1, schedule.epochs + 1):
                module.train()
                total = torch.zeros((), device=self.device)
                for batch, part in shuffled_batches(graphs, schedule.batch_size, processes):
                    optimiser.zero_grad()
                    loss = loss_of(batch)
                    loss.backward()
                    processes.sum_gradients(weights, part)
                    optimiser.step()
                    rate.step()
                    total += loss.detach() * part
                    advance(1)
                check_loss(processes.all_reduce(total).item(), epoch, checkpoint)
                module.eval()
                score = processes.broadcast(validate() if processes.is_leader else 0) if validate else None
                if score is not None:
                    best.update(score, epoch, module)
                curves.add(mean_loss := total.item() / steps, score)
                if checkpoint:
                    checkpoint.save(parts, epoch)
                if epoch % max(schedule.epochs // 8, 1) == 0:
                    held_out = "" if score is None else f", held-out rooms {100 * score:.1f}"
                    log.info("  epoch %d of %d: loss %.4f%s", epoch, schedule.epochs, mean_loss, held_out)
        best.restore_best(module.eval())
        return curves, best.best_epoch or schedule.epochs

    def reuse(self, stage: str, key: str, train: Callable[[], T]) -> T:
        """The result of ``train``, or the latest one of ``stage`` if ``key``, its data, was the same.

        Folds of a cross-validation thus share the stages that they would only repeat.
        """
        if stage not in self._latest_results or self._latest_results[stage][0] != key:
            self._latest_results[stage] = (key, train())
        return self._latest_results[stage][1]

    def finish(self, save: Callable[[Path], None]) -> None:
        """``save`` the result in ``out``, if there is one, and then remove the checkpoints."""
        if self.out is not None and self.processes.is_leader:
            save(self.out)
        for checkpoint in self._checkpoints:
            checkpoint.remove()

    def _checkpoint(self, stage: str, identity: dict[str, Any]) -> Checkpoint | None:
        if self.out is None:
            return None
        out = self.out.resolve()
        self._checkpoints.append(Checkpoint(out.with_name(f"{out.name}.{stage}"), identity, self.processes))
        return self._checkpoints[-1]
