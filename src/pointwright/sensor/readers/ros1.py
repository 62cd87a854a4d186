"""ROS 1 bags, format 2.0. The index is not needed: a recorder that was killed has written none."""

import struct
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from pointwright.sensor.readers.messages import (
    BagChannel,
    BagMessage,
    decompress,
    decompress_whole,
    read_exactly,
    read_span,
)

ROS1_MAGIC = b"#ROSBAG V2.0\n"
_OP_MESSAGE, _OP_BAG_HEADER, _OP_CHUNK, _OP_CONNECTION = b"\x02", b"\x03", b"\x05", b"\x07"
_OP_INDEX = b"\x04"
_LONGEST_OPEN_CHUNK = 1 << 27


def read_ros1(path: Path, damaged: set[int]) -> Iterator[BagMessage]:
    """Yield the messages. Raises EOFError after the last whole one of a bag that was cut off.

    `damaged` gains the offsets of the chunks that cannot be decompressed, which are passed over.
    """
    with path.open("rb") as stream:
        yield from _read_ros1_records(stream, len(ROS1_MAGIC), path.stat().st_size, {}, damaged)


def _read_ros1_records(
    stream: BinaryIO, at: int, end: int, channels: dict[bytes, BagChannel], damaged: set[int]
) -> Iterator[BagMessage]:
    closed, index_start, after_damage = True, end, False
    while at < end:
        stream.seek(at)
        header = _parse_fields(read_exactly(stream, _parse_integer(read_exactly(stream, 4))))
        length = _parse_integer(read_exactly(stream, 4))
        start, kind = stream.tell(), header[b"op"]
        at = start + length
        if kind == _OP_CHUNK and header[b"compression"] == b"none":
            at = start  # Its records lie in the open.
        elif kind == _OP_CHUNK:
            packed = stream.read(length or _LONGEST_OPEN_CHUNK)  # An open chunk has no length yet.
            compression, whole = header[b"compression"].decode(), len(packed) == length
            size = _parse_integer(header[b"size"])
            data = (
                decompress_whole(packed, compression, size)
                if whole
                else decompress(packed, compression)
            )
            after_damage = data is None
            if data is None:
                damaged.add(start)
                # The index repeats the connections, which this chunk may have defined.
                list(_read_ros1_records(stream, index_start, end, channels, damaged))
                index_start = end
            else:
                yield from _read_ros1_records(BytesIO(data), 0, len(data), channels, damaged)
            if not whole:
                raise EOFError
        elif at > end:
            raise EOFError
        elif kind == _OP_MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", header[b"time"])
            read = partial(read_span, stream, start, length)
            yield BagMessage(channels[header[b"conn"]], seconds + nanoseconds * 1e-9, read)
        elif kind == _OP_INDEX and after_damage and header[b"conn"] in channels:
            for seconds, nanoseconds in struct.iter_unpack("<II4x", read_exactly(stream, length)):
                yield BagMessage.of_lost(channels[header[b"conn"]], seconds + nanoseconds * 1e-9)
        elif kind == _OP_CONNECTION:
            type_name = _parse_fields(read_exactly(stream, length))[b"type"].decode()
            channels[header[b"conn"]] = BagChannel.of(header[b"topic"].decode(), type_name, "ros1")
        elif kind == _OP_BAG_HEADER:
            closed = 0 < _parse_integer(header[b"index_pos"]) <= end
            index_start = _parse_integer(header[b"index_pos"]) if closed else end
    if not closed:
        raise EOFError


def _parse_fields(data: bytes) -> dict[bytes, bytes]:
    fields, at = {}, 0
    while at < len(data):
        start = at + 4
        at = start + _parse_integer(data[at:start])
        name, value = data[start:at].split(b"=", 1)
        fields[name] = value
    return fields


def _parse_integer(data: bytes) -> int:
    return int.from_bytes(data, "little")
