"""Adam for a large table of which each step touches a few rows."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag
from torch.optim.adam import adam

BETAS = (0.9, 0.999)
_CPU_BLOCK_FLOATS = 2**18


class RowAdam:
    """Adam whose step costs the rows that it touches, however large the table.

    A row that is touched in every step moves exactly as under ``torch.optim.Adam``. Under that, a
    row keeps moving, and its second moment keeps fading, while it is not touched, which makes rare
    rows learn faster. Plain lazy Adam loses this. So when a row is next touched, we fade its second
    moment by the steps that it missed, and pay out at once the momentum that those steps would spread.
    """

    def __init__(self, table: Tensor) -> None:
        self.table = table
        self.means = torch.zeros_like(table)
        self.squares = torch.zeros_like(table)
        self.last_steps = torch.zeros(len(table), dtype=torch.int64, device=table.device)
        self.steps = 0

    def step(self, ids: Tensor, gradients: Tensor, rate: float) -> None:
        """Apply (n, width) ``gradients`` to the rows ``ids``; those of a repeated row are summed."""
        rows, positions, bounds = _group(ids)
        missed = (self.steps - self.last_steps.index_select(0, rows))[:, None].to(gradients.dtype)
        mean_gains = (missed * math.log(BETAS[0])).clamp_(min=-30).expm1_().neg_()
        square_fades = (missed * math.log(BETAS[1])).clamp_(min=-30).exp_()
        block_rows = len(rows) if ids.is_cuda else max(_CPU_BLOCK_FLOATS // gradients.shape[1], 1)
        for start in range(0, len(rows), block_rows):
            block = slice(start, start + block_rows)
            edges, these = bounds[start : start + block_rows + 1], rows[block]
            summed = embedding_bag(
                positions[edges[0] : edges[-1]], gradients, edges[:-1] - edges[0], mode="sum"
            )
            values = self.table.index_select(0, these)
            means = self.means.index_select(0, these).lerp_(summed, mean_gains[block])
            squares = self.squares.index_select(0, these).mul_(square_fades[block])
            adam(
                [values],
                [summed],
                [means],
                [squares],
                [],
                [torch.full((), self.steps, dtype=torch.float32, device=ids.device)],
                fused=True,
                amsgrad=False,
                beta1=BETAS[0],
                beta2=BETAS[1],
                lr=rate,
                weight_decay=0,
                eps=1e-8,
                maximize=False,
            )
            for table, updated in ((self.table, values), (self.means, means), (self.squares, squares)):
                _wide(table).index_copy_(0, these, _wide(updated))
        self.steps += 1
        self.last_steps.index_fill_(0, rows, self.steps)

    def state_dict(self) -> dict[str, Any]:
        """The state for a checkpoint."""
        return {name: getattr(self, name) for name in ("means", "squares", "last_steps", "steps")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint."""
        self.steps = state["steps"]
        for name in ("means", "squares", "last_steps"):
            getattr(self, name).copy_(state[name])


def _group(ids: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct ids; the positions of all, id by id; and where each id's positions start and end."""
    keys = ids << 32 | torch.arange(len(ids), device=ids.device)
    # On a CPU, numpy sorts five times as fast.
    keys = keys.sort().values if keys.is_cuda else torch.from_numpy(np.sort(keys.numpy()))
    rows, counts = (keys >> 32).unique_consecutive(return_counts=True)
    return rows, keys & 0xFFFFFFFF, torch.cat([counts.new_zeros(1), counts.cumsum(0)])


def _wide(rows: Tensor) -> Tensor:
    """The same memory as 16-byte items where it divides, since ``index_copy_`` moves an item at a time."""
    return rows.view(torch.complex128) if rows.shape[1] % 4 == 0 else rows
