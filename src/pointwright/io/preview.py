"""Finding where a scan lies, without reading its points."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.errors import PointwrightError
from pointwright.io.formats import detect_format, read_chunks
from pointwright.io.options import ReadOptions
from pointwright.io.reading import ReadRequest

_MODULES_WITH_CRS = ("ply", "pcd", "npz", "e57")
# In LAZ, the points come after the address of the chunk table, and the first is not compressed.
_CHUNK_TABLE_ADDRESS_BYTES = 8


class ScanPreview(NamedTuple):
    """What the head of a file says."""

    crs: str | None = None
    bounds: np.ndarray | None = None
    """(2, 3) the lowest and the highest corner, if they are stated and not plainly stale."""


class _FirstRowRequest(ReadRequest):
    def chunk_sizes(self, count: int) -> Iterator[int]:
        return iter([min(count, 1)])


def preview_scan(path: Path, options: ReadOptions) -> ScanPreview:
    """Return the file's own CRS and bounds. Nothing is known of a file that cannot be read."""
    try:
        module = detect_format(path, options.column_names is not None).module
        if module == "las":
            return _preview_las(path)
        if module in _MODULES_WITH_CRS:
            with closing(read_chunks(path, _FirstRowRequest(options, in_chunks=True))) as chunks:
                return ScanPreview(next(chunks).crs)
    except (PointwrightError, OSError):
        pass
    return ScanPreview()


def _preview_las(path: Path) -> ScanPreview:
    # laspy is slow to load.
    from pointwright.io.las.header import read_header
    from pointwright.io.las.projection import read_crs

    try:
        with path.open("rb") as stream:
            header, _ = read_header(stream)
            crs = read_crs(header)
            skipped = _CHUNK_TABLE_ADDRESS_BYTES if header.are_points_compressed else 0
            stream.seek(header.offset_to_point_data + skipped)
            first = np.frombuffer(stream.read(12), "<i4", 3) * header.scales + header.offsets
    except Exception:  # On a damaged file, laspy raises errors of every type.
        return ScanPreview()
    low, high = header.mins - abs(header.scales), header.maxs + abs(header.scales)
    is_plausible = ((low <= first) & (first <= high)).all() and np.isfinite([low, high]).all()
    return ScanPreview(crs, np.array([low, high]) if is_plausible else None)
