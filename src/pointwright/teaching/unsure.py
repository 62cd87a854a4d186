"""Finding the places at which a mark would help most."""

import numpy as np

from pointwright.geometry.neighbours import k_nearest

_UNSURE_SHARE = 0.04
_NEIGHBOURS = 12
# Places lie apart by this share of the extent of the unsure points, if that is possible.
_SEPARATION = 0.1


def choose_unsure(positions: np.ndarray, confidence: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of up to `count` of N unsure points, which lie far apart.

    Of the least sure points, those among many others come first, since one mark mends them all.
    """
    unsure = np.argsort(confidence)[: max(count, int(len(confidence) * _UNSURE_SHARE))]
    if not len(unsure):
        return unsure
    xyz = positions[unsure]
    sparseness = k_nearest(xyz, xyz, min(_NEIGHBOURS, len(xyz)))[0][:, -1]
    separation = _SEPARATION * np.ptp(np.quantile(xyz, (0.05, 0.95), axis=0), axis=0).max()
    chosen, gaps = list[np.integer](), np.full(len(xyz), np.inf)
    while len(chosen) < count and gaps.max() > 0:
        is_apart = gaps > separation
        best = np.where(is_apart, sparseness, np.inf).argmin() if is_apart.any() else gaps.argmax()
        chosen.append(best)
        gaps = np.minimum(gaps, np.linalg.norm(xyz - xyz[best], axis=1))
    return unsure[np.array(chosen, int)]
