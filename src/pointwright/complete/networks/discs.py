"""The oriented discs (surfels) that `anchor` predicts, and how they are filled with points."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pointwright.complete.spec import POINTS_PER_COARSE
from pointwright.learn.ops.dispatch import can_fuse, to_numpy
from pointwright.runtime.jit import kernel


class Discs(NamedTuple):
    """A batch of shapes as discs, with the intermediate outputs that the loss also scores."""

    box: Tensor
    """(B, 2, 3) lowest and highest corners."""
    groups: Tensor
    """(B, 256, 3) positions of the groups, each of which is split into four discs."""
    centres: Tensor
    """(B, 1024, 3)."""
    normals: Tensor
    """(B, 1024, 3), outward."""
    radii: Tensor
    """(B, 1024, 1)."""
    log_disc_errors: Tensor
    """(B, 1024) logarithm of each disc's expected distance from the true surface."""
    log_error: Tensor
    """(B,) logarithm of the expected CD-L1, as a share of the true diagonal."""

    def locate(self, positions: Tensor) -> Tensor:
        """Return (B, 1024, 3): one point of each disc, at (1024, 2) positions on the unit disc."""
        u, v = self._compute_tangents()
        return self.centres + positions[:, :1] * u + positions[:, 1:] * v

    def fill(self, matrix: Tensor) -> tuple[Tensor, Tensor]:
        """Return (B, 16384, 3) points and their normals. `matrix` is from `make_fill_matrix`."""
        if not can_fuse(self.centres) or self.centres.requires_grad:
            return self.plain_fill(matrix)
        parts = [part.flatten(0, 1) for part in (self.centres, self.normals, self.radii)]
        both = _fill_discs(*map(to_numpy, (*parts, matrix))).reshape(2, len(self.centres), -1, 3)
        return torch.from_numpy(both[0]), torch.from_numpy(both[1])

    def plain_fill(self, matrix: Tensor) -> tuple[Tensor, Tensor]:
        """Return the same as `fill`, by PyTorch operations that have gradients and export."""
        xyz = torch.cat([self.centres, *self._compute_tangents()], dim=2) @ matrix
        xyz, normals = (
            part.unflatten(2, (POINTS_PER_COARSE, 3)).flatten(1, 2)
            for part in (xyz, self.normals @ matrix[:3])
        )
        return xyz, normals

    def _compute_tangents(self) -> tuple[Tensor, Tensor]:
        """Return two perpendicular (B, 1024, 3) vectors in each disc, as long as its radius."""
        # An orthonormal basis without a branch (Duff et al. 2017).
        x, y, z = self.normals.unbind(dim=2)
        sign = torch.where(z < 0, -1.0, 1.0)
        a = -1 / (sign + z)
        u = torch.stack([1 + sign * x * x * a, sign * x * y * a, -sign * x], dim=2)
        v = torch.stack([x * y * a, sign + y * y * a, -y], dim=2)
        return self.radii * u, self.radii * v


def make_sunflower_pattern() -> Tensor:
    """Return (16, 2) positions that cover the unit disc evenly, along a golden-angle spiral."""
    rank = torch.arange(POINTS_PER_COARSE)
    angles = rank * math.pi * (3 - math.sqrt(5))
    radii = ((rank[:, None] + 0.5) / POINTS_PER_COARSE) ** 0.5
    return torch.stack([angles.cos(), angles.sin()], dim=1) * radii


def make_fill_matrix(pattern: Tensor) -> Tensor:
    """Return the (9, 48) matrix from a disc's centre and tangents to its points at `pattern`."""
    return expand_to_xyz(functional.pad(pattern, (1, 0), value=1).T)


def expand_to_xyz(weights: Tensor) -> Tensor:
    """Return the (3 N, 3 M) matrix that applies (N, M) weights to N points in one flat row.

    One product with it is far quicker than broadcasting over the three axes.
    """
    return torch.kron(weights.contiguous(), torch.eye(3))


@kernel
def _fill_discs(
    centres: np.ndarray, normals: np.ndarray, radii: np.ndarray, matrix: np.ndarray
) -> np.ndarray:
    """Return (2, discs, 48): the points and then the normals of `Discs.plain_fill`."""
    out = np.empty((2, len(centres), 3 * POINTS_PER_COARSE), np.float32)
    for i in range(len(centres)):
        x, y, z, radius = normals[i, 0], normals[i, 1], normals[i, 2], radii[i, 0]
        sign = np.float32(-1 if z < 0 else 1)
        a = -radius / (sign + z)
        row = (
            centres[i, 0], centres[i, 1], centres[i, 2],
            radius + sign * x * x * a, sign * x * y * a, -sign * x * radius,
            x * y * a, sign * radius + y * y * a, -y * radius,
        )  # fmt: skip
        for c in range(3 * POINTS_PER_COARSE):
            total = np.float32(0)
            for term in range(9):
                total += row[term] * matrix[term, c]
            out[0, i, c] = total
            out[1, i, c] = x * matrix[0, c] + y * matrix[1, c] + z * matrix[2, c]
    return out
