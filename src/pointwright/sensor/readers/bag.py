"""A ROS 1 or ROS 2 bag as a `Recording`.

Opening it surveys every message once: it counts the topics, collects tf and odometry, and finds
any damage. Sweeps and IMU readings are decoded in later passes.
"""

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
from pointwright.sensor.motion.tf import (
    FrameTree,
    find_other_robots,
    list_namespaces,
    overlay_trees,
)
from pointwright.sensor.paths import split_part_name
from pointwright.sensor.readers import storage
from pointwright.sensor.readers.containers import BagMessage
from pointwright.sensor.recording import ImuReadings, Recording, TopicStats, translate_read_errors
from pointwright.sensor.sweep import Sweep

_WITH_HEADER = {ros.CLOUD, ros.IMU, ros.ODOMETRY, ros.POSE, ros.VELODYNE_SCAN}
_ENCODINGS = ("ros1", "cdr")
_LEADS_TO_STUDY = 25
"""`motion_lead` is the median over this many messages."""
_MOST_BAD_STARTS = 10
"""A topic whose first messages are all unreadable is refused after this many."""
_LONGEST_SPLIT = 30.0
"""The most seconds from the end of one part of a ROS 1 bag to the start of the next."""


class BagRecording(Recording):
    """A bag of one file or several. `scratch` is a folder for any that must be unpacked."""

    def __init__(self, path: Path, scratch: Path, metadata: Path | None) -> None:
        self._files = storage.find_storage_files(path, scratch)
        super().__init__(path, storage.identify_container(self._files[0]))
        self.inputs += self._files
        self.trees = defaultdict(FrameTree)
        self._metadata = metadata
        self._message_counts: dict[Path, int] = {}
        self._logged_spans: dict[Path, tuple[float, float]] = {}
        self._damaged_chunks: dict[Path, set[int]] = defaultdict(set)
        self._decodable_topics: set[str] = set()
        self._unreadable_counts: Counter[str] = Counter()
        self._motion_leads: list[float] = []
        with show_progress("Surveying", 1) as report:
            for file in self._files:
                self._survey_file(file, report)
        self._check_parts()
        self.motion_lead = median(self._motion_leads or [0.0])
        for name, count in self._unreadable_counts.items():
            self.add_notice(f"Passed over {count:,} unreadable messages of {name}.")
        self.cloud_topics = [
            name
            for name, topic in self.topics.items()
            if name in self._decodable_topics
            and (_holds_points(topic.type) or _holds_packets(topic))
        ]

    def _survey_file(self, file: Path, report: Callable[[float, str], None]) -> None:
        """Survey each message of a file, and record where it is cut off or damaged."""
        count, first, last, lost_times = 0, 0.0, 0.0, []
        damaged = self._damaged_chunks[file]
        part = f" in {file.name}" if len(self._files) > 1 else ""
        try:
            for message in storage.read_messages(file, damaged, verify=True):
                if message.lost:
                    lost_times.append(message.logged)
                else:
                    self._survey_message(message)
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
            self._report_early_end(where)
            if fault == "damaged":
                self.damage = self.damage or where
        if damaged:
            where = f"is damaged{part}: {len(damaged)} of its chunks failed their checks"
            if not self.topics and file == self._files[-1]:
                raise DataError(f"{self.path} {where}, and no message is left; copy it again")
            if lost_times:
                where += (
                    f", and {len(lost_times):,} messages from bag time {min(lost_times):.3f} on "
                    "are lost"
                )
            self.damage = self.damage or where
            self.add_notice(f"{self.path} {where}; the rest is used.")
        self._message_counts[file] = count
        if count:
            self._logged_spans[file] = first, last

    def _survey_message(self, message: BagMessage) -> None:
        """Count a message under its topic, and keep any poses that it holds."""
        name, type_name, encoding = message.channel
        time, frame = message.logged, None
        if encoding in _ENCODINGS:
            self._decodable_topics.add(name)
            try:
                if type_name in _WITH_HEADER or ros.is_livox(type_name):
                    time, frame, _ = ros.peek_header(message.read(ros.HEADER_BYTES), encoding)
                self._collect_motion(message, time, frame)
            except (EOFError, OSError, MemoryError, sqlite3.Error):
                raise
            except Exception:  # The container is sound, so the next message may be too.
                if not _holds_points(type_name):
                    self._unreadable_counts[name] += 1
        if name not in self.topics:
            self.topics[name] = TopicStats(name, type_name)
        self.topics[name].frame = self.topics[name].frame or frame
        self.topics[name].add_message(time, message.logged)

    def _collect_motion(self, message: BagMessage, time: float, frame: str | None) -> None:
        """Add the poses of a tf, odometry or pose message to `trees` or `odometry`."""
        name, type_name, _ = message.channel
        if type_name in (ros.TF, ros.OLD_TF) and name.rpartition("/")[2] in ("tf", "tf_static"):
            content, static = _deserialise(message), name.endswith("static")
            ros.add_transforms(self.trees[list_namespaces(name)[-1]], content, static)
            stamps = [] if static else [link.header.stamp for link in content.transforms[:1]]
        elif type_name in (ros.ODOMETRY, ros.POSE):
            content = _deserialise(message)
            pose = content.pose.pose if type_name == ros.ODOMETRY else content.pose
            child = ros.normalise_frame(content.child_frame_id) if type_name == ros.ODOMETRY else ""
            numbers = ros.flatten_pose(pose.position, pose.orientation)
            if name not in self.odometry:
                self.odometry[name] = FrameTree()
            self.odometry[name].add_pose(frame or "odom", child, time, numbers)
            stamps = [content.header.stamp]
        else:
            return
        if len(self._motion_leads) < _LEADS_TO_STUDY:
            self._motion_leads += [ros.to_seconds(stamp) - message.logged for stamp in stamps]

    def _check_parts(self) -> None:
        """Name the parts that are missing, and refuse ROS 1 bags that are only numbered alike."""
        spans = self._logged_spans
        for earlier, later in pairwise(self._files):
            first, second = split_part_name(earlier.name), split_part_name(later.name)
            if first and second and second[1] - first[1] > 1:
                self.add_notice(
                    f"{self.path} lacks the parts between {earlier.name} and {later.name}."
                )
            elif ".bag" in later.suffixes and {earlier, later} <= spans.keys():
                (_, end), (next_start, next_end) = spans[earlier], spans[later]
                # A part may begin with latched messages, so an early start proves nothing.
                if next_start > end + _LONGEST_SPLIT or next_end < end:
                    raise FileError(
                        f"{self.path} is not one recording: {later.name} does not go on where "
                        f"{earlier.name} ends; name one of them"
                    )

    def select_topic(self, topic: str) -> None:
        """Set `tf` to that of the topic's own namespaces, and of those with no other robot."""
        frames = {name: self.topics[name].frame for name in self.cloud_topics}
        self.other_robots = find_other_robots(topic, self.trees, frames)
        own = [name for name in list_namespaces(topic) if name in self.trees]
        unused = sorted(name for name in self.trees if self.is_of_other_robot(f"{name}/tf"))
        shared = [name for name in self.trees if name not in (*own, *unused)]
        self.tf = overlay_trees(self.trees[name] for name in (*shared, *own))
        if unused:
            self.add_notice(
                f"Passed over the tf of {', '.join(unused)}, which is not that of {topic}."
            )

    def takes_metadata(self, topic: str) -> bool:
        return _holds_packets(self.topics[topic])

    def uses_ptp(self, topic: str) -> bool:
        is_ouster = ouster.is_packet_topic(topic, self.topics[topic].type)
        return is_ouster and ouster.uses_ptp(self._read_ouster_info(topic))

    def read_imus(self, topic: str, offset: float = 0.0) -> list[ImuReadings]:
        imus = []
        readable = self._decodable_topics - self._unreadable_counts.keys()
        with translate_read_errors(self.path):
            for name, imu in self.topics.items():
                if imu.type == ros.IMU and name in readable and not self.is_of_other_robot(name):
                    rows = array("d")
                    for sample in map(_deserialise, self._read_messages(name)):
                        rows.extend(ros.flatten_imu(sample))
                    imus.append(ImuReadings(imu.frame or "", np.reshape(rows, (-1, 7)), name))
            if (sibling := topic.removesuffix("lidar_packets") + "imu_packets") in self.topics:
                info = self._read_ouster_info(topic)
                packets = ouster.parse_packets(self._read_packets(sibling), info, imu=True)
                imus.append(ouster.decode_imu(packets, offset))
        return imus

    def _list_default_topics(self) -> list[str]:
        """Prefer clouds to packets, which are the same sweeps before decoding."""
        clouds = [name for name in self.cloud_topics if _holds_points(self.topics[name].type)]
        return clouds or self.cloud_topics

    def _decode_sweeps(self, topic: str) -> Iterator[Sweep]:
        type_name, name = self.topics[topic].type, f"{topic} of {self.path}"
        if type_name == ros.CLOUD:
            return self._decode_messages(topic, lambda m: ros.decode_cloud(_deserialise(m), name))
        if ros.is_livox(type_name):
            return self._decode_messages(
                topic, lambda m: ros.decode_livox(m.read(-1), m.channel.encoding, name)
            )
        if type_name == ros.VELODYNE_SCAN:
            from pointwright.sensor.drivers import velodyne  # Slow to load.

            decode = partial(velodyne.decode_scan, velodyne.build_scan_decoder(self._metadata))
            return self._decode_messages(topic, lambda m: decode(_deserialise(m), name))
        info = self._read_ouster_info(topic)
        frames = ouster.batch_frames(ouster.parse_packets(self._read_packets(topic), info), info)
        return self._drop_partial_end(ouster.decode_frames(frames, info, name))

    def _decode_messages(
        self, topic: str, decode: Callable[[BagMessage], Sweep]
    ) -> Iterator[Sweep]:
        """Yield a sweep for each message. If none can be read, raise the first one's error."""
        waiting: list[Sweep] = []
        errors: list[PointwrightError] = []
        any_read = False
        for message in self._read_messages(topic, with_lost=True):
            if message.lost:
                waiting.append(Sweep.from_damage("the message lies in a damaged chunk"))
                continue
            try:
                with translate_read_errors(f"a message of {topic} in {self.path}"):
                    waiting.append(decode(message))
                any_read = True
            except PointwrightError as error:
                if not any_read:
                    errors.append(error)
                waiting.append(Sweep.from_damage(str(error)))
            if any_read:
                yield from waiting
                waiting.clear()
            elif len(errors) == _MOST_BAD_STARTS:
                break
        if errors and not any_read:
            raise errors[0]
        yield from waiting

    def _read_messages(self, topic: str, with_lost: bool = False) -> Iterator[BagMessage]:
        """Yield the topic's messages, as far as the survey could read each file."""
        for file, count in self._message_counts.items():
            for message in islice(storage.read_messages(file, self._damaged_chunks[file]), count):
                if message.channel.topic == topic and (with_lost or not message.lost):
                    yield message

    def _read_packets(self, topic: str) -> Iterator[bytes]:
        """Yield the payload of each Ouster `PacketMsg`, whose only field is an array of bytes."""
        for message in self._read_messages(topic):
            data, encoding = message.read(-1), message.channel.encoding
            start = 4 if encoding == "ros1" else 8
            order = ros.get_byte_order(data, encoding)
            yield data[start : start + np.frombuffer(data, f"{order}u4", 1, start - 4).item()]

    def _read_ouster_info(self, topic: str) -> Any:
        """Return the sensor's metadata: the user's file, else the bag's topic, else a file near."""
        sibling = topic.removesuffix("lidar_packets") + "metadata"
        if self._metadata is None and sibling in self.topics:
            text = next(map(_deserialise, self._read_messages(sibling))).data
            return ouster.load_sdk().SensorInfo(text)
        return ouster.read_metadata(self._metadata or ouster.find_metadata_files(self.path)[0])


def _deserialise(message: BagMessage) -> Any:
    return ros.deserialise(message.read(-1), message.channel.type, message.channel.encoding)


def _holds_points(type_name: str) -> bool:
    return type_name == ros.CLOUD or ros.is_livox(type_name)


def _holds_packets(topic: TopicStats) -> bool:
    return topic.type == ros.VELODYNE_SCAN or ouster.is_packet_topic(topic.name, topic.type)
