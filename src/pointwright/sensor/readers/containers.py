"""Reading the messages of the three containers of ROS: ROS 1 bags, MCAP and SQLite.

Each is read from front to back without its index, so that a file that was cut off still gives
its whole messages; the reader raises `EOFError` after the last of them. The readers of rosbags
and mcap do not serve here: they need the index, lose the last chunk of such a file, or read every
byte of the messages that are skipped.

`damaged` is the set of the offsets of chunks that cannot be used. A reader adds those that it
finds, and yields a `lost` message for each of their messages that an index lists.
"""

import bz2
import os
import sqlite3
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, NamedTuple
from urllib.parse import quote

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode

from pointwright.errors import FileError

ROS1_MAGIC = b"#ROSBAG V2.0\n"
MCAP_MAGIC = b"\x89MCAP0\r\n"
SQLITE_MAGIC = b"SQLite format 3\0"
_LARGEST_RECORD = 1 << 31


class BagChannel(NamedTuple):
    """A topic, with the type and the encoding of its messages."""

    topic: str
    type: str
    """In ROS 2's spelling, such as `sensor_msgs/msg/Imu`."""
    encoding: str
    """`ros1` or `cdr`, if the messages can be read."""

    @classmethod
    def from_names(cls, topic: str, type_name: str, encoding: str) -> "BagChannel":
        """Return the channel for a type that is spelt as in ROS 1 or as in ROS 2."""
        package, _, name = type_name.replace("/msg/", "/").rpartition("/")
        return cls(topic, f"{package}/msg/{name}" if package else name, encoding)


class BagMessage(NamedTuple):
    """One message, whose bytes are read only on request."""

    channel: BagChannel
    logged: float
    """When the recorder received it, in seconds."""
    read: Callable[[int], bytes]
    """Returns at most that many bytes, or all for -1. Call it before taking the next message."""
    lost: bool = False
    """Whether it lay in a damaged chunk, so that only an index knows of it. It has no bytes."""

    @classmethod
    def from_index(cls, channel: BagChannel, logged: float) -> "BagMessage":
        """Return a lost message."""
        return cls(channel, logged, lambda _: b"", lost=True)


def decompress(data: bytes, compression: str) -> bytes:
    """Return as much as can be decompressed of a chunk, which may lack its end."""
    if compression == "zstd":
        import zstandard

        return zstandard.ZstdDecompressor().decompressobj().decompress(data)
    if compression == "lz4":
        import lz4.frame

        return lz4.frame.LZ4FrameDecompressor().decompress(data)
    if compression == "bz2":
        return bz2.BZ2Decompressor().decompress(data)
    raise NotImplementedError(f"its compression, '{compression}', is unknown")


def _decompress_whole(data: bytes, compression: str, size: int) -> bytes | None:
    """Return the `size` bytes that a complete chunk holds, or None if it is damaged."""
    try:
        plain = decompress(data, compression)
    except (MemoryError, ImportError, NotImplementedError):
        raise
    except Exception:  # Each library has errors of its own.
        return None
    return plain if len(plain) >= size else None


def _read_exactly(stream: BinaryIO, size: int) -> bytes:
    """Return the next `size` bytes, or raise `EOFError`."""
    data = stream.read(size) if 0 <= size <= _LARGEST_RECORD else b""
    if len(data) != size:
        raise EOFError
    return data


def _read_span(stream: BinaryIO, start: int, length: int, most: int = -1) -> bytes:
    """Return the `length` bytes at `start`, or only the first `most` of them."""
    stream.seek(start)
    return _read_exactly(stream, length if most < 0 else min(most, length))


def _parse_integer(data: bytes) -> int:
    return int.from_bytes(data, "little")


# ROS 1 bags, format 2.0.

_OP_MESSAGE, _OP_BAG_HEADER, _OP_INDEX = b"\x02", b"\x03", b"\x04"
_OP_CHUNK, _OP_CONNECTION = b"\x05", b"\x07"
_LONGEST_OPEN_CHUNK = 1 << 27


def read_ros1(path: Path, damaged: set[int]) -> Iterator[BagMessage]:
    """Yield the messages of a ROS 1 bag."""
    with path.open("rb") as stream:
        yield from _read_ros1_records(stream, len(ROS1_MAGIC), path.stat().st_size, {}, damaged)


def _read_ros1_records(
    stream: BinaryIO, at: int, end: int, channels: dict[bytes, BagChannel], damaged: set[int]
) -> Iterator[BagMessage]:
    """Yield the messages among the records from `at` to `end`, and add to `channels`."""
    was_closed, index_start, after_damage = True, end, False
    while at < end:
        stream.seek(at)
        header = _parse_fields(_read_exactly(stream, _parse_integer(_read_exactly(stream, 4))))
        length = _parse_integer(_read_exactly(stream, 4))
        start, op = stream.tell(), header[b"op"]
        at = start + length
        if op == _OP_CHUNK and header[b"compression"] == b"none":
            at = start  # The chunk's records are read from the file itself.
        elif op == _OP_CHUNK:
            packed = stream.read(length or _LONGEST_OPEN_CHUNK)  # An open chunk has no length yet.
            compression, size = header[b"compression"].decode(), _parse_integer(header[b"size"])
            if is_whole := len(packed) == length:
                data = _decompress_whole(packed, compression, size)
            else:
                data = decompress(packed, compression)
            after_damage = data is None
            if data is None:
                damaged.add(start)
                # The index repeats the connections, which this chunk may have defined.
                list(_read_ros1_records(stream, index_start, end, channels, damaged))
                index_start = end
            else:
                yield from _read_ros1_records(BytesIO(data), 0, len(data), channels, damaged)
            if not is_whole:
                raise EOFError
        elif at > end:
            raise EOFError
        elif op == _OP_MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", header[b"time"])
            read = partial(_read_span, stream, start, length)
            yield BagMessage(channels[header[b"conn"]], seconds + nanoseconds * 1e-9, read)
        elif op == _OP_INDEX and after_damage and header[b"conn"] in channels:
            for seconds, nanoseconds in struct.iter_unpack("<II4x", _read_exactly(stream, length)):
                yield BagMessage.from_index(channels[header[b"conn"]], seconds + nanoseconds * 1e-9)
        elif op == _OP_CONNECTION:
            type_name = _parse_fields(_read_exactly(stream, length))[b"type"].decode()
            topic = header[b"topic"].decode()
            channels[header[b"conn"]] = BagChannel.from_names(topic, type_name, "ros1")
        elif op == _OP_BAG_HEADER:
            index_position = _parse_integer(header[b"index_pos"])
            was_closed = 0 < index_position <= end
            index_start = index_position if was_closed else end
    if not was_closed:
        raise EOFError


def _parse_fields(data: bytes) -> dict[bytes, bytes]:
    """Return the fields of a ROS 1 header, each of which is a length and then `name=value`."""
    fields, at = {}, 0
    while at < len(data):
        start = at + 4
        at = start + _parse_integer(data[at:start])
        name, value = data[start:at].split(b"=", 1)
        fields[name] = value
    return fields


# MCAP, with the profile of ROS 1 or of ROS 2.

_MCAP_RECORD = struct.Struct("<BQ")
_MCAP_MESSAGE = struct.Struct("<H4xQ8x")
_MCAP_CHUNK = struct.Struct("<16xQII")
_MCAP_FOOTER = struct.Struct(f"<Q12x{len(MCAP_MAGIC)}s")
_CHECKSUM_BLOCK = 1 << 17


def read_mcap(path: Path, damaged: set[int], verify: bool = False) -> Iterator[BagMessage]:
    """Yield the messages of an MCAP file, skipping the chunks that are in `damaged` already.

    `verify` also compares the checksums, for which every byte must be read.
    """
    reader, size = _McapReader(path, damaged, verify), path.stat().st_size
    with path.open("rb") as stream:
        with suppress(EOFError):
            yield from reader.read_records(stream, len(MCAP_MAGIC), size)
        if not reader.finished:
            if _find_summary(stream, size) is None:
                raise EOFError
            raise ValueError("a record is broken, although the file has its end")


class _McapReader:
    """The state of one pass over the records of an MCAP file."""

    def __init__(self, path: Path, damaged: set[int], verify: bool) -> None:
        self._path, self._damaged, self._verify = path, damaged, verify
        self._has_damage = False
        self._has_unverified_messages = False
        self.types: dict[int, str] = {}
        self.channels: dict[int, BagChannel] = {}
        self.finished = False

    def read_records(
        self, stream: BinaryIO, at: int, end: int, verified_to: int = 0
    ) -> Iterator[BagMessage]:
        """Yield the messages from `at` to `end`. A checksum covers those before `verified_to`."""
        after_damage = False
        while at < end and not self.finished:
            stream.seek(offset := at)
            op, length = _MCAP_RECORD.unpack(_read_exactly(stream, _MCAP_RECORD.size))
            at += _MCAP_RECORD.size + length
            if op == Opcode.CHUNK:
                content, has_checksum = self._open_chunk(stream, offset, end, is_whole=at <= end)
                after_damage = content is None
                if content is None:
                    self._damaged.add(offset)
                    self._read_summary(stream, end)
                elif isinstance(content, int):
                    verified_to = at if has_checksum else verified_to
                    at = content  # The chunk's records are read from the file itself.
                else:
                    covered = len(content) if has_checksum else 0
                    yield from self.read_records(BytesIO(content), 0, len(content), covered)
            elif at > end or not op:
                raise EOFError
            elif op == Opcode.MESSAGE:
                self._has_unverified_messages |= at > verified_to
                number, logged = _MCAP_MESSAGE.unpack(_read_exactly(stream, _MCAP_MESSAGE.size))
                read = partial(_read_span, stream, stream.tell(), length - _MCAP_MESSAGE.size)
                if number in self.channels or not self._has_damage:
                    yield BagMessage(self.channels[number], logged * 1e-9, read)
            elif op == Opcode.MESSAGE_INDEX and after_damage:
                index = records.MessageIndex.read(ReadDataStream(stream))
                if channel := self.channels.get(index.channel_id):
                    yield from (BagMessage.from_index(channel, t * 1e-9) for t, _ in index.records)
            elif op == Opcode.SCHEMA:
                schema = records.Schema.read(ReadDataStream(stream))
                self.types[schema.id] = schema.name
            elif op == Opcode.CHANNEL:
                found = records.Channel.read(ReadDataStream(stream))
                self.channels[found.id] = BagChannel.from_names(
                    found.topic, self.types.get(found.schema_id, "unknown"), found.message_encoding
                )
            elif op in (Opcode.DATA_END, Opcode.FOOTER):
                self.finished = True
                if op == Opcode.DATA_END:
                    self._verify_data_section(stream, offset)

    def _open_chunk(
        self, stream: BinaryIO, offset: int, end: int, is_whole: bool
    ) -> tuple[bytes | int | None, bool]:
        """Return the content of the chunk at the stream's position, and whether it has a checksum.

        The content is the decompressed bytes; or, if the chunk is not compressed, the offset of
        its records in the file; or None if it is damaged.
        """
        plain_size, checksum, letters = _MCAP_CHUNK.unpack(_read_exactly(stream, _MCAP_CHUNK.size))
        compression = _read_exactly(stream, letters).decode()
        size = _parse_integer(_read_exactly(stream, 8))
        start = stream.tell()
        size, has_checksum = min(size, end - start), bool(is_whole and checksum)
        verify = self._verify and has_checksum
        if offset in self._damaged:
            return None, has_checksum
        if not compression:
            is_damaged = verify and checksum != _compute_checksum(stream, start, start + size)
            return None if is_damaged else start, has_checksum
        if not is_whole:
            return decompress(_read_exactly(stream, size), compression), has_checksum
        data = _decompress_whole(_read_exactly(stream, size), compression, plain_size)
        is_damaged = data is None or (verify and checksum != zlib.crc32(data))
        return None if is_damaged else data, has_checksum

    def _read_summary(self, stream: BinaryIO, size: int) -> None:
        """Take the channels from the file's summary, as a damaged chunk may have defined some."""
        if not self._has_damage and (start := _find_summary(stream, size)):
            summary = _McapReader(self._path, set(), verify=False)
            list(summary.read_records(stream, start, size))
            self.types |= summary.types
            self.channels |= summary.channels
        self._has_damage = True

    def _verify_data_section(self, stream: BinaryIO, end: int) -> None:
        """Compare the checksum of the whole file, if those of the chunks did not cover it all.

        It cannot say where the damage lies, so a mismatch raises `FileError`.
        """
        if not self._verify or not self._has_unverified_messages or self._has_damage:
            return
        checksum = _parse_integer(_read_exactly(stream, 4))
        if checksum and checksum != _compute_checksum(stream, 0, end):
            raise FileError(f"{self._path} is damaged: its data fails its checksum; copy it again")


def _find_summary(stream: BinaryIO, size: int) -> int | None:
    """Return the summary's offset, which is 0 if there is none, or None if the footer is gone."""
    footer = _read_span(stream, max(size - _MCAP_FOOTER.size, 0), _MCAP_FOOTER.size)
    start, magic = _MCAP_FOOTER.unpack(footer)
    return int(start) if magic == MCAP_MAGIC else None


def _compute_checksum(stream: BinaryIO, start: int, end: int) -> int:
    """Return the CRC-32 of the bytes from `start` to `end`."""
    checksum = 0
    for at in range(start, end, _CHECKSUM_BLOCK):
        checksum = zlib.crc32(_read_span(stream, at, end - at, _CHECKSUM_BLOCK), checksum)
    return checksum


# ROS 2 bags in SQLite. The two tables that are read are the same in every release.


def read_sqlite(path: Path) -> Iterator[BagMessage]:
    """Yield the messages of a `.db3` file."""
    with path.open("rb") as stream:
        page_size, pages = struct.unpack(">16xH10xI", _read_exactly(stream, 32))
    size, page_size = path.stat().st_size, 1 << 16 if page_size == 1 else page_size
    # A recorder that was killed leaves its last messages in the write-ahead log.
    mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
    # Not `as_uri`, which gives a network drive a host that SQLite refuses.
    name = quote(os.fsencode(path.absolute()), safe="")
    # In a forked process, each sweep is read on a thread of its own, one after another.
    connection = sqlite3.connect(f"file:{name}?{mode}", uri=True, check_same_thread=False)
    with closing(connection) as database:
        database.execute("PRAGMA writable_schema = ON")  # Opens a file that is too short.
        topics = database.execute("SELECT id, name, type, serialization_format FROM topics")
        channels = {number: BagChannel.from_names(*names) for number, *names in topics}
        rows = database.execute("SELECT id, topic_id, timestamp FROM messages ORDER BY id")
        messages = (
            BagMessage(channels[number], logged * 1e-9, partial(_read_blob, database, row))
            for row, number, logged in rows
        )
        is_cut_off = size < pages * page_size
        yield from _recover_messages(messages, -size % page_size) if is_cut_off else messages


def _recover_messages(messages: Iterator[BagMessage], missing: int) -> Iterator[BagMessage]:
    """Yield the whole messages of a file that is cut off `missing` bytes before a page's end."""
    held: list[BagMessage] = []
    with suppress(sqlite3.DatabaseError):
        for message in messages:
            ending = message.read(-1)[-min(missing, 16) :]
            yield from held
            # SQLite reads zeros past the end of a file. So a message that ends in zeros is known
            # to be whole only when a later one has been read.
            held = [message] if missing and not any(ending) else []
            if not held:
                yield message
    raise EOFError


def _read_blob(database: sqlite3.Connection, row: int, most: int) -> bytes:
    with database.blobopen("messages", "data", row, readonly=True) as blob:
        return blob.read(most)
