"""ROS 2 bags in SQLite. The two tables that are read are the same in every release."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from pointwright.sensor.bags.message import Channel, Message

MAGIC = b"SQLite format 3\0"


def messages(path: Path) -> Iterator[Message]:
    """Raises an error after the last whole message of a file that was cut off."""
    size = path.stat().st_size
    # A recorder that was killed leaves its last messages in the write-ahead log.
    mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)) as database:
        database.execute("PRAGMA writable_schema = ON")  # Opens a file that is too short.
        topics = database.execute("SELECT id, name, type, serialization_format FROM topics")
        channels = {number: Channel.of(*rest) for number, *rest in topics}
        rows = database.execute("SELECT id, topic_id, timestamp FROM messages ORDER BY id")
        # SQLite reads zeros past the end of a file, so a torn last page has no other sign.
        torn = size % database.execute("PRAGMA page_size").fetchone()[0]
        held = None
        for row, number, logged in rows:
            if held is not None:
                yield held
            held = Message(channels[number], logged * 1e-9, partial(_read, database, row))
        if torn:
            raise EOFError
        if held is not None:
            yield held


def _read(database: sqlite3.Connection, row: int, size: int) -> bytes:
    with database.blobopen("messages", "data", row, readonly=True) as blob:
        return blob.read(size)
