"""ROS 2's topics on DDS: their names, types and QoS.

The types tell peers what is on the wire. Samples stay as bytes, because the binding would make a
Python integer of each byte of a cloud.
"""

import re
from dataclasses import dataclass
from typing import Any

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

SENSOR_DATA = Qos(Policy.Reliability.BestEffort, Policy.History.KeepLast(5), _PLAIN_CDR)
TF = Qos(_RELIABLE, Policy.History.KeepLast(2000), _PLAIN_CDR)
TF_STATIC = Qos(Policy.Durability.TransientLocal, base=TF)


@dataclass
class Serialised:
    data: bytes
    sample_info: Any = None


def _struct(ros_name: str, **fields: Any) -> Any:
    package, name = ros_name.split("/")
    return make_idl_struct(name, f"{package}::msg::dds_::{name}_", fields)


def _as_bytes(struct: Any) -> Any:
    struct.deserialize = Serialised
    struct.serialize = lambda sample, **_: sample.serialised
    return struct


_Time = _struct("builtin_interfaces/Time", sec=int32, nanosec=uint32)
_Header = _struct("std_msgs/Header", stamp=_Time, frame_id=str)
_Field = _struct("sensor_msgs/PointField", name=str, offset=uint32, datatype=uint8, count=uint32)
_Vector = _struct("geometry_msgs/Vector3", x=float64, y=float64, z=float64)
_Quaternion = _struct("geometry_msgs/Quaternion", x=float64, y=float64, z=float64, w=float64)
_Transform = _struct("geometry_msgs/Transform", translation=_Vector, rotation=_Quaternion)
_Link = _struct(
    "geometry_msgs/TransformStamped", header=_Header, child_frame_id=str, transform=_Transform
)
Transforms = _as_bytes(_struct("tf2_msgs/TFMessage", transforms=sequence[_Link]))
Cloud = _as_bytes(
    _struct(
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


def full_name(topic: str) -> str:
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
            taken += [sample.data for sample in samples if isinstance(sample, Serialised)]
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
