"""ROS bags of either generation."""

import sqlite3
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from pointwright.errors import DataError, FileError, PointwrightError
from pointwright.progress import show_progress
from pointwright.sensor.drivers import ouster, ros
from pointwright.sensor.drivers import ros as livox
from pointwright.sensor.drivers import ros as point_cloud2
from pointwright.sensor.motion.tf import (
    FrameTree,
    find_other_robots,
    list_namespaces,
    overlay_trees,
)
from pointwright.sensor.paths import split_part_name
from pointwright.sensor.readers import storage
from pointwright.sensor.readers.messages import BagMessage
from pointwright.sensor.recording import ImuReadings, Recording, TopicStats, translate_read_errors
from pointwright.sensor.sweep import Sweep

_WITH_HEADER = {ros.CLOUD, ros.IMU, ros.ODOMETRY, ros.POSE, ros.VELODYNE_SCAN}
_ENCODINGS = ("ros1", "cdr")
_LEADS_TO_STUDY = 25
_MOST_BAD_STARTS = 10
"""A topic whose first messages are all unreadable is refused after this many."""
_LONGEST_SPLIT = 30.0
"""Seconds from the end of one part of a ROS 1 bag to the start of the next."""


class BagRecording(Recording):
    def __init__(self, path: Path, scratch: Path, metadata: Path | None) -> None:
        self._files = storage.find_storage_files(path, scratch)
        super().__init__(path, storage.identify_container(self._files[0]))
        self.inputs += self._files
        self._metadata = metadata
        self._whole_messages: dict[Path, int] = {}
        self._damaged_chunks: dict[Path, set[int]] = defaultdict(set)
        self._readable: set[str] = set()
        self._unreadable: Counter[str] = Counter()
        self._leads: list[float] = []
        self._logged: dict[Path, tuple[float, float]] = {}
        self.trees = defaultdict(FrameTree)
        with show_progress("Surveying", 1) as report:
            for file in self._files:
                self._survey(file, report)
        self._check_parts()
        self.motion_lead = median(self._leads or [0.0])
        for name, count in self._unreadable.items():
            self.note(f"Passed over {count:,} unreadable messages of {name}.")
        self.cloud_topics = [
            name
            for name, topic in self.topics.items()
            if name in self._readable and (_holds_points(topic.type) or _holds_packets(topic))
        ]

    def _survey(self, file: Path, report: Callable[[float, str], None]) -> None:
        count, first, last, lost = 0, 0.0, 0.0, []
        chunks, part = self._damaged_chunks[file], f" in {file.name}" if self._files[1:] else ""
        try:
            for message in storage.read_messages(file, chunks, verify=True):
                if message.lost:
                    lost.append(message.logged)
                else:
                    self._note(message)
                count, first, last = count + 1, first if count else message.logged, message.logged
                if count % 64 == 0:
                    report(self._files.index(file) / len(self._files), f"{last - first:.0f} s")
        except (PointwrightError, MemoryError):
            raise
        except Exception as error:  # Parsers meet damaged files with errors of every type.
            fault = "cut off" if isinstance(error, EOFError | sqlite3.Error) else "damaged"
            if not self.topics and file == self._files[-1]:
                raise DataError(f"{self.path} is {fault} before its first message") from error
            where = (
                f"is {fault}{part} after {count:,} messages and {last - first:.2f} s, "
                f"at bag time {last:.3f}"
            )
            self._note_end(where)
            if fault == "damaged":
                self.damage = self.damage or where
        if chunks:
            where = f"is damaged{part}: {len(chunks)} of its chunks failed their checks"
            if not self.topics and file == self._files[-1]:
                raise DataError(f"{self.path} {where}, and no message is left; copy it again")
            if lost:
                where += f", and {len(lost):,} messages from bag time {min(lost):.3f} on are lost"
            self.damage = self.damage or where
            self.note(f"{self.path} {where}; the rest is used.")
        self._whole_messages[file] = count
        if count:
            self._logged[file] = first, last

    def _check_parts(self) -> None:
        """Name the parts that are missing, and refuse ROS 1 bags that are only numbered alike."""
        for earlier, later in pairwise(self._files):
            first, second = split_part_name(earlier.name), split_part_name(later.name)
            if first and second and second[1] - first[1] > 1:
                self.note(f"{self.path} lacks the parts between {earlier.name} and {later.name}.")
            elif ".bag" in later.suffixes and {earlier, later} <= self._logged.keys():
                (_, end), (next_start, next_end) = self._logged[earlier], self._logged[later]
                # A part may begin with latched messages, so an early start proves nothing.
                if next_start > end + _LONGEST_SPLIT or next_end < end:
                    raise FileError(
                        f"{self.path} is not one recording: {later.name} does not go on where "
                        f"{earlier.name} ends; name one of them"
                    )

    def _note(self, message: BagMessage) -> None:
        name, kind, encoding = message.channel
        time, frame = message.logged, None
        if encoding in _ENCODINGS:
            self._readable.add(name)
            try:
                if kind in _WITH_HEADER or livox.is_livox(kind):
                    time, frame, _ = ros.peek_header(message.read(ros.HEADER_BYTES), encoding)
                self._note_motion(message, time, frame)
            except (EOFError, OSError, MemoryError, sqlite3.Error):
                raise
            except Exception:  # The container is sound, so the next message may be too.
                if not _holds_points(kind):
                    self._unreadable[name] += 1
        if name not in self.topics:
            self.topics[name] = TopicStats(name, kind)
        self.topics[name].frame = self.topics[name].frame or frame
        self.topics[name].count(time, message.logged)

    def _note_motion(self, message: BagMessage, time: float, frame: str | None) -> None:
        name, kind, _ = message.channel
        if kind in (ros.TF, ros.OLD_TF) and name.rpartition("/")[2] in ("tf", "tf_static"):
            found, static = _deserialise(message), name.endswith("static")
            ros.add_transforms(self.trees[list_namespaces(name)[-1]], found, static)
            stamps = [] if static else [link.header.stamp for link in found.transforms[:1]]
        elif kind in (ros.ODOMETRY, ros.POSE):
            found = _deserialise(message)
            pose = found.pose.pose if kind == ros.ODOMETRY else found.pose
            child = ros.normalise_frame(found.child_frame_id) if kind == ros.ODOMETRY else ""
            numbers = ros.to_pose_row(pose.position, pose.orientation)
            if name not in self.odometry:
                self.odometry[name] = FrameTree()
            self.odometry[name].add(frame or "odom", child, time, numbers)
            stamps = [found.header.stamp]
        else:
            return
        if len(self._leads) < _LEADS_TO_STUDY:
            self._leads += [ros.to_seconds(stamp) - message.logged for stamp in stamps]

    def select(self, topic: str) -> None:
        """Make `tf` that of the topic's own namespaces, and of those that hold no other robot."""
        frames = {name: self.topics[name].frame for name in self.cloud_topics}
        self.other_robots = find_other_robots(topic, self.trees, frames)
        own = [name for name in list_namespaces(topic) if name in self.trees]
        unused = sorted(name for name in self.trees if self.is_of_other_robot(f"{name}/tf"))
        shared = [name for name in self.trees if name not in (*own, *unused)]
        self.tf = overlay_trees(self.trees[name] for name in (*shared, *own))
        if unused:
            self.note(f"Passed over the tf of {', '.join(unused)}, which is not that of {topic}.")

    def takes_metadata(self, topic: str) -> bool:
        return _holds_packets(self.topics[topic])

    def uses_ptp(self, topic: str) -> bool:
        is_ouster = ouster.is_packet_topic(topic, self.topics[topic].type)
        return is_ouster and ouster.uses_ptp(self._ouster_info(topic))

    def _messages(self, topic: str, with_lost: bool = False) -> Iterator[BagMessage]:
        for file, count in self._whole_messages.items():
            for message in islice(storage.read_messages(file, self._damaged_chunks[file]), count):
                if message.channel.topic == topic and (with_lost or not message.lost):
                    yield message

    def _usual_topics(self) -> list[str]:
        """Packets beside clouds are the same sweeps, not yet decoded."""
        decoded = [name for name in self.cloud_topics if _holds_points(self.topics[name].type)]
        return decoded or self.cloud_topics

    def _decoded(self, topic: str) -> Iterator[Sweep]:
        kind, name = self.topics[topic].type, f"{topic} of {self.path}"
        if kind == ros.CLOUD:
            yield from self._decode_each(
                topic, lambda m: point_cloud2.decode_cloud(_deserialise(m), name)
            )
        elif livox.is_livox(kind):
            yield from self._decode_each(
                topic, lambda m: livox.decode_livox(m.read(-1), m.channel.encoding, name)
            )
        elif kind == ros.VELODYNE_SCAN:
            from pointwright.sensor.drivers import velodyne  # Slow to load.

            decode = partial(velodyne.decode_scan, velodyne.build_scan_decoder(self._metadata))
            yield from self._decode_each(topic, lambda m: decode(_deserialise(m), name))
        else:
            info = self._ouster_info(topic)
            frames = ouster.batch_frames(ouster.parse_packets(self._buffers(topic), info), info)
            yield from self._whole(ouster.decode_frames(frames, info, name))

    def _decode_each(self, topic: str, decode: Callable[[BagMessage], Sweep]) -> Iterator[Sweep]:
        """Yield a sweep for each message. Where none can be read, raise the first one's error."""
        waiting: list[Sweep] = []
        errors: list[PointwrightError] = []
        any_read = False
        for message in self._messages(topic, with_lost=True):
            if message.lost:
                waiting.append(Sweep.of_damage("the message lies in a damaged chunk"))
                continue
            try:
                with translate_read_errors(f"a message of {topic} in {self.path}"):
                    waiting.append(decode(message))
                any_read = True
            except PointwrightError as error:
                if not any_read:
                    errors.append(error)
                waiting.append(Sweep.of_damage(str(error)))
            if any_read:
                yield from waiting
                waiting.clear()
            elif len(errors) == _MOST_BAD_STARTS:
                break
        if errors and not any_read:
            raise errors[0]
        yield from waiting

    def _ouster_info(self, topic: str) -> Any:
        sibling = topic.removesuffix("lidar_packets") + "metadata"
        if self._metadata is None and sibling in self.topics:
            return ouster.load_sdk().SensorInfo(
                next(map(_deserialise, self._messages(sibling))).data
            )
        return ouster.read_metadata(self._metadata or ouster.find_metadata_files(self.path)[0])

    def _buffers(self, topic: str) -> Iterator[bytes]:
        """The bytes of each `PacketMsg`, which is one array of them."""
        for message in self._messages(topic):
            data, encoding = message.read(-1), message.channel.encoding
            start = 4 if encoding == "ros1" else 8
            order = ros.get_byte_order(data, encoding)
            yield data[start : start + np.frombuffer(data, f"{order}u4", 1, start - 4).item()]

    def accelerations(self, topic: str, offset: float = 0.0) -> list[ImuReadings]:
        found = []
        with translate_read_errors(self.path):
            for imu in self.topics.values():
                usable = imu.name in self._readable and imu.name not in self._unreadable
                if imu.type == ros.IMU and usable and not self.is_of_other_robot(imu.name):
                    rows = array("d")
                    for sample in map(_deserialise, self._messages(imu.name)):
                        force = sample.linear_acceleration
                        rows.extend(
                            (ros.to_seconds(sample.header.stamp), force.x, force.y, force.z)
                        )
                    found.append(ImuReadings(imu.frame or "", np.reshape(rows, (-1, 4))))
            sibling = topic.removesuffix("lidar_packets") + "imu_packets"
            if sibling in self.topics:
                packets = ouster.parse_packets(
                    self._buffers(sibling), self._ouster_info(topic), True
                )
                found.append(ImuReadings(ouster.FRAME, ouster.read_accelerations(packets, offset)))
        return found


def _deserialise(message: BagMessage) -> Any:
    return ros.deserialise(message.read(-1), message.channel.type, message.channel.encoding)


def _holds_points(type_name: str) -> bool:
    return type_name == ros.CLOUD or livox.is_livox(type_name)


def _holds_packets(topic: TopicStats) -> bool:
    return topic.type == ros.VELODYNE_SCAN or ouster.is_packet_topic(topic.name, topic.type)
