"""A sensor carried along a face, and the scans that it makes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from pointwright.cloud import PointCloud
from pointwright.geometry.registration import transformed
from pointwright.progress import progress
from pointwright.simulate.beams import LAYOUTS, find_beams
from pointwright.simulate.dust import Dust
from pointwright.simulate.lidar import DUST, Lidar, Returns
from pointwright.simulate.solids import placement
from pointwright.supports.scene.face import Face
from pointwright.supports.scene.options import MOUNTS, FaceOptions, given
from pointwright.supports.scene.surfaces import CLASSES, draw_reflectivity, labels_of

SWEEP_SECONDS = 0.1

_USUAL_LAYOUTS = {"os0-32": 0.5, "os1-32": 0.4, "os1-32-gradient": 0.1}
_FRAME_TRIES = 6
_RUN_UP = 0.5
"""Metres that a run goes beyond the middle of each end support."""


class Sweep(NamedTuple):
    """One turn of a moving sensor, as a driver gives it: not deskewed, and only the returns."""

    cloud: PointCloud
    """In the sensor's frame at each point's own time, with `intensity`, `label`, `ring`,
    `column` and `time`."""
    times: np.ndarray
    """(columns,) seconds from the start of the run, as the points' are."""
    map_from_lidar: np.ndarray
    """(columns, 4, 4) true poses at those times."""


class Survey:
    """One sensor on one mount, in the air of one day."""

    def __init__(self, face: Face, options: FaceOptions, rng: np.random.Generator) -> None:
        u = rng.uniform
        self.face = face
        self._run_length = float(np.ptp(face.roadway.places)) + 2 * _RUN_UP
        layout = str(rng.choice(list(_USUAL_LAYOUTS), p=list(_USUAL_LAYOUTS.values())))
        self.beams = LAYOUTS[layout] if options.beams is None else find_beams(options.beams)
        self.mount = given(options.mount, str(rng.choice(MOUNTS, p=[0.4, 0.45, 0.15])))
        tilt = {"upright": 0.0, "tilted": u(15, 65), "sideways": u(75, 90)}[self.mount]
        # A sensor that lies on its side must look across the face to see the supports at all.
        towards = 90 * rng.choice([1, 3] if self.mount == "sideways" else [0, 1, 1, 2, 3, 3])
        self._mounting = placement(yaw=towards + u(-15, 15), pitch=tilt) @ placement(yaw=u(0, 360))
        self._sway = u(0, 2) * u(0.3, 1, 3), u(0.5, 2, 3), u(0, 2 * np.pi, 3)
        self._points = given(options.points, int(u(12_000, 25_000)))
        self._stride = np.exp(u(np.log(0.1), np.log(0.8)))
        self._lidar = Lidar(
            face.caster,
            draw_reflectivity(face.mesh.surfaces, rng),
            noise=given(options.noise, u(0.008, 0.03)),
            dropouts=u(0, 0.12),
            faintest=10 ** u(-5.5, -3.8),
            nearest=u(0.25, 0.7),
            farthest=u(12, 60),
            dust=self._draw_dust(given(options.dust, max(u(-0.2, 1), 0)), rng.spawn(1)[0]),
        )
        self._misfit = self._lidar.noise * max(u(-0.2, 0.3), 0)

    def accumulated(self, rng: np.random.Generator) -> PointCloud:
        """Sweeps from end to end in the map's frame, thinned at random, to the millimetre."""
        places, wanted = self.face.roadway.places, self._points * len(self.face.truth)
        rays = len(self.beams.directions)
        stops = max(int(self._run_length / self._stride) + 1, math.ceil(1.5 * wanted / rays))
        xyz, intensity, labels = [], [], []
        owed = 0.0
        with progress("Scanning", stops) as report:
            for stop, y in enumerate(np.linspace(places[0] - _RUN_UP, places[-1] + _RUN_UP, stops)):
                # Thinning comes before casting, so the work is that of the points which are kept.
                owed += wanted / stops
                count = int(np.clip(min(owed, 2 * wanted / stops), 1, rays))
                pose = self._seam_from_lidar(y)
                rows = np.sort(rng.choice(rays, count, replace=False, shuffle=False))
                directions = self.beams.directions[rows] @ pose[:3, :3].T
                found = self._lidar.fire(pose[:3, 3], directions, rng)
                owed -= len(found.rays)
                # No registration is perfect: each sweep lands a little off.
                origin = pose[:3, 3] + rng.normal(0, self._misfit, 3)
                points = origin + directions[found.rays] * found.ranges[:, None]
                xyz.append(transformed(points, self.face.map_from_seam).round(3))
                intensity.append(found.intensity.astype(np.uint16))
                labels.append(self._labels(found))
                report(stop + 1)
        fields = {"intensity": np.concatenate(intensity), "label": np.concatenate(labels)}
        return PointCloud(np.concatenate(xyz), fields, name="the simulated face")

    def frame(self, rng: np.random.Generator) -> tuple[PointCloud, np.ndarray]:
        """One sweep at rest, levelled, with the sensor at the origin; and its place on the map."""
        places = self.face.roadway.places
        tries = []
        for _ in range(_FRAME_TRIES):
            pose = self._seam_from_lidar(places[0] + np.ptp(places) * rng.beta(2, 2))
            directions = self.beams.directions @ pose[:3, :3].T
            found = self._lidar.fire(pose[:3, 3], directions, rng)
            tries.append((found, directions, pose))
            if len(found.rays) > 0.6 * len(directions):  # Else something is in the way.
                break
        found, directions, pose = max(tries, key=lambda attempt: len(attempt[0].rays))
        xyz = directions[found.rays] * found.ranges[:, None] @ self.face.map_from_seam[:3, :3].T
        fields = {"intensity": found.intensity, "label": self._labels(found)}
        cloud = PointCloud(xyz.astype(np.float32), fields, name="the simulated sweep")
        return cloud, transformed(pose[:3, 3], self.face.map_from_seam)

    def count_sweeps(self, speed: float) -> int:
        return math.ceil(self._run_length / (speed * SWEEP_SECONDS))

    def sweeps(self, speed: float, rng: np.random.Generator) -> Iterator[Sweep]:
        """Every sweep of a run from the first support to the last, at `speed` metres a second."""
        places, beams = self.face.roadway.places, self.beams
        turn = np.arange(beams.columns) * SWEEP_SECONDS / beams.columns
        local = beams.directions.reshape(beams.columns, -1, 3)
        for number in range(self.count_sweeps(speed)):
            times = number * SWEEP_SECONDS + turn
            poses = self._seam_from_lidar(places[0] - _RUN_UP + speed * times)
            directions = (local @ poses[:, :3, :3].transpose(0, 2, 1)).reshape(-1, 3)
            found = self._lidar.fire(np.repeat(poses[:, :3, 3], len(beams), 0), directions, rng)
            column, ring = np.divmod(found.rays, len(beams))
            fields = {
                "intensity": found.intensity,
                "label": self._labels(found),
                "ring": ring.astype(np.uint16),
                "column": column.astype(np.uint16),
                "time": times[column],
            }
            xyz = (beams.directions[found.rays] * found.ranges[:, None]).astype(np.float32)
            yield Sweep(PointCloud(xyz, fields), times, self.face.map_from_seam @ poses)

    def _seam_from_lidar(self, y: float | np.ndarray) -> np.ndarray:
        """(..., 4, 4) poses at these places along the face. The carriage sways as it goes."""
        degrees, rates, phases = self._sway
        turns = degrees * np.sin(np.multiply.outer(y, rates) + phases)
        poses = np.zeros((*np.shape(y), 4, 4))
        rotations = Rotation.from_rotvec(turns, degrees=True).as_matrix()
        poses[..., :3, :3], poses[..., 3, 3] = rotations @ self._mounting[:3, :3], 1
        x, z = self.face.roadway.sensor
        poses[..., :3, 3] = self.face.roadway.at(x, y, z)
        return poses

    def _labels(self, found: Returns) -> np.ndarray:
        labels = labels_of(self.face.mesh.surfaces[found.triangles])
        labels[found.triangles == DUST] = CLASSES["other"]
        return labels

    def _draw_dust(self, amount: float, rng: np.random.Generator) -> Dust:
        road, u = self.face.roadway, rng.uniform
        count = int(np.ceil(amount * 0.3 * len(road.places)))
        x, z = u(0, road.coal, count), u(0.3, 0.95, count) * road.headroom
        centres = road.at(x, u(*road.ends, count), z)
        return Dust(centres, u(0.2, 0.9, count), amount * u(0.05, 0.5, count), amount * u(0, 0.02))
