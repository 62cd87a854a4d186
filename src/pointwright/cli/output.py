"""Results go to stdout and messages to stderr, as plain text that is never read as markup."""

import dataclasses
import json
import logging
import math
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from pointwright.cli.stopping import is_stopping
from pointwright.options import spell_flags
from pointwright.runtime.threads import get_rank

MOST_LISTED = 10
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
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print("  ".join(padded).rstrip())


def counted(count: int, noun: str) -> str:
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
def showing_notices() -> Iterator[None]:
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
