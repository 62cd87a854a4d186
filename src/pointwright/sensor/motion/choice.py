"""Choosing where a recording's motion comes from."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.errors import DataError, FileError, UsageError
from pointwright.sensor.motion.frames import WORLD_NAMES, FrameTree, Link, is_vehicle
from pointwright.sensor.motion.namespaces import namespaces_of
from pointwright.sensor.motion.parents import keep_one_parent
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


class Request(NamedTuple):
    """What motion is wanted for."""

    topic: str
    first: Sweep
    poses: str | None
    """The source that the user asked for."""
    world: str | None
    """The frame of the map, if one is wanted."""
    alone: bool
    """Whether there is only one sweep."""
    time_offset: float


def choose_motion(
    recording: Recording, request: Request, sweeps: Callable[[str], Iterator[Sweep]]
) -> Motion:
    """Return the source that was asked for, or the best that the recording has.

    `sweeps(title)` reads the sweeps anew.
    """
    sensor, world = request.first.frame, request.world
    _settle_parents(recording, request)
    tf = recording.tf
    asked = request.poses or _usual_source(recording, request)
    if asked == ICP and request.alone:
        asked = NONE
    if asked == TF:
        return Motion(tf, TF)
    if topic := named(asked, recording.odometry):
        return Motion(_with_odometry(tf, recording.odometry[topic], sensor), topic)
    if world and not _names_a_world(tf, world):
        raise UsageError(
            f"--poses {asked} places the sensor in a world, and nothing fixes it to the frame "
            f"'{world}'; give --frame map, or leave --frame out"
        )
    link = Link(world or "map", sensor)
    if asked == NONE:
        link.add(None, _STILL)
    else:
        link = Link(link.parent, sensor, _trajectory(recording, request, asked, sweeps))
    return Motion(_hung_from(link, tf), asked, surveyed=False)


def _names_a_world(tf: FrameTree, frame: str) -> bool:
    is_root = frame in tf.frames and frame not in tf.children
    return frame.rpartition("/")[2] in WORLD_NAMES or (is_root and not is_vehicle(frame))


def _settle_parents(recording: Recording, request: Request) -> None:
    """Give each frame of the recording's tf one parent, or refuse if that leaves it in doubt."""
    recording.tf, changes = keep_one_parent(recording.tf, request.world or "map")
    for link, parents, ambiguous in changes:
        if link.child not in recording.tf.ancestors(request.first.frame):
            continue
        fact = f"tf gives '{link.child}' several parents ({', '.join(parents)})"
        if ambiguous and request.poses in (None, TF):
            raise DataError(
                f"{recording.path}: {fact} at the same time, and they disagree; "
                "a frame has one parent, so give other motion with --poses"
            )
        recording.note(f"{fact}; its poses are taken in '{link.parent}'.")


def _usual_source(recording: Recording, request: Request) -> str:
    tf, sensor = recording.tf, request.first.frame
    root = tf.world(sensor)
    if root in WORLD_NAMES:
        return TF
    topics = [name for name in recording.odometry if recording.topics[name].type.startswith("nav")]
    topics = [name for name in topics if not recording.is_of_other_robot(name)]
    line = {"", *tf.ancestors(sensor)}
    fitting = [
        t for t in topics if any(tf.find(root, c) or c in line for c in _children(recording, t))
    ]
    if tf.chain(root, sensor).moves and not (fitting and root in _children(recording, fitting[0])):
        return TF
    robot = namespaces_of(request.topic)[1:2]
    fitting = [name for name in fitting if robot and namespaces_of(name)[1:2] == robot] or fitting
    if len(fitting) > 1:
        listed = ", ".join(fitting)
        raise UsageError(f"{recording.path} has several odometry topics; --poses chooses: {listed}")
    if fitting or request.world is None:
        return next(iter(fitting), TF)
    # Motion that the sensor is not linked to is a fault to name, not one to guess round.
    if topics:
        return topics[0]
    if not tf.links and any(tree.links for tree in recording.trees.values()):
        raise DataError(
            f"{recording.path} has tf only outside the namespace of {request.topic}, for frames "
            "that may be another robot's; give the motion with --poses"
        )
    return TF if set(WORLD_NAMES) & set(tf.frames) else ICP


def _children(recording: Recording, topic: str) -> list[str]:
    return [child for _, child in recording.odometry[topic].links]


def _with_odometry(tf: FrameTree, odometry: FrameTree, sensor: str) -> FrameTree:
    """The tree with the topic's link in place of the moving ones that lead to the same frame."""
    given = max(odometry.links.values(), key=lambda link: len(link.trajectory.times))
    link = Link(given.parent, given.child or sensor, given.trajectory)
    above = set(tf.ancestors(link.child))
    return FrameTree([*(k for k in tf.links.values() if k.static or k.child not in above), link])


def _hung_from(link: Link, tf: FrameTree) -> FrameTree:
    """The link from the world to the sensor, and the recording's fixed links outside that world."""
    fixed = [k for k in tf.links.values() if k.static and link.parent not in (k.parent, k.child)]
    return FrameTree([*fixed, link])


def _trajectory(
    recording: Recording, request: Request, asked: str, sweeps: Callable[[str], Iterator[Sweep]]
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
        return found - request.time_offset  # The poses stay at the headers' own stamps.

    with reading(Path(asked)):
        poses = read_poses(Path(asked), stamps)
    if poses.bounded and not (recording.has_times or request.first.stamped):
        return _match_by_number(poses, stamps(), recording, asked)
    return poses


def _match_by_number(
    poses: Trajectory, guesses: np.ndarray, recording: Recording, file: str
) -> Trajectory:
    """Return timed poses on the clock of scans whose stamps are only guesses."""
    # --poses-out writes the guessed stamps, and may add the end of the last sweep.
    if len(poses.times) == len(guesses) + 1 and np.allclose(poses.times[:-1], guesses, atol=0.01):
        return poses
    if len(poses.times) != len(guesses):
        raise DataError(
            f"{file} has {len(poses.times)} poses with times, and the {len(guesses)} scans have no "
            "times; list theirs in a times.txt beside them"
        )
    recording.note(f"The scans have no times, so they take the poses of {file} in order.")
    return Trajectory.of_sweeps(guesses, poses.at(poses.times))
