"""Reading a LAS header with its variable length records, and correcting one that laspy wrote."""

import struct
from collections.abc import Iterator, Mapping
from io import BytesIO
from typing import BinaryIO, NamedTuple

from laspy import LasHeader
from laspy.vlrs.vlrlist import VLRList

_VLR = struct.Struct("<2x16sHH32x")
_EVLR = struct.Struct("<2x16sHQ32x")
_USER_ID = slice(2, 18)
_EXTRA_BYTES_RECORD = (b"LASF_Spec", 4)
WAVEFORM_RECORD = ("LASF_Spec", 65535)
_WAVEFORM_POINTER_AT = 227
_DESCRIPTOR_BYTES = 192
_DESCRIPTOR_TEXTS = (4, 160)  # Where a descriptor's name and its description start.
_TEXT_BYTES = 32
_TO_ASCII = bytes(range(128)) + b"_" * 128


class _RecordLocation(NamedTuple):
    start: int
    end: int
    user_id: bytes
    record_id: int
    extended: bool


def read_header(stream: BinaryIO) -> tuple[LasHeader, dict[bytes, bytes]]:
    """Return the header, and the original of each user id that had to be changed to ASCII.

    laspy refuses user ids that are not ASCII, so it gets a copy with `_` for the other bytes.
    """
    records = list(_find_records(stream))
    stream.seek(96)
    (points_at,) = struct.unpack("<I", stream.read(4))
    stream.seek(0)
    head, tail = bytearray(stream.read(points_at)), bytearray()
    user_ids = {}
    for record in records:
        stream.seek(record.start)
        content = bytearray(stream.read(record.end - record.start))
        if not record.user_id.isascii():
            user_ids[record.user_id.translate(_TO_ASCII)] = record.user_id
            content[_USER_ID] = content[_USER_ID].translate(_TO_ASCII)
        if record.extended:
            tail += content
            continue
        if (record.user_id, record.record_id) == _EXTRA_BYTES_RECORD:
            _mend_descriptors(content)
        head[record.start : record.end] = content
    header = LasHeader.read_from(BytesIO(head), read_evlrs=False)
    if header.version.minor >= 4:
        header.evlrs = VLRList.read_from(BytesIO(tail), header.number_of_evlrs, extended=True)
    return header, user_ids


def restore_user_ids(stream: BinaryIO, user_ids: Mapping[bytes, bytes]) -> None:
    """Put the user ids that `read_header` changed back into a file that laspy has written."""
    for record in list(_find_records(stream)):
        if record.user_id in user_ids:
            stream.seek(record.start + _USER_ID.start)
            stream.write(user_ids[record.user_id])


def point_to_waveforms(stream: BinaryIO) -> None:
    """Write the position of a finished file's waveform record into its header."""
    for record in list(_find_records(stream)):
        if (record.user_id.decode(errors="replace"), record.record_id) == WAVEFORM_RECORD:
            stream.seek(_WAVEFORM_POINTER_AT)
            stream.write(struct.pack("<Q", record.start))


def _find_records(stream: BinaryIO) -> Iterator[_RecordLocation]:
    """Yield the place of each record. Counts and lengths that the file cannot hold are refused."""
    size = stream.seek(0, 2)
    stream.seek(0)
    start = stream.read(247)
    if not start.startswith(b"LASF") or len(start) < 227:
        raise ValueError("it does not start with a LAS header")
    header_size, points_at, count = struct.unpack_from("<HII", start, 94)
    if not count * _VLR.size <= points_at <= size:
        raise ValueError("its header claims more than the file holds")
    lists = [(_VLR, header_size, count, points_at)]
    minor_version = start[25]
    if minor_version >= 4:
        first_evlr, evlr_count = struct.unpack_from("<QI", start, 235)
        lists.append((_EVLR, first_evlr, evlr_count, size))
    for layout, position, count, limit in lists:
        for _ in range(count):
            stream.seek(min(position, size))
            user_id, record_id, length = layout.unpack(stream.read(layout.size).ljust(layout.size))
            end, extended = position + layout.size + length, layout is _EVLR
            if end > limit and extended:
                raise ValueError("the records after its points are missing")
            if end > limit:  # Some writers overstate the last record, or the number of records.
                break
            yield _RecordLocation(position, end, user_id.partition(b"\0")[0], record_id, extended)
            position = end


def _mend_descriptors(record: bytearray) -> None:
    """Replace the bytes that are not UTF-8 in the texts of an Extra Bytes record with `?`."""
    for descriptor in range(_VLR.size, len(record), _DESCRIPTOR_BYTES):
        for offset in _DESCRIPTOR_TEXTS:
            start = descriptor + offset
            text = record[start : start + _TEXT_BYTES].partition(b"\0")[0]
            mended = text.decode(errors="surrogateescape").encode(errors="replace")
            record[start : start + len(text)] = mended
