"""Local shape features of each point, from the covariance of its neighbours."""

import numpy as np

from pointwright.runtime.jit import kernel
from pointwright.runtime.sharing import share_rows

SHAPE_FEATURE_COUNT = 9


def compute_shape_features(
    xyz: np.ndarray, neighbours: np.ndarray, cell: float, out: np.ndarray
) -> None:
    """Write `SHAPE_FEATURE_COUNT` features for each point into the first columns of `out`.

    They come from the offsets of the (N, K) `neighbours` in units of `cell`. All are of order 1,
    and a rotation about z does not change them. In order, they are: size, vertical and horizontal
    shift of the centroid, vertical share of the spread, width, thickness, steepness of the normal,
    height above the local plane, and the share of the neighbours that were found.
    """
    share_rows(_write_shape_features, len(xyz), 900, xyz, neighbours, cell, out)


@kernel
def _write_shape_features(
    start: int, stop: int, xyz: np.ndarray, neighbours: np.ndarray, cell: float, out: np.ndarray
) -> None:
    one, tiny = np.float32(1), np.float32(1e-4)
    per_cell, share = np.float32(1 / cell), np.float32(1 / neighbours.shape[1])
    for i in range(start, stop):
        x = y = z = xx = yy = zz = xy = xz = yz = found = np.float32(0)
        for k in range(1, neighbours.shape[1]):
            j = np.uint32(neighbours[i, k])
            dx, dy, dz = xyz[j, 0] - xyz[i, 0], xyz[j, 1] - xyz[i, 1], xyz[j, 2] - xyz[i, 2]
            x, y, z = x + dx, y + dy, z + dz
            xx, yy, zz = xx + dx * dx, yy + dy * dy, zz + dz * dz
            xy, xz, yz = xy + dx * dy, xz + dx * dz, yz + dy * dz
            found += np.float32(j != i)
        first, second = share * per_cell, share * per_cell * per_cell
        x, y, z = x * first, y * first, z * first
        xx, yy, zz = xx * second - x * x + tiny, yy * second - y * y + tiny, zz * second - z * z
        xy, xz, yz = xy * second - x * y, xz * second - x * z, yz * second - y * z
        zz += tiny

        # The covariance's invariants stand in for its eigenvalues, and its adjugate for the
        # normal's outer product, at a fraction of a decomposition's cost.
        nzz, nxz, nyz = xx * yy - xy * xy, xy * yz - xz * yy, xy * xz - yz * xx
        trace = xx + yy + zz
        minors = max(nzz + xx * zz - xz * xz + yy * zz - yz * yz, tiny * tiny)
        determinant = abs(xz * nxz + yz * nyz + zz * nzz)
        per_size, per_minors = one / np.sqrt(trace), one / minors
        over_plane = -(x * nxz + y * nyz + z * nzz) * per_minors
        out[i, 0] = np.sqrt(np.sqrt(trace))
        out[i, 1] = z * per_size
        out[i, 2] = np.sqrt(x * x + y * y) * per_size
        out[i, 3] = np.sqrt(abs(zz)) * per_size
        out[i, 4] = np.float32(2) * np.sqrt(minors) * per_size * per_size
        out[i, 5] = np.float32(2) * np.sqrt(np.sqrt(determinant * per_minors))
        out[i, 6] = np.sqrt(min(abs(one - nzz * per_minors), one))
        out[i, 7] = over_plane / (abs(over_plane) + np.float32(0.15))
        out[i, 8] = found * share
