"""Keeping a node's log short, although every sweep may give rise to the same warning."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("pointwright")


@contextmanager
def limit_warnings(most: int) -> Iterator[list[str]]:
    """Let this thread log that many kinds of warning, each once. Yields the list of those logged.

    Warnings that differ only in their numbers are of one kind.
    """
    thread, kinds, logged = threading.get_ident(), set[str](), []

    def is_new(record: logging.LogRecord) -> bool:
        if record.thread != thread or record.levelno != logging.WARNING:
            return True
        kind = re.sub(r"\d[\d.,]*", "", record.getMessage())
        if kind in kinds or len(kinds) >= most:
            return False
        kinds.add(kind)
        logged.append(record.getMessage())
        return True

    log.addFilter(is_new)
    try:
        yield logged
    finally:
        log.removeFilter(is_new)
