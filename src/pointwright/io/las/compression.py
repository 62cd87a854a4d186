"""Decompressing the points of a LAZ file.

lazrs trusts the sizes that a file states, and a wrong one makes it abort the process or panic.
They are therefore checked against the file before lazrs uses them.
"""

import struct
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from typing import BinaryIO

import laspy
import lazrs
import numpy as np

from pointwright.extras import require_extra
from pointwright.io.records import make_count_error
from pointwright.runtime.threads import is_forked

ChunkTable = list[tuple[int, int]]
"""The number of points and of bytes in each chunk."""

_POINTWISE, _POINTWISE_CHUNKED, _LAYERED = 1, 2, 3  # LASzip's compressors.
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # By point format. Each extra byte adds one.
_OFFSET = struct.Struct("<q")
_TABLE_HEADER = struct.Struct("<4xI")
_LARGEST_CHUNK_SIZE = 2**31 - 1
# The parallel decompressor allocates a whole chunk, however few points the file has.
_LARGEST_PARALLEL_CHUNK = 2_000_000
_SPARE_BYTES = 3  # An arithmetic coder may end a chunk with this much padding.
_WATCHED_BYTES = 16
_IMPOSSIBLE_CODE = b"\xff" * 4  # No valid arithmetic code starts with this, and lazrs panics on it.


class LazDecompressor:
    """Reads the point records of a LAZ file in order."""

    def __init__(self, stream: BinaryIO, header: laspy.LasHeader) -> None:
        # The records of the last chunk, if it is decompressed first to check the point count.
        self._last_chunk = np.empty(0, np.uint8)
        self._bytes_before_last_chunk = header.point_count * header.point_format.size
        self._point_size = header.point_format.size
        self._fill = self._open(stream, header)

    def read(self, count: int) -> np.ndarray:
        """Return the bytes of the next `count` points."""
        # The count may be false, but pages that are never filled take no memory.
        content = np.empty(count * self._point_size, np.uint8)
        split = min(len(content), self._bytes_before_last_chunk)
        if split:
            self._fill(content[:split])
        self._bytes_before_last_chunk -= split
        content[split:], self._last_chunk = np.split(self._last_chunk, [len(content) - split])
        return content

    def _open(self, stream: BinaryIO, header: laspy.LasHeader) -> Callable[[np.ndarray], None]:
        """Check the file, and return a function that fills a buffer with the next records."""
        records = header.vlrs.get("LasZipVlr")
        if not records:
            raise ValueError("it does not say how its points are compressed")
        settings = records[0].record_data
        (compressor,) = struct.unpack_from("<H", settings)
        if compressor == _POINTWISE:
            return _open_with_laszip(stream, header)
        vlr = lazrs.LazVlr(settings)
        _check_settings(settings, vlr, header)
        chunks = _read_chunks(stream, header, vlr, compressor)
        small = bool(chunks) and max(points for points, _ in chunks) <= _LARGEST_PARALLEL_CHUNK
        if compressor == _POINTWISE_CHUNKED and small and not vlr.uses_variable_size_chunks():
            self._last_chunk = _decompress_last_chunk(stream, header, settings, chunks)
            self._bytes_before_last_chunk -= len(self._last_chunk)
        stream.seek(header.offset_to_point_data)
        if not self._bytes_before_last_chunk:
            return lambda _: None
        # A forked child has no threads in lazrs's pool, and would wait for them for ever.
        parallel = small and not is_forked()
        kind = lazrs.ParLasZipDecompressor if parallel else lazrs.LasZipDecompressor
        fill: Callable[[np.ndarray], None] = kind(stream, settings).decompress_many
        return fill


def _open_with_laszip(stream: BinaryIO, header: laspy.LasHeader) -> Callable[[np.ndarray], None]:
    """Return the function that fills a buffer for a file of LASzip 1, which lazrs cannot read."""
    require_extra("laszip")
    reader = laspy.LazBackend.Laszip.create_reader(stream, header)
    size = header.point_format.size

    def fill(content: np.ndarray) -> None:
        for start in range(0, len(content), _LARGEST_PARALLEL_CHUNK * size):
            piece = content[start : start + _LARGEST_PARALLEL_CHUNK * size]
            piece[:] = np.frombuffer(reader.read_n_points(len(piece) // size), np.uint8)

    return fill


def _check_settings(settings: bytes, vlr: lazrs.LazVlr, header: laspy.LasHeader) -> None:
    """Refuse compression settings that do not fit the header's point format."""

    def list_items(record: bytes) -> list[tuple[int, int]]:
        (count,) = struct.unpack_from("<H", record, 32)
        return [struct.unpack_from("<HH", record, 34 + 6 * item) for item in range(count)]

    points = header.point_format
    expected = lazrs.LazVlr.new_for_compression(points.id, points.num_extra_bytes).record_data()
    if list_items(settings) != list_items(expected) or settings[:2] != expected[:2]:
        raise ValueError(f"its compression does not fit point format {points.id}")
    if vlr.chunk_size() > _LARGEST_CHUNK_SIZE and not vlr.uses_variable_size_chunks():
        raise ValueError(f"its header claims chunks of {vlr.chunk_size()} points")


def _read_chunks(
    stream: BinaryIO, header: laspy.LasHeader, vlr: lazrs.LazVlr, compressor: int
) -> ChunkTable:
    """Return the chunk table, checked against the file. It is empty if the file has none."""
    size, start = stream.seek(0, 2), header.offset_to_point_data
    if not header.point_count and size < start + _OFFSET.size + vlr.item_size():
        return []
    stream.seek(start)
    (table_at,) = _OFFSET.unpack(stream.read(_OFFSET.size))
    if table_at <= start:  # A writer that cannot seek puts the table's place at the end.
        stream.seek(-_OFFSET.size, 2)
        (table_at,) = _OFFSET.unpack(stream.read(_OFFSET.size))
        if not start < table_at < size:
            if not header.point_count:
                raise ValueError("its header says 0 points, and it holds some")
            return []
    if table_at + _TABLE_HEADER.size > size:
        raise ValueError("the end of its points is missing")
    stream.seek(table_at)
    (count,) = _TABLE_HEADER.unpack(stream.read(_TABLE_HEADER.size))
    if (count - 1) * vlr.item_size() > table_at - start:
        raise ValueError("its table of chunks is wrong")
    _check_code(stream, table_at + _TABLE_HEADER.size)
    stream.seek(start)
    chunks: ChunkTable = lazrs.read_chunk_table(stream, vlr)
    if start + _OFFSET.size + sum(length for _, length in chunks) > table_at:
        raise ValueError("its table of chunks is wrong")
    while chunks and chunks[-1][1] < vlr.item_size():  # Some writers end with an empty chunk.
        chunks.pop()
    most = sum(points for points, _ in chunks)
    if most < header.point_count:
        raise ValueError(f"its header claims more than the file holds: {header.point_count} points")
    if compressor == _LAYERED:
        held = _count_layered_points(stream, header, chunks)
    else:
        position = start + _OFFSET.size
        for _, length in chunks:
            _check_code(stream, position + vlr.item_size())  # The first point is not compressed.
            position += length
        held = most if vlr.uses_variable_size_chunks() else header.point_count
    if held != header.point_count:
        raise make_count_error(header.point_count, held)
    return chunks


def _check_code(stream: BinaryIO, start: int) -> None:
    """Raise `ValueError` if the arithmetic code at byte `start` would make lazrs panic."""
    stream.seek(start)
    if stream.read(len(_IMPOSSIBLE_CODE)) == _IMPOSSIBLE_CODE:
        raise ValueError(f"its compressed data is wrong at byte {start}")


def _count_layered_points(stream: BinaryIO, header: laspy.LasHeader, chunks: ChunkTable) -> int:
    """Add up the counts that the chunks of point formats 6 to 10 state, and check their sizes."""
    points = header.point_format
    sizes = struct.Struct(f"<{points.size}xI{_LAYERS[points.id] + points.num_extra_bytes}I")
    position, held = header.offset_to_point_data + _OFFSET.size, 0
    for number, (most, length) in enumerate(chunks, 1):
        stream.seek(position)
        count, *layers = sizes.unpack(stream.read(sizes.size))
        if sizes.size + sum(layers) > length or (count != most and number < len(chunks)):
            raise ValueError(f"its chunk {number} does not agree with its table of chunks")
        layer_start = position + sizes.size
        for layer_length in filter(None, layers):
            _check_code(stream, layer_start)
            layer_start += layer_length
        position, held = position + length, held + count
    return held


class _WatchedBytes(BytesIO):
    """A stream that gives its last bytes singly, so that `tell` is exact for a buffered reader."""

    def __init__(self, content: bytes, watched_from: int) -> None:
        super().__init__(content)
        self._watched_from = watched_from

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        return super().readinto(memoryview(buffer)[: max(self._watched_from - self.tell(), 1)])


def _decompress_last_chunk(
    stream: BinaryIO, header: laspy.LasHeader, settings: bytes, chunks: ChunkTable
) -> np.ndarray:
    """Return the records of the last chunk, which must use up its bytes.

    In point formats 0 to 5, nothing else shows whether the header's count is right.
    """
    *earlier, (most, length) = chunks
    before, size = most * len(earlier), header.point_format.size
    stream.seek(header.offset_to_point_data + _OFFSET.size + sum(n for _, n in earlier))
    end = _OFFSET.size + length
    alone = _OFFSET.pack(end) + stream.read(length) + _TABLE_HEADER.pack(0)
    source = _WatchedBytes(alone, end - _WATCHED_BYTES)
    decompressor = lazrs.LasZipDecompressor(source, settings)
    held = max(header.point_count - before, 1)
    content = np.empty(held * size, np.uint8)
    decompressor.decompress_many(content)
    if source.tell() > end:
        raise ValueError(f"its header says {header.point_count} points, and it holds fewer")
    if source.tell() < end - _SPARE_BYTES:
        with suppress(lazrs.LazrsError):
            while source.tell() < end and held < most:
                decompressor.decompress_many(bytearray(size))
                held += 1
    if before + held != header.point_count:
        raise make_count_error(header.point_count, before + held)
    return content
