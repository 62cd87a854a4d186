"""What a format's reader is told, and the limits that all readers share."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pointwright.progress import track_progress

if TYPE_CHECKING:
    from pointwright.io.options import ReadOptions

log = logging.getLogger("pointwright")

WHOLE_POINTS = 4_000_000
"""A scan of up to this many points is worked on in memory."""
CHUNK_POINTS = 500_000
"""The points in one chunk of a larger scan."""
MOST_FIELDS = 4096
"""The most numbers that one point may have. PCL's longest descriptor has 1,980."""


@dataclass(frozen=True)
class ReadRequest:
    """One pass of a reader over a file.

    Attributes:
        options: what the user said about the file.
        in_chunks: whether a large scan is wanted in chunks, and not as one cloud.
        text_fields: the columns of a table in which an earlier pass found text.
    """

    options: "ReadOptions"
    in_chunks: bool = False
    text_fields: frozenset[str] = frozenset()

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The user's names for the columns of text or of a matrix, if any were given."""
        return self.options.column_names

    def chunk_sizes(self, count: int) -> Iterator[int]:
        """Yield how many of `count` points to read each time. No points still make one chunk."""
        if not self.in_chunks or count <= WHOLE_POINTS:
            return iter([count])
        starts = track_progress("Reading", range(0, count, CHUNK_POINTS))
        return (min(CHUNK_POINTS, count - start) for start in starts)

    def report_unused_columns(self, path: Path) -> None:
        """Log that `columns`, if they were given, do not apply to this file."""
        if self.columns is not None:
            kind = "folders of this kind" if path.is_dir() else f"these {path.suffix} files"
            log.warning("`columns=` is not used for %s, which name their own fields.", kind)


def check_width(numbers: int) -> None:
    """Raise `ValueError` if a file's header gives each point more than `MOST_FIELDS` numbers."""
    if numbers > MOST_FIELDS:
        raise ValueError(f"it has {numbers:,} fields, and the limit is {MOST_FIELDS:,}")
