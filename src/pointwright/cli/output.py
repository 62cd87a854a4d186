"""Results go to stdout and messages to stderr, as plain text that is never read as markup.

TODO merged: Printing that neither a console's encoding nor a closed pipe can stop.
"""

import dataclasses
import errno
import json
import logging
import math
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from pointwright.cli.stopping import is_stopping
from pointwright.options import spell_flags
from pointwright.runtime.threads import get_rank

MAX_LISTED = 10
"""Of more files than this, a command prints a summary."""


def print_json(result: object) -> None:
    """Print dataclasses, containers, arrays and paths. NaN and infinity become null."""
    print(json.dumps(_plain(result), indent=2, allow_nan=False))


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value):
        return {f.name: _plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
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
    """Such as "1 sweep" or "1,200 sweeps"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def print_error(error: object) -> None:
    if not is_stopping():
        print("Error:", spell_flags(" ".join(str(error).splitlines())), file=sys.stderr)


class _Notices(logging.Handler):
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
    log, handler = logging.getLogger("pointwright"), _Notices()
    level = log.level
    log.addHandler(handler)
    # The first process of torchrun's speaks for all.
    log.setLevel(logging.INFO if get_rank() == 0 else logging.CRITICAL)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


_SPELLED_OUT = {"±": "+/-", "°": " deg"}
_READER_GONE = errno.EPIPE, errno.EINVAL  # Windows gives the second.


class _Tolerant:
    """A text stream that escapes what it cannot encode, and falls silent once nobody reads it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except UnicodeEncodeError:
            self.write("".join(map(self._printable, text)))
        except OSError as error:
            # What is left in the buffer would fail again as Python ends.
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
            if error.errno not in _READER_GONE:
                raise
        return len(text)

    def _printable(self, letter: str) -> str:
        if letter.encode(self._stream.encoding, "ignore"):
            return letter
        return _SPELLED_OUT.get(letter) or ascii(letter)[1:-1]


@contextmanager
def make_streams_tolerant() -> Iterator[None]:
    """So that `| head` neither cuts the work short nor changes its exit status."""
    out: Any = sys.stdout and _Tolerant(sys.stdout)  # None, if the process was given none.
    err: Any = sys.stderr and _Tolerant(sys.stderr)
    with redirect_stdout(out), redirect_stderr(err):
        yield
