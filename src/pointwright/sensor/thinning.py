"""Thinning a long recording at random, so that its map grows with the ground that it covers."""

import numpy as np

from pointwright.sensor.motion.tf import TransformChain
from pointwright.sensor.sweep import Sweep, select_returns

_POINTS_PER_METRE = 20_000
_FEWEST_POINTS = 2_000_000
"""A map of fewer points is not thinned."""
_NEAR_M = 0.5
_MOST_PLACES = 5000


class SweepThinner:
    """Keeps fewer of a sweep's points, the longer the sensor stayed near that place.

    Attributes:
        seen, kept: the numbers of points so far.
    """

    def __init__(self, motion: TransformChain, first: Sweep, seconds: float, step: float) -> None:
        """Plan for a run of that many `seconds` from the sweep `first`, with one every `step`."""
        from scipy.spatial import KDTree  # Slow to load.

        sweeps = seconds / step + 1
        self._times = first.stamp + np.linspace(0, seconds, min(round(sweeps), _MOST_PLACES))
        places = motion.interpolate(self._times)[:, :3, 3]
        weights = 1 / KDTree(places).query_ball_point(places, _NEAR_M, return_length=True)
        metres = 2 * _NEAR_M * weights.sum()
        wanted = max(_POINTS_PER_METRE * metres, _FEWEST_POINTS)
        self._points = weights / weights.mean() * wanted / sweeps
        if sweeps * len(first.cloud) <= wanted:
            self._points[:] = np.inf
        self._rng = np.random.default_rng(0)
        self.seen = self.kept = 0

    def thin(self, sweep: Sweep) -> Sweep:
        """Return the sweep with its share of the points."""
        row = min(int(np.searchsorted(self._times, sweep.stamp)), len(self._times) - 1)
        self.seen += (count := len(sweep.cloud))
        if count > self._points[row]:
            sweep = select_returns(sweep, self._rng.random(count) * count < self._points[row])
        self.kept += len(sweep.cloud)
        return sweep
