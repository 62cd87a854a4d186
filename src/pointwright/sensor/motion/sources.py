"""Choosing where the sensor's motion comes from, and checking that it fits the sweeps.

The source is tf, an odometry topic, a pose file, ICP, tracking with the IMU, or none. Whichever it
is, the result is a `FrameTree` that leads from a world to the sensor.
"""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.errors import DataError, FileError, UsageError
from pointwright.sensor.motion.pose_files import read_poses
from pointwright.sensor.motion.tf import (
    WORLD_NAMES,
    FrameLink,
    FrameTree,
    is_vehicle,
    keep_one_parent,
    list_namespaces,
)
from pointwright.sensor.motion.trajectory import Trajectory
from pointwright.sensor.recording import Recording, find_topic, translate_read_errors
from pointwright.sensor.sweep import Sweep, SweepReader

TF, ICP, IMU, NONE = "tf", "icp", "imu", "none"
TAI_AHEAD = 37.0
"""The seconds by which TAI has been ahead of UTC since 2017."""
_YEAR_2017 = 1_483_228_800.0
_LONGEST_DELAY = 1.5
"""The most seconds between the sensing of something and its recording."""
_IDENTITY_POSE = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)


class MotionRequest(NamedTuple):
    """What the motion is wanted for.

    Attributes:
        topic, first: the cloud topic, and its first sweep.
        poses: the source that the user asked for, if any.
        world: the frame of the map, if one is wanted.
        is_single_sweep: whether the topic has only one sweep.
        time_offset: the seconds that the user has added to the sweeps' times.
        on_face: whether the scene is known to be a longwall face, along which ICP slips.
    """

    topic: str
    first: Sweep
    poses: str | None
    world: str | None
    is_single_sweep: bool
    time_offset: float
    on_face: bool = False


class SensorMotion(NamedTuple):
    """The motion that was chosen.

    Attributes:
        tree: the frames, including the sensor's.
        source: "tf", "icp", "imu", "none", a topic or a file.
        is_recorded: whether it is the recording's own tf or odometry. Then its world has z up;
            otherwise the world may be wherever the sensor started.
        placed: for a source that may fail on single sweeps, the stamps of all the others.
    """

    tree: FrameTree
    source: str
    is_recorded: bool
    placed: frozenset[float] | None = None


def choose_motion(
    recording: Recording, request: MotionRequest, read_sweeps: SweepReader
) -> SensorMotion:
    """Return the motion from the source that was asked for, or from the best one there is."""
    sensor, world = request.first.frame, request.world
    _resolve_parents(recording, request)
    tf = recording.tf
    source = request.poses or _choose_default_source(recording, request)
    if source in (ICP, IMU) and request.is_single_sweep:
        source = NONE
    if source == TF:
        return SensorMotion(tf, TF, is_recorded=True)
    if topic := find_topic(source, recording.odometry):
        tree = _attach_odometry(tf, recording.odometry[topic], sensor)
        return SensorMotion(tree, topic, is_recorded=True)
    if world and not _is_world_frame(tf, world):
        raise UsageError(
            f'`poses="{source}"` places the sensor in a world, and nothing fixes it to the frame '
            f"'{world}'; give `frame=\"map\"`, or leave `frame=` out"
        )
    if source == NONE:
        link = FrameLink(world or "map", sensor)
        link.add_pose(None, _IDENTITY_POSE)
    elif source in (ICP, IMU):
        source, trajectory, placed = _estimate_motion(recording, request, read_sweeps)
        link = FrameLink(world or "map", sensor, trajectory)
        return SensorMotion(_attach_to_world(tf, link), source, is_recorded=False, placed=placed)
    else:
        trajectory = _read_pose_file(source, recording, request, read_sweeps)
        link = FrameLink(world or "map", sensor, trajectory)
    return SensorMotion(_attach_to_world(tf, link), source, is_recorded=False)


def _estimate_motion(
    recording: Recording, request: MotionRequest, read_sweeps: SweepReader
) -> tuple[str, Trajectory, frozenset[float] | None]:
    """Return the source that finds the motion from the sweeps, its poses, and what it placed.

    Unless the user chose, the IMU is used on a face, and ICP elsewhere.
    """
    by_imu = request.poses == IMU or (request.on_face and not request.poses)
    imus = recording.read_imus(request.topic, request.time_offset) if by_imu else []
    imus = [imu for imu in imus if imu.rows[np.isfinite(imu.rows).all(axis=1), 1:4].any()]
    if request.poses == IMU and not imus:
        raise DataError(
            f"{recording.path} has no IMU readings to track it by; record the LiDAR's IMU as "
            "sensor_msgs/Imu, or give other `poses=`"
        )
    if not imus:
        from pointwright.sensor.motion.odometry import SlipError, estimate_trajectory  # Numba.

        sweeps = read_sweeps("Finding the motion")
        try:
            return ICP, estimate_trajectory(sweeps, str(recording.path)), None
        except SlipError as error:
            remedy = (
                "the recording has no IMU, so record the LiDAR's IMU too"
                if by_imu
                else 'give `poses="imu"` if an IMU was recorded'
            )
            raise DataError(
                f"{error}; {remedy}, or record tf or odometry, or give `poses=FILE`, or "
                '`poses="none"` if the sensor stood still'
            ) from None
    from pointwright.sensor.motion.inertial.recorded import track_recording

    return IMU, *track_recording(recording, request.topic, request.first, imus, read_sweeps)


def _resolve_parents(recording: Recording, request: MotionRequest) -> None:
    """Give each frame of the recording's tf one parent, or refuse if that leaves it in doubt."""
    recording.tf, changes = keep_one_parent(recording.tf, request.world or "map")
    for link, parents, ambiguous in changes:
        if link.child not in recording.tf.list_ancestors(request.first.frame):
            continue
        fact = f"tf gives '{link.child}' several parents ({', '.join(parents)})"
        if ambiguous and request.poses in (None, TF):
            raise DataError(
                f"{recording.path}: {fact} at the same time, and they disagree; "
                "a frame has one parent, so give other motion with `poses=`"
            )
        recording.add_notice(f"{fact}; its poses are taken in '{link.parent}'.")


def _choose_default_source(recording: Recording, request: MotionRequest) -> str:
    """Return "tf" if it moves the sensor, else a fitting odometry topic, else "icp" for a map."""
    tf, sensor = recording.tf, request.first.frame
    root = tf.find_world(sensor)
    if root in WORLD_NAMES:
        return TF
    children = {
        topic: tree.children
        for topic, tree in recording.odometry.items()
        if recording.topics[topic].type.startswith("nav") and not recording.is_of_other_robot(topic)
    }
    ancestors = {"", *tf.list_ancestors(sensor)}
    fitting = [
        topic
        for topic, frames in children.items()
        if any(tf.find_chain(root, frame) or frame in ancestors for frame in frames)
    ]
    if tf.require_chain(root, sensor).moves and not (fitting and root in children[fitting[0]]):
        return TF
    robot = list_namespaces(request.topic)[1:2]
    fitting = [
        topic for topic in fitting if robot and list_namespaces(topic)[1:2] == robot
    ] or fitting
    if len(fitting) > 1:
        listed = ", ".join(fitting)
        raise UsageError(
            f"{recording.path} has several odometry topics; `poses=` chooses: {listed}"
        )
    if fitting or request.world is None:
        return next(iter(fitting), TF)
    # Motion that is not linked to the sensor is chosen all the same, so that the missing link is
    # reported. ICP would hide the fault.
    if children:
        return next(iter(children))
    if not tf.links and any(tree.links for tree in recording.trees.values()):
        raise DataError(
            f"{recording.path} has tf only outside the namespace of {request.topic}, for frames "
            "that may be another robot's; give the motion with `poses=`"
        )
    return TF if set(WORLD_NAMES) & set(tf.frames) else ICP


def _is_world_frame(tf: FrameTree, frame: str) -> bool:
    is_root = frame in tf.frames and frame not in tf.children
    return frame.rpartition("/")[2] in WORLD_NAMES or (is_root and not is_vehicle(frame))


def _attach_odometry(tf: FrameTree, odometry: FrameTree, sensor: str) -> FrameTree:
    """Return the tree with the topic's link in place of the moving links above its child."""
    given = max(odometry.links.values(), key=lambda link: len(link.trajectory.times))
    link = FrameLink(given.parent, given.child or sensor, given.trajectory)
    above = set(tf.list_ancestors(link.child))
    kept = [other for other in tf.links.values() if other.static or other.child not in above]
    return FrameTree([*kept, link])


def _attach_to_world(tf: FrameTree, link: FrameLink) -> FrameTree:
    """Return a tree of `link`, from a world to the sensor, and the static links of other frames."""
    static = tf.static_tree.links
    return FrameTree([*(static[pair] for pair in static if link.parent not in pair), link])


def _read_pose_file(
    file: str, recording: Recording, request: MotionRequest, read_sweeps: SweepReader
) -> Trajectory:
    """Return the poses of a file, on the clock of the sweeps' stamps."""
    if not os.path.isfile(file):
        choices = ", ".join([TF, ICP, IMU, NONE, *recording.odometry])
        raise FileError(f'`poses="{file}"` is not a file, nor one of: {choices}')

    def read_stamps() -> np.ndarray:
        stamps = np.array([sweep.stamp for sweep in read_sweeps("Reading the stamps")])
        if (np.diff(stamps) <= 0).any():
            raise DataError(f"{file} has no times, and the sweeps' stamps do not rise")
        return stamps - request.time_offset  # The poses stay at the headers' own stamps.

    with translate_read_errors(Path(file)):
        poses = read_poses(Path(file), read_stamps)
    if poses.bounded and not (recording.has_times or request.first.has_stamp):
        return _match_by_number(poses, read_stamps(), recording, file)
    return poses


def _match_by_number(
    poses: Trajectory, guesses: np.ndarray, recording: Recording, file: str
) -> Trajectory:
    """Return timed poses, in their order, at the guessed stamps of scans that have no times."""
    # A file that `prepare` wrote has the guessed stamps, and may add the end of the last sweep.
    if len(poses.times) == len(guesses) + 1 and np.allclose(poses.times[:-1], guesses, atol=0.01):
        return poses
    if len(poses.times) != len(guesses):
        raise DataError(
            f"{file} has {len(poses.times)} poses with times, and the {len(guesses)} scans have no "
            "times; list theirs in a times.txt beside them"
        )
    recording.add_notice(f"The scans have no times, so they take the poses of {file} in order.")
    return Trajectory.from_sweep_poses(guesses, poses.interpolate(poses.times))


def refuse_unlinked_sensor(
    recording: Recording, request: MotionRequest, motion: SensorMotion
) -> None:
    """Raise `DataError` if tf or odometry does not say where the sensor is in the world."""
    tree, sensor = motion.tree, request.first.frame
    root, missing = tree.find_world(sensor), tree.describe_missing_link(sensor)
    if root in WORLD_NAMES:
        return
    # A sensor may rotate on a vehicle that is itself not linked to the world.
    if not tree.require_chain(root, sensor).moves or (missing and is_vehicle(root)):
        fault = missing or f"no moving transform leads to '{sensor}'"
        raise DataError(
            f"{recording.path}: {motion.source} does not reach the sensor: {fault}; "
            'record that link, or give `poses="icp"`, a file, or none if the sensor stood still'
        )


def runs_on_tai(recording: Recording, request: MotionRequest, motion: SensorMotion) -> bool:
    """Return whether the sweeps count in TAI, as under PTP, while the motion counts in UTC.

    Recorded motion is compared with the sweeps through the recorder's clock. A file's is compared
    by how much of the run it covers. It is False if the user's offset corrects the clock already.
    """
    if abs(request.time_offset) > TAI_AHEAD / 2:
        return False
    sensor, start = request.first.frame, request.first.stamp - request.time_offset
    chain = motion.tree.require_chain(motion.tree.find_world(sensor), sensor)
    link_times = [link.trajectory.times for link, _ in chain.steps if link.trajectory.bounded]
    if start < _YEAR_2017 or not link_times or not all(len(times) for times in link_times):
        return False
    topic = recording.topics[request.topic]
    lead = start - topic.first_logged - (recording.motion_lead if motion.is_recorded else 0)
    is_ahead = abs(lead - TAI_AHEAD) < _LONGEST_DELAY
    if is_ahead and motion.is_recorded:
        return True
    first, last = max(times[0] for times in link_times), min(times[-1] for times in link_times)
    duration = topic.duration + _LONGEST_DELAY
    overlap, shifted_overlap = (
        round(max(min(last, begin + duration) - max(first, begin), 0), 3)
        for begin in (start, start - TAI_AHEAD)
    )
    if is_ahead:
        return shifted_overlap >= overlap and shifted_overlap > 0
    # A PTP clock may also be set to UTC, so its mode alone proves nothing.
    return shifted_overlap > 0 and not overlap and recording.uses_ptp(request.topic)
