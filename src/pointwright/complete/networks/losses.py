"""What the losses of the completion networks share. Each loss is in its network's module."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pointwright.learn.devices import mixed_precision
from pointwright.learn.ops.nearest import find_nearest, take_rows

TEACHER_WEIGHT = 0.5
"""The weight of the distance to a teacher's output. The distance to the truth has weight 1."""


class TrainingBatch(NamedTuple):
    """B partial clouds with their true shapes, in the network's coordinates."""

    inputs: Sequence[Tensor]
    """The `arrays` of each `NetworkInput`, stacked."""
    truth: Tensor
    """(B, T, 3) points on the true surface."""
    normals: Tensor
    """(B, T, 3) their outward normals."""
    box: Tensor
    """(B, 2, 3) their lowest and highest corners."""

    @property
    def diagonals(self) -> Tensor:
        """(B,) diagonals of the true boxes. A loss divides its distances by them."""
        return (self.box[:, 1] - self.box[:, 0]).norm(dim=1)

    def autocast(self, on_cpu: bool = False) -> AbstractContextManager[Any]:
        """Return the context of mixed precision for a forward pass on this batch's device."""
        return mixed_precision(self.truth.device, on_cpu)


def estimate_spacing(xyz: Tensor) -> Tensor:
    """Return the (B, 1) mean distance to the nearest neighbour, from the first 128 points."""
    sample = xyz[:, :128]
    offsets = take_rows(xyz, find_nearest(xyz, sample, 2)[..., 1]) - sample
    return offsets.norm(dim=2).mean(dim=1, keepdim=True)


def measure_to_truth(xyz: Tensor, batch: TrainingBatch, spacing: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (B, N) distances to the nearest true point's disc, and its (B, N, 3) normals."""
    truth = torch.cat([batch.truth, batch.normals], dim=2)
    nearest, normals = take_rows(truth, find_nearest(batch.truth, xyz, 1)[..., 0]).chunk(2, dim=2)
    return measure_to_discs(xyz - nearest, normals, 1.3 * spacing)[0], normals


def measure_to_discs(offsets: Tensor, normals: Tensor, radii: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (B, N) distances to discs and to their centres, from offsets to the centres."""
    squared, across = offsets.square().sum(dim=2), (offsets * normals).sum(dim=2).square()
    beyond_rim = ((squared - across).clamp_min(1e-8).sqrt() - radii).relu()
    return (across + beyond_rim.square() + 1e-6).sqrt(), (squared + 1e-8).sqrt()
