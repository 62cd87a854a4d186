"""The latest sweeps in the reference frame, which are joined into one scan for each fit."""

from collections import deque
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.geometry.transforms import levelling_transform, normalise
from pointwright.sensor.sweep import select_points
from pointwright.supports.watch.dust import find_steady_returns

WINDOW_SECONDS = 0.45
"""Five sweeps at 10 Hz. It is short, so that a change spoils at most one fit."""

_FULL_SECONDS = 0.35
_MAX_SWEEPS = 16
_MIN_STEADY_SWEEPS = 4  # For telling dust from steel.
_REST_STEP_M, _REST_STEP_RAD = 0.008, 0.002  # From sweep to sweep, for a sensor at rest.
_MAX_POINTS = 170_000  # Of the joined scan. Bounds the time of a fit.


class PlacedSweep(NamedTuple):
    """The points of one sweep in the reference frame."""

    cloud: PointCloud
    returns: np.ndarray
    """(N,) from `compute_return_keys`, in the sensor's own frame."""
    clock: float
    reference_from_sensor: np.ndarray
    up: np.ndarray | None
    """(3,) in the reference frame, if it is known."""
    has_pose: bool
    """False if the sensor is only assumed to stand where it last stood."""
    is_deskewed: bool


class JoinedSweeps(NamedTuple):
    """A window's points in metres from the sensor, with z up."""

    cloud: PointCloud
    phases: np.ndarray
    """(N,) from -0.5 for the points of the first sweep to 0.5 for those of the last."""
    seconds: float
    """From the first sweep to the last."""
    reference_from_scan: np.ndarray
    skew_m: float
    skew_rad: float
    """How far the sensor moved and turned during a sweep that was not deskewed."""


class SweepWindow:
    """Holds the sweeps of the last `WINDOW_SECONDS`."""

    def __init__(self) -> None:
        self.sweeps: deque[PlacedSweep] = deque(maxlen=_MAX_SWEEPS)
        self._rng = np.random.default_rng(0)
        self._started_at = np.inf

    @property
    def is_full(self) -> bool:
        """Whether the first sweep came long enough ago for the window to be of use."""
        return bool(self.sweeps) and self.sweeps[-1].clock - self._started_at > _FULL_SECONDS

    def add(self, sweep: PlacedSweep) -> None:
        if not self.sweeps or self.sweeps[-1].has_pose != sweep.has_pose:
            self.sweeps.clear()
            self._started_at = sweep.clock
        self.sweeps.append(sweep)
        while sweep.clock - self.sweeps[0].clock > WINDOW_SECONDS:
            self.sweeps.popleft()

    def find_up(self) -> np.ndarray | None:
        """Return the sweeps' mean up in the reference frame, or None if none of them knows it."""
        ups = [sweep.up for sweep in self.sweeps if sweep.up is not None]
        return normalise(np.sum(ups, axis=0)) if ups else None

    def join(self, up: np.ndarray) -> JoinedSweeps:
        """Return the sweeps as one scan, turned so that the reference frame's `up` is its z."""
        sweeps, last = self.sweeps, self.sweeps[-1]
        reference_from_scan = levelling_transform(up).T
        reference_from_scan[:3, 3] = last.reference_from_sensor[:3, 3]
        metres, radians = self._measure_steps()
        is_used = None
        if len(sweeps) >= _MIN_STEADY_SWEEPS and metres < _REST_STEP_M and radians < _REST_STEP_RAD:
            is_used = find_steady_returns(np.concatenate([one.returns for one in sweeps]))
        sizes = [len(one.cloud) for one in sweeps]
        is_used = np.ones(sum(sizes), bool) if is_used is None else is_used
        if (count := np.count_nonzero(is_used)) > _MAX_POINTS:
            is_used &= self._rng.random(len(is_used)) < _MAX_POINTS / count
        masks = np.split(is_used, np.cumsum(sizes)[:-1])
        clouds = [select_points(one.cloud, mask) for one, mask in zip(sweeps, masks, strict=True)]
        xyz = np.concatenate([cloud.xyz for cloud in clouds])
        xyz = (xyz - reference_from_scan[:3, 3]) @ reference_from_scan[:3, :3]
        fields = {
            name: np.concatenate([cloud.fields[name] for cloud in clouds])
            for name in last.cloud.fields
            if all(name in cloud.fields for cloud in clouds)
        }
        seconds = last.clock - sweeps[0].clock
        phases = np.array([one.clock - last.clock for one in sweeps], np.float32)
        phases = (phases / (seconds or 1) + 0.5).repeat([len(cloud) for cloud in clouds])
        cloud = PointCloud(xyz, fields, name="the sweeps")
        skew = (0.0, 0.0) if all(one.is_deskewed for one in sweeps) else (metres, radians)
        return JoinedSweeps(cloud, phases, seconds, reference_from_scan, *skew)

    def _measure_steps(self) -> tuple[float, float]:
        """Return the mean metres and radians by which the sensor moved from sweep to sweep."""
        if len(self.sweeps) < 2:
            return 0.0, 0.0
        poses = np.array([sweep.reference_from_sensor for sweep in self.sweeps])
        steps = np.diff(poses, axis=0)
        metres = np.linalg.norm(steps[:, :3, 3], axis=1)
        radians = np.linalg.norm(steps[:, :3, :3], axis=(1, 2)) / np.sqrt(2)
        return float(metres.mean()), float(radians.mean())
