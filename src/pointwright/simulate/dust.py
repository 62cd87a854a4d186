"""Dust, which now and then stops a ray short of its surface."""

from typing import NamedTuple

import numpy as np

_SEEN_METRES = 12.0
_HAZE_METRES = 1.5


class Dust(NamedTuple):
    """P round plumes that thin out like a Gaussian, and a haze around the sensor."""

    centres: np.ndarray
    """(P, 3)."""
    widths: np.ndarray
    """(P,) standard deviations in metres."""
    depths: np.ndarray
    """(P,) optical depths through the middle."""
    haze: float = 0.0
    """The share of all rays that a lone speck stops."""

    def ranges(
        self, origin: np.ndarray, directions: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """(N,) distances from (3,) `origin` at which dust stops each ray; infinite for most."""
        ranges = np.full(len(directions), np.inf)
        specks = np.flatnonzero(rng.random(len(ranges)) < self.haze)
        ranges[specks] = rng.exponential(_HAZE_METRES, len(specks))
        offsets = self.centres - origin
        for plume in np.flatnonzero(np.linalg.norm(offsets, axis=1) < _SEEN_METRES):
            offset, width = offsets[plume], self.widths[plume]
            closest = directions @ offset
            depth = self.depths[plume] * np.exp((closest**2 - offset @ offset) / (2 * width**2))
            stopped = np.flatnonzero(rng.standard_exponential(len(ranges)) < depth)
            at = rng.normal(closest[stopped], width)
            ranges[stopped] = np.minimum(ranges[stopped], np.where(at > 0, at, np.inf))
        return ranges
