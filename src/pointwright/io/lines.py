"""Text files as UTF-8 bytes, read in blocks of whole lines."""

import codecs
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

LONGEST_LINE = 1 << 17
BLOCK_BYTES = 8 << 20
_LINE_END = re.compile(rb"\r?\n|\r")


def read_whole_lines(stream: BinaryIO, size: int) -> bytes:
    """Read `size` bytes and the rest of the last line. Old Mac line ends become line feeds.

    Raises:
        ValueError: if that line is longer than `LONGEST_LINE`.
    """
    start = stream.tell()
    stream.seek(start + size)
    beyond = stream.read(LONGEST_LINE)
    end = _LINE_END.search(beyond)
    if end is None and len(beyond) == LONGEST_LINE:
        raise ValueError(f"a line is over the limit of {LONGEST_LINE:,} bytes")
    stream.seek(start)
    block = stream.read(size + (end.end() if end else len(beyond)))
    return block if b"\n" in block else block.replace(b"\r", b"\n")


@contextmanager
def open_text(path: Path) -> Iterator[BinaryIO]:
    """Open a text file as a stream of UTF-8 bytes, positioned after any byte-order mark.

    UTF-16, which Excel saves as "Unicode text", is converted in a temporary file.
    """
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


def read_first_lines(stream: BinaryIO) -> list[bytes]:
    """Read the lines of the next `LONGEST_LINE` bytes, and return them with their line ends."""
    return read_whole_lines(stream, LONGEST_LINE).splitlines(keepends=True)
