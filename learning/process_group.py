"""The processes that train one model together under torchrun.

Each holds the whole model and takes a share of every batch, and all take the same step. So a run means the
same for any number of processes, and so does its checkpoint.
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
    """This process's rank among those that train together. By default it is alone, and sends nothing."""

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

    def share(self, items: int) -> tuple[slice, float]:
        """This process's items and their part of the whole. With too few, it repeats one, for no part."""
        start, stop = (-(-items * rank // self.size) for rank in (self.rank, self.rank + 1))
        return (slice(start, stop), (stop - start) / items) if stop > start else (slice(0, 1), 0.0)

    def draw_alike(self) -> None:
        """Give every process the same random numbers, for shuffling."""
        if self.size > 1:
            torch.manual_seed(int(self.leaders(float(torch.randint(2**31, ())))))

    def draw_apart(self) -> None:
        """Give each its own again, for dropout and noise."""
        if self.size > 1:
            torch.manual_seed(int(torch.randint(2**31, ())) + self.rank)

    def leaders(self, value: float) -> float:
        """The leader's value."""
        if self.size == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.broadcast(shared, 0)
        return shared.item()

    def total(self, tensor: Tensor) -> Tensor:
        """The sum over the processes, in place."""
        if self.size > 1:
            distributed.all_reduce(tensor)
        return tensor

    def gather_rows(self, ids: Tensor, rows: Tensor, most: int) -> tuple[Tensor, Tensor]:
        """Everyone's ids and rows, of which none has over ``most``. Rows of zeros fill up."""
        if self.size == 1:
            return ids, rows
        gathered = []
        for own, filler in ((ids, ids[:1]), (rows, torch.zeros_like(rows[:1]))):
            padded = torch.cat([own, filler.expand(most - len(own), *own.shape[1:])])
            gathered.append(own.new_empty(self.size * most, *own.shape[1:]))
            distributed.all_gather(list(gathered[-1].chunk(self.size)), padded)
        return gathered[0], gathered[1]

    def add_gradients(self, weights: Iterable[Tensor], factor: float = 1.0) -> None:
        """Give each weight the sum of everyone's gradient times their ``factor``, in one exchange."""
        if self.size == 1:
            return
        listed = list(weights)
        own = [torch.zeros_like(each) if each.grad is None else each.grad for each in listed]
        reals = [torch.view_as_real(each) if each.is_complex() else each for each in own]
        used = torch.tensor([float(each.grad is not None) for each in listed], device=self.device)
        flat = self.total(torch.cat([*(each.reshape(-1) * factor for each in reals), used]))
        *sums, used = flat.split([*(each.numel() for each in reals), len(listed)])
        for weight, gradient, real, summed, users in zip(
            listed, own, reals, sums, used.tolist(), strict=True
        ):
            real.copy_(summed.view_as(real))
            weight.grad = gradient if users else None

    def copy_leaders(self, module: torch.nn.Module) -> None:
        """Give every process the leader's weights."""
        if self.size > 1:
            for weight in module.parameters():
                distributed.broadcast(shared := weight.detach().contiguous(), 0)
                weight.detach().copy_(shared)
