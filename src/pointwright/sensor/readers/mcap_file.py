"""MCAP, with either ROS profile.

The library's readers lose the last chunk of a file that was cut off, and read every byte of the
messages that are skipped, so the records are walked here.
"""

import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode

from pointwright.errors import FileError
from pointwright.sensor.readers.messages import (
    BagChannel,
    BagMessage,
    decompress,
    decompress_whole,
    read_exactly,
    read_span,
)

MCAP_MAGIC = b"\x89MCAP0\r\n"
_RECORD = struct.Struct("<BQ")
_MESSAGE = struct.Struct("<H4xQ8x")
_CHUNK = struct.Struct("<16xQII")
_FOOTER = struct.Struct(f"<Q12x{len(MCAP_MAGIC)}s")
_BLOCK_BYTES = 1 << 17


def read_mcap(path: Path, damaged: set[int], verify: bool = False) -> Iterator[BagMessage]:
    """Yield the messages. Raises EOFError after the last whole one of a file that was cut off.

    `damaged` holds the offsets of the chunks to pass over, and gains those that are found.
    `verify` also compares the checksums, for which every byte must be read.
    """
    walk, size = _McapReader(path, damaged, verify), path.stat().st_size
    with path.open("rb") as stream:
        with suppress(EOFError):
            yield from walk.messages(stream, len(MCAP_MAGIC), size)
        if not walk.finished:
            if _find_summary(stream, size) is None:
                raise EOFError
            raise ValueError("a record is broken, although the file has its end")


def _find_summary(stream: BinaryIO, size: int) -> int | None:
    """Return the summary's offset, which is 0 if there is none, or None if the footer is gone."""
    start, magic = _FOOTER.unpack(read_span(stream, max(size - _FOOTER.size, 0), _FOOTER.size, -1))
    return int(start) if magic == MCAP_MAGIC else None


def _compute_checksum(stream: BinaryIO, start: int, end: int) -> int:
    """Return the CRC-32 of these bytes."""
    checksum = 0
    for at in range(start, end, _BLOCK_BYTES):
        checksum = zlib.crc32(read_span(stream, at, end - at, _BLOCK_BYTES), checksum)
    return checksum


class _McapReader:
    def __init__(self, path: Path, damaged: set[int], verify: bool) -> None:
        self.path, self.damaged, self.verify = path, damaged, verify
        self.has_loss = False
        self.unverified = False
        """Whether a message has come from outside the chunks that have a checksum."""
        self.types: dict[int, str] = {}
        self.channels: dict[int, BagChannel] = {}
        self.finished = False

    def messages(
        self, stream: BinaryIO, at: int, end: int, verified_to: int = 0
    ) -> Iterator[BagMessage]:
        after_damage = False
        while at < end and not self.finished:
            stream.seek(offset := at)
            kind, length = _RECORD.unpack(read_exactly(stream, _RECORD.size))
            at += _RECORD.size + length
            if kind == Opcode.CHUNK:
                plain_size, checksum, letters = _CHUNK.unpack(read_exactly(stream, _CHUNK.size))
                compression = read_exactly(stream, letters).decode()
                size = int.from_bytes(read_exactly(stream, 8), "little")
                start, data = stream.tell(), None
                size, whole = min(size, end - start), at <= end
                verify = bool(self.verify and whole and checksum)
                if offset in self.damaged:
                    after_damage = True
                elif not compression:
                    after_damage = verify and checksum != _compute_checksum(
                        stream, start, start + size
                    )
                elif whole:
                    data = decompress_whole(read_exactly(stream, size), compression, plain_size)
                    after_damage = data is None or (verify and checksum != zlib.crc32(data))
                else:
                    data, after_damage = decompress(read_exactly(stream, size), compression), False
                if after_damage:
                    self.damaged.add(offset)
                    self._read_summary(stream, end)
                elif data is None:
                    verified_to = at if verify else verified_to
                    at = start  # Its records lie in the open.
                else:
                    yield from self.messages(
                        BytesIO(data), 0, len(data), len(data) if checksum else 0
                    )
            elif at > end or not kind:
                raise EOFError
            elif kind == Opcode.MESSAGE:
                self.unverified |= at > verified_to
                number, logged = _MESSAGE.unpack(read_exactly(stream, _MESSAGE.size))
                read = partial(read_span, stream, stream.tell(), length - _MESSAGE.size)
                if number in self.channels or not self.has_loss:
                    yield BagMessage(self.channels[number], logged * 1e-9, read)
            elif kind == Opcode.MESSAGE_INDEX and after_damage:
                index = records.MessageIndex.read(ReadDataStream(stream))
                if channel := self.channels.get(index.channel_id):
                    yield from (
                        BagMessage.of_lost(channel, time * 1e-9) for time, _ in index.records
                    )
            elif kind == Opcode.SCHEMA:
                schema = records.Schema.read(ReadDataStream(stream))
                self.types[schema.id] = schema.name
            elif kind == Opcode.CHANNEL:
                found = records.Channel.read(ReadDataStream(stream))
                type_name = self.types.get(found.schema_id, "unknown")
                self.channels[found.id] = BagChannel.of(
                    found.topic, type_name, found.message_encoding
                )
            elif kind in (Opcode.DATA_END, Opcode.FOOTER):
                self.finished = True
                if (
                    kind == Opcode.DATA_END
                    and self.verify
                    and self.unverified
                    and not self.has_loss
                ):
                    self._verify_data_section(stream, at - length - _RECORD.size)

    def _read_summary(self, stream: BinaryIO, size: int) -> None:
        """Learn the channels from the file's summary, as a damaged chunk may have defined some."""
        if not self.has_loss and (start := _find_summary(stream, size)):
            summary = _McapReader(self.path, set(), verify=False)
            list(summary.messages(stream, start, size))
            self.types |= summary.types
            self.channels |= summary.channels
        self.has_loss = True

    def _verify_data_section(self, stream: BinaryIO, end: int) -> None:
        """Compare the checksum of the whole file, which cannot say where the damage lies."""
        checksum = int.from_bytes(read_exactly(stream, 4), "little")
        if checksum and checksum != _compute_checksum(stream, 0, end):
            raise FileError(f"{self.path} is damaged: its data fails its checksum; copy it again")
