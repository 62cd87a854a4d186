"""A simulated sensor that is carried along a face, and the joined scans that it makes."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from pointwright.cloud import PointCloud
from pointwright.geometry.sampling import random_indices
from pointwright.geometry.transforms import transform_from_euler, transform_points
from pointwright.progress import show_progress
from pointwright.simulate.lidar import BEAM_LAYOUTS, DUST, Dust, Lidar, Returns, load_beams
from pointwright.supports.simulation.face import FaceScene, draw_face
from pointwright.supports.simulation.materials import (
    CLASSES,
    draw_reflectivity,
    materials_to_labels,
)
from pointwright.supports.simulation.options import MOUNTS, FaceOptions, override

SWEEP_SECONDS = 0.1

_LAYOUT_CHANCES = {"os0-32": 0.5, "os1-32": 0.4, "os1-32-gradient": 0.1}
_FRAME_TRIES = 6  # Positions that are tried for a single sweep with a free view.
_FREE_VIEW_SHARE = 0.6  # If fewer of the rays return, something is in the way.
_RUN_UP_M = 0.5  # How far a run goes beyond the middle of each end support.


class SimulatedSweep(NamedTuple):
    """One turn of a moving sensor as a driver gives it: only the returns, and not deskewed."""

    cloud: PointCloud
    """Each point is in the sensor's frame at its own time.

    The fields are `intensity`, `label`, `ring`, `column` and `time`.
    """
    times: np.ndarray
    """(columns,) seconds from the start of the run, on the same clock as the points' `time`."""
    map_from_lidar: np.ndarray
    """(columns, 4, 4) true poses at those times."""


class SimulatedScanner:
    """Scans one face, with a sensor, a mount and an amount of dust that are drawn once."""

    def __init__(self, face: FaceScene, options: FaceOptions, rng: np.random.Generator) -> None:
        uniform = rng.uniform
        self.face = face
        positions = face.roadway.positions
        self.run_ends = positions[0] - _RUN_UP_M, positions[-1] + _RUN_UP_M
        layout = str(rng.choice(list(_LAYOUT_CHANCES), p=list(_LAYOUT_CHANCES.values())))
        self.beams = BEAM_LAYOUTS[layout] if options.beams is None else load_beams(options.beams)
        self.mount = override(options.mount, str(rng.choice(MOUNTS, p=[0.4, 0.45, 0.15])))
        tilt = {"upright": 0.0, "tilted": uniform(15, 65), "sideways": uniform(75, 90)}[self.mount]
        # A sensor that lies on its side must look across the face to see the supports at all.
        towards = 90 * rng.choice([1, 3] if self.mount == "sideways" else [0, 1, 1, 2, 3, 3])
        bracket = transform_from_euler(yaw=towards + uniform(-15, 15), pitch=tilt)
        self.mounting = bracket @ transform_from_euler(yaw=uniform(0, 360))
        self._sway_degrees = uniform(0, 2) * uniform(0.3, 1, 3)
        self._sway_rates = uniform(0.5, 2, 3)
        self._sway_phases = uniform(0, 2 * np.pi, 3)
        self.points_per_support = override(options.points, int(uniform(12_000, 25_000)))
        self._stride = np.exp(uniform(np.log(0.1), np.log(0.8)))
        self.lidar = Lidar(
            face.caster,
            draw_reflectivity(face.mesh.materials, rng),
            noise=override(options.noise, uniform(0.008, 0.03)),
            dropouts=uniform(0, 0.12),
            min_strength=10 ** uniform(-5.5, -3.8),
            min_range=uniform(0.25, 0.7),
            max_range=uniform(12, 60),
            dust=self._draw_dust(override(options.dust, max(uniform(-0.2, 1), 0)), rng.spawn(1)[0]),
        )
        self._registration_sd = self.lidar.noise * max(uniform(-0.2, 0.3), 0)

    def scan_face(self, rng: np.random.Generator) -> PointCloud:
        """Return sweeps from end to end as one cloud in the map's frame.

        The points are a random sample, rounded to the millimetre.
        """
        wanted = self.points_per_support * len(self.face.truth)
        return self.scan_stops(self.plan_stops(), wanted, rng)[0]

    def plan_stops(self) -> np.ndarray:
        """Return the (S,) y from which `scan_face` takes its sweeps."""
        positions = self.face.roadway.positions
        sweeps = self.points_per_support * len(positions) / len(self.beams.directions)
        stops = max(int(np.ptp(self.run_ends) / self._stride) + 1, math.ceil(1.5 * sweeps))
        return np.linspace(*self.run_ends, stops)

    def scan_stops(
        self, path: np.ndarray, wanted: int, rng: np.random.Generator
    ) -> tuple[PointCloud, np.ndarray]:
        """Return about `wanted` points seen from the (S,) y of `path`, and each one's stop."""
        rays, stops = len(self.beams.directions), len(path)
        xyz, intensity, labels = [], [], []
        points_due = 0.0
        with show_progress("Scanning", stops) as report:
            for stop, y in enumerate(path):
                # Rays are sampled before they are cast, so only the kept points cost time.
                points_due += wanted / stops
                count = int(np.clip(min(points_due, 2 * wanted / stops), 1, rays))
                pose = self.seam_from_lidar(y)
                rows = random_indices(rays, count, rng)
                directions = self.beams.directions[rows] @ pose[:3, :3].T
                returns = self.lidar.cast_rays(pose[:3, 3], directions, rng)
                points_due -= len(returns.rays)
                # No registration is perfect: each sweep lands a little off.
                origin = pose[:3, 3] + rng.normal(0, self._registration_sd, 3)
                points = origin + directions[returns.rays] * returns.ranges[:, None]
                xyz.append(transform_points(points, self.face.map_from_seam).round(3))
                intensity.append(returns.intensity.astype(np.uint16))
                labels.append(self.label_returns(returns))
                report(stop + 1)
        fields = {"intensity": np.concatenate(intensity), "label": np.concatenate(labels)}
        cloud = PointCloud(np.concatenate(xyz), fields, name="the simulated face")
        return cloud, np.repeat(np.arange(stops), list(map(len, xyz)))

    def scan_frame(self, rng: np.random.Generator) -> tuple[PointCloud, np.ndarray]:
        """Return one sweep of a sensor at rest, and the sensor's (3,) position on the map.

        The sweep has the map's axes, with the sensor at the origin.
        """
        positions = self.face.roadway.positions
        tries = []
        for _ in range(_FRAME_TRIES):
            pose = self.seam_from_lidar(positions[0] + np.ptp(positions) * rng.beta(2, 2))
            directions = self.beams.directions @ pose[:3, :3].T
            returns = self.lidar.cast_rays(pose[:3, 3], directions, rng)
            tries.append((returns, directions, pose))
            if len(returns.rays) > _FREE_VIEW_SHARE * len(directions):
                break
        returns, directions, pose = max(tries, key=lambda attempt: len(attempt[0].rays))
        xyz = directions[returns.rays] * returns.ranges[:, None] @ self.face.map_from_seam[:3, :3].T
        fields = {"intensity": returns.intensity, "label": self.label_returns(returns)}
        cloud = PointCloud(xyz.astype(np.float32), fields, name="the simulated sweep")
        return cloud, transform_points(pose[:3, 3], self.face.map_from_seam)

    def replace_face(self, face: FaceScene) -> None:
        """Scan another state of the face from now on. Its mesh must have the same triangles."""
        self.face, self.lidar = face, replace(self.lidar, scene=face.caster)

    def seam_from_lidar(self, y: float | np.ndarray) -> np.ndarray:
        """Return the sensor's (..., 4, 4) poses at these y. Its carriage sways as it moves."""
        phases = np.multiply.outer(y, self._sway_rates) + self._sway_phases
        rotation_vectors = self._sway_degrees * np.sin(phases)
        poses = np.zeros((*np.shape(y), 4, 4))
        rotations = Rotation.from_rotvec(rotation_vectors, degrees=True).as_matrix()
        poses[..., :3, :3] = rotations @ self.mounting[:3, :3]
        poses[..., 3, 3] = 1
        x, z = self.face.roadway.sensor
        poses[..., :3, 3] = self.face.roadway.to_seam(x, y, z)
        return poses

    def label_returns(self, returns: Returns) -> np.ndarray:
        """Return the true label of each return. Dust is labelled as other."""
        labels = materials_to_labels(self.face.mesh.materials[returns.triangles])
        labels[returns.triangles == DUST] = CLASSES["other"]
        return labels

    def _draw_dust(self, amount: float, rng: np.random.Generator) -> Dust:
        """Draw plumes along the roadway and a haze, for an `amount` from 0 to 1."""
        road = self.face.roadway
        uniform = rng.uniform
        count = int(np.ceil(amount * 0.3 * len(road.positions)))
        x = uniform(0, road.coal, count)
        z = uniform(0.3, 0.95, count) * road.headroom
        centres = road.to_seam(x, uniform(*road.ends, count), z)
        return Dust(
            centres=centres,
            widths=uniform(0.2, 0.9, count),
            depths=amount * uniform(0.05, 0.5, count),
            haze=amount * uniform(0, 0.02),
        )


def make_scanner(seed: int, options: FaceOptions) -> tuple[SimulatedScanner, np.random.Generator]:
    """Draw a face and its sensor from a seed. Return them, and the generator for the rays."""
    scene, sensor, rays = np.random.default_rng(seed).spawn(3)
    return SimulatedScanner(draw_face(options, scene), options, sensor), rays
