"""The length of real cars, completed from one sweep, against their points from all the sweeps."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.table import Row
from pointwright.geometry.boxes import footprint_heading
from pointwright.geometry.transforms import rotation_about_z, transform_points

PARKED_CAR = 10
FEWEST_POINTS = 100
TOLERANCE = 0.1
# KITTI's mounting, to a few centimetres. The poses are the camera's.
CAMERA_FROM_LIDAR = np.array([[0, -1, 0, 0], [0, 0, -1, -0.08], [1, 0, 0, -0.27], [0, 0, 0, 1]])


def run(bench: Bench) -> Iterator[Row]:
    scans = bench.list_scans("street/test")
    sweeps = [pw.read(path) for path in scans]
    lengths = measure_joined_cars(sweeps, scans[0].parents[1] / "poses.txt")
    model, errors = pw.load_model("objects"), defaultdict(list)
    for sweep in sweeps:
        cars = number_cars(sweep)
        scenes = {
            "--instances": model.complete_scene(sweep, instances=cars),
            "--label": model.complete_scene(sweep, mask=cars > 0),
            "--scene": model.complete_scene(sweep),
        }
        for car, length in lengths.items():
            if np.count_nonzero(own := cars == car) < FEWEST_POINTS:
                continue
            errors["measured points"].append(np.ptp(align(sweep.xyz[own])[:, 0]) / length - 1)
            for name, scene in scenes.items():
                number = np.bincount(scene.object_ids[own]).argmax()
                found = scene.objects[number - 1].box.size[0] if number else 0
                errors[name].append(found / length - 1)
    for name, signed in errors.items():
        sizes, note = np.abs(signed), f"{len(signed)} views of {len(lengths)} cars"
        yield Row(f"{name}: within 10%", "count", np.sum(sizes <= TOLERANCE), note=note)
        yield Row(f"{name}: median error", "%", 100 * np.median(sizes))
        yield Row(f"{name}: worst error", "%", 100 * sizes.max())


def number_cars(sweep: pw.PointCloud) -> np.ndarray:
    """Return each point's car, or 0."""
    return np.where(sweep.labels == PARKED_CAR, sweep.field("instance"), 0)


def measure_joined_cars(sweeps: list[pw.PointCloud], poses: Path) -> dict[int, float]:
    """Return the length of each parked car whose points from all sweeps show both its ends."""
    last_row = [0, 0, 0, 1]
    cameras = [np.vstack([row.reshape(3, 4), last_row]) for row in np.loadtxt(poses)]
    lidars = np.linalg.inv(CAMERA_FROM_LIDAR) @ cameras @ CAMERA_FROM_LIDAR
    xyz = np.vstack([transform_points(s.xyz, pose) for s, pose in zip(sweeps, lidars, strict=True)])
    cars = np.concatenate([number_cars(sweep) for sweep in sweeps])
    numbers, counts = np.unique(cars[cars > 0], return_counts=True)
    joined = {int(n): align(xyz[cars == n]) for n in numbers[counts >= FEWEST_POINTS]}
    ends = {n: np.quantile(car[:, 0], [0.001, 0.999]) for n, car in joined.items()}
    return {n: float(np.ptp(ends[n])) for n in joined if shows_both_ends(joined[n], ends[n])}


def align(xyz: np.ndarray) -> np.ndarray:
    """Return the points with x along their footprint."""
    xyz = xyz - xyz.mean(axis=0)
    xyz = xyz @ rotation_about_z(footprint_heading(xyz.astype(np.float32)))
    return xyz if np.ptp(xyz[:, 0]) >= np.ptp(xyz[:, 1]) else xyz[:, [1, 0, 2]]


def shows_both_ends(car: np.ndarray, ends: np.ndarray) -> bool:
    """Return whether a car's points are 3 m long, with a bumper and not a roof at each end."""
    is_low = car[:, 2] < car[:, 2].max() - 0.5
    return np.ptp(ends) > 3 and all(np.sum(is_low & (abs(car[:, 0] - x) < 0.3)) > 10 for x in ends)
