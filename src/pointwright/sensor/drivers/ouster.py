"""Ouster packets and frames, by ouster-sdk."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import FileError
from pointwright.extras import require_extra
from pointwright.sensor.motion.tf import FrameLink, FrameTree
from pointwright.sensor.motion.trajectory import Trajectory, pose_rows
from pointwright.sensor.sweep import Revolution, Sweep

FRAME = "os_sensor"
_COLUMNS_A_POSE = 16
_LONGEST_FRAME = 0.25
"""Seconds, at the slowest rate of 5 Hz."""


def is_packet_topic(topic: str, type_name: str) -> bool:
    return type_name.startswith("ouster") and topic.endswith("lidar_packets")


def load_sdk() -> Any:
    require_extra("ouster")
    from ouster.sdk import core

    core.init_logger("off")  # It would write to stdout.
    return core


def find_metadata_files(recording: Path) -> list[Path]:
    """The JSON files whose names share the longest start with the recording's."""
    shared = {
        file: len(os.path.commonprefix([file.name, recording.name]))  # noqa: RUF071
        for file in [*recording.glob("*.json")] or recording.parent.glob("*.json")
    }
    if not shared:
        raise FileError(
            f"Ouster packets need the sensor's metadata, and there is no .json beside {recording}; "
            "name it with --metadata"
        )
    return sorted(file for file, letters in shared.items() if letters == max(shared.values()))


def read_metadata(file: Path) -> Any:
    try:
        return load_sdk().SensorInfo(file.read_text("utf-8-sig"))
    except (RuntimeError, ValueError) as error:
        raise FileError(f"{file} is not the metadata of an Ouster sensor") from error


def parse_packets(buffers: Iterable[bytes], info: Any, imu: bool = False) -> Iterator[Any]:
    """The buffers that this sensor sent. Old drivers add a byte to each."""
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
    """Frames from lidar packets. The last one may be partial."""
    core = load_sdk()
    batcher, frame = core.FrameBatcher(info), core.LidarFrame(info)
    for packet in packets:
        if batcher.batch(packet, frame):
            yield frame
            frame = core.LidarFrame(info)
    yield frame


def decode_frames(frames: Iterable[Any], info: Any, name: str) -> Iterator[Revolution]:
    """First returns, in the sensor's frame and on its clock."""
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
        yield Revolution(sweep, bool(valid[last_column]))


def _find_start(times: np.ndarray) -> float:
    """Return the earliest of the columns' times, without those of a packet whose clock was wild."""
    return float(times[times >= np.median(times) - _LONGEST_FRAME].min())


def uses_ptp(info: Any) -> bool:
    return bool(info.config.timestamp_mode == load_sdk().TimestampMode.TIME_FROM_PTP_1588)


def read_frame_tree(frames: Iterable[Any], info: Any) -> FrameTree:
    """Return the links map -> body -> sensor, from the poses that SLAM stored in the frames.

    The tree is empty if all the poses are the identity, as they are before SLAM.
    """
    times, poses = [], []
    for frame in frames:
        columns = np.flatnonzero(frame.status & 1)
        columns = np.append(columns[::_COLUMNS_A_POSE], columns[-1:])
        times.append(frame.timestamp[columns] * 1e-9)
        poses.append(frame.body_to_world[columns])
    if all((some == np.eye(4)).all() for some in poses):
        return FrameTree()
    rows = np.column_stack([np.concatenate(times), pose_rows(np.concatenate(poses))])
    tree = FrameTree([FrameLink("map", "body", Trajectory(rows))])
    tree.add("body", FRAME, None, pose_rows(np.array([info.sensor_to_body]))[0].tolist())
    return tree


def read_accelerations(packets: Iterable[Any], offset: float) -> np.ndarray:
    """Return (M, 4) times, `offset` later, and accelerations in the sensor's axes."""
    rows = [
        (np.mean(packet.timestamp()) * 1e-9, *np.reshape(packet.accel(), (-1, 3)).mean(axis=0))
        for packet in packets
    ]
    return np.reshape(rows, (-1, 4)) + np.array([offset, 0, 0, 0])
