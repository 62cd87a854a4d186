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
    time_shift: float = 0.0
    """Seconds that were added to the points' own times, because their clock was another."""
    wild: np.ndarray | None = None
    """(N,) True for the points whose own times are outliers. They have the sweep's first time."""
    bad_stamp: bool = False
    """Whether the header's stamp was wrong, so that `stamp` is a guess from its neighbours."""
    restamped: bool = False
    """Whether the header's stamp was wrong, and was taken from the point times."""
    damage: str = ""
    """Why its message cannot be read. Such a sweep has no points, and only keeps its number."""
    no_returns: int = 0
    """The number of rows without a position that were removed."""

    @classmethod
    def of_damage(cls, reason: str) -> "Sweep":
        """Return the sweep that stands for a message that cannot be read."""
        return cls(PointCloud(np.empty((0, 3))), "", np.nan, damage=reason)

    @cached_property
    def span(self) -> tuple[float, float]:
        """The times of the first and the last point."""
        if self.times is None or not len(self.times):
            return self.stamp, self.stamp
        return float(self.times.min()), float(self.times.max())

    @property
    def header_gap(self) -> float:
        """The seconds by which the stamp lies outside the points' times."""
        return max(self.span[0] - self.stamp, self.stamp - self.span[1], 0.0)


class Revolution(NamedTuple):
    """A sweep that was put together from packets."""

    sweep: Sweep
    whole: bool
    """Whether its packets go on to its end."""


def select_points(cloud: PointCloud, kept: np.ndarray) -> PointCloud:
    """The points for which (N,) `kept` is true."""
    return cloud if kept.all() else cloud.take(np.flatnonzero(kept))


def with_positions(cloud: PointCloud, xyz: np.ndarray) -> PointCloud:
    """The cloud's fields, at positions in another frame."""
    return PointCloud(xyz, cloud.fields, name=cloud.name, label_field=cloud.label_field)
