"""ROS 1 bags, format 2.0. The index is not needed: a recorder that was killed has written none."""

import struct
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from pointwright.sensor.bags.message import (
    Channel,
    Message,
    exactly,
    inflate,
    inflate_whole,
    read_span,
)

MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _BAG_HEADER, _CHUNK, _CONNECTION = b"\x02", b"\x03", b"\x05", b"\x07"
_INDEX = b"\x04"
_LONGEST_OPEN_CHUNK = 1 << 27


def messages(path: Path, damaged: set[int]) -> Iterator[Message]:
    """Yield the messages. Raises EOFError after the last whole one of a bag that was cut off.

    `damaged` gains the offsets of the chunks that cannot be decompressed, which are passed over.
    """
    with path.open("rb") as stream:
        yield from _records(stream, len(MAGIC), path.stat().st_size, {}, damaged)


def _records(
    stream: BinaryIO, at: int, end: int, channels: dict[bytes, Channel], damaged: set[int]
) -> Iterator[Message]:
    closed, index_start, after_damage = True, end, False
    while at < end:
        stream.seek(at)
        header = _fields(exactly(stream, _number(exactly(stream, 4))))
        length = _number(exactly(stream, 4))
        start, kind = stream.tell(), header[b"op"]
        at = start + length
        if kind == _CHUNK and header[b"compression"] == b"none":
            at = start  # Its records lie in the open.
        elif kind == _CHUNK:
            packed = stream.read(length or _LONGEST_OPEN_CHUNK)  # An open chunk has no length yet.
            compression, whole = header[b"compression"].decode(), len(packed) == length
            size = _number(header[b"size"])
            data = (
                inflate_whole(packed, compression, size) if whole else inflate(packed, compression)
            )
            after_damage = data is None
            if data is None:
                damaged.add(start)
                # The index repeats the connections, which this chunk may have defined.
                list(_records(stream, index_start, end, channels, damaged))
                index_start = end
            else:
                yield from _records(BytesIO(data), 0, len(data), channels, damaged)
            if not whole:
                raise EOFError
        elif at > end:
            raise EOFError
        elif kind == _MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", header[b"time"])
            read = partial(read_span, stream, start, length)
            yield Message(channels[header[b"conn"]], seconds + nanoseconds * 1e-9, read)
        elif kind == _INDEX and after_damage and header[b"conn"] in channels:
            for seconds, nanoseconds in struct.iter_unpack("<II4x", exactly(stream, length)):
                yield Message.of_lost(channels[header[b"conn"]], seconds + nanoseconds * 1e-9)
        elif kind == _CONNECTION:
            type_name = _fields(exactly(stream, length))[b"type"].decode()
            channels[header[b"conn"]] = Channel.of(header[b"topic"].decode(), type_name, "ros1")
        elif kind == _BAG_HEADER:
            closed = 0 < _number(header[b"index_pos"]) <= end
            index_start = _number(header[b"index_pos"]) if closed else end
    if not closed:
        raise EOFError


def _fields(data: bytes) -> dict[bytes, bytes]:
    fields, at = {}, 0
    while at < len(data):
        start = at + 4
        at = start + _number(data[at:start])
        name, value = data[start:at].split(b"=", 1)
        fields[name] = value
    return fields


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")
