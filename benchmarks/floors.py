"""What the floors in work.toml share. It imports nothing of pointwright's."""

from collections.abc import Iterator
from typing import Any

from mcap.reader import make_reader
from rosbags.typesys import Stores, get_typestore


def read_messages(path: str) -> Iterator[Any]:
    """Yield every message of a ROS 2 MCAP, deserialised."""
    types = get_typestore(Stores.ROS2_HUMBLE)
    with open(path, "rb") as stream:
        for schema, _, message in make_reader(stream).iter_messages():
            yield types.deserialize_cdr(message.data, schema.name)
