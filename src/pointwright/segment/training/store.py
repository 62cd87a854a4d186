"""Scans prepared for training, cached on disk and read a few chunks at a time.

A prepared scan is one table whose rows are sorted so that each chunk of them covers a small
patch of ground. Only the chunks' boxes and label counts stay in memory.
"""

import hashlib
import mmap
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pointwright.errors import DataError, UnlabelledError
from pointwright.fields import COLOUR_CHANNEL_NAMES, matching
from pointwright.geometry.located import located_rows
from pointwright.io import read
from pointwright.io.atomic import replacing
from pointwright.io.formats import Columns
from pointwright.io.paths import stamp_of
from pointwright.io.units import metres_per_unit
from pointwright.segment.inputs import (
    COLUMNS,
    FIELD_NAMES,
    FieldName,
    scaled,
    true_labels,
)

# Changes whenever the same scan would be prepared differently.
_LAYOUT = 1
_CHUNK = 1024
_FEWEST_CHUNKS = 64
MAX_IDS = 4096
# Metres from a scan's middle. Past it float32 no longer holds a centimetre.
MAX_REACH = 65_536


@dataclass(frozen=True)
class PreparedScan:
    """One scan in the cache. Positions are float32 metres from its middle."""

    source: Path
    table_path: Path
    stamp: str
    """Changes when the source does."""
    fields: tuple[FieldName, ...]
    starts: np.ndarray
    """(K + 1,) the first row of each chunk, and then the number of rows."""
    boxes: np.ndarray
    """(2, K, 3) each chunk's lowest and highest corner."""
    ids: np.ndarray
    """(I,) the label ids that occur."""
    counts: np.ndarray
    """(K, I) points of each id in each chunk."""

    def __len__(self) -> int:
        return int(self.starts[-1])

    def read(self, chunks: np.ndarray) -> np.ndarray:
        """The rows of these chunks: `xyz`, `id` (a place in `ids`) and each of `fields`."""
        # Mapped anew each time, so that thousands of scans hold no files open; and as bytes,
        # since NumPy copies structured rows field by field.
        layout = _layout(self.fields)
        with self.table_path.open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        raw = np.frombuffer(mapped, np.uint8).reshape(-1, layout.itemsize)
        pieces = [raw[self.starts[chunk] : self.starts[chunk + 1]] for chunk in chunks]
        return np.concatenate(pieces).view(layout)[:, 0]


def prepare(
    source: Path, cache: Path, label_field: str | None, units: str | None, columns: Columns = None
) -> PreparedScan:
    """The scan from the cache, where it is first put if it is missing or out of date."""
    name = _digest(source.resolve(), label_field, units, *filter(None, [columns]))
    # Colour is left out where one of its channels holds the labels.
    channel = matching([label_field or ""], sum(COLOUR_CHANNEL_NAMES, ()))
    stamp = _digest(_LAYOUT, stamp_of(source), *channel)
    table_path, index_path = cache / f"{name}.rows", cache / f"{name}.npz"
    try:
        scan = _open(source, table_path, index_path)
        if scan.stamp == stamp:
            return scan
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        pass
    table, ids = _table(source, label_field, units, columns)
    with replacing(table_path) as temporary:
        table.tofile(temporary)
    with replacing(index_path) as temporary:
        np.savez(temporary, allow_pickle=False, stamp=stamp, ids=ids, **_index(table, len(ids)))
    return _open(source, table_path, index_path)


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:24]


def _open(source: Path, table_path: Path, index_path: Path) -> PreparedScan:
    with np.load(index_path) as index:
        arrays = [index[name] for name in ("starts", "boxes", "ids", "counts")]
        fields = tuple(name for name in FIELD_NAMES if name in index["columns"])
        scan = PreparedScan(source, table_path, str(index["stamp"]), fields, *arrays)
    if table_path.stat().st_size != len(scan) * _layout(fields).itemsize:
        raise EOFError(table_path)
    return scan


def _layout(fields: Iterable[FieldName]) -> np.dtype:
    columns = [(name, "f4", (COLUMNS[name],)) for name in fields]
    return np.dtype([("xyz", "f4", (3,)), ("id", "i4"), *columns])


def _table(
    source: Path, label_field: str | None, units: str | None, columns: Columns
) -> tuple[np.ndarray, np.ndarray]:
    from scipy.spatial import cKDTree

    cloud = read(source, label_field, columns)
    labels = true_labels(cloud)
    rows = np.arange(len(cloud))[located_rows(cloud.xyz)]
    if not len(rows):
        raise UnlabelledError(f"{cloud.name} has no points")
    xyz = cloud.xyz[rows]
    xyz -= np.quantile(xyz[:: len(xyz) // 10_000 | 1], 0.5, axis=0, method="lower")
    xyz *= metres_per_unit(cloud, units)
    near = np.flatnonzero((np.abs(xyz) < MAX_REACH).all(axis=1))
    if len(near) < 0.99 * len(rows):
        raise DataError(
            f"{cloud.name} reaches over {MAX_REACH // 1000} km from its middle, which is the "
            "limit for training: cut it into tiles, or give its --units"
        )
    order = near[cKDTree(xyz[near, :2], leafsize=64, compact_nodes=False).indices]
    rows = rows[order]
    ids, places = np.unique(labels[rows], return_inverse=True)
    if len(ids) > MAX_IDS:
        raise DataError(
            f"{cloud.name} holds {len(ids):,} different label ids, and the limit is {MAX_IDS:,}; "
            "name the field of the classes with --label-field"
        )
    parts = {name: part for name in FIELD_NAMES if (part := scaled(cloud, name, rows)) is not None}
    table = np.empty(len(rows), _layout(parts))
    table["xyz"], table["id"] = xyz[order], places
    for name, part in parts.items():
        table[name] = part
    return table, ids


def _index(table: np.ndarray, ids: int) -> dict[str, np.ndarray]:
    starts = np.arange(0, len(table), np.clip(len(table) // _FEWEST_CHUNKS, 1, _CHUNK))
    boxes = [extreme.reduceat(table["xyz"], starts) for extreme in (np.minimum, np.maximum)]
    counts = [np.bincount(chunk, minlength=ids) for chunk in np.split(table["id"], starts[1:])]
    return {
        "columns": np.array(table.dtype.names),
        "starts": np.append(starts, len(table)),
        "boxes": np.array(boxes),
        "counts": np.array(counts, np.uint16),
    }
