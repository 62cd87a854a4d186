"""From a text file to clouds, a block of lines at a time."""

import codecs
import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pointwright.cloud import PointCloud
from pointwright.errors import FileError
from pointwright.io.columns import AXES, cloud_from_columns
from pointwright.io.reading import Reading
from pointwright.io.records import BLOCK_BYTES, LONGEST_LINE, check_room, whole_lines
from pointwright.io.text.layout import Layout, find_layout
from pointwright.progress import progress

log = logging.getLogger("pointwright")

_SHORTEST_ROW = len("0 0 0")


def read(path: Path, reading: Reading) -> Iterator[PointCloud]:
    from pointwright.io.text.rows import BadLineError, parse  # polars is slow to load.

    with opened(path) as stream, progress("Reading", path.stat().st_size) as report:
        origin, lines = stream.tell(), head(stream)
        layout = find_layout(decoded(lines), path, reading.columns)
        _announce_guess(layout, path)
        stream.seek(origin + sum(map(len, lines[: layout.first_row])))
        claimed, held = layout.count or 0, 0
        check_room(stream, claimed, claimed * _SHORTEST_ROW)
        while True:
            start, block = stream.tell(), whole_lines(stream, BLOCK_BYTES)
            if not block and held:
                break
            try:
                columns, counted = parse(block, layout)
            except BadLineError as error:
                raise error.in_file(path, _lines_between(stream, origin, start)) from error
            claimed, held = claimed + counted, held + len(columns["x"])
            yield cloud_from_columns(columns, path, layout.crs)
            if not block:
                break
            report(stream.tell())
    if held < claimed:
        raise FileError(
            f"{path} says that it has {claimed} points, and holds {held}; is it cut off?"
        )


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """The file as UTF-8, after its byte-order mark. Excel's "Unicode text" is UTF-16."""
    with path.open("rb") as stream:
        start = stream.read(len(codecs.BOM_UTF8))
        if start != codecs.BOM_UTF8:
            stream.seek(0)
        if not start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            yield stream
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(codecs.EncodedFile(stream, "utf-8", "utf-16"), copy)
            copy.seek(0)
            yield copy


def head(stream: BinaryIO) -> list[bytes]:
    """The first lines, with their ends."""
    return whole_lines(stream, LONGEST_LINE).splitlines(keepends=True)


def decoded(lines: list[bytes]) -> list[str]:
    return [line.decode(errors="replace").rstrip("\r\n") for line in lines]


def _lines_between(stream: BinaryIO, start: int, end: int) -> int:
    stream.seek(start)
    lines = 0
    while (left := end - stream.tell()) > 0:
        lines += len(whole_lines(stream, BLOCK_BYTES)[:left].splitlines())
    return lines


def _announce_guess(layout: Layout, path: Path) -> None:
    names = [name for name in layout.names if name]
    standard = path.suffix.lower() == ".pts" and "column_3" not in names
    if layout.guessed and len(names) > len(AXES) and not standard:
        log.warning(
            "Columns without a header are taken as %s; --columns names them.", ",".join(names)
        )
