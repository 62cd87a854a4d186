"""Placing each sweep in the reference frame: by its pose, by an IMU, or where the sensor stood."""

from collections import deque

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.geometry.transforms import normalise, transform_points
from pointwright.sensor.motion.inertial.tracker import InertialTracker, TrackedSweep, TrackLostError
from pointwright.sensor.sweep import Sweep, with_positions
from pointwright.supports.points import UP
from pointwright.supports.watch.dust import compute_return_keys
from pointwright.supports.watch.window import WINDOW_SECONDS, PlacedSweep

_POSE_GAP_SECONDS = 1.0  # Without a pose for longer, the sensor is taken to stand still.
_MAX_UNTRACKED_SECONDS = 20  # Then the tracker starts again.
_MAP_SECONDS = 60  # The tracker forgets what it has not seen for this long.
_MAX_WAITING_SAMPLES = 4000
_GRAVITY_SAMPLES = 200


class SweepPlacer:
    """Chooses the best source of poses for each sweep.

    The reference frame is the world of the given poses. Until there is one, it is the frame that
    the sensor had at its first sweep.

    Attributes:
        reference_from_sensor: (4, 4) the sensor's latest pose.
        has_world: whether a pose has been given.
        lost_tracks: how often the sensor's track by the IMU was lost.
    """

    def __init__(self) -> None:
        self.reference_from_sensor, self.has_world, self.lost_tracks = np.eye(4), False, 0
        self._posed_at = -np.inf
        self._waiting: deque[np.ndarray] = deque(maxlen=_MAX_WAITING_SAMPLES)
        self._forces: deque[np.ndarray] = deque(maxlen=_GRAVITY_SAMPLES)
        self._imu_from_lidar = np.eye(4)
        self._tracker: InertialTracker | None = None
        self._reference_from_map: np.ndarray | None = None
        self._started_at = -np.inf

    def add_imu(self, rows: np.ndarray, imu_from_lidar: np.ndarray) -> None:
        """Keep (K, 7) finite samples for the next sweep."""
        self._waiting.extend(rows)
        self._forces.extend(rows[:, 1:4] @ imu_from_lidar[:3, :3])
        self._imu_from_lidar = imu_from_lidar

    def restart_tracker(self) -> None:
        """Give up the track. The next starts from the sensor's latest pose."""
        self.lost_tracks += self._reference_from_map is not None
        self._tracker = self._reference_from_map = None

    def place_by_pose(
        self, sweep: Sweep, clock: float, world_from_sensor: np.ndarray, is_deskewed: bool
    ) -> list[PlacedSweep]:
        """Return the sweep in the world of its pose, whose z is up."""
        self.reference_from_sensor, self._posed_at, self.has_world = world_from_sensor, clock, True
        self._tracker = self._reference_from_map = None
        self._waiting.clear()
        moved = _move_sweep(sweep, transform_points(sweep.cloud.xyz, world_from_sensor))
        return [PlacedSweep(*moved, clock, world_from_sensor, UP, True, is_deskewed)]

    def place_without_pose(
        self, sweep: Sweep, clock: float, up: np.ndarray | None
    ) -> list[PlacedSweep]:
        """Return the sweeps that can now be placed. `up` is in the sensor's frame, if known."""
        if not self.has_world and (placed := self._track(sweep, clock)):
            return placed
        if clock - self._posed_at < _POSE_GAP_SECONDS:
            return []
        if up is None and np.any(self._forces):
            up = normalise(np.sum(self._forces, axis=0))
        pose = self.reference_from_sensor
        up = UP if self.has_world else None if up is None else pose[:3, :3] @ up
        moved = _move_sweep(sweep, transform_points(sweep.cloud.xyz, pose))
        return [PlacedSweep(*moved, clock, pose, up, False, False)]

    def _track(self, sweep: Sweep, clock: float) -> list[PlacedSweep]:
        """Return the latest sweeps that the IMU's tracker has placed, if there is an IMU."""
        if clock - max(self._posed_at, self._started_at) > _MAX_UNTRACKED_SECONDS:
            self.restart_tracker()
        if self._tracker is None:
            if not self._waiting:
                return []
            self._tracker = InertialTracker(self._imu_from_lidar, _MAP_SECONDS)
            self._started_at = clock
        self._tracker.add_imu(np.array(self._waiting))
        self._waiting.clear()
        try:
            tracked = self._tracker.add_sweep(sweep)
        except TrackLostError:
            self.restart_tracker()
            return []
        if tracked and self._reference_from_map is None:
            first = tracked[0].map_from_lidar[0]
            self._reference_from_map = self.reference_from_sensor @ np.linalg.inv(first)
        ages = [(one, sweep.stamp - one.sweep.stamp) for one in tracked if one.is_placed]
        return [self._place_tracked(one, clock - age) for one, age in ages if age < WINDOW_SECONDS]

    def _place_tracked(self, tracked: TrackedSweep, clock: float) -> PlacedSweep:
        """Return a tracked sweep in the reference frame."""
        assert self._reference_from_map is not None
        pose = self._reference_from_map @ tracked.map_from_lidar[0]
        self.reference_from_sensor, self._posed_at = pose, clock
        xyz = transform_points(tracked.deskew(), self._reference_from_map)
        up = self._reference_from_map[:3, :3] @ tracked.up
        has_times = tracked.sweep.times is not None
        return PlacedSweep(*_move_sweep(tracked.sweep, xyz), clock, pose, up, True, has_times)


def _move_sweep(sweep: Sweep, xyz: np.ndarray) -> tuple[PointCloud, np.ndarray]:
    """Return a sweep's cloud at (N, 3) new positions, and the keys of its returns."""
    return with_positions(sweep.cloud, xyz), compute_return_keys(sweep.cloud.xyz)
