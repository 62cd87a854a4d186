"""A simulated run along a face: its sweeps and IMU samples one by one, or as a bag."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.progress import show_progress
from pointwright.simulate.imu import Imu
from pointwright.simulate.lidar import DUST, Returns
from pointwright.simulate.rays import RayCaster
from pointwright.supports.simulation.motion import draw_travel
from pointwright.supports.simulation.scanner import SWEEP_SECONDS, SimulatedScanner, SimulatedSweep

_POSES_PER_SWEEP = 5, 11  # In a bag: of steady motion, and of motion with sway.


class SimulatedRun:
    """A scanner's journey along its face, with an IMU. Times count in seconds from its start.

    Attributes:
        count: the number of sweeps from end to end. Later ones can be scanned too.
        imu_from_lidar: the (4, 4) transform between the two sensors.
    """

    def __init__(
        self, scanner: SimulatedScanner, speed: float, motion: str, rng: np.random.Generator
    ) -> None:
        """Draw the journey, as `draw_travel` does, and the IMU."""
        self._scanner, self._rng = scanner, rng
        travel_rng, self._imu_rng = rng.spawn(2)
        self.travel = draw_travel(motion, *scanner.run_ends, speed, travel_rng)
        self.count = math.ceil(self.travel.seconds / SWEEP_SECONDS)
        self._imu = Imu.draw(self._imu_rng)
        self.imu_from_lidar = np.linalg.inv(self._imu.lidar_from_imu)
        self._to_body = np.full(len(scanner.beams.directions), np.inf)
        if body := self.travel.body:
            directions = scanner.beams.directions @ scanner.mounting[:3, :3].T
            hits = RayCaster(body.vertices, body.faces).cast(np.zeros(3), directions)
            self._to_body = hits.ranges

    def iter_sweeps(self) -> Iterator[SimulatedSweep]:
        """Yield each sweep from end to end."""
        return map(self.scan_sweep, range(self.count))

    def scan_sweep(self, number: int) -> SimulatedSweep:
        """Return the sweep that starts at `number` tenths of a second."""
        scanner, beams = self._scanner, self._scanner.beams
        times = number * SWEEP_SECONDS + np.arange(beams.columns) * SWEEP_SECONDS / beams.columns
        poses = self._find_seam_from_lidar(times)
        local = beams.directions.reshape(beams.columns, -1, 3)
        directions = (local @ poses[:, :3, :3].mT).reshape(-1, 3)
        origins = np.repeat(poses[:, :3, 3], len(beams), 0)
        returns = self._block_by_body(scanner.lidar.cast_rays(origins, directions, self._rng))
        column, ring = np.divmod(returns.rays, len(beams))
        fields = {
            "intensity": returns.intensity,
            "label": scanner.label_returns(returns),
            "ring": ring.astype(np.uint16),
            "column": column.astype(np.uint16),
            "time": times[column],
        }
        xyz = (beams.directions[returns.rays] * returns.ranges[:, None]).astype(np.float32)
        return SimulatedSweep(PointCloud(xyz, fields), times, scanner.face.map_from_seam @ poses)

    def read_imu(self, number: int) -> np.ndarray:
        """Return the (M, 7) samples during that sweep, as `Imu.read` does."""
        map_from_seam = self._scanner.face.map_from_seam
        return self._imu.read(
            lambda times: map_from_seam @ self._find_seam_from_lidar(times),
            number * SWEEP_SECONDS,
            (number + 1) * SWEEP_SECONDS,
            self._imu_rng,
        )

    def _find_seam_from_lidar(self, times: np.ndarray) -> np.ndarray:
        poses = self._scanner.seam_from_lidar(self.travel.position(times))
        if self.travel.sway:
            rotations, shifts = self.travel.sway(times)
            poses[:, :3, :3] = rotations @ poses[:, :3, :3]
            poses[:, :3, 3] += shifts
        return poses

    def _block_by_body(self, returns: Returns) -> Returns:
        """Return the echoes, with those that the carrier stops moved onto it."""
        lidar, to_body = self._scanner.lidar, self._to_body[returns.rays]
        blocked = np.flatnonzero(to_body < returns.ranges)
        returns.ranges[blocked] = self._rng.normal(to_body[blocked], lidar.noise)
        returns.triangles[blocked] = DUST  # It is no part of the face, and so labelled as other.
        return Returns(*(column[to_body > lidar.min_range] for column in returns))


def write_run(path: Path, run: SimulatedRun, *, poses: bool = True) -> None:
    """Write the sweeps and the IMU as a ROS 2 bag. With `poses`, it has the true ones as tf."""
    from pointwright.sensor.bag_writer import ImuStream, write_bag

    knots = _POSES_PER_SWEEP[run.travel.sway is not None]

    def subsample_poses() -> Iterator[tuple[PointCloud, np.ndarray, np.ndarray | None]]:
        with show_progress("Recording", run.count) as report:
            for done, (cloud, times, true_poses) in enumerate(run.iter_sweeps(), 1):
                columns = np.linspace(0, len(times) - 1, knots).astype(int)
                yield cloud, times[columns], true_poses[columns] if poses else None
                report(done)

    samples = (row for number in range(run.count) for row in run.read_imu(number))
    write_bag(path, subsample_poses(), ImuStream(run.imu_from_lidar, samples))
