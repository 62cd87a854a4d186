"""The marks file: the points that a user has marked with classes, as a log of edits.

The file is an SQLite database to which edits are only ever added. SQLite makes each one durable,
and keeps the file whole if a process is killed or two processes write. The present classes and
marks are found by replaying the edits.
"""

import base64
import hashlib
import json
import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, TypeAdapter

from pointwright.cloud import PointCloud
from pointwright.errors import DataError, FileError, UsageError
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.formats import StrPath
from pointwright.io.options import ReadOptions
from pointwright.segment.classes import IGNORED, Classes, LabelId

SUFFIX = ".marks"
FORMAT_VERSION = 1

_APPLICATION_ID = int.from_bytes(b"PWMK", "big")
_LOCK_TIMEOUT_SECONDS = 30
_ROW_TYPE = np.dtype("<i8")


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class SessionStart(_Record):
    """What a session began with. A log opens with it, and has another if the settings change."""

    kind: Literal["start"] = "start"
    model: str | None
    """The starting model's shipped name or absolute path. It is None for a start from nothing."""
    classes: Classes | None
    """The classes of the starting model."""
    backbone: str | None
    voxel: PositiveFloat
    reading: dict[str, Any]


class ScanIdentity(_Record):
    """A scan that was marked. Its `digest` identifies it, wherever it has been moved to."""

    name: str
    path: str | None
    """The path from the folder of the marks file. It is None for a cloud in memory."""
    points: NonNegativeInt
    digest: str


class AddClass(_Record):
    kind: Literal["add"] = "add"
    name: str
    id: LabelId


class RenameClass(_Record):
    kind: Literal["rename"] = "rename"
    old: str
    new: str


class RemoveClass(_Record):
    kind: Literal["remove"] = "remove"
    name: str


class Stroke(_Record):
    """Rows of one scan that were given a class in one action, or whose marks were taken away."""

    kind: Literal["stroke"] = "stroke"
    scan: ScanIdentity
    name: str | None
    new_id: LabelId | None = None
    """The id of the class, if this stroke adds it."""
    was_predicted: bool | None = None
    """Whether most of the rows had been given this class before. None if nothing was predicted."""
    packed_rows: str


class Undo(_Record):
    kind: Literal["undo"] = "undo"


class FilesSaved(_Record):
    """The size and time of each file that was saved, by which a later save knows its own."""

    kind: Literal["saved"] = "saved"
    stamps: dict[str, list[tuple[int, int]]]


Edit = AddClass | RenameClass | RemoveClass | Stroke
LogEntry = SessionStart | Edit | Undo | FilesSaved
_ENTRY: TypeAdapter[LogEntry] = TypeAdapter(Annotated[LogEntry, Field(discriminator="kind")])


def pack_rows(rows: np.ndarray) -> str:
    """Return sorted row numbers as their compressed differences, in base 64."""
    packed = zlib.compress(np.diff(rows, prepend=0).astype(_ROW_TYPE).tobytes(), level=1)
    return base64.b64encode(packed).decode("ascii")


def unpack_rows(stroke: Stroke) -> np.ndarray:
    """Return the sorted int64 row numbers of a stroke."""
    steps = zlib.decompress(base64.b64decode(stroke.packed_rows))
    rows = np.frombuffer(steps, _ROW_TYPE).cumsum()
    if rows.min() < 0 or rows.max() >= stroke.scan.points:
        raise ValueError("a mark lies outside its scan")
    return rows


def digest_positions(scan: PointCloud | ChunkedCloud) -> str:
    """Return a SHA-256 hash of a scan's coordinates, in their order."""
    digest = hashlib.sha256()
    for chunk in [scan] if isinstance(scan, PointCloud) else scan.iter_chunks("Checking"):
        digest.update(np.ascontiguousarray(chunk.xyz, "<f8").data)
    return digest.hexdigest()


def changed_scan_error(name: str) -> DataError:
    """Return the error for marks that do not fit a scan's points."""
    return DataError(
        f"{name} has changed since it was marked, so the marks would fall on other points; "
        "give the scan as it was, or start again with another marks file"
    )


class ClassEntry(NamedTuple):
    """A class of a session."""

    name: str
    ids: tuple[int, ...]
    key: int
    """A number that no other class has had. The starting model's classes have their indices."""


class RowMarks(NamedTuple):
    """The M marked rows of one scan, in increasing order."""

    rows: np.ndarray
    indices: np.ndarray
    """(M,) int16 class indices."""
    strokes: np.ndarray
    """(M,) the number of the stroke that marked each row."""


@dataclass
class MarkState:
    """The classes and marks that the entries of a log lead to."""

    start: SessionStart | None = None
    edits: list[Edit] = field(default_factory=list)
    """The edits that have not been undone."""
    classes: list[ClassEntry] = field(default_factory=list)
    scans: dict[str, ScanIdentity] = field(default_factory=dict)
    """Each scan that has a stroke, by its digest."""
    saved: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    revision: int = 0
    _strokes: list[tuple[str, np.ndarray, int]] = field(default_factory=list)
    _next_key: int = 0

    def apply(self, entry: LogEntry) -> None:
        """Take in the next entry of the log."""
        if isinstance(entry, FilesSaved):
            self.saved |= entry.stamps
            return
        if isinstance(entry, SessionStart):
            self.start = entry
            self._replay(self.edits)
            return
        if isinstance(entry, Undo):
            self._replay(self.edits[:-1])
        else:
            self._apply_edit(entry)
        self.revision += 1

    def find_class(self, name: str) -> int:
        """Return the index of the class of this name, or raise `UsageError`."""
        names = [entry.name for entry in self.classes]
        if name not in names:
            raise UsageError(f"there is no class {name!r}; the classes are {names}")
        return names.index(name)

    def to_classes(self) -> Classes:
        """Return the names and ids of the classes, of which there must be one at least."""
        names, ids, _ = zip(*self.classes, strict=True)
        return Classes(names=names, ids=ids)

    def resolve_marks(self, digest: str) -> RowMarks:
        """Return the marks of one scan. The latest stroke on a row decides its class."""
        index_of_key = {entry.key: index for index, entry in enumerate(self.classes)}
        indices = np.array([index_of_key.get(key, IGNORED) for *_, key in self._strokes], np.int16)
        numbers = [n for n, stroke in enumerate(self._strokes) if stroke[0] == digest][::-1]
        parts = [self._strokes[number][1] for number in numbers]
        rows, latest = np.unique(np.concatenate([np.empty(0, np.int64), *parts]), return_index=True)
        strokes = np.repeat(np.array(numbers, np.int64), [len(part) for part in parts])[latest]
        has_class = indices[strokes] != IGNORED
        return RowMarks(rows[has_class], indices[strokes[has_class]], strokes[has_class])

    def _replay(self, edits: Sequence[Edit]) -> None:
        self.edits, self.classes, self.scans, self._strokes, self._next_key = [], [], {}, [], 0
        if self.start is not None and (classes := self.start.classes) is not None:
            for name, ids in zip(classes.names, classes.ids, strict=True):
                self._add_class(name, ids)
        for edit in edits:
            self._apply_edit(edit)

    def _apply_edit(self, edit: Edit) -> None:
        if isinstance(edit, AddClass):
            self._add_class(edit.name, (edit.id,))
        elif isinstance(edit, RenameClass):
            index = self.find_class(edit.old)
            self.classes[index] = self.classes[index]._replace(name=edit.new)
        elif isinstance(edit, RemoveClass):
            del self.classes[self.find_class(edit.name)]
        else:
            if edit.name is not None and edit.new_id is not None:
                self._add_class(edit.name, (edit.new_id,))
            key = IGNORED if edit.name is None else self.classes[self.find_class(edit.name)].key
            self.scans[edit.scan.digest] = edit.scan
            self._strokes.append((edit.scan.digest, unpack_rows(edit), key))
        self.edits.append(edit)

    def _add_class(self, name: str, ids: tuple[int, ...]) -> None:
        self.classes.append(ClassEntry(name, ids, self._next_key))
        self._next_key += 1


class MarksLog:
    """A log of edits and its `state`. With a path, it is kept in step with that file."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.state = MarkState()
        self._entries: list[LogEntry] = []
        self._unstored_start: SessionStart | None = None
        if path is not None and path.exists():
            with self._open_transaction("read") as database:
                self._read_new_entries(database)

    def relate(self, path: Path) -> str:
        """Return a path as the log stores it: from its own folder, which may thus be moved."""
        path = path.resolve()
        if self.path is None or self.path.resolve().anchor != path.anchor:
            return path.as_posix()
        return Path(os.path.relpath(path, self.path.resolve().parent)).as_posix()

    def begin(self, start: SessionStart) -> None:
        """Record what this session began with. It is stored together with its first edit."""
        if start != self.state.start:
            self.state.apply(start)
            self._unstored_start = start

    @contextmanager
    def append(self) -> Iterator[list[LogEntry]]:
        """Yield a list for new entries, while no other process can write. Store them afterwards.

        Inside the block, the state holds what other processes have added. It takes in the new
        entries only once they are on disk.
        """
        entries: list[LogEntry] = [] if self._unstored_start is None else [self._unstored_start]
        if self.path is None:
            yield entries
        else:
            with self._open_transaction("write") as database:
                stored = self._read_new_entries(database)
                yield entries
                # Unlike pydantic's JSON, this holds file names that are not valid Unicode.
                unstored = self._entries[stored:] + entries
                texts = [(json.dumps(entry.model_dump()),) for entry in unstored]
                database.executemany("INSERT INTO log (entry) VALUES (?)", texts)
        self._unstored_start = None
        self._entries += entries
        for entry in entries:
            self.state.apply(entry)

    @contextmanager
    def _open_transaction(self, action: Literal["read", "write"]) -> Iterator[sqlite3.Connection]:
        assert self.path is not None
        try:
            if action == "write":
                self.path.parent.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(self.path, _LOCK_TIMEOUT_SECONDS, isolation_level=None)
            with closing(connection) as database, database:
                # This also syncs the folder, so that a power cut cannot undo a commit.
                database.execute("PRAGMA synchronous = EXTRA")
                database.execute("BEGIN IMMEDIATE" if action == "write" else "BEGIN")
                if action == "write" and _is_empty(database):
                    database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                    database.execute("CREATE TABLE log (number INTEGER PRIMARY KEY, entry TEXT)")
                yield database
        except (sqlite3.OperationalError, OSError) as error:
            raise FileError(f"cannot {action} the marks in {self.path}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise self._make_damage_error() from error

    def _read_new_entries(self, database: sqlite3.Connection) -> int:
        """Take in the entries that are new to this log, and return how many the file holds."""
        if _is_empty(database):
            return 0
        if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise self._make_damage_error()
        if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
            raise FileError(f"{self.path} is from a newer release (format {version}); upgrade")
        (count,) = database.execute("SELECT count(*) FROM log").fetchone()
        if not count:  # If the file was deleted meanwhile, it is written again from memory.
            return 0
        # The last known entry is read again, to see that this is still the same log.
        known = self._entries[-1:]
        query = "SELECT entry FROM log WHERE number >= ? ORDER BY number"
        texts = [text for (text,) in database.execute(query, (len(self._entries),))]
        try:
            entries = [_ENTRY.validate_python(json.loads(text)) for text in texts]
            starts = [one for one in (self.state.start, *entries) if isinstance(one, SessionStart)]
            if entries[: len(known)] != known or len({one.classes for one in starts}) > 1:
                raise FileError(f"another session has replaced {self.path}; start this one again")
            for entry in entries[len(known) :]:
                self.state.apply(entry)
                self._entries.append(entry)
        except (TypeError, ValueError, zlib.error, UsageError) as error:
            raise self._make_damage_error() from error
        return int(count)

    def _make_damage_error(self) -> FileError:
        return FileError(f"{self.path} is not a marks file, or is damaged; choose another name")


def _is_empty(database: sqlite3.Connection) -> bool:
    return database.execute("SELECT 1 FROM sqlite_master").fetchone() is None


@dataclass(frozen=True)
class MarkedScan:
    """The marks of one scan.

    Attributes:
        path: the scan's file, or None if a cloud in memory was marked.
        points: the number of the scan's rows.
        digest: the result of `digest_positions`.
        rows: the (M,) marked rows, in increasing order.
        indices: their (M,) int16 class indices.
    """

    path: Path | None
    points: int
    digest: str
    rows: np.ndarray
    indices: np.ndarray

    def check(self, scan: PointCloud | ChunkedCloud) -> None:
        """Raise `DataError` if the scan's points are not the ones that were marked."""
        if len(scan) != self.points or digest_positions(scan) != self.digest:
            raise changed_scan_error(str(self.path or "the cloud"))

    def to_indices(self) -> np.ndarray:
        """Return the int16 class index of each row of the scan, with `IGNORED` if it has none."""
        indices = np.full(self.points, IGNORED, np.int16)
        indices[self.rows] = self.indices
        return indices


@dataclass(frozen=True)
class Marks:
    """The content of a marks file.

    Attributes:
        classes: all classes of the session. Some may have no marks.
        model: the shipped name or the path of the model that the session started from, if any.
        backbone: the shipped model whose features a session from nothing used.
        voxel: the session's voxel size in metres.
        reading: the options with which the scans were read.
        scans: the scans that have marks.
    """

    classes: Classes
    model: str | None
    backbone: str | None
    voxel: float
    reading: ReadOptions
    scans: list[MarkedScan]


def is_marks_file(path: StrPath) -> bool:
    """Return whether a path has the suffix of a marks file."""
    return Path(path).suffix.lower() == SUFFIX


def read_marks(path: StrPath) -> Marks:
    """Return the classes and marks in a file.

    Raises:
        FileError: if the file is missing, damaged or from a newer release.
        DataError: if it holds no marks.
    """
    path = Path(path)
    if not path.is_file():
        raise FileError(f"no marks file {path}")
    state, scans = MarksLog(path).state, []
    for digest, scan in state.scans.items():
        rows, indices, _ = state.resolve_marks(digest)
        if len(rows):
            file = None if scan.path is None else (path.resolve().parent / scan.path).resolve()
            scans.append(MarkedScan(file, scan.points, digest, rows, indices))
    if (start := state.start) is None or not scans:
        raise DataError(f"{path} holds no marks; make some with `pointwright teach`")
    reading = ReadOptions(**start.reading)
    return Marks(state.to_classes(), start.model, start.backbone, start.voxel, reading, scans)
