"""ROS 2's topics on DDS: their names, types and QoS.

The types tell peers what is on the wire. Samples stay as bytes, because the binding would make a
Python integer of each byte of a cloud.

TODO merged: The newest sweep of a topic, and the count of those that were passed over.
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
_RELIABLE = Policy.Reliability.Reliable(max_blocking_time=10**8)
_PLAIN_CDR = Policy.DataRepresentation(use_cdrv0_representation=True)

SENSOR_DATA_QOS = Qos(Policy.Reliability.BestEffort, Policy.History.KeepLast(5), _PLAIN_CDR)
TF_QOS = Qos(_RELIABLE, Policy.History.KeepLast(2000), _PLAIN_CDR)
TF_STATIC_QOS = Qos(Policy.Durability.TransientLocal, base=TF_QOS)


@dataclass
class SerialisedSample:
    data: bytes
    sample_info: Any = None


def _define_struct(ros_name: str, **fields: Any) -> Any:
    package, name = ros_name.split("/")
    return make_idl_struct(name, f"{package}::msg::dds_::{name}_", fields)


def _bypass_serialisation(struct: Any) -> Any:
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
    if not _NAME.fullmatch(topic):
        raise UsageError(f"'{topic}' is not the name of a ROS topic, such as /ouster/points")
    return "/" + topic.lstrip("/")


class Subscription:
    def __init__(
        self, participant: DomainParticipant, name: str, kind: type[IdlStruct], qos: Qos
    ) -> None:
        self.reader = DataReader(participant, Topic(participant, f"rt{name}", kind), qos)

    def take(self) -> list[bytes]:
        """All that is waiting, oldest first."""
        taken = []
        while samples := self.reader.take(64):
            taken += [sample.data for sample in samples if isinstance(sample, SerialisedSample)]
        return taken


class Publication:
    def __init__(
        self, participant: DomainParticipant, name: str, kind: type[IdlStruct], qos: Qos
    ) -> None:
        self.writer = DataWriter(participant, Topic(participant, f"rt{name}", kind), qos)
        self._sample = object.__new__(kind)

    def publish(self, data: bytes) -> None:
        self._sample.serialised = data
        self.writer.write(self._sample)


_POLL_NANOSECONDS = 10**8


class Arrival(NamedTuple):
    data: bytes
    time: float
    """By `time.monotonic`."""


class LatestMessageQueue:
    """A thread takes each sweep as it comes, since DDS does not count those that it overwrites."""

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
        """Sweeps that were sent, and did not arrive whole."""
        return int(self._subscription.reader.get_sample_lost_status().total_count)

    def take(self, seconds: float) -> Arrival | None:
        """The newest sweep, waiting at most that long for one."""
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
