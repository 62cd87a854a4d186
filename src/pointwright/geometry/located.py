"""Which rows of a scan are points."""

import numpy as np


def is_finite(xyz: np.ndarray) -> np.ndarray:
    """(N,) whether each row is finite; several times quicker than `all` along a row."""
    return np.asarray(np.isfinite(xyz[:, 0]) & np.isfinite(xyz[:, 1]) & np.isfinite(xyz[:, 2]))


def located_rows(xyz: np.ndarray) -> np.ndarray | slice:
    """The rows with a position: finite, and not a sensor's (0, 0, 0) for no return."""
    usable = is_finite(xyz) & ((xyz[:, 0] != 0) | (xyz[:, 1] != 0) | (xyz[:, 2] != 0))
    return slice(None) if usable.all() else np.flatnonzero(usable)
