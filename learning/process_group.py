"""Data-parallel training: the processes that torchrun starts to train one model together.

Each process holds the whole model and computes the gradients of one shard of every batch. They exchange
those and take the same step, so a run and its checkpoint do not depend on the number of processes.
"""

import atexit
import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass, field

import torch
from torch import Tensor, distributed

from learning.device import resolve_device
from scenedata.report import log


@dataclass(frozen=True)
class ProcessGroup:
    """The ``size`` processes of a run, as seen by the one with this ``rank``. Rank 0 is the leader.

    The default is a group of one, whose collective operations do nothing.
    """

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: str) -> "ProcessGroup":
        """Join the processes that torchrun started, if it did: by gloo on CPUs, by NCCL on GPUs."""
        chosen = resolve_device(device)
        if int(os.environ.get("WORLD_SIZE", 1)) < 2:
            return cls(chosen)
        if chosen.type == "cuda":
            chosen = resolve_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
            torch.cuda.set_device(chosen)
        if not distributed.is_initialized():
            distributed.init_process_group("nccl" if chosen.type == "cuda" else "gloo")
            atexit.register(distributed.destroy_process_group)
        processes = cls(chosen, distributed.get_rank(), distributed.get_world_size())
        if not processes.is_leader:
            log.setLevel(logging.ERROR)
        log.info("Training in %d processes.", processes.size)
        return processes

    @property
    def is_leader(self) -> bool:
        """Whether this process validates, reports and writes."""
        return self.rank == 0

    def shard(self, items: int) -> tuple[slice, float]:
        """This process's slice of a batch of ``items``, and the fraction of the batch that it is.

        Every process must take part in a step. One that is left without items gets the first, at fraction 0.
        """
        start, stop = (-(-items * rank // self.size) for rank in (self.rank, self.rank + 1))
        return (slice(start, stop), (stop - start) / items) if stop > start else (slice(0, 1), 0.0)

    def share_seed(self) -> None:
        """Seed torch alike in every process, so that all shuffle the data the same way."""
        if self.size > 1:
            torch.manual_seed(int(self.broadcast(float(torch.randint(2**31, ())))))

    def split_seed(self) -> None:
        """Seed torch differently in each process, so that their dropout and noise are independent."""
        if self.size > 1:
            torch.manual_seed(int(torch.randint(2**31, ())) + self.rank)

    def broadcast(self, value: float) -> float:
        """Return the leader's ``value`` in every process."""
        if self.size == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.broadcast(shared, 0)
        return shared.item()

    def all_reduce(self, tensor: Tensor) -> Tensor:
        """Sum ``tensor`` over the processes, in place, and return it."""
        if self.size > 1:
            distributed.all_reduce(tensor)
        return tensor

    def all_gather_rows(self, ids: Tensor, rows: Tensor, max_rows: int) -> tuple[Tensor, Tensor]:
        """Concatenate all processes' (n,) ``ids`` and (n, width) ``rows``.

        ``all_gather`` needs equal sizes, so each process pads to ``max_rows`` with rows of zeros.
        """
        if self.size == 1:
            return ids, rows
        gathered = []
        for own, filler in ((ids, ids[:1]), (rows, torch.zeros_like(rows[:1]))):
            padded = torch.cat([own, filler.expand(max_rows - len(own), *own.shape[1:])])
            gathered.append(own.new_empty(self.size * max_rows, *own.shape[1:]))
            distributed.all_gather(list(gathered[-1].chunk(self.size)), padded)
        return gathered[0], gathered[1]

    def sum_gradients(self, weights: Iterable[Tensor], factor: float = 1.0) -> None:
        """Replace each weight's gradient by the sum over the processes of ``factor`` times their gradient.

        All gradients travel in one message. A weight that no process used keeps None, so Adam skips it.
        """
        if self.size == 1:
            return
        listed = list(weights)
        own = [torch.zeros_like(each) if each.grad is None else each.grad for each in listed]
        reals = [torch.view_as_real(each) if each.is_complex() else each for each in own]
        used = torch.tensor([float(each.grad is not None) for each in listed], device=self.device)
        flat = self.all_reduce(torch.cat([*(each.reshape(-1) * factor for each in reals), used]))
        *sums, used = flat.split([*(each.numel() for each in reals), len(listed)])
        for weight, gradient, real, total, users in zip(listed, own, reals, sums, used.tolist(), strict=True):
            real.copy_(total.view_as(real))
            weight.grad = gradient if users else None

    def broadcast_weights(self, module: torch.nn.Module) -> None:
        """Copy the leader's weights of ``module`` to every process."""
        if self.size > 1:
            for weight in module.parameters():
                distributed.broadcast(shared := weight.detach().contiguous(), 0)
                weight.detach().copy_(shared)
