"""Labelled scans of simulated streets, by sensors on cars and robots, and as accumulated maps."""

import numpy as np
from numpy.random import Generator

from pointwright.cloud import PointCloud
from pointwright.geometry.transforms import transform_from_euler
from shipped.aerial.grid import draw_option
from shipped.street.ground import OutdoorScene, locate_cells
from shipped.street.layout import draw_street
from shipped.street.sensors import SOLID_STATE, SPINNING, Sweep, draw_pose, draw_sensor, join_sweeps

SCANS_PER_STREET = 3
_MAP_SHARE, _ROBOT_SHARE = 0.08, 0.3
_MAP_POSES, _MAP_RAYS = 12, 220_000


def simulate_street(seed: int) -> list[PointCloud]:
    """Return scans of one random street by different sensors, with `Label` ids as labels."""
    rng = np.random.default_rng(seed)
    scene, viewpoints = draw_street(SCANS_PER_STREET, rng)
    clouds = []
    for place in viewpoints:
        take_scan = _scan_map if rng.random() < _MAP_SHARE else _scan_once
        xyz, intensity, surfaces = take_scan(scene, place, rng)
        fields = {
            "intensity": intensity.astype(np.uint8),
            "label": scene.properties["label"][surfaces].astype(np.uint8),
        }
        clouds.append(PointCloud(xyz.astype(np.float32), fields))
    return clouds


def _locate_sensor(scene: OutdoorScene, place: np.ndarray, height: float) -> np.ndarray:
    """Return the (3,) position in the scene that is `height` above a place of the layout."""
    return scene.bend_points(np.array([*place, scene.heights[locate_cells(place)] + height]))


def _scan_once(scene: OutdoorScene, place: np.ndarray, rng: Generator) -> Sweep:
    """Return one sweep in the frame of its sensor, which is tilted as the road is."""
    kind = draw_option(rng, SPINNING | SOLID_STATE)
    if kind == "roof-64":
        height = rng.uniform(1.6, 1.95)
    else:
        height = rng.uniform(0.4, 1.3) if rng.random() < _ROBOT_SHARE else rng.uniform(1.5, 2.4)
    behind, origin, ahead = (
        _locate_sensor(scene, np.add(place, (x, 0)), height) for x in (-1.5, 0, 1.5)
    )
    gradient = np.degrees(np.arctan2(ahead[2] - behind[2], 3))
    pose = transform_from_euler(origin, pitch=gradient) @ draw_pose(np.zeros(3), 0.7, rng)
    sweep = draw_sensor(kind, rng).scan(scene, pose, 1, rng)
    return sweep._replace(xyz=(sweep.xyz - origin) @ pose[:3, :3])


def _scan_map(scene: OutdoorScene, place: np.ndarray, rng: Generator) -> Sweep:
    """Return samples of sweeps along the road, each with a small error of registration."""
    sensor, height = draw_sensor(draw_option(rng, SPINNING), rng), rng.uniform(1, 2.4)
    share = _MAP_RAYS / _MAP_POSES / len(sensor.directions)
    tilt, error = rng.choice([1, 1, 25]), rng.uniform(0, 0.015)
    sweeps = []
    for x in np.linspace(-1, 1, _MAP_POSES) * rng.uniform(2, 14):
        pose = draw_pose(_locate_sensor(scene, np.add(place, (x, 0)), height), tilt, rng)
        sweep = sensor.scan(scene, pose, share, rng)
        sweeps.append(sweep._replace(xyz=sweep.xyz + rng.normal(0, error, 3)))
    return join_sweeps(sweeps)
