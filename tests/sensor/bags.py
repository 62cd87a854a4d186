"""Messages and bags as other programs write them, with no code of the product's."""

import sqlite3
from contextlib import closing
from functools import cache

import numpy as np
import zstandard
from mcap.writer import CompressionType, Writer
from rosbags.rosbag1 import Writer as Ros1Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from tests.sensor.world import EPOCH, pose, turn

LIVOX_POINT = "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\n" + "".join(
    f"uint8 {name}\n" for name in ("reflectivity", "tag", "line")
)
LIVOX = (
    "std_msgs/Header header\nuint64 timebase\nuint32 point_num\nuint8 lidar_id\nuint8[3] rsvd\n"
    "livox_ros_driver2/CustomPoint[] points"
)
CODES = {"i1": 1, "u1": 2, "i2": 3, "u2": 4, "i4": 5, "u4": 6, "f4": 7, "f8": 8, "u8": 10}
JAZZY_METADATA = """rosbag2_bagfile_information:
  version: 9
  storage_identifier: {storage}
  relative_file_paths: {files}
  custom_data: ~
  ros_distro: jazzy
"""


@cache
def store(ros):
    types = get_typestore(Stores.ROS1_NOETIC if ros == 1 else Stores.ROS2_HUMBLE)
    for text, name in (
        ("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"),
        (LIVOX_POINT, "livox_ros_driver2/msg/CustomPoint"),
        (LIVOX, "livox_ros_driver2/msg/CustomMsg"),
    ):
        if name not in types.types:
            types.register(get_types_from_msg(text, name))
    return types


def table(xyz, **fields):
    columns = dict(zip("xyz", np.asarray(xyz, np.float32).T, strict=True)) | fields
    return np.rec.fromarrays(list(columns.values()), names=list(columns))


def ouster_layout(xyz, offsets):
    """The 48 bytes a point of Ouster's ROS driver."""
    layout = {
        "names": ["x", "y", "z", "intensity", "t", "reflectivity", "ring", "ambient", "range"],
        "formats": ["f4", "f4", "f4", "f4", "u4", "u2", "u2", "u2", "u4"],
        "offsets": [0, 4, 8, 16, 20, 24, 26, 28, 32],
    }
    points = np.zeros(len(xyz), {**layout, "itemsize": 48})
    points["x"], points["y"], points["z"], points["t"] = *xyz.T, np.rint(offsets * 1e9)
    return points


class Bag:
    """Times are seconds since `epoch`. The recorder's clock is an hour off, to catch its use."""

    def __init__(self, ros=2, epoch=EPOCH, chunk_size=1 << 20):
        self.chunk_size = chunk_size
        self.ros, self.epoch, self.messages = ros, epoch, []

    def make(self, kind, *values):
        return store(self.ros).types[kind.replace("/", "/msg/")](*values)

    def header(self, time, frame):
        stamp = divmod(int(self.epoch) * 10**9 + round(time * 1e9), 10**9)
        stamp = self.make("builtin_interfaces/Time", *stamp)
        return self.make("std_msgs/Header", *[7] * (self.ros == 1), stamp, frame)

    def add(self, topic, time, message):
        types, kind = store(self.ros), message.__msgtype__
        data = (types.serialize_ros1 if self.ros == 1 else types.serialize_cdr)(message, kind)
        self.messages.append((round((self.epoch + 3600 + time) * 1e9), topic, kind, bytes(data)))
        return self

    def cloud(self, time, points, topic="/points", frame="lidar", height=1, row_padding=0):
        rows = np.frombuffer(points.tobytes(), np.uint8).reshape(height, -1)
        rows = np.pad(rows, [(0, 0), (0, row_padding)], constant_values=255)
        fields = [
            self.make("sensor_msgs/PointField", name, at, CODES[kind.base.str[1:]], count)
            for name, (kind, at) in points.dtype.fields.items()
            for count in [kind.itemsize // kind.base.itemsize]
        ]
        shape = height, len(points) // height, fields, points.dtype[0].byteorder == ">"
        body = points.itemsize, rows.shape[1], rows.ravel(), False
        header = self.header(time, frame)
        return self.add(topic, time, self.make("sensor_msgs/PointCloud2", header, *shape, *body))

    def sweeps(self, count, topic="/points", **options):
        """Ouster's way: nanoseconds from a header at the start."""
        for made in (turn(number, **options) for number in range(count)):
            t = np.rint(made.offsets * 1e9).astype(np.uint32)
            intensity = np.arange(len(t), dtype=np.float32)
            self.cloud(made.start, table(made.xyz, intensity=intensity, t=t), topic)
        return self

    def _pose(self, matrix, kind, position):
        turned = self.make(
            "geometry_msgs/Quaternion", *Rotation.from_matrix(matrix[:3, :3]).as_quat()
        )
        return self.make(kind, self.make(position, *matrix[:3, 3]), turned)

    def tf(self, time, parent, child, matrix, topic="/tf"):
        moved = self._pose(matrix, "geometry_msgs/Transform", "geometry_msgs/Vector3")
        link = self.make("geometry_msgs/TransformStamped", self.header(time, parent), child, moved)
        return self.add(topic, time, self.make("tf2_msgs/TFMessage", [link]))

    def moving(self, start, end, parent="map", step=0.02, **motion):
        for time in np.arange(start, end + 1e-9, step):
            self.tf(time, parent, "lidar", pose(time, **motion)[0])
        return self

    def odometry(self, time, matrix, child="base_link", topic="/odom"):
        placed = self._pose(matrix, "geometry_msgs/Pose", "geometry_msgs/Point")
        zero, spread = self.make("geometry_msgs/Vector3", 0, 0, 0), np.zeros(36)
        twist = self.make("geometry_msgs/Twist", zero, zero)
        parts = (
            self.make("geometry_msgs/PoseWithCovariance", placed, spread),
            self.make("geometry_msgs/TwistWithCovariance", twist, spread),
        )
        header = self.header(time, "odom")
        return self.add(topic, time, self.make("nav_msgs/Odometry", header, child, *parts))

    def imu(self, time, force, frame="lidar", turning=(0, 0, 0), lead=0):
        still, spread = self.make("geometry_msgs/Quaternion", 0, 0, 0, 1), np.zeros(9)
        turned, felt = (self.make("geometry_msgs/Vector3", *v) for v in (turning, force))
        parts = still, spread, turned, spread, felt, spread
        return self.add(
            "/imu", time, self.make("sensor_msgs/Imu", self.header(time + lead, frame), *parts)
        )

    def write(self, path, compression=None):
        self.messages.sort(key=lambda message: message[0])
        path.parent.mkdir(parents=True, exist_ok=True)
        getattr(self, f"_write_{path.suffix[1:]}")(path, compression)
        return path

    def _topics(self):
        return {topic: kind for _, topic, kind, _ in self.messages}

    def _write_bag(self, path, compression):
        writer = Ros1Writer(path)
        writer.chunk_threshold = self.chunk_size
        if compression:
            writer.set_compression(Ros1Writer.CompressionFormat[compression.upper()])
        with writer:
            channels = {
                topic: writer.add_connection(topic, kind, typestore=store(1))
                for topic, kind in self._topics().items()
            }
            for logged, topic, _, data in self.messages:
                writer.write(channels[topic], logged, data)

    def _write_mcap(self, path, compression):
        encoding = "ros1" if self.ros == 1 else "cdr"
        with path.open("wb") as stream:
            writer = Writer(
                stream,
                self.chunk_size,
                compression=CompressionType[(compression or "none").upper()],
            )
            writer.start(f"ros{self.ros}")
            channels = {}
            for topic, kind in self._topics().items():
                name = kind.replace("/msg", "") if self.ros == 1 else kind
                schema = writer.register_schema(name, f"ros{self.ros}msg", b"")
                channels[topic] = writer.register_channel(topic, encoding, schema)
            for logged, topic, _, data in self.messages:
                writer.add_message(channels[topic], logged, data, logged)
            writer.finish()

    def _write_db3(self, path, compression):
        numbers = {topic: number for number, topic in enumerate(self._topics(), 1)}
        pack = zstandard.compress if compression else bytes
        with closing(sqlite3.connect(path)) as database, database:
            database.executescript(
                "CREATE TABLE topics(id INTEGER PRIMARY KEY, name, type, serialization_format,"
                " offered_qos_profiles, type_description_hash);"
                "CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id, timestamp, data BLOB);"
                "CREATE INDEX timestamp_idx ON messages (timestamp ASC)"
            )
            topics = [(numbers[topic], topic, kind) for topic, kind in self._topics().items()]
            database.executemany("INSERT INTO topics VALUES (?, ?, ?, 'cdr', '', '')", topics)
            rows = [(numbers[topic], time, pack(data)) for time, topic, _, data in self.messages]
            database.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?)", rows)
