"""One turn of a sensor."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud


@dataclass(frozen=True)
class Sweep:
    cloud: PointCloud
    frame: str
    stamp: float
    """The header's time, in seconds."""
    stamped: bool = True
    """False where the stamp is only a guess from a file's name or number."""
    times: np.ndarray | None = None
    """(N,) float64 seconds on the stamps' clock, once they have been worked out."""
    foreign_clock: bool = False
    """Whether the points' own clock was another, so that the stamp was taken as their start."""

    @cached_property
    def span(self) -> tuple[float, float]:
        """The times of the first and the last point."""
        if self.times is None or not len(self.times):
            return self.stamp, self.stamp
        return float(self.times.min()), float(self.times.max())


class Turn(NamedTuple):
    """A sweep that was put together from packets."""

    sweep: Sweep
    whole: bool
    """Whether its packets go on to its end."""


def select(cloud: PointCloud, kept: np.ndarray) -> PointCloud:
    """The points for which (N,) `kept` is true."""
    return cloud if kept.all() else cloud.take(np.flatnonzero(kept))


def moved(cloud: PointCloud, xyz: np.ndarray) -> PointCloud:
    """The cloud's fields, at positions in another frame."""
    return PointCloud(xyz, cloud.fields, name=cloud.name, label_field=cloud.label_field)
