"""ROS 2's topics on DDS: their names, types and QoS, and their readers and writers.

The types only tell peers what is on the wire. Samples stay as bytes, because cyclonedds would make
a Python integer of each byte of a cloud. That relies on how cyclonedds calls a type's `serialize`
and `deserialize`, which is not public, so its version has an upper bound.
"""

import re
import threading
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

from cyclonedds.core import InstanceState, ReadCondition, SampleState, ViewState, WaitSet
from cyclonedds.domain import DomainParticipant
from cyclonedds.idl import IdlStruct, make_idl_struct
from cyclonedds.idl.types import float64, int32, sequence, uint8, uint32
from cyclonedds.pub import DataWriter
from cyclonedds.qos import Policy, Qos
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

from pointwright.errors import UsageError

_NAME = re.compile(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)
_POLL_NANOSECONDS = 10**8
_RELIABLE = Policy.Reliability.Reliable(max_blocking_time=10**8)
_PLAIN_CDR = Policy.DataRepresentation(use_cdrv0_representation=True)

SENSOR_DATA_QOS = Qos(Policy.Reliability.BestEffort, Policy.History.KeepLast(5), _PLAIN_CDR)
TF_QOS = Qos(_RELIABLE, Policy.History.KeepLast(2000), _PLAIN_CDR)
TF_STATIC_QOS = Qos(Policy.Durability.TransientLocal, base=TF_QOS)


@dataclass
class SerialisedSample:
    """What a reader returns in place of a decoded message. cyclonedds sets `sample_info`."""

    data: bytes
    sample_info: Any = None


def _define_struct(ros_name: str, **fields: Any) -> Any:
    """Return the IDL type with these fields, under the name that ROS 2 gives it on DDS."""
    package, name = ros_name.split("/")
    return make_idl_struct(name, f"{package}::msg::dds_::{name}_", fields)


def _bypass_serialisation(struct: Any) -> Any:
    """Return the IDL type, changed so that its samples are read and written as bytes."""
    struct.deserialize = SerialisedSample
    struct.serialize = lambda sample, **_: sample.serialised
    return struct


_Time = _define_struct("builtin_interfaces/Time", sec=int32, nanosec=uint32)
_Header = _define_struct("std_msgs/Header", stamp=_Time, frame_id=str)
_Field = _define_struct(
    "sensor_msgs/PointField", name=str, offset=uint32, datatype=uint8, count=uint32
)
_Vector = _define_struct("geometry_msgs/Vector3", x=float64, y=float64, z=float64)
_Quaternion = _define_struct("geometry_msgs/Quaternion", x=float64, y=float64, z=float64, w=float64)
_Transform = _define_struct("geometry_msgs/Transform", translation=_Vector, rotation=_Quaternion)
_Link = _define_struct(
    "geometry_msgs/TransformStamped", header=_Header, child_frame_id=str, transform=_Transform
)
TfMessage = _bypass_serialisation(_define_struct("tf2_msgs/TFMessage", transforms=sequence[_Link]))
CloudMessage = _bypass_serialisation(
    _define_struct(
        "sensor_msgs/PointCloud2",
        header=_Header,
        height=uint32,
        width=uint32,
        fields=sequence[_Field],
        is_bigendian=bool,
        point_step=uint32,
        row_step=uint32,
        data=sequence[uint8],
        is_dense=bool,
    )
)


def normalise_topic(topic: str) -> str:
    """Return the topic's name with a leading slash, or raise `UsageError` if ROS forbids it."""
    if not _NAME.fullmatch(topic):
        raise UsageError(f"'{topic}' is not the name of a ROS topic, such as /ouster/points")
    return "/" + topic.lstrip("/")


class Subscription:
    """A reader of one ROS topic's serialised messages."""

    def __init__(
        self, participant: DomainParticipant, name: str, message_type: type[IdlStruct], qos: Qos
    ) -> None:
        self.reader = DataReader(participant, Topic(participant, f"rt{name}", message_type), qos)

    def take(self) -> list[bytes]:
        """Return all the messages that are waiting, oldest first."""
        taken = []
        while samples := self.reader.take(64):
            taken += [sample.data for sample in samples if isinstance(sample, SerialisedSample)]
        return taken


class Publication:
    """A writer of serialised messages to one ROS topic."""

    def __init__(
        self, participant: DomainParticipant, name: str, message_type: type[IdlStruct], qos: Qos
    ) -> None:
        self.writer = DataWriter(participant, Topic(participant, f"rt{name}", message_type), qos)
        self._sample = object.__new__(message_type)

    def publish(self, data: bytes) -> None:
        self._sample.serialised = data
        self.writer.write(self._sample)


class Arrival(NamedTuple):
    """A serialised message, and when it arrived by `time.monotonic`."""

    data: bytes
    time: float


class LatestMessageQueue:
    """A subscription to a cloud topic that keeps only the newest message.

    Inside a `with` block, a thread takes each message as it comes, since DDS does not count those
    that it overwrites.

    Attributes:
        received: the number of messages that arrived.
        dropped: the number of those that nobody took.
    """

    def __init__(self, participant: DomainParticipant, topic: str) -> None:
        self._subscription = Subscription(participant, topic, CloudMessage, SENSOR_DATA_QOS)
        anything = ViewState.Any | InstanceState.Any | SampleState.Any
        self._waiting = ReadCondition(self._subscription.reader, anything)
        self._waitset = WaitSet(participant)
        self._waitset.attach(self._waiting)
        self._changed = threading.Condition()
        self._newest: Arrival | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._receive, daemon=True)
        self.received = self.dropped = 0

    def __enter__(self) -> "LatestMessageQueue":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()
        self.dropped += self._newest is not None

    @property
    def lost(self) -> int:
        """The number of messages that were sent, and did not arrive whole."""
        return int(self._subscription.reader.get_sample_lost_status().total_count)

    def take(self, seconds: float) -> Arrival | None:
        """Return the newest message, or None if none comes within that many seconds."""
        with self._changed:
            self._changed.wait_for(lambda: self._newest, seconds)
            newest, self._newest = self._newest, None
        return newest

    def _receive(self) -> None:
        while not self._closing.is_set():
            self._waitset.wait(_POLL_NANOSECONDS)
            now = time.monotonic()
            for data in self._subscription.take():
                with self._changed:
                    self.received += 1
                    self.dropped += self._newest is not None
                    self._newest = Arrival(data, now)
                    self._changed.notify()
