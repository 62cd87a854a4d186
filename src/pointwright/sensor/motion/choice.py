"""Choosing where a recording's motion comes from."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.errors import DataError, FileError, UsageError
from pointwright.sensor.motion.frames import WORLD_NAMES, FrameTree, Link
from pointwright.sensor.motion.pose_files import read_poses
from pointwright.sensor.motion.trajectory import Trajectory
from pointwright.sensor.sources.recording import Recording, named, reading
from pointwright.sensor.sweep import Sweep

TF, ICP, NONE = "tf", "icp", "none"
_STILL = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)


class Motion(NamedTuple):
    tree: FrameTree
    source: str
    """tf, icp, none, a topic or a file."""
    surveyed: bool = True
    """Whether its world is a real one, with z up, rather than wherever the sensor started."""


def choose_motion(
    recording: Recording,
    sensor: str,
    asked: str | None,
    world: str | None,
    alone: bool,
    sweeps: Callable[[str], Iterator[Sweep]],
) -> Motion:
    """The source that was asked for, or the best that the recording has.

    `world` names the frame of the map, if one is wanted. `alone` says that there is only one
    sweep. `sweeps(title)` reads the sweeps anew.
    """
    tf = recording.tf
    asked = asked or _usual_source(recording, sensor, world is not None)
    if asked == ICP and alone:
        asked = NONE
    if asked == TF:
        return Motion(tf, TF)
    if topic := named(asked, recording.odometry):
        return Motion(_with_odometry(tf, recording.odometry[topic], sensor), topic)
    link = Link(world or "map", sensor)
    if asked == NONE:
        link.add(None, _STILL)
    else:
        link = Link(link.parent, sensor, _trajectory(recording, asked, sweeps))
    return Motion(_hung_from(link, tf), asked, surveyed=False)


def _usual_source(recording: Recording, sensor: str, for_map: bool) -> str:
    tf = recording.tf
    root = tf.world(sensor)
    if root in WORLD_NAMES:
        return TF
    topics = [name for name in recording.odometry if recording.topics[name].type.startswith("nav")]
    line = {"", *tf.ancestors(sensor)}
    fitting = [
        t for t in topics if any(tf.find(root, c) or c in line for c in _children(recording, t))
    ]
    if tf.chain(root, sensor).moves and not (fitting and root in _children(recording, fitting[0])):
        return TF
    if len(fitting) > 1:
        listed = ", ".join(fitting)
        raise UsageError(f"{recording.path} has several odometry topics; --poses chooses: {listed}")
    if fitting or not for_map:
        return next(iter(fitting), TF)
    # Motion that the sensor is not linked to is a fault to name, not one to guess round.
    if topics:
        return topics[0]
    return TF if set(WORLD_NAMES) & set(tf.frames) else ICP


def _children(recording: Recording, topic: str) -> list[str]:
    return [child for _, child in recording.odometry[topic].links]


def _with_odometry(tf: FrameTree, odometry: FrameTree, sensor: str) -> FrameTree:
    """The tree with the topic's link in place of the moving ones that lead to the same frame."""
    given = next(iter(odometry.links.values()))
    link = Link(given.parent, given.child or sensor, given.trajectory)
    above = set(tf.ancestors(link.child))
    return FrameTree([*(k for k in tf.links.values() if k.static or k.child not in above), link])


def _hung_from(link: Link, tf: FrameTree) -> FrameTree:
    """The link from the world to the sensor, and the recording's fixed links outside that world."""
    fixed = [k for k in tf.links.values() if k.static and link.parent not in (k.parent, k.child)]
    return FrameTree([*fixed, link])


def _trajectory(
    recording: Recording, asked: str, sweeps: Callable[[str], Iterator[Sweep]]
) -> Trajectory:
    if asked == ICP:
        from pointwright.sensor.motion.odometry import find_motion

        return find_motion(sweeps("Finding the motion"), str(recording.path))
    if not os.path.isfile(asked):
        choices = ", ".join([TF, ICP, NONE, *recording.odometry])
        raise FileError(f"--poses {asked} is not a file, nor one of: {choices}")

    def stamps() -> np.ndarray:
        found = np.array([sweep.stamp for sweep in sweeps("Reading the stamps")])
        if (np.diff(found) <= 0).any():
            raise DataError(f"{asked} has no times, and the sweeps' stamps do not rise")
        return found

    with reading(Path(asked)):
        return read_poses(Path(asked), stamps)
