"""Decoding Ouster's packets with ouster-sdk.

In the SDK's words, a frame is the range image of one revolution, and `info` is the sensor's
metadata, a `SensorInfo`.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import FileError
from pointwright.extras import require_extra
from pointwright.geometry.transforms import transforms_to_quaternions
from pointwright.sensor.motion.tf import FrameLink, FrameTree
from pointwright.sensor.motion.trajectory import Trajectory, to_pose_rows
from pointwright.sensor.recording import ImuReadings
from pointwright.sensor.sweep import Revolution, Sweep

FRAME = "os_sensor"
_COLUMNS_PER_POSE = 16
_LONGEST_FRAME = 0.25
"""The most seconds that a frame lasts, at the slowest rate of 5 Hz."""


def is_packet_topic(topic: str, type_name: str) -> bool:
    """Return whether a bag's topic holds the packets of an Ouster's LiDAR."""
    return type_name.startswith("ouster") and topic.endswith("lidar_packets")


def load_sdk() -> Any:
    """Return the module `ouster.sdk.core`, with its logging off."""
    require_extra("ouster")
    from ouster.sdk import core

    core.init_logger("off")  # It would write to stdout.
    return core


def find_metadata_files(recording: Path) -> list[Path]:
    """Return the nearby JSON files whose names share the longest start with the recording's."""
    shared = {
        file: len(os.path.commonprefix([file.name, recording.name]))  # noqa: RUF071
        for file in [*recording.glob("*.json")] or recording.parent.glob("*.json")
    }
    if not shared:
        raise FileError(
            f"Ouster packets need the sensor's metadata, and there is no .json beside {recording}; "
            "name it with `metadata=`"
        )
    return sorted(file for file, letters in shared.items() if letters == max(shared.values()))


def read_metadata(file: Path) -> Any:
    """Return the `SensorInfo` in a JSON file, or raise `FileError`."""
    try:
        return load_sdk().SensorInfo(file.read_text("utf-8-sig"))
    except (RuntimeError, ValueError) as error:
        raise FileError(f"{file} is not the metadata of an Ouster sensor") from error


def parse_packets(buffers: Iterable[bytes], info: Any, imu: bool = False) -> Iterator[Any]:
    """Yield the buffers that this sensor sent, as packets. Old drivers add a byte to each."""
    core = load_sdk()
    layout = core.PacketFormat(info)
    size = layout.imu_packet_size if imu else layout.lidar_packet_size
    for buffer in buffers:
        if len(buffer) in (size, size + 1):
            packet = (core.ImuPacket if imu else core.LidarPacket)(layout)
            packet.buf[:], packet.format = np.frombuffer(buffer, np.uint8, size), layout
            packet.host_timestamp = 1  # The batcher counts the packets that have one.
            if packet.validate(info) == core.PacketValidationFailure.NONE:
                yield packet


def batch_frames(packets: Iterable[Any], info: Any) -> Iterator[Any]:
    """Yield the frames that LiDAR packets make up. The last one may be partial."""
    core = load_sdk()
    batcher, frame = core.FrameBatcher(info), core.LidarFrame(info)
    for packet in packets:
        if batcher.batch(packet, frame):
            yield frame
            frame = core.LidarFrame(info)
    yield frame


def decode_frames(frames: Iterable[Any], info: Any, name: str) -> Iterator[Revolution]:
    """Yield the first returns of each frame, in the sensor's axes and on its clock."""
    project = load_sdk().XYZLut(info)
    start, end = info.format.column_window
    last_column = end if start <= end else -1
    for frame in frames:
        valid = (frame.status & 1).astype(bool)
        if not valid.any():
            continue
        rows = np.flatnonzero((frame.field("RANGE") > 0) & valid)
        images = {field.lower(): frame.field(field) for field in frame.fields}
        fields = {
            "intensity" if field == "signal" else field: image.take(rows)
            for field, image in images.items()
            if image.shape == (frame.h, frame.w)
        }
        ring, column = np.divmod(rows, frame.w)
        times = frame.timestamp * 1e-9
        fields["ring"], fields["time"] = ring.astype(np.uint16), times.take(column)
        xyz = project(frame).reshape(-1, 3).take(rows, axis=0).astype(np.float32)
        sweep = Sweep(PointCloud(xyz, fields, name=name), FRAME, _find_start(times[valid]))
        yield Revolution(sweep, is_complete=bool(valid[last_column]))


def _find_start(times: np.ndarray) -> float:
    """Return the earliest of the columns' times, without those of a packet with a wrong clock."""
    return float(times[times >= np.median(times) - _LONGEST_FRAME].min())


def uses_ptp(info: Any) -> bool:
    """Return whether PTP sets the sensor's clock."""
    return bool(info.config.timestamp_mode == load_sdk().TimestampMode.TIME_FROM_PTP_1588)


def read_frame_tree(frames: Iterable[Any], info: Any) -> FrameTree:
    """Return the links map -> body -> sensor, from the poses that SLAM stored in the frames.

    The tree is empty if all the poses are the identity, as they are before SLAM.
    """
    times, poses = [], []
    for frame in frames:
        columns = np.flatnonzero(frame.status & 1)
        columns = np.append(columns[::_COLUMNS_PER_POSE], columns[-1:])
        times.append(frame.timestamp[columns] * 1e-9)
        poses.append(frame.body_to_world[columns])
    if all((some == np.eye(4)).all() for some in poses):
        return FrameTree()
    rows = to_pose_rows(np.concatenate(times), np.concatenate(poses))
    tree = FrameTree([FrameLink("map", "body", Trajectory(rows))])
    mount = transforms_to_quaternions(np.array([info.sensor_to_body]))[0]
    tree.add_pose("body", FRAME, None, mount.tolist())
    return tree


def decode_imu(packets: Iterable[Any], offset: float) -> ImuReadings:
    """Return the readings of IMU packets, with `offset` seconds added to their times."""
    rows = [
        np.column_stack([packet.timestamp() * 1e-9 + offset, packet.accel(), packet.gyro()])
        for packet in packets
    ]
    return ImuReadings(FRAME, np.vstack([np.empty((0, 7)), *rows]))
