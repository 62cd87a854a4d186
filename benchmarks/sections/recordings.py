"""Recordings: the time for a sweep, the error of deskewing, and odometry beside KISS-ICP's own."""

import logging
import shutil
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.table import Row
from benchmarks.timing import time_median
from pointwright.sensor.motion.pose_files import read_poses
from tests.sensor.bags import Bag, ouster_layout
from tests.sensor.world import off_the_walls, turn

SWEEPS = 50
# From the LiDAR to the camera in KITTI's sequence 08. Not every copy of its calib.txt has it.
CALIBRATION = (
    "Tr: -0.001857739 -0.999965951 -0.008039975 -0.004784030 -0.006481466 0.008051860 "
    "-0.999946608 -0.073374295 0.999977310 -0.001805529 -0.006496204 -0.333996806"
)


def run(bench: Bench) -> Iterator[Row]:
    logging.getLogger("pointwright").setLevel(logging.ERROR)
    yield from _measure_deskewing(bench.scratch)
    yield from _measure_odometry(bench.data / "street" / "test" / "08", bench.scratch)


def _measure_deskewing(scratch: Path) -> Iterator[Row]:
    bag = Bag().moving(0, SWEEPS / 10, step=0.01)
    for sweep in (turn(number, 64, 1024) for number in range(SWEEPS)):
        bag.cloud(sweep.start, ouster_layout(sweep.xyz, sweep.offsets), height=64)
    path = bag.write(scratch / "room.mcap")
    worst = max(off_the_walls(cloud.xyz) for cloud in pw.read_sweeps(path, frame="map"))
    yield Row("worst point off the wall", "mm", 1000 * worst, note="simulated; tf at 100 Hz")
    slow = Bag().sweeps(5, columns=1024).moving(0, 0.5, step=0.1).write(scratch / "slow.mcap")
    worst = max(off_the_walls(cloud.xyz) for cloud in pw.read_sweeps(slow, frame="map"))
    yield Row("worst point off the wall", "mm", 1000 * worst, note="simulated; tf at 10 Hz")
    for what, work in {
        "read, decode, deskew, transform": lambda: deque(pw.read_sweeps(path, frame="map"), 0),
        "and write a .ply": lambda: pw.prepare(
            path, scratch / "sweeps", frame="map", overwrite=True
        ),
        "or thin into a map": lambda: pw.prepare(
            path, scratch / "map.ply", voxel=0.05, overwrite=True
        ),
    }.items():
        each = 1000 * time_median(work, runs=3, warm=1) / SWEEPS
        yield Row(what, "ms", each, note=f"a sweep of 64 x 1,024, the mean of {SWEEPS}")


def _measure_odometry(sequence: Path, scratch: Path) -> Iterator[Row]:
    from kiss_icp.config import load_config
    from kiss_icp.kiss_icp import KissICP

    times = np.loadtxt(sequence / "times.txt")
    (scratch / "calib.txt").write_text(CALIBRATION)
    truth = read_poses(
        Path(shutil.copy(sequence / "poses.txt", scratch / "true.txt")), lambda: times
    ).interpolate(times)
    found: dict[str, np.ndarray] = {}

    def run_ours() -> None:
        pw.prepare(
            sequence,
            scratch / "street.ply",
            poses_out=scratch / "poses.txt",
            voxel=0.5,
            overwrite=True,
        )
        found["ours"] = read_poses(scratch / "poses.txt", lambda: times).interpolate(times)

    def run_kiss_icp() -> None:
        icp, poses = KissICP(load_config(None)), []
        for scan in sorted((sequence / "velodyne").iterdir()):
            icp.register_frame(pw.read(scan).xyz, np.empty(0))
            poses.append(icp.last_pose)
        found["KISS-ICP alone"] = np.array(poses)

    works = {"ours": run_ours, "KISS-ICP alone": run_kiss_icp}
    took = {name: time_median(work, runs=1, warm=1) for name, work in works.items()}
    for name, poses in found.items():
        error = np.linalg.inv(truth) @ poses
        shift = np.sqrt((error[:, :3, 3] ** 2).sum(axis=1).mean())
        angles = np.arccos((np.trace(error[:, :3, :3], axis1=1, axis2=2) / 2 - 0.5).clip(-1, 1))
        note = f"RMS over street/test; {np.degrees(np.sqrt((angles**2).mean())):.3f} degrees"
        yield Row(f"odometry's error, {name}", "mm", 1000 * shift, note=note)
        yield Row(
            f"odometry's time, {name}",
            "ms",
            1000 * took[name] / len(times),
            note="a sweep, one thread",
        )
