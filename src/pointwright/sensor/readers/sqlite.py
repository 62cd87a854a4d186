"""ROS 2 bags in SQLite. The two tables that are read are the same in every release."""

import os
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from urllib.parse import quote

from pointwright.sensor.readers.messages import BagChannel, BagMessage, read_exactly

SQLITE_MAGIC = b"SQLite format 3\0"


def read_sqlite(path: Path) -> Iterator[BagMessage]:
    """Raises an error after the last whole message of a file that was cut off."""
    with path.open("rb") as stream:
        page, pages = struct.unpack(">16xH10xI", read_exactly(stream, 32))
    size, page = path.stat().st_size, 1 << 16 if page == 1 else page
    # A recorder that was killed leaves its last messages in the write-ahead log.
    mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
    # Not `as_uri`, which gives a network drive a host that SQLite refuses.
    name = quote(os.fsencode(path.absolute()), safe="")
    # In a forked process, each sweep is read on a thread of its own, one after another.
    connection = sqlite3.connect(f"file:{name}?{mode}", uri=True, check_same_thread=False)
    with closing(connection) as database:
        database.execute("PRAGMA writable_schema = ON")  # Opens a file that is too short.
        topics = database.execute("SELECT id, name, type, serialization_format FROM topics")
        channels = {number: BagChannel.of(*rest) for number, *rest in topics}
        rows = database.execute("SELECT id, topic_id, timestamp FROM messages ORDER BY id")
        found = (
            BagMessage(channels[number], logged * 1e-9, partial(_read_blob, database, row))
            for row, number, logged in rows
        )
        yield from _recover_messages(found, -size % page) if size < pages * page else found


def _recover_messages(found: Iterator[BagMessage], torn: int) -> Iterator[BagMessage]:
    """The whole messages of a file that is too short, and whose last page lacks `torn` bytes."""
    held: list[BagMessage] = []
    with suppress(sqlite3.DatabaseError):
        for message in found:
            ending = message.read(-1)[-min(torn, 16) :]
            yield from held
            # SQLite reads zeros past the end of a file, so only a later message clears this one.
            held = [message] if torn and not any(ending) else []
            if not held:
                yield message
    raise EOFError


def _read_blob(database: sqlite3.Connection, row: int, size: int) -> bytes:
    with database.blobopen("messages", "data", row, readonly=True) as blob:
        return blob.read(size)
