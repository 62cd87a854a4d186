"""The oriented discs (surfels) that `anchor` predicts, and how they are filled with points."""

from typing import NamedTuple

import numpy as np

from pointwright.complete.spec import POINTS_PER_COARSE
from pointwright.learn.backends import Array, get_ops_of


class Discs(NamedTuple):
    """A batch of shapes as discs, with the intermediate outputs that the loss also scores."""

    box: Array
    """(B, 2, 3) lowest and highest corners."""
    groups: Array
    """(B, 256, 3) positions of the groups, each of which is split into four discs."""
    centres: Array
    """(B, 1024, 3)."""
    normals: Array
    """(B, 1024, 3), outward."""
    radii: Array
    """(B, 1024, 1)."""
    log_disc_errors: Array
    """(B, 1024) logarithm of each disc's expected distance from the true surface."""
    log_error: Array
    """(B,) logarithm of the expected CD-L1, as a share of the true diagonal."""

    def locate(self, positions: Array) -> Array:
        """Return (B, 1024, 3): one point of each disc, at (1024, 2) positions on the unit disc."""
        u, v = self._compute_tangents()
        return self.centres + positions[:, :1] * u + positions[:, 1:] * v

    def fill(self, matrix: Array) -> tuple[Array, Array]:
        """Return (B, 16384, 3) points and their normals. `matrix` is from `make_fill_matrix`."""
        xp, shape = get_ops_of(matrix).xp, (self.centres.shape[0], -1, 3)
        xyz = xp.concatenate([self.centres, *self._compute_tangents()], axis=2) @ matrix
        return xyz.reshape(shape), (self.normals @ matrix[:3]).reshape(shape)

    def _compute_tangents(self) -> tuple[Array, Array]:
        """Return two perpendicular (B, 1024, 3) vectors in each disc, as long as its radius."""
        # An orthonormal basis without a branch (Duff et al. 2017).
        ops = get_ops_of(self.normals)
        x, y, z = (self.normals[..., axis] for axis in range(3))
        sign = 1 - 2 * ops.cast(z < 0, z)
        a = -1 / (sign + z)
        u = ops.xp.stack([1 + sign * x * x * a, sign * x * y * a, -sign * x], axis=2)
        v = ops.xp.stack([x * y * a, sign + y * y * a, -y], axis=2)
        return self.radii * u, self.radii * v


def make_sunflower_pattern() -> np.ndarray:
    """Return (16, 2) positions that cover the unit disc evenly, along a golden-angle spiral."""
    rank = np.arange(POINTS_PER_COARSE)
    angles = rank * np.pi * (3 - np.sqrt(5))
    radii = np.sqrt((rank[:, None] + 0.5) / POINTS_PER_COARSE)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * radii


def make_fill_matrix(pattern: np.ndarray) -> np.ndarray:
    """Return the (9, 48) matrix from a disc's centre and tangents to its points at `pattern`."""
    return expand_to_xyz(np.vstack([np.ones(len(pattern)), pattern.T]))


def expand_to_xyz(weights: np.ndarray) -> np.ndarray:
    """Return the (3 N, 3 M) matrix that applies (N, M) weights to N points in one flat row.

    One product with it is far quicker than broadcasting over the three axes.
    """
    return np.kron(weights, np.eye(3))
