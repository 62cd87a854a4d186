"""Simulated scans that went wrong: doubled, drifting, thin, without a floor, or from one place."""

import math
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud, concatenate_clouds
from pointwright.geometry.transforms import normalise, transform_from_euler, transform_points
from pointwright.supports.simulation.face import FaceScene
from pointwright.supports.simulation.options import SCAN_SITUATIONS
from pointwright.supports.simulation.scanner import SimulatedScanner

_STRETCH_M = (4, 14)
_MAX_STRETCH_SHARE = 0.55  # Of the face.
_DOUBLED_OFFSET_M = (0.07, 0.35)
_DOUBLED_TURN_DEG = 0.3
_SLIP_SHARE = (0.03, 0.11)  # Drift along the face, of the distance travelled.
_SIDEWAYS_SHARE = 0.02
_THIN_SHARE = (0.005, 0.08)
_FIXED_SWEEPS = (5, 30)
_FIXED_TRIES = 6


class PlantedDefect(NamedTuple):
    """A stretch over which a simulated scan is wrong."""

    kind: str
    start: float
    """The y in the seam's frame at which it starts."""
    end: float
    offset: np.ndarray
    """(3,) metres in the seam's frame: between the two passes, or the drift at the end."""

    def drift_at(self, y: np.ndarray) -> np.ndarray:
        """Return the (N, 3) error of a drifting sensor at these y. It stays after the stretch."""
        return np.outer(np.interp(y, (self.start, self.end), (0, 1)), self.offset)


class FaultyScan(NamedTuple):
    """A scan in the map's frame, with the defects that were planted in it."""

    cloud: PointCloud
    defects: list[PlantedDefect]


def scan_with_defects(scanner: SimulatedScanner, rng: np.random.Generator) -> FaultyScan:
    """Scan the whole face, with those of its situations that are about the scan.

    Doubling and drift take the points seen from their stretch, and so fade out, or else those
    that lie in it, as where mapping software joins pieces that are each sound.
    """
    face = scanner.face
    if not set(face.situations) & set(SCAN_SITUATIONS):
        return FaultyScan(scanner.scan_face(rng), [])
    draw = dict(zip(SCAN_SITUATIONS, rng.spawn(len(SCAN_SITUATIONS)), strict=True))
    if "fixed" in face.situations:
        cloud, sensor_y = _scan_from_one_place(scanner, draw["fixed"])
    else:
        cloud, sensor_y = _scan_in_seam(scanner, scanner.plan_stops(), 1, rng)
    defects = []
    if "thin" in face.situations:
        defect = PlantedDefect("thin", *_draw_stretch(face, draw["thin"]), np.zeros(3))
        share = np.exp(draw["thin"].uniform(*np.log(_THIN_SHARE)))
        kept = (draw["thin"].random(len(cloud)) < share) | ~_lies_within(cloud.xyz[:, 1], defect)
        cloud, sensor_y = cloud.take(kept), sensor_y[kept]
        defects.append(defect)
    if "doubled" in face.situations:
        defect, again, again_y = _scan_again(scanner, draw["doubled"])
        cloud, sensor_y = concatenate_clouds([cloud, again]), np.r_[sensor_y, again_y]
        defects.append(defect)
    if "no-floor" in face.situations:
        cut = face.design.base_height + draw["no-floor"].uniform(0.05, 0.15) * face.roadway.headroom
        kept = cloud.xyz[:, 2] > face.roadway.to_seam(0, cloud.xyz[:, 1], cut)[:, 2]
        cloud, sensor_y = cloud.take(kept), sensor_y[kept]
    xyz = cloud.xyz
    if "drift" in face.situations:
        defect = _draw_drift(face, draw["drift"])
        xyz = xyz + defect.drift_at(sensor_y if draw["drift"].random() < 0.6 else xyz[:, 1])
        defects.append(defect)
    on_map = transform_points(xyz, face.map_from_seam).round(3)
    return FaultyScan(cloud.with_arrays(on_map, cloud.fields), defects)


def _scan_in_seam(
    scanner: SimulatedScanner, path: np.ndarray, share: float, rng: np.random.Generator
) -> tuple[PointCloud, np.ndarray]:
    """Return a scan from the (K,) y of `path` in the seam's frame, and each point's sensor's y.

    It has this `share` of the points of a whole scan, as far as the sweeps have as many.
    """
    wanted = math.ceil(share * scanner.points_per_support * len(scanner.face.supports))
    cloud, stops = scanner.scan_stops(path, wanted, rng)
    xyz = transform_points(cloud.xyz, np.linalg.inv(scanner.face.map_from_seam))
    return cloud.with_arrays(xyz, cloud.fields), path[stops]


def _scan_from_one_place(
    scanner: SimulatedScanner, rng: np.random.Generator
) -> tuple[PointCloud, np.ndarray]:
    """Return the sweeps of a sensor at rest, at the one of a few places with the freest view."""
    positions = scanner.face.roadway.positions
    places = positions[0] + np.ptp(positions) * rng.beta(2, 2, _FIXED_TRIES)
    tries = [_scan_in_seam(scanner, place[None], 0.01, rng)[0] for place in places]
    best = places[np.argmax([np.count_nonzero(one.fields["label"] == 0) for one in tries])]
    return _scan_in_seam(scanner, np.full(rng.integers(*_FIXED_SWEEPS), best), 1, rng)


def _scan_again(
    scanner: SimulatedScanner, rng: np.random.Generator
) -> tuple[PlantedDefect, PointCloud, np.ndarray]:
    """Return a second pass over a stretch that lands off the first, as `_scan_in_seam` does."""
    size = np.exp(rng.uniform(*np.log(_DOUBLED_OFFSET_M)))
    direction = np.eye(3)[rng.integers(3)] * rng.choice([-1, 1]) * rng.choice([0, 10])
    offset = size * normalise(direction + rng.normal(size=3))
    defect = PlantedDefect("doubled", *_draw_stretch(scanner.face, rng), offset)
    is_cut = rng.random() < 0.5
    stops = scanner.plan_stops()
    reach = (defect.end - defect.start) / 2 + (4 if is_cut else 0)
    middle = np.array([0, (defect.start + defect.end) / 2, 0])
    path = stops[np.abs(stops - middle[1]) <= max(reach, np.abs(stops - middle[1]).min())]
    share = rng.uniform(0.5, 1.2) * len(path) / len(stops)
    cloud, sensor_y = _scan_in_seam(scanner, path + rng.uniform(-0.1, 0.1), share, rng)
    if is_cut:
        within = _lies_within(cloud.xyz[:, 1], defect)
        cloud, sensor_y = cloud.take(within), sensor_y[within]
    yaw, pitch, roll = rng.integers(2) * rng.uniform(-_DOUBLED_TURN_DEG, _DOUBLED_TURN_DEG, 3)
    misplacing = transform_from_euler(middle + offset, yaw=yaw, pitch=pitch, roll=roll)
    xyz = transform_points(cloud.xyz - middle, misplacing)
    return defect, cloud.with_arrays(xyz, cloud.fields), sensor_y


def _draw_drift(face: FaceScene, rng: np.random.Generator) -> PlantedDefect:
    """Draw a stretch over which the poses slip along the face, and may wander a little aside."""
    start, end = _draw_stretch(face, rng)
    rates = rng.integers(2, size=3) * rng.uniform(-_SIDEWAYS_SHARE, _SIDEWAYS_SHARE, 3)
    rates[1] = rng.uniform(*_SLIP_SHARE) * rng.choice([-1, 1])
    return PlantedDefect("drift", start, end, rates * (end - start))


def _draw_stretch(face: FaceScene, rng: np.random.Generator) -> tuple[float, float]:
    """Return the least and the greatest y of a stretch of the face."""
    half = face.design.centre_distance / 2
    first, last = face.roadway.positions[0] - half, face.roadway.positions[-1] + half
    length = min(rng.uniform(*_STRETCH_M), _MAX_STRETCH_SHARE * (last - first))
    start = rng.uniform(first, last - length)
    return start, start + length


def _lies_within(y: np.ndarray, defect: PlantedDefect) -> np.ndarray:
    return (defect.start <= y) & (y <= defect.end)
