"""Printing: results go to stdout and messages to stderr, as plain text and never as markup.

Neither a console's encoding nor a closed pipe stops a command.
"""

import dataclasses
import errno
import json
import logging
import math
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from pointwright.cli.stopping import is_stopping
from pointwright.options import spell_flags
from pointwright.runtime.threads import get_rank

MAX_LISTED = 10
"""A command that writes more files than this prints a summary instead of a line for each."""
_UNUSED_POINT_REASONS = {
    "withheld_or_noise": "withheld or noise",
    "overlap": "of the overlap class",
    "no_position": "without a position",
    "other_ids": "with an id of no class",
    "far_away": "far from the rest",
}
_ASCII_SPELLINGS = {"±": "+/-", "°": " deg"}
_CLOSED_PIPE_ERRORS = errno.EPIPE, errno.EINVAL  # Windows gives the second.


def print_json(result: object) -> None:
    """Print dataclasses, containers, arrays and paths. NaN and infinity become null."""
    print(json.dumps(_to_json_value(result), indent=2, allow_nan=False))


def _to_json_value(value: object) -> object:
    if dataclasses.is_dataclass(value):
        return {f.name: _to_json_value(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {spell_flags(str(key)): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    if hasattr(value, "tolist"):
        return _to_json_value(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, str):
        return spell_flags(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def print_table(rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    """Print rows of equal length, with the first columns flush left and the rest flush right."""
    cells = [[spell_flags(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print("  ".join(padded).rstrip())


def format_count(count: int, noun: str) -> str:
    """Return the count with its noun, such as "1 sweep" or "1,200 sweeps"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def print_remarks(title: str, unused_points: Mapping[str, int], metres_assumed: Sized) -> None:
    """Print how many points were left out for each reason, and whether metres were assumed."""
    parts = [
        f"{format_count(count, 'point')} {_UNUSED_POINT_REASONS[reason]}"
        for reason, count in unused_points.items()
        if count
    ]
    if parts:
        print(f"{title}: {', '.join(parts)}")
    if len(metres_assumed):
        print(f"Metres assumed for {format_count(len(metres_assumed), 'scan')} without a CRS")


def print_error(error: object) -> None:
    """Print the error on one line, unless it is only an effect of Ctrl-C or SIGTERM."""
    if not is_stopping():
        print("Error:", spell_flags(" ".join(str(error).splitlines())), file=sys.stderr)


class _NoticePrinter(logging.Handler):
    """Prints each notice once, however many files of a folder give rise to it."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message not in self.seen and not is_stopping():
            self.seen.add(message)
            print(spell_flags(message), file=sys.stderr)


@contextmanager
def show_notices() -> Iterator[None]:
    """Print the library's log messages to stderr inside the block."""
    log, handler = logging.getLogger("pointwright"), _NoticePrinter()
    level = log.level
    log.addHandler(handler)
    # Under torchrun, only rank 0 prints, since all ranks log the same.
    log.setLevel(logging.INFO if get_rank() == 0 else logging.CRITICAL)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


class _TolerantStream:
    """A text stream that escapes what it cannot encode, and drops text after a pipe closes."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except UnicodeEncodeError:
            self.write("".join(map(self._escape, text)))
        except OSError as error:
            # What is left in the buffer would fail again as Python ends.
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
            if error.errno not in _CLOSED_PIPE_ERRORS:
                raise
        return len(text)

    def _escape(self, letter: str) -> str:
        if letter.encode(self._stream.encoding, "ignore"):
            return letter
        return _ASCII_SPELLINGS.get(letter) or ascii(letter)[1:-1]


@contextmanager
def make_streams_tolerant() -> Iterator[None]:
    """Wrap stdout and stderr, so that `| head` neither stops the work nor changes the status."""
    out: Any = sys.stdout and _TolerantStream(sys.stdout)  # None, if the process was given none.
    err: Any = sys.stderr and _TolerantStream(sys.stderr)
    with redirect_stdout(out), redirect_stderr(err):
        yield
