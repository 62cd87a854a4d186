"""The discs that `anchor` makes a shape of, and the points that fill them."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pointwright.complete.spec import GROWTH
from pointwright.learn.ops.dispatch import can_fuse, to_numpy
from pointwright.runtime.jit import kernel


class Discs(NamedTuple):
    """A batch of shapes, and the steps to them that training scores."""

    box: Tensor
    """(B, 2, 3) lowest and highest corners."""
    groups: Tensor
    """(B, 256, 3)."""
    centres: Tensor
    """(B, 1024, 3)."""
    normals: Tensor
    """(B, 1024, 3), outward."""
    radii: Tensor
    """(B, 1024, 1)."""
    log_misses: Tensor
    """(B, 1024): how far each disc is expected to lie from the true surface."""
    log_error: Tensor
    """(B,): the expected CD-L1, as a share of the true diagonal."""

    def points(self, places: Tensor) -> Tensor:
        """(B, 1024, 3): a point of each disc, from (1024, 2) places on the unit disc."""
        u, v = self._spans()
        return self.centres + places[:, :1] * u + places[:, 1:] * v

    def filled(self, spread: Tensor) -> tuple[Tensor, Tensor]:
        """(B, 16384, 3) points and their normals, by the matrix that `spreading` gives."""
        if not can_fuse(self.centres) or self.centres.requires_grad:
            return self.plain_filled(spread)
        parts = [part.flatten(0, 1) for part in (self.centres, self.normals, self.radii)]
        both = _fill(*map(to_numpy, (*parts, spread))).reshape(2, len(self.centres), -1, 3)
        return torch.from_numpy(both[0]), torch.from_numpy(both[1])

    def plain_filled(self, spread: Tensor) -> tuple[Tensor, Tensor]:
        """The definition of `filled`."""
        xyz = torch.cat([self.centres, *self._spans()], dim=2) @ spread
        xyz, normals = (
            part.unflatten(2, (GROWTH, 3)).flatten(1, 2)
            for part in (xyz, self.normals @ spread[:3])
        )
        return xyz, normals

    def _spans(self) -> tuple[Tensor, Tensor]:
        """Two (B, 1024, 3) radii of each disc, square to each other."""
        # A basis without a branch (Duff et al. 2017).
        x, y, z = self.normals.unbind(dim=2)
        sign = torch.where(z < 0, -1.0, 1.0)
        a = -1 / (sign + z)
        u = torch.stack([1 + sign * x * x * a, sign * x * y * a, -sign * x], dim=2)
        v = torch.stack([x * y * a, sign + y * y * a, -y], dim=2)
        return self.radii * u, self.radii * v


def sunflower() -> Tensor:
    """(16, 2) places that cover the unit disc evenly, from the middle outward."""
    rank = torch.arange(GROWTH)
    angles = rank * math.pi * (3 - math.sqrt(5))
    return (
        torch.stack([angles.cos(), angles.sin()], dim=1) * ((rank[:, None] + 0.5) / GROWTH) ** 0.5
    )


def spreading(places: Tensor) -> Tensor:
    """(9, 48), from a disc's centre and two radii to its points at the (16, 2) places."""
    return on_each_axis(functional.pad(places, (1, 0), value=1).T)


def on_each_axis(shares: Tensor) -> Tensor:
    """(3 N, 3 M), which mixes N points in a row into M. Broadcasting over 3 is far slower."""
    return torch.kron(shares.contiguous(), torch.eye(3))


@kernel
def _fill(
    centres: np.ndarray, normals: np.ndarray, radii: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    out = np.empty((2, len(centres), 3 * GROWTH), np.float32)
    for i in range(len(centres)):
        x, y, z, radius = normals[i, 0], normals[i, 1], normals[i, 2], radii[i, 0]
        sign = np.float32(-1 if z < 0 else 1)
        a = -radius / (sign + z)
        row = (
            centres[i, 0], centres[i, 1], centres[i, 2],
            radius + sign * x * x * a, sign * x * y * a, -sign * x * radius,
            x * y * a, sign * radius + y * y * a, -y * radius,
        )  # fmt: skip
        for c in range(3 * GROWTH):
            total = np.float32(0)
            for term in range(9):
                total += row[term] * spread[term, c]
            out[0, i, c] = total
            out[1, i, c] = x * spread[0, c] + y * spread[1, c] + z * spread[2, c]
    return out
