"""Choosing where a recording's motion comes from.

TODO merged: Telling whether a sensor counts in TAI, as under PTP, while its motion counts in UTC.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.errors import DataError, FileError, UsageError
from pointwright.sensor.motion.pose_files import read_poses
from pointwright.sensor.motion.tf import (
    WORLD_NAMES,
    FrameLink,
    FrameTree,
    TransformChain,
    is_vehicle,
    keep_one_parent,
    list_namespaces,
)
from pointwright.sensor.motion.trajectory import Trajectory
from pointwright.sensor.recording import Recording, find_topic, translate_read_errors
from pointwright.sensor.sweep import Sweep

TF, ICP, NONE = "tf", "icp", "none"
_IDENTITY_POSE = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)


class SensorMotion(NamedTuple):
    tree: FrameTree
    source: str
    """tf, icp, none, a topic or a file."""
    surveyed: bool = True
    """Whether its world is a real one, with z up, rather than wherever the sensor started."""


class MotionRequest(NamedTuple):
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
    recording: Recording, request: MotionRequest, sweeps: Callable[[str], Iterator[Sweep]]
) -> SensorMotion:
    """Return the source that was asked for, or the best that the recording has.

    `sweeps(title)` reads the sweeps anew.
    """
    sensor, world = request.first.frame, request.world
    _resolve_parents(recording, request)
    tf = recording.tf
    asked = request.poses or _choose_default_source(recording, request)
    if asked == ICP and request.alone:
        asked = NONE
    if asked == TF:
        return SensorMotion(tf, TF)
    if topic := find_topic(asked, recording.odometry):
        return SensorMotion(_attach_odometry(tf, recording.odometry[topic], sensor), topic)
    if world and not _is_world_frame(tf, world):
        raise UsageError(
            f"--poses {asked} places the sensor in a world, and nothing fixes it to the frame "
            f"'{world}'; give --frame map, or leave --frame out"
        )
    link = FrameLink(world or "map", sensor)
    if asked == NONE:
        link.add(None, _IDENTITY_POSE)
    else:
        link = FrameLink(link.parent, sensor, _load_trajectory(recording, request, asked, sweeps))
    return SensorMotion(_attach_to_world(link, tf), asked, surveyed=False)


def _is_world_frame(tf: FrameTree, frame: str) -> bool:
    is_root = frame in tf.frames and frame not in tf.children
    return frame.rpartition("/")[2] in WORLD_NAMES or (is_root and not is_vehicle(frame))


def _resolve_parents(recording: Recording, request: MotionRequest) -> None:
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


def _choose_default_source(recording: Recording, request: MotionRequest) -> str:
    tf, sensor = recording.tf, request.first.frame
    root = tf.world(sensor)
    if root in WORLD_NAMES:
        return TF
    topics = [name for name in recording.odometry if recording.topics[name].type.startswith("nav")]
    topics = [name for name in topics if not recording.is_of_other_robot(name)]
    line = {"", *tf.ancestors(sensor)}
    fitting = [
        t
        for t in topics
        if any(tf.find(root, c) or c in line for c in _list_children(recording, t))
    ]
    if tf.chain(root, sensor).moves and not (
        fitting and root in _list_children(recording, fitting[0])
    ):
        return TF
    robot = list_namespaces(request.topic)[1:2]
    fitting = [name for name in fitting if robot and list_namespaces(name)[1:2] == robot] or fitting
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


def _list_children(recording: Recording, topic: str) -> list[str]:
    return [child for _, child in recording.odometry[topic].links]


def _attach_odometry(tf: FrameTree, odometry: FrameTree, sensor: str) -> FrameTree:
    """The tree with the topic's link in place of the moving ones that lead to the same frame."""
    given = max(odometry.links.values(), key=lambda link: len(link.trajectory.times))
    link = FrameLink(given.parent, given.child or sensor, given.trajectory)
    above = set(tf.ancestors(link.child))
    return FrameTree([*(k for k in tf.links.values() if k.static or k.child not in above), link])


def _attach_to_world(link: FrameLink, tf: FrameTree) -> FrameTree:
    """The link from the world to the sensor, and the recording's fixed links outside that world."""
    fixed = [k for k in tf.links.values() if k.static and link.parent not in (k.parent, k.child)]
    return FrameTree([*fixed, link])


def _load_trajectory(
    recording: Recording,
    request: MotionRequest,
    asked: str,
    sweeps: Callable[[str], Iterator[Sweep]],
) -> Trajectory:
    if asked == ICP:
        from pointwright.sensor.motion.odometry import estimate_trajectory

        return estimate_trajectory(sweeps("Finding the motion"), str(recording.path))
    if not os.path.isfile(asked):
        choices = ", ".join([TF, ICP, NONE, *recording.odometry])
        raise FileError(f"--poses {asked} is not a file, nor one of: {choices}")

    def stamps() -> np.ndarray:
        found = np.array([sweep.stamp for sweep in sweeps("Reading the stamps")])
        if (np.diff(found) <= 0).any():
            raise DataError(f"{asked} has no times, and the sweeps' stamps do not rise")
        return found - request.time_offset  # The poses stay at the headers' own stamps.

    with translate_read_errors(Path(asked)):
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


TAI_AHEAD = 37.0
"""Seconds by which TAI has been ahead of UTC since 2017."""
_YEAR_2017 = 1_483_228_800.0
_LONGEST_DELAY = 1.5
"""Seconds between the sensing of something and its recording."""


def runs_on_tai(
    recording: Recording, topic: str, start: float, movement: TransformChain, recorded: bool
) -> bool:
    """Return whether the sweeps, which begin at `start`, are 37 s ahead of the motion.

    Motion that is `recorded` beside the sweeps is compared with them through the recorder's clock.
    That of a file is compared by how much of the run it covers.
    """
    tracks = [link.trajectory for link, _ in movement.steps if link.trajectory.bounded]
    if start < _YEAR_2017 or not tracks or not all(len(track.times) for track in tracks):
        return False
    sweeps = recording.topics[topic]
    lead = start - sweeps.first_logged - (recording.motion_lead if recorded else 0)
    ahead = abs(lead - TAI_AHEAD) < _LONGEST_DELAY
    if ahead and recorded:
        return True
    first, last = max(t.times[0] for t in tracks), min(t.times[-1] for t in tracks)
    length = sweeps.length + _LONGEST_DELAY
    as_given, shifted = (
        round(max(min(last, begin + length) - max(first, begin), 0), 3)
        for begin in (start, start - TAI_AHEAD)
    )
    if ahead:
        return shifted >= as_given and shifted > 0
    # A PTP clock may also be set to UTC, so its mode alone proves nothing.
    return shifted > 0 and not as_given and recording.uses_ptp(topic)
