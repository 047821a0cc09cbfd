"""Sparse Adam, for an embedding table of which each step may touch only a few rows."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag
from torch.optim.adam import adam

BETAS = (0.9, 0.999)
_CPU_BLOCK_FLOATS = 2**19
# Up to this many rows for each gradient, sweeping the table is quicker than picking rows out of it.
_SWEEP_ROWS_PER_GRADIENT = 2


class RowAdam:
    """Adam whose step costs in proportion to its batch, however large the table.

    On a table that is small beside the batch, it is ``torch.optim.Adam``. On a larger one it moves only
    the rows that a step touches. Plain lazy Adam would then learn rare rows too slowly, since under dense
    Adam an idle row keeps moving and its second moment keeps fading. So when a row is next touched, we fade
    its second moment by the steps that it missed, and pay out at once the momentum that they would spread.
    """

    def __init__(self, table: Tensor, max_norms: Tensor | None = None) -> None:
        """A row that a step makes longer than its entry of (rows, 1) ``max_norms`` is scaled back."""
        self.table, self.max_norms = table, max_norms
        self.means = torch.zeros_like(table)
        self.squares = torch.zeros_like(table)
        self.last_steps = torch.zeros(len(table), dtype=torch.int64, device=table.device)
        self.steps = 0

    def step(self, ids: Tensor, gradients: Tensor, rate: float) -> None:
        """Apply (n, width) ``gradients`` to the rows ``ids``; those of a repeated row are summed."""
        # A key packs a row with its position in the batch, so one sort groups each row's gradients.
        keys = ids << 32 | torch.arange(len(ids), device=ids.device)
        # On a CPU, numpy sorts five times as fast.
        keys = keys.sort().values if keys.is_cuda else torch.from_numpy(np.sort(keys.numpy()))
        rows = None
        if len(self.table) <= _SWEEP_ROWS_PER_GRADIENT * len(ids):
            counts = torch.bincount(ids, minlength=len(self.table))
        else:
            rows, counts = (keys >> 32).unique_consecutive(return_counts=True)
        positions, starts = keys & 0xFFFFFFFF, counts.cumsum(0) - counts
        size = len(counts) if ids.is_cuda else max(_CPU_BLOCK_FLOATS // gradients.shape[1], 1)
        edges = [0, *starts[size::size].tolist(), len(ids)]
        for number, first_row in enumerate(range(0, len(counts), size)):
            block, (first, last) = slice(first_row, first_row + size), edges[number : number + 2]
            summed = embedding_bag(positions[first:last], gradients, starts[block] - first, mode="sum")
            if rows is None:
                self._update(self.table[block], self.means[block], self.squares[block], summed, rate)
                self._clip_norms(self.table[block], block)
                self.last_steps[block] = self.steps + 1
            else:
                self._update_rows(rows[block], summed, rate)
        self.steps += 1

    def _update_rows(self, rows: Tensor, gradients: Tensor, rate: float) -> None:
        """Update some rows of a large table, making up for the steps that each one missed."""
        tables = (self.table, self.means, self.squares)
        values, means, squares = (table.index_select(0, rows) for table in tables)
        missed = self.steps - self.last_steps.index_select(0, rows)[:, None]
        # The exponent is clamped, since denormal numbers are slow.
        mean_fades, square_fades = ((missed * math.log(beta)).clamp_(min=-20).exp_() for beta in BETAS)
        means.lerp_(gradients, 1 - mean_fades)
        squares.mul_(square_fades)
        self._update(values, means, squares, gradients, rate)
        self._clip_norms(values, rows)
        for table, updated in zip(tables, (values, means, squares), strict=True):
            _wide(table).index_copy_(0, rows, _wide(updated))
        self.last_steps.index_fill_(0, rows, self.steps + 1)

    def _update(self, values: Tensor, means: Tensor, squares: Tensor, gradients: Tensor, rate: float) -> None:
        """Take one step of torch's fused Adam, in place."""
        steps = torch.full((), self.steps, dtype=torch.float32, device=values.device)
        constants: dict[str, Any] = {"beta1": BETAS[0], "beta2": BETAS[1], "eps": 1e-8, "weight_decay": 0}
        constants |= {"fused": True, "amsgrad": False, "maximize": False}
        adam([values], [gradients], [means], [squares], [], [steps], lr=rate, **constants)

    def _clip_norms(self, values: Tensor, rows: Tensor | slice) -> None:
        if self.max_norms is not None:
            values.mul_((self.max_norms[rows] / values.norm(dim=1, keepdim=True)).clamp_(max=1))

    def state_dict(self) -> dict[str, Any]:
        """The state for a checkpoint."""
        return {name: getattr(self, name) for name in ("means", "squares", "last_steps", "steps")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint."""
        self.steps = state["steps"]
        for name in ("means", "squares", "last_steps"):
            getattr(self, name).copy_(state[name])


def _wide(rows: Tensor) -> Tensor:
    """The same memory as 16-byte items where it divides, since ``index_copy_`` moves an item at a time."""
    return rows.view(torch.complex128) if rows.shape[1] % 4 == 0 else rows
