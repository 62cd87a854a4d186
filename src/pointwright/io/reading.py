"""What every format's reader is told, and the limits that all share."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pointwright.progress import track_progress

log = logging.getLogger("pointwright")

WHOLE_POINTS = 4_000_000
"""A scan of up to this many points is worked on in memory."""
CHUNK_POINTS = 500_000
MOST_FIELDS = 4096
"""Numbers a point. PCL's longest descriptor has 1,980."""


@dataclass(frozen=True)
class ReadRequest:
    """How a file is to be read."""

    in_parts: bool = False
    columns: tuple[str, ...] | None = None
    """Names for the columns of text or of a matrix."""
    label_field: str | None = None
    text_fields: frozenset[str] = frozenset()
    """Columns of text that an earlier pass has found not to be numbers."""

    def sizes(self, count: int) -> Iterator[int]:
        """How many of `count` points to read each time. Even no points make one part."""
        if not self.in_parts or count <= WHOLE_POINTS:
            return iter([count])
        starts = track_progress("Reading", range(0, count, CHUNK_POINTS))
        return (min(CHUNK_POINTS, count - start) for start in starts)

    def report_unused_columns(self, path: Path) -> None:
        """Log that `columns`, if they were given, do not apply to this file."""
        if self.columns is not None:
            kind = "folders of this kind" if path.is_dir() else f"these {path.suffix} files"
            log.warning("--columns is not used for %s, which name their own fields.", kind)


def check_width(numbers: int) -> None:
    if numbers > MOST_FIELDS:
        raise ValueError(f"it has {numbers:,} fields, and the limit is {MOST_FIELDS:,}")
