"""What every container yields."""

import bz2
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

LARGEST_CHUNK = 1 << 31


class BagChannel(NamedTuple):
    topic: str
    type: str
    """In ROS 2's spelling, such as `sensor_msgs/msg/Imu`."""
    encoding: str
    """`ros1` or `cdr`."""

    @classmethod
    def of(cls, topic: str, type_name: str, encoding: str) -> "BagChannel":
        package, _, name = type_name.replace("/msg/", "/").rpartition("/")
        return cls(topic, f"{package}/msg/{name}" if package else name, encoding)


class BagMessage(NamedTuple):
    channel: BagChannel
    logged: float
    """When the recorder received it, in seconds."""
    read: Callable[[int], bytes]
    """Gives at most that many bytes, or all for -1. Call it before taking the next message."""
    lost: bool = False
    """Whether it lay in a damaged chunk, so that only an index knows of it. It has no bytes."""

    @classmethod
    def of_lost(cls, channel: BagChannel, logged: float) -> "BagMessage":
        return cls(channel, logged, lambda _: b"", lost=True)


def read_exactly(stream: BinaryIO, size: int) -> bytes:
    data = stream.read(size) if 0 <= size <= LARGEST_CHUNK else b""
    if len(data) != size:
        raise EOFError
    return data


def read_span(stream: BinaryIO, start: int, length: int, size: int) -> bytes:
    stream.seek(start)
    return read_exactly(stream, length if size < 0 else min(size, length))


def decompress_whole(data: bytes, compression: str, size: int) -> bytes | None:
    """Return the `size` bytes that a complete chunk holds, or None if it is damaged."""
    try:
        plain = decompress(data, compression)
    except (MemoryError, ImportError, NotImplementedError):
        raise
    except Exception:  # Each library has errors of its own.
        return None
    return plain if len(plain) >= size else None


def decompress(data: bytes, compression: str) -> bytes:
    """As much as can be decompressed of a chunk that may lack its end."""
    if compression == "zstd":
        import zstandard

        return zstandard.ZstdDecompressor().decompressobj().decompress(data)
    if compression == "lz4":
        import lz4.frame

        return lz4.frame.LZ4FrameDecompressor().decompress(data)
    if compression == "bz2":
        return bz2.BZ2Decompressor().decompress(data)
    raise NotImplementedError(f"its compression, '{compression}', is unknown")
