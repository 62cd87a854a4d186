"""ROS bags of either generation."""

import sqlite3
from array import array
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pointwright.errors import DataError, PointwrightError
from pointwright.progress import progress
from pointwright.sensor.bags import storage
from pointwright.sensor.bags.message import Message
from pointwright.sensor.decode import livox, ouster, point_cloud2
from pointwright.sensor.decode import ros_types as ros
from pointwright.sensor.motion.frames import FrameTree
from pointwright.sensor.sources.recording import Accelerations, Recording, Topic, reading
from pointwright.sensor.sweep import Sweep

_WITH_HEADER = {ros.CLOUD, ros.IMU, ros.ODOMETRY, ros.POSE, ros.VELODYNE_SCAN}
_ENCODINGS = ("ros1", "cdr")


class Bag(Recording):
    def __init__(self, path: Path, scratch: Path, metadata: Path | None) -> None:
        self._files = storage.storage_files(path, scratch)
        super().__init__(path, storage.container_of(self._files[0]))
        self.inputs += self._files
        self._metadata = metadata
        self._whole_messages: dict[Path, int] = {}
        self._readable: set[str] = set()
        with progress("Surveying", 1) as report:
            for file in self._files:
                self._survey(file, report)
        self.cloud_topics = [
            name
            for name, topic in self.topics.items()
            if name in self._readable and (_is_decoded(topic.type) or _is_raw(topic))
        ]

    def _survey(self, file: Path, report: Callable[[float, str], None]) -> None:
        count, first, last = 0, 0.0, 0.0
        try:
            for message in storage.messages(file):
                self._note(message)
                count, first, last = count + 1, first if count else message.logged, message.logged
                if count % 64 == 0:
                    report(self._files.index(file) / len(self._files), f"{last - first:.0f} s")
        except (PointwrightError, MemoryError):
            raise
        except Exception as error:  # Parsers meet damaged files with errors of every type.
            fault = "cut off" if isinstance(error, EOFError | sqlite3.Error) else "damaged"
            part = f" in {file.name}" * (len(self._files) > 1)
            if not self.topics:
                raise DataError(f"{self.path} is {fault} before its first message") from error
            self._note_end(
                f"is {fault}{part} after {count:,} messages and {last - first:.2f} s, "
                f"at bag time {last:.3f}"
            )
        self._whole_messages[file] = count

    def _note(self, message: Message) -> None:
        name, kind, encoding = message.channel
        time, frame = message.logged, None
        if encoding in _ENCODINGS:
            self._readable.add(name)
            if kind in _WITH_HEADER or livox.is_livox(kind):
                time, frame, _ = ros.peek_header(message.read(ros.HEADER_BYTES), encoding)
            if kind in (ros.TF, ros.OLD_TF) and name.rpartition("/")[2] in ("tf", "tf_static"):
                ros.add_transforms(self.tf, _content(message), name.endswith("static"))
            elif kind in (ros.ODOMETRY, ros.POSE):
                found = _content(message)
                pose = found.pose.pose if kind == ros.ODOMETRY else found.pose
                child = ros.frame_name(found.child_frame_id) if kind == ros.ODOMETRY else ""
                numbers = ros.pose_numbers(pose.position, pose.orientation)
                if name not in self.odometry:
                    self.odometry[name] = FrameTree()
                self.odometry[name].add(frame or "odom", child, time, numbers)
        if name not in self.topics:
            self.topics[name] = Topic(name, kind, frame=frame)
        self.topics[name].count(time)

    def _messages(self, topic: str) -> Iterator[Message]:
        for file, count in self._whole_messages.items():
            for _, message in zip(range(count), storage.messages(file), strict=False):
                if message.channel.topic == topic:
                    yield message

    def _usual_topics(self) -> list[str]:
        """Packets beside clouds are the same sweeps, not yet decoded."""
        decoded = [name for name in self.cloud_topics if _is_decoded(self.topics[name].type)]
        return decoded or self.cloud_topics

    def _decoded(self, topic: str) -> Iterator[Sweep]:
        kind, name = self.topics[topic].type, f"{topic} of {self.path}"
        if kind == ros.CLOUD:
            for message in self._messages(topic):
                yield point_cloud2.decode(_content(message), name)
        elif livox.is_livox(kind):
            for message in self._messages(topic):
                yield livox.decode(message.read(-1), message.channel.encoding, name)
        elif kind == ros.VELODYNE_SCAN:
            from pointwright.sensor.decode import velodyne  # Slow to load.

            decoder = velodyne.scan_decoder(self._metadata)
            for message in self._messages(topic):
                yield velodyne.decode_scan(decoder, _content(message), name)
        else:
            info = self._ouster_info(topic)
            frames = ouster.batched(ouster.as_packets(self._buffers(topic), info), info)
            yield from self._whole(ouster.decode(frames, info, name))

    def _ouster_info(self, topic: str) -> Any:
        sibling = topic.removesuffix("lidar_packets") + "metadata"
        if self._metadata is None and sibling in self.topics:
            return ouster.sdk().SensorInfo(next(map(_content, self._messages(sibling))).data)
        return ouster.read_metadata(self._metadata or ouster.metadata_beside(self.path)[0])

    def _buffers(self, topic: str) -> Iterator[bytes]:
        """The bytes of each `PacketMsg`, which is one array of them."""
        for message in self._messages(topic):
            data, encoding = message.read(-1), message.channel.encoding
            start = 4 if encoding == "ros1" else 8
            order = ros.byte_order(data, encoding)
            yield data[start : start + np.frombuffer(data, f"{order}u4", 1, start - 4).item()]

    def accelerations(self, topic: str) -> list[Accelerations]:
        found = []
        with reading(self.path):
            for imu in self.topics.values():
                if imu.type == ros.IMU and imu.name in self._readable:
                    rows = array("d")
                    for sample in map(_content, self._messages(imu.name)):
                        force = sample.linear_acceleration
                        rows.extend((ros.seconds(sample.header.stamp), force.x, force.y, force.z))
                    found.append(Accelerations(imu.frame or "", np.reshape(rows, (-1, 4))))
            sibling = topic.removesuffix("lidar_packets") + "imu_packets"
            if sibling in self.topics:
                packets = ouster.as_packets(self._buffers(sibling), self._ouster_info(topic), True)
                found.append(Accelerations(ouster.FRAME, ouster.accelerations(packets)))
        return found


def _content(message: Message) -> Any:
    return ros.deserialise(message.read(-1), message.channel.type, message.channel.encoding)


def _is_decoded(type_name: str) -> bool:
    return type_name == ros.CLOUD or livox.is_livox(type_name)


def _is_raw(topic: Topic) -> bool:
    return topic.type == ros.VELODYNE_SCAN or ouster.is_packets(topic.name, topic.type)
