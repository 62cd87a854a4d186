"""Scans prepared for training, cached on disk and read a few chunks at a time.

A prepared scan is one table whose rows are sorted so that each chunk of them covers a small
patch of ground. Only the chunks' boxes and label counts stay in memory.
"""

import hashlib
import json
import mmap
import zipfile
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import DataError, UnlabelledError
from pointwright.fields import (
    COLOUR_CHANNEL_NAMES,
    LAS_LABEL,
    LAS_NOISE_IDS,
    LAS_OVERLAP_ID,
    ORIGINAL_LABEL,
    find_names,
)
from pointwright.io import read
from pointwright.io.atomic import atomic_write
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.formats import Columns
from pointwright.io.paths import stamp_input
from pointwright.io.units import Coordinates
from pointwright.segment.inputs import COLUMNS, FIELD_NAMES, FieldName, require_labels, scale_field
from pointwright.segment.prediction import labels_are_predicted
from pointwright.segment.scan_check import check_scan, choose_check_rows
from pointwright.segment.spec import SegmentSpec
from pointwright.valid import find_usable_rows, is_withheld_or_noise

# Changes whenever the same scan would be prepared differently.
_LAYOUT = 3
# Checkpoints hold the stamps of their scans, so they could not resume if this changed.
_STAMP_VERSION = 1
_CHUNK = 1024
_FEWEST_CHUNKS = 64
MAX_IDS = 4096
# Metres from a scan's middle. Past it float32 no longer holds a centimetre.
MAX_REACH = 65_536


@dataclass(frozen=True)
class ScanFacts:
    """What was left out of a prepared scan, and what was found or assumed about it."""

    withheld: int
    noise: int
    no_position: int
    far_away: int
    overlap: int
    """The points of LAS's class for overlap. They are in the table, as context for the others."""
    is_prediction: bool
    metres_assumed: bool
    notice: str | None
    profile: dict[str, Any] | None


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
    facts: ScanFacts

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


def prepare_scan(
    source: Path,
    cache: Path,
    label_field: str | None,
    coordinates: Coordinates | None,
    columns: Columns = None,
    known_ids: Collection[int] = (),
    base: SegmentSpec | None = None,
) -> PreparedScan:
    """Return the scan from the cache, where it is first put if it is missing or out of date.

    Withheld points and LAS's noise are left out. An id in `known_ids` is neither noise nor overlap.
    The scan is checked against the model `base`, if one is being fine-tuned.
    """
    coordinates = coordinates or Coordinates()
    own_ids = [label for label in (*LAS_NOISE_IDS, LAS_OVERLAP_ID) if label in known_ids]
    options = filter(None, [columns, coordinates.up, coordinates.crs, own_ids])
    name = _digest(source.resolve(), label_field, coordinates.units, *options)
    # Colour is left out where one of its channels holds the labels.
    channel = find_names([label_field or ""], sum(COLOUR_CHANNEL_NAMES, ()))
    stamp = _digest(_STAMP_VERSION, stamp_input(source), *channel)
    key = _digest(_LAYOUT, stamp, base and base.model_dump_json())
    table_path, index_path = cache / f"{name}.rows", cache / f"{name}.npz"
    try:
        if _cached_key(index_path) == key:
            return _open(source, table_path, index_path)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        pass
    table, ids, facts = _table(read(source, label_field, columns), coordinates, own_ids, base)
    with atomic_write(table_path) as temporary:
        table.tofile(temporary)
    texts = {"key": key, "stamp": stamp, "facts": json.dumps(asdict(facts))}
    with atomic_write(index_path) as temporary:
        np.savez(temporary, allow_pickle=False, ids=ids, **texts, **_index(table, len(ids)))
    return _open(source, table_path, index_path)


def _cached_key(index_path: Path) -> str:
    with np.load(index_path) as index:
        return str(index["key"])


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:24]


def _open(source: Path, table_path: Path, index_path: Path) -> PreparedScan:
    with np.load(index_path) as index:
        arrays = {name: index[name] for name in ("starts", "boxes", "ids", "counts")}
        facts = ScanFacts(**json.loads(str(index["facts"])))
        fields = tuple(name for name in FIELD_NAMES if name in index["columns"])
        scan = PreparedScan(source, table_path, str(index["stamp"]), fields, facts=facts, **arrays)
    if table_path.stat().st_size != len(scan) * _layout(fields).itemsize:
        raise EOFError(table_path)
    return scan


def _layout(fields: Iterable[FieldName]) -> np.dtype:
    columns = [(name, "f4", (COLUMNS[name],)) for name in fields]
    return np.dtype([("xyz", "f4", (3,)), ("id", "i4"), *columns])


def _table(
    cloud: PointCloud,
    coordinates: Coordinates,
    known_ids: Collection[int],
    base: SegmentSpec | None,
) -> tuple[np.ndarray, np.ndarray, ScanFacts]:
    """Return the table of a cloud's usable points, the label ids in it, and the scan's facts."""
    from scipy.spatial import cKDTree

    labels = require_labels(cloud)
    rows = np.arange(len(cloud))[find_usable_rows(cloud, known_ids)]
    usable, flagged = len(rows), int(is_withheld_or_noise(cloud, known_ids).sum())
    if not usable:
        others = (
            " but withheld ones and noise; if 7 or 18 is a class, list it in --classes"
            if flagged
            else ""
        )
        raise UnlabelledError(f"{cloud.name} has no points{others}")
    xyz = cloud.xyz[rows]
    check = check_scan(cloud, xyz[choose_check_rows(usable)], usable, coordinates, base)
    xyz = coordinates.to_z_up(xyz)
    xyz -= np.quantile(xyz[:: len(xyz) // 10_000 | 1], 0.5, axis=0, method="lower")
    xyz *= coordinates.metres_per_unit(cloud)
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
    parts = {
        name: part for name in FIELD_NAMES if (part := scale_field(cloud, name, rows)) is not None
    }
    table = np.empty(len(rows), _layout(parts))
    table["xyz"], table["id"] = xyz[order], places
    for name, part in parts.items():
        table[name] = part
    withheld = int(cloud.withheld.sum())
    has_las_ids = cloud.is_las and find_names([str(cloud.label_name)], [LAS_LABEL, ORIGINAL_LABEL])
    marks_overlap = has_las_ids and LAS_OVERLAP_ID not in known_ids
    facts = ScanFacts(
        withheld=withheld,
        noise=flagged - withheld,
        no_position=len(cloud) - usable - flagged,
        far_away=usable - len(rows),
        overlap=int(np.count_nonzero(labels[rows] == LAS_OVERLAP_ID)) if marks_overlap else 0,
        is_prediction=labels_are_predicted(ChunkedCloud(cloud)),
        metres_assumed=check.metres_assumed,
        notice=check.notice,
        profile=check.profile,
    )
    return table, ids, facts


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
