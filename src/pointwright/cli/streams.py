"""Printing that neither a console's encoding nor a closed pipe can stop."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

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
def tolerant_streams() -> Iterator[None]:
    """So that `| head` neither cuts the work short nor changes its exit status."""
    out: Any = sys.stdout and _Tolerant(sys.stdout)  # None, if the process was given none.
    err: Any = sys.stderr and _Tolerant(sys.stderr)
    with redirect_stdout(out), redirect_stderr(err):
        yield
