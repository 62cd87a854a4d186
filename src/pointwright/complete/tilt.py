"""Finding the axis that a lone object would stand on, when its scan may not be level."""

import numpy as np

from pointwright.geometry.neighbours import k_nearest, neighbourhood_normals

_NORMALS = 160
_NEIGHBOURS = 14
_ITERATIONS = 12
_UPRIGHT_COSINE = np.cos(np.radians(4))


def find_natural_up(xyz: np.ndarray, to_sensor: np.ndarray) -> np.ndarray | None:
    """Return the (3,) axis of a surface that is best taken for up, or None if z is one of its axes.

    The axes are the three perpendicular ones that most normals lie along. Up is the one that the
    surface is most nearly turned about, on the side of the sensor. `xyz` is (N, 3), in the order of
    farthest-point sampling.
    """
    at = xyz[:_NORMALS].astype(float)
    normals = neighbourhood_normals(xyz, k_nearest(xyz, at, _NEIGHBOURS)[1]).astype(float)
    offsets = at - at.mean(axis=0)
    axes = np.linalg.eigh([offsets.T @ offsets, normals.T @ normals]).eigenvectors
    for _ in range(_ITERATIONS):  # Each step raises the sum of the cosines' fourth powers.
        cosines = normals @ axes
        u, _, vt = np.linalg.svd(normals.T @ (cosines * cosines * cosines))
        axes = u @ vt
    best = axes[np.square(np.square(normals @ axes)).sum(axis=(1, 2)).argmax()].T
    if np.abs(best[:, 2]).max() > _UPRIGHT_COSINE:
        return None
    # On a surface of revolution every normal meets the axis.
    moments, misses = np.cross(offsets, normals), []
    for axis in best:
        across = np.cross(normals, axis)
        centre = np.linalg.lstsq(across, moments @ axis, rcond=0.05)[0]
        misses.append(np.abs(moments @ axis - across @ centre).mean())
    up = best[np.argmin(misses)]
    return up if up @ to_sensor >= 0 else -up
