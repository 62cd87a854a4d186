"""A simulated MEMS IMU that is fixed to a LiDAR: its axes, clock, bias and noise."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.constants import g as STANDARD_GRAVITY
from scipy.spatial.transform import Rotation

from pointwright.geometry.transforms import transform_from_euler

_BIAS_PERIOD_S = 300.0  # A bias wanders with the temperature, over minutes.
_WANDERING_SHARE = 0.05


@dataclass(frozen=True)
class Imu:
    """An IMU. Each (6,) array is for the acceleration in m/s² and then the turning in rad/s."""

    lidar_from_imu: np.ndarray
    rate: float
    """Samples in a second."""
    clock_lead: float
    """The seconds by which its stamps are ahead of the LiDAR's."""
    noise_density: np.ndarray
    """(6,) the standard deviation of a mean over one second."""
    bias: np.ndarray
    gain: np.ndarray

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Imu":
        """Draw an uncalibrated IMU of the kind that is built into LiDARs."""
        uniform = rng.uniform
        yaw, roll = 90 * int(rng.integers(4)), 180 * int(rng.integers(2))
        return cls(
            transform_from_euler(uniform(-0.05, 0.05, 3), yaw=yaw, roll=roll),
            rate=float(rng.choice([100, 125, 200, 400])),
            clock_lead=uniform(-0.02, 0.02),
            noise_density=np.repeat([uniform(1e-3, 4e-3), uniform(1e-4, 3e-4)], 3),
            bias=rng.normal(0, np.repeat([0.04, 0.01], 3)),
            gain=rng.normal(1, 0.003, 6),
        )

    def read(
        self,
        world_from_lidar: Callable[[np.ndarray], np.ndarray],
        start: float,
        end: float,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Return the (M, 7) samples from `start` until `end`: stamp, acceleration and turning.

        `world_from_lidar` gives the (K, 4, 4) poses at K times, in a world whose z is up.
        """
        first, last = np.ceil(np.round(np.multiply([start, end], self.rate), 6))
        times = np.arange(first - 1, last + 1) / self.rate
        poses = world_from_lidar(times) @ self.lidar_from_imu
        rotations = poses[:, :3, :3]
        force = np.diff(poses[:, :3, 3], 2, axis=0) * self.rate**2 + [0, 0, STANDARD_GRAVITY]
        turns = Rotation.from_matrix(rotations[:-2].mT @ rotations[2:]).as_rotvec()
        true = np.hstack([np.einsum("kji,kj->ki", rotations[1:-1], force), turns * self.rate / 2])
        times = times[1:-1, None]
        wander = _WANDERING_SHARE * np.sin(2 * np.pi * times / _BIAS_PERIOD_S + np.arange(6))
        noise = rng.normal(0, self.noise_density * np.sqrt(self.rate), true.shape)
        readings = self.gain * true + self.bias * (1 + wander) + noise
        return np.hstack([times + self.clock_lead, readings])
