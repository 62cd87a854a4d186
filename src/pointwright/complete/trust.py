"""When a completion should not be relied on."""

import numpy as np

FEWEST_POINTS = 500
# A spread under this share of the widest is only noise.
_THIN = 0.012


def degeneracy(xyz: np.ndarray) -> str | None:
    """Why (N, 3) points cannot show how deep an object is, if they cannot."""
    offsets = xyz - xyz.mean(axis=0)
    least, middle, widest = np.linalg.eigvalsh(offsets.T @ offsets)
    if middle <= _THIN**2 * widest:
        return "the points lie on a line"
    return "the points lie in a plane" if least <= _THIN**2 * widest else None


def doubt(seen: np.ndarray, error: float | None, max_error: float) -> str | None:
    """Why a network's result for these (N, 3) points is unreliable, if it is."""
    if len(seen) < FEWEST_POINTS:
        return f"only {len(seen)} points were seen, and {FEWEST_POINTS} are needed"
    if reason := degeneracy(seen):
        return reason
    if error is not None and not error <= max_error:
        return f"the predicted error, {error:.3f} of the diagonal, is above {max_error:g}"
    return None
