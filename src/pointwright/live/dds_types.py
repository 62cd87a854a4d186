"""Describing ROS 2's message types to DDS.

The descriptions only tell peers what is on the wire. Samples stay as bytes, because cyclonedds
would make a Python integer of each byte of a cloud. That relies on how cyclonedds calls a type's
`serialize` and `deserialize`, which is not public, so its version has an upper bound.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

from cyclonedds.idl import make_idl_struct
from cyclonedds.idl import types as idl

TYPE_HASH_KEY = b"typehash="


@dataclass
class SerialisedSample:
    """What a reader returns in place of a decoded message. cyclonedds sets `sample_info`."""

    data: bytes
    sample_info: Any = None


def mangle_type_name(type_name: str) -> str:
    """Return the name that ROS 2 gives a type such as std_msgs/msg/Header on DDS."""
    package, _, name = type_name.split("/")
    return f"{package}::msg::dds_::{name}_"


def encode_type_hash(store: Any, type_name: str) -> bytes:
    """Return the user data by which ROS 2 states a type's hash, since Iron (REP 2011)."""
    return TYPE_HASH_KEY + f"{store.hash_rihs01(type_name)};".encode()


@cache
def define_type(store: Any, type_name: str) -> Any:
    """Return the IDL type of a message in a store of rosbags. Its samples are bytes."""
    struct = _define_struct(store, type_name)
    struct.deserialize = SerialisedSample
    struct.serialize = lambda sample, **_: sample.serialised
    return struct


@cache
def _define_struct(store: Any, type_name: str) -> Any:
    fields = {name: _convert(store, field) for name, field in store.get_msgdef(type_name).fields}
    return make_idl_struct(type_name.rpartition("/")[2], mangle_type_name(type_name), fields)


def _convert(store: Any, field: tuple[Any, Any]) -> Any:
    """Return the IDL type of a field, from rosbags' description of it."""
    kind, detail = field
    if kind.name == "NAME":
        return _define_struct(store, detail)
    item, length = detail
    bound = (length,) if length else ()
    if kind.name != "BASE":
        collection: Any = idl.array if kind.name == "ARRAY" else idl.sequence
        return collection[(_convert(store, item), *bound)]
    if item == "string":
        return idl.bounded_str.__class_getitem__(length) if length else str
    return bool if item == "bool" else getattr(idl, "uint8" if item == "char" else item)
