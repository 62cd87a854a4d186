"""A sweep: the points of one revolution of a LiDAR, with their frame and their times."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud


@dataclass(frozen=True)
class Sweep:
    """One sweep as the sensor gave it.

    A driver sets the first four attributes, and `times.add_point_times` the others.

    Attributes:
        cloud: the points, in the sensor's frame.
        frame: the name of that frame.
        stamp: the time in the message's header, in seconds.
        has_stamp: False if `stamp` is only a guess from a file's name or number.
        damage: why the message cannot be read. Such a sweep has no points, but keeps its number.
        times: the (N,) float64 time of each point, in seconds on the clock of the stamps.
        time_shift: the seconds that were added to point times that were on another clock.
        time_outliers: (N,) True for each point whose own time lies far outside the sweep. Its
            entry in `times` is the sweep's first time.
        bad_stamp: the header's stamp was wrong, so `stamp` is a guess from the neighbours.
        restamped: the header's stamp was wrong, so `stamp` was taken from the point times.
        no_returns: the number of rows without a position that were removed.
    """

    cloud: PointCloud
    frame: str
    stamp: float
    has_stamp: bool = True
    damage: str = ""
    times: np.ndarray | None = None
    time_shift: float = 0.0
    time_outliers: np.ndarray | None = None
    bad_stamp: bool = False
    restamped: bool = False
    no_returns: int = 0

    @classmethod
    def from_damage(cls, reason: str) -> "Sweep":
        """Return the empty sweep that stands for a message that cannot be read."""
        return cls(PointCloud(np.empty((0, 3))), "", np.nan, damage=reason)

    @cached_property
    def span(self) -> tuple[float, float]:
        """The times of the first and the last point. Without point times, both are the stamp."""
        if self.times is None or not len(self.times):
            return self.stamp, self.stamp
        return float(self.times.min()), float(self.times.max())

    @property
    def header_gap(self) -> float:
        """The seconds by which the stamp lies outside `span`."""
        return max(self.span[0] - self.stamp, self.stamp - self.span[1], 0.0)


SweepReader = Callable[[str], Generator[Sweep, None, None]]
"""Reads a recording's sweeps from the start, under a progress bar with the given title."""


class Revolution(NamedTuple):
    """A sweep that was put together from packets."""

    sweep: Sweep
    is_complete: bool
    """False if the packets stop before the end of the revolution."""


def select_points(cloud: PointCloud, kept: np.ndarray) -> PointCloud:
    """Return the points for which the (N,) mask is true, without a copy if that is all of them."""
    return cloud if kept.all() else cloud.take(np.flatnonzero(kept))


def select_returns(sweep: Sweep, kept: np.ndarray) -> Sweep:
    """Return the sweep with only the points, and their times, for which the (N,) mask is true."""
    times, outliers = (None if a is None else a[kept] for a in (sweep.times, sweep.time_outliers))
    cloud = select_points(sweep.cloud, kept)
    return replace(sweep, cloud=cloud, times=times, time_outliers=outliers)


def with_positions(cloud: PointCloud, xyz: np.ndarray) -> PointCloud:
    """Return the cloud's fields at (N, 3) positions in another frame, without its file's header."""
    return PointCloud(xyz, cloud.fields, name=cloud.name, label_field=cloud.label_field)
