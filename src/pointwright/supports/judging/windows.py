"""Overlapping windows along a face, in which a scan's surfaces and cover are compared."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np


class Windows(NamedTuple):
    """Windows whose centres lie half a centre distance apart. Lengths are in metres."""

    centres: np.ndarray
    """(W,) along the face."""
    centre_distance: float

    @classmethod
    def cover(cls, start: float, end: float, centre_distance: float) -> "Windows":
        """Return the windows whose centres reach from `start` to `end`."""
        step = centre_distance / 2
        return cls(start + step * np.arange(round((end - start) / step) + 1), centre_distance)

    def split(self, along: np.ndarray, values: np.ndarray, supports: float) -> list[np.ndarray]:
        """Return the (N,) values that lie in each window, which is this many supports long."""
        order = np.argsort(along)
        half = supports * self.centre_distance / 2
        bounds = np.searchsorted(along[order], self.centres[:, None] + (-half, half))
        ordered = values[order]
        return [ordered[first:last] for first, last in bounds]


def find_true_runs(flags: np.ndarray, least: int) -> Iterator[slice]:
    """Yield each run of at least `least` true flags."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    return (slice(first, end) for first, end in edges if end - first >= least)
