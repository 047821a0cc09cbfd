"""Point sampling and the multi-scale PointNet."""

import numpy as np
import torch
from torch import Tensor, nn

from scenegraph.neural.layers import mlp
from scenegraph.settings import Settings

_CLOUDS_AT_ONCE = 256


def sample_points(clouds: list[np.ndarray], count: int, farthest: int) -> Tensor:
    """Draw (clouds, count, 3) points, whatever the order of each cloud. Small clouds are repeated.

    The first ``farthest`` are in farthest-point order, so that each prefix is a farthest-point subset.
    """
    points = torch.empty(len(clouds), count, 3)
    for row, cloud in zip(points.numpy(), clouds, strict=True):
        drawn = np.random.default_rng(0).choice(len(cloud), min(count, len(cloud)), replace=False)
        row[:] = cloud[np.lexsort(cloud.T)[np.resize(drawn, count)]]
    for chunk in points.split(_CLOUDS_AT_ONCE):
        chunk[:] = chunk.take_along_dim(_farthest_first(chunk, farthest)[..., None], dim=1)
    return points


def _farthest_first(points: Tensor, farthest: int) -> Tensor:
    """(clouds, count): an order of each cloud's points that starts with farthest-point sampling."""
    rows = torch.arange(len(points))
    by_axis = points.permute(2, 0, 1).contiguous()
    rank = torch.full(points.shape[:2], farthest)
    distance = torch.full(points.shape[:2], torch.inf)
    chosen = torch.zeros(len(points), dtype=torch.long)
    for step in range(farthest):
        rank[rows, chosen] = step
        distance = torch.minimum(distance, (by_axis - by_axis[:, rows, chosen, None]).square_().sum(dim=0))
        distance[rows, chosen] = -1
        chosen = torch.from_numpy(distance.numpy().argmax(axis=1))
    return rank.argsort(dim=1, stable=True)


def into_unit_box(points: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Centre (n, count, 3) points on boxes (corners (n, 3)), and divide them by the longest side."""
    longest = (high - low).amax(dim=1).clamp(min=1e-6)
    return (points - (low + high)[:, None] / 2) / longest[:, None, None]


def turned_at_random(points: Tensor) -> Tensor:
    """Turn each of (n, count, 3) clouds about z by an angle of its own."""
    yaw_rad = torch.rand(len(points), 1, device=points.device) * 2 * torch.pi
    x, y, z = points.unbind(dim=2)
    cos, sin = yaw_rad.cos(), yaw_rad.sin()
    return torch.stack([x * cos - y * sin, x * sin + y * cos, z], dim=2)


class MultiScalePointNet(nn.Module):
    """A PointNet for each prefix of the points, max-pooled and merged: (n, count, 3) to (n, width)."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.counts = settings.points
        self.scales = nn.ModuleList(mlp(3, *settings.pointnet) for _ in self.counts)
        self.merge = mlp(len(self.counts) * settings.pointnet[-1], *settings.merge, settings.width)

    def forward(self, points: Tensor) -> Tensor:
        pooled = [
            self._pool(scale, points[:, :count])
            for scale, count in zip(self.scales, self.counts, strict=True)
        ]
        return self.merge(torch.cat(pooled, dim=1).relu())

    @staticmethod
    def _pool(scale: nn.Module, points: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return scale(points).max(dim=1).values
        # On a CPU, about a thousand points at a time keep the widest layer in the cache.
        clouds = max(1, (1 << (18 if points.is_cuda else 10)) // points.shape[1])
        return torch.cat([scale(chunk.contiguous()).amax(dim=1) for chunk in points.split(clouds)])
