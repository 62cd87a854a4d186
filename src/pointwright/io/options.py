"""The user's options for reading scans. A public function builds them once and passes them down.

A new option is a field here, a line in the reader that uses it, and a keyword in its commands.
"""

import os
from collections.abc import Generator, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from pointwright.cloud import PointCloud
from pointwright.errors import UsageError
from pointwright.fields import normalise_name
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.columns import parse_column_names
from pointwright.io.formats import Columns, StrPath, read_chunks
from pointwright.io.loading import load_cloud, open_chunked
from pointwright.io.paths import digest_values, find_scans
from pointwright.io.reading import ReadRequest
from pointwright.io.units import Coordinates

_RECORDING_OPTIONS = ("topic", "poses", "frame")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How the inputs of one job are to be read. A wrong value raises `UsageError` at once.

    Attributes:
        label_field: the field that holds the labels, if it has an unusual name.
        columns: names for the columns of text or of a matrix, such as "id,y,x,z". `_` skips one.
        units: the unit of a scan without a CRS.
        up: the axis that points up.
        crs: a CRS to use in place of the file's own, or "none".
        topic: a recording's cloud topic.
        poses: the source of a recording's motion.
        frame: the frame for a recording's points.
        column_names: `columns`, parsed.
        coordinates: `units`, `up` and `crs`, with the methods that apply them to a cloud.
    """

    label_field: str | None = None
    columns: Columns = None
    units: str | None = None
    up: str | None = None
    crs: str | None = None
    topic: str | None = None
    poses: StrPath | None = None
    frame: str | None = None
    column_names: tuple[str, ...] | None = field(init=False, repr=False, compare=False)
    coordinates: Coordinates = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "column_names", parse_column_names(self.columns))
        object.__setattr__(self, "coordinates", Coordinates(self.units, self.up, self.crs))

    def find_scans(
        self,
        path: StrPath,
        left_out: dict[Path, str] | None = None,
        *,
        companions: Iterable[Path] = (),
    ) -> list[Path]:
        """Return the file itself, or the scans in a folder, as `paths.find_scans` does."""
        return find_scans(path, self.columns, left_out, companions=companions)

    def read(self, path: StrPath) -> PointCloud:
        """Return the whole scan, in memory and in the file's own coordinates."""
        return load_cloud(Path(path), ReadRequest(self))

    def open(
        self, path: StrPath, scratch: StrPath | None = None
    ) -> AbstractContextManager[ChunkedCloud]:
        """Open a scan of any size. A large one is stored in `scratch`, or the temporary folder."""
        return open_chunked(Path(path), ReadRequest(self, in_chunks=True), scratch)

    def iter_chunks(self, path: StrPath) -> Generator[PointCloud, None, None]:
        """Yield a scan's points in order, in clouds of bounded size, and store nothing.

        In a table, a field of no known meaning may be numbers in one cloud and text in a later one.
        """
        return read_chunks(Path(path), ReadRequest(self, in_chunks=True))

    def fingerprint(self) -> str:
        """Return a SHA-256 hash that changes when any option does."""
        values = self.get_values() | {"columns": self.column_names}
        return digest_values(values | {"poses": self.poses and os.fspath(self.poses)})

    def as_identity(self) -> dict[str, Any]:
        """Return the options for scans as a checkpoint stores them, with defaults filled in."""
        values = {k: v for k, v in self.get_values().items() if k not in _RECORDING_OPTIONS}
        return values | {
            "label_field": normalise_name(self.label_field or ""),
            "columns": list(self.column_names or ()),
            "units": self.units or "m",
            "up": self.up or "z",
        }

    def refuse_recording_options(self) -> None:
        """Raise `UsageError` if an option for recordings is set. Call it if no input is one."""
        refuse_unused(
            "is for recordings, and no input is one; to place a folder of scans by their poses, "
            "run `pointwright prepare` on it first",
            **{name: getattr(self, name) for name in _RECORDING_OPTIONS},
        )

    def get_values(self) -> dict[str, Any]:
        """Return every option under its keyword, as it was given."""
        return {option.name: getattr(self, option.name) for option in fields(self) if option.init}


def read(path: StrPath, label_field: str | None = None, columns: Columns = None) -> PointCloud:
    """Read a scan into memory.

    Args:
        path: a file whose suffix names its format, or a folder that is one scan.
        label_field: the field that holds the labels, if it has an unusual name.
        columns: names for the columns of text or of a matrix, such as "id,y,x,z". `_` skips one.

    Raises:
        FileError: if the file is missing, damaged or in no known format.
    """
    return ReadOptions(label_field=label_field, columns=columns).read(path)


def refuse_unused(reason: str, **options: object) -> None:
    """Raise `UsageError`, with the reason, for the first of the options that is not None."""
    for name, value in options.items():
        if value is not None:
            raise UsageError(f"`{name}=` {reason}")
