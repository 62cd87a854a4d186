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

from pointwright.errors import FileError
from pointwright.sensor.bags.message import (
    Channel,
    ChecksumError,
    Message,
    exactly,
    inflate,
    read_span,
)

MAGIC = b"\x89MCAP0\r\n"
_RECORD = struct.Struct("<BQ")
_MESSAGE = struct.Struct("<H4xQ8x")
_CHUNK = struct.Struct("<16xQII")
_BLOCK_BYTES = 1 << 17


def messages(path: Path, verify: bool = False) -> Iterator[Message]:
    """Yield the messages. Raises EOFError after the last whole one of a file that was cut off.

    `verify` also compares the checksums, for which every byte must be read.
    """
    walk = _Walk(path, verify)
    with path.open("rb") as stream:
        yield from walk.messages(stream, len(MAGIC), path.stat().st_size)
    if not walk.finished:
        raise EOFError


def _compute_checksum(stream: BinaryIO, start: int, end: int) -> int:
    """Return the CRC-32 of these bytes."""
    checksum = 0
    for at in range(start, end, _BLOCK_BYTES):
        checksum = zlib.crc32(read_span(stream, at, end - at, _BLOCK_BYTES), checksum)
    return checksum


class _Walk:
    def __init__(self, path: Path, verify: bool) -> None:
        self.path, self.verify = path, verify
        self.unverified = False
        """Whether a message has come from outside the chunks that have a checksum."""
        self.types: dict[int, str] = {}
        self.channels: dict[int, Channel] = {}
        self.finished = False

    def messages(
        self, stream: BinaryIO, at: int, end: int, verified_to: int = 0
    ) -> Iterator[Message]:
        while at < end and not self.finished:
            stream.seek(at)
            kind, length = _RECORD.unpack(exactly(stream, _RECORD.size))
            at += _RECORD.size + length
            if kind == Opcode.CHUNK:
                plain_size, checksum, letters = _CHUNK.unpack(exactly(stream, _CHUNK.size))
                compression = exactly(stream, letters).decode()
                size = int.from_bytes(exactly(stream, 8), "little")
                start, whole = stream.tell(), self.verify and at <= end
                if not compression:
                    if whole and checksum:
                        if checksum != _compute_checksum(stream, start, min(start + size, end)):
                            raise ChecksumError("a chunk fails its checksum")
                        verified_to = at
                    at = start  # Its records lie in the open.
                    continue
                data = inflate(exactly(stream, min(size, end - start)), compression)
                if whole and (len(data) < plain_size or checksum not in (0, zlib.crc32(data))):
                    raise ChecksumError("a chunk fails its checksum")
                yield from self.messages(BytesIO(data), 0, len(data), len(data) if checksum else 0)
            elif at > end or not kind:
                raise EOFError
            elif kind == Opcode.MESSAGE:
                self.unverified |= at > verified_to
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
                if kind == Opcode.DATA_END and self.verify and self.unverified:
                    self._verify_data_section(stream, at - length - _RECORD.size)

    def _verify_data_section(self, stream: BinaryIO, end: int) -> None:
        """Compare the checksum of the whole file, which cannot say where the damage lies."""
        checksum = int.from_bytes(exactly(stream, 4), "little")
        if checksum and checksum != _compute_checksum(stream, 0, end):
            raise FileError(f"{self.path} is damaged: its data fails its checksum; copy it again")
