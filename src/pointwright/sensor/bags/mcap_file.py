"""MCAP, with either ROS profile.

The library's readers lose the last chunk of a file that was cut off, and read every byte of the
messages that are skipped, so the records are walked here.
"""

import struct
import zlib
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode

from pointwright.sensor.bags.message import Channel, Message, exactly, inflate, read_span

MAGIC = b"\x89MCAP0\r\n"
_RECORD = struct.Struct("<BQ")
_MESSAGE = struct.Struct("<H4xQ8x")
_CHUNK = struct.Struct("<24xII")


def messages(path: Path) -> Iterator[Message]:
    """Raises EOFError after the last whole message of a file that was cut off."""
    walk = _Walk()
    with path.open("rb") as stream:
        yield from walk.messages(stream, len(MAGIC), path.stat().st_size)
    if not walk.finished:
        raise EOFError


class _Walk:
    def __init__(self) -> None:
        self.types: dict[int, str] = {}
        self.channels: dict[int, Channel] = {}
        self.finished = False

    def messages(self, stream: BinaryIO, at: int, end: int) -> Iterator[Message]:
        while at < end and not self.finished:
            stream.seek(at)
            kind, length = _RECORD.unpack(exactly(stream, _RECORD.size))
            at += _RECORD.size + length
            if kind == Opcode.CHUNK:
                checksum, letters = _CHUNK.unpack(exactly(stream, _CHUNK.size))
                compression = exactly(stream, letters).decode()
                size = int.from_bytes(exactly(stream, 8), "little")
                if not compression:
                    at = stream.tell()  # Its records lie in the open.
                    continue
                data = inflate(exactly(stream, min(size, end - stream.tell())), compression)
                if at <= end and checksum and checksum != zlib.crc32(data):
                    raise ValueError("a chunk fails its checksum")
                yield from self.messages(BytesIO(data), 0, len(data))
            elif at > end or not kind:
                raise EOFError
            elif kind == Opcode.MESSAGE:
                number, logged = _MESSAGE.unpack(exactly(stream, _MESSAGE.size))
                read = partial(read_span, stream, stream.tell(), length - _MESSAGE.size)
                yield Message(self.channels[number], logged * 1e-9, read)
            elif kind == Opcode.SCHEMA:
                schema = records.Schema.read(ReadDataStream(stream))
                self.types[schema.id] = schema.name
            elif kind == Opcode.CHANNEL:
                found = records.Channel.read(ReadDataStream(stream))
                type_name = self.types.get(found.schema_id, "unknown")
                self.channels[found.id] = Channel.of(found.topic, type_name, found.message_encoding)
            elif kind in (Opcode.DATA_END, Opcode.FOOTER):
                self.finished = True
