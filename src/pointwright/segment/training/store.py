"""The cache of scans prepared for training, which are read from disk a few chunks at a time.

A prepared scan is one table. Its rows are in the order of a k-d tree in x and y, so that each
chunk of rows covers a small patch of ground. Only the chunks' boxes and label counts stay in
memory.
"""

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
from pointwright.io.atomic import atomic_write
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.options import ReadOptions
from pointwright.io.paths import digest_values, stamp_input
from pointwright.io.units import Coordinates
from pointwright.segment.inputs import (
    COLUMNS,
    DEFAULT_SCALING,
    FIELD_NAMES,
    FieldName,
    require_labels,
    scale_field,
)
from pointwright.segment.prediction import labels_are_predicted
from pointwright.segment.scan_check import check_scan, choose_check_rows
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.terrain import measure_scan_terrain
from pointwright.valid import find_usable_rows, is_withheld_or_noise

# Raise this whenever the same scan would be prepared differently.
_CACHE_VERSION = 3
# Checkpoints hold the stamps of their scans, so they could not resume if this changed.
_STAMP_VERSION = 1
_DIGEST_LENGTH = 24
_MAX_CHUNK_POINTS = 1024
_MIN_CHUNKS = 64
MAX_IDS = 4096
# Beyond this distance from a scan's middle, float32 no longer holds a centimetre.
MAX_REACH_M = 65_536
_MIN_SHARE_IN_REACH = 0.99


@dataclass(frozen=True)
class ScanFacts:
    """How many points were left out of a prepared scan, and what its check found."""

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
    """One scan in the cache, in K chunks. Positions are float32 metres from its middle."""

    source: Path
    table_path: Path
    stamp: str
    """A hash that changes when the source file does."""
    fields: tuple[FieldName, ...]
    starts: np.ndarray
    """(K + 1,) the first row of each chunk, and then the number of rows."""
    boxes: np.ndarray
    """(2, K, 3) each chunk's lowest and highest corner."""
    ids: np.ndarray
    """(I,) the label ids that occur."""
    counts: np.ndarray
    """(K, I) the number of points with each id in each chunk."""
    facts: ScanFacts

    def __len__(self) -> int:
        return int(self.starts[-1])

    def read(self, chunks: np.ndarray) -> np.ndarray:
        """Return the records of these chunks: `xyz`, `id` (an index into `ids`) and `fields`."""
        # The file is mapped anew each time, so that thousands of scans hold no files open.
        with self.table_path.open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        # The rows are copied as bytes, since NumPy copies records slowly, field by field.
        dtype = _make_row_dtype(self.fields)
        raw = np.frombuffer(mapped, np.uint8).reshape(-1, dtype.itemsize)
        pieces = [raw[self.starts[chunk] : self.starts[chunk + 1]] for chunk in chunks]
        return np.concatenate(pieces).view(dtype)[:, 0]


def prepare_scan(
    source: Path,
    cache: Path,
    reading: ReadOptions,
    known_ids: Collection[int] = (),
    base: SegmentSpec | None = None,
    with_terrain: bool = False,
) -> PreparedScan:
    """Return the scan from the cache, after preparing it if it is missing or out of date.

    Withheld points and LAS's noise are left out. An id in `known_ids` is neither noise nor overlap.
    If training starts from a model `base`, the scan is checked against it and scaled as it needs.
    The field `terrain` is computed only `with_terrain`, or for a `base` that reads it.
    """
    own_ids = [label for label in (*LAS_NOISE_IDS, LAS_OVERLAP_ID) if label in known_ids]
    options = filter(None, [reading.columns, reading.up, reading.crs, own_ids])
    name = _digest(source.resolve(), reading.label_field, reading.units, *options)
    # Colour is left out where one of its channels holds the labels.
    channel = find_names([reading.label_field or ""], sum(COLOUR_CHANNEL_NAMES, ()))
    stamp = _digest(_STAMP_VERSION, stamp_input(source), *channel)
    with_terrain = base.has_terrain if base else with_terrain
    key = _digest(
        _CACHE_VERSION, stamp, DEFAULT_SCALING, base and base.model_dump_json(), with_terrain
    )
    table_path, index_path = cache / f"{name}.rows", cache / f"{name}.npz"
    try:
        if _read_cached_key(index_path) == key:
            return _open_prepared(source, table_path, index_path)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        pass  # A missing or damaged entry is made again.
    table, ids, facts = _build_table(
        reading.read(source), reading.coordinates, own_ids, base, with_terrain
    )
    with atomic_write(table_path) as temporary:
        table.tofile(temporary)
    texts = {"key": key, "stamp": stamp, "facts": json.dumps(asdict(facts))}
    with atomic_write(index_path) as temporary:
        np.savez(temporary, allow_pickle=False, ids=ids, **texts, **_index_chunks(table, len(ids)))
    return _open_prepared(source, table_path, index_path)


def _digest(*values: object) -> str:
    return digest_values(*values)[:_DIGEST_LENGTH]


def _read_cached_key(index_path: Path) -> str:
    with np.load(index_path) as index:
        return str(index["key"])


def _open_prepared(source: Path, table_path: Path, index_path: Path) -> PreparedScan:
    """Return the scan that the index describes. Raise `EOFError` if its table is cut off."""
    with np.load(index_path) as index:
        arrays = {name: index[name] for name in ("starts", "boxes", "ids", "counts")}
        facts = ScanFacts(**json.loads(str(index["facts"])))
        fields = tuple(name for name in FIELD_NAMES if name in index["columns"])
        scan = PreparedScan(source, table_path, str(index["stamp"]), fields, facts=facts, **arrays)
    if table_path.stat().st_size != len(scan) * _make_row_dtype(fields).itemsize:
        raise EOFError(table_path)
    return scan


def _make_row_dtype(fields: Iterable[FieldName]) -> np.dtype:
    columns = [(name, "f4", (COLUMNS[name],)) for name in fields]
    return np.dtype([("xyz", "f4", (3,)), ("id", "i4"), *columns])


def _build_table(
    cloud: PointCloud,
    coordinates: Coordinates,
    known_ids: Collection[int],
    base: SegmentSpec | None,
    with_terrain: bool,
) -> tuple[np.ndarray, np.ndarray, ScanFacts]:
    """Return the table of a cloud's usable points, the label ids in it, and the scan's facts."""
    labels = require_labels(cloud)
    rows = np.arange(len(cloud))[find_usable_rows(cloud, known_ids)]
    usable, flagged = len(rows), int(is_withheld_or_noise(cloud, known_ids).sum())
    if not usable:
        others = " but withheld ones and noise; if 7 or 18 is a class, list it in `classes=`"
        raise UnlabelledError(f"{cloud.name} has no points{others if flagged else ''}")
    xyz = cloud.xyz[rows]
    check = check_scan(cloud, xyz[choose_check_rows(usable)], usable, coordinates, base)
    xyz = coordinates.to_z_up(xyz)
    xyz -= np.quantile(xyz[:: len(xyz) // 10_000 | 1], 0.5, axis=0, method="lower")
    xyz *= coordinates.metres_per_unit(cloud)
    order = _sort_spatially(xyz, cloud.name)
    rows = rows[order]
    ids, id_indices = np.unique(labels[rows], return_inverse=True)
    if len(ids) > MAX_IDS:
        raise DataError(
            f"{cloud.name} holds {len(ids):,} different label ids, and the limit is {MAX_IDS:,}; "
            "name the field of the classes with `label_field=`"
        )
    scalings = DEFAULT_SCALING | {item.name: item.scaling for item in (base.inputs if base else ())}
    fields = {
        name: values
        for name in FIELD_NAMES
        if (values := scale_field(cloud, name, scalings[name], rows)) is not None
    }
    if with_terrain:
        fields["terrain"] = measure_scan_terrain(xyz[order], np.ones(3)).to_columns()
    table = np.empty(len(rows), _make_row_dtype(fields))
    table["xyz"], table["id"] = xyz[order], id_indices
    for name, values in fields.items():
        table[name] = values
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


def _sort_spatially(xyz: np.ndarray, name: str) -> np.ndarray:
    """Return the rows within `MAX_REACH_M` of the origin, in the order of a k-d tree in x and y."""
    from scipy.spatial import cKDTree

    near = np.flatnonzero((np.abs(xyz) < MAX_REACH_M).all(axis=1))
    if len(near) < _MIN_SHARE_IN_REACH * len(xyz):
        raise DataError(
            f"{name} reaches over {MAX_REACH_M // 1000} km from its middle, which is the "
            "limit for training: cut it into tiles, or give its `units=`"
        )
    return near[cKDTree(xyz[near, :2], leafsize=64, compact_nodes=False).indices]


def _index_chunks(table: np.ndarray, id_count: int) -> dict[str, np.ndarray]:
    """Return the arrays of the index: the table's columns, and each chunk's rows, box and ids."""
    starts = np.arange(0, len(table), np.clip(len(table) // _MIN_CHUNKS, 1, _MAX_CHUNK_POINTS))
    boxes = [extreme.reduceat(table["xyz"], starts) for extreme in (np.minimum, np.maximum)]
    counts = [np.bincount(ids, minlength=id_count) for ids in np.split(table["id"], starts[1:])]
    return {
        "columns": np.array(table.dtype.names),
        "starts": np.append(starts, len(table)),
        "boxes": np.array(boxes),
        "counts": np.array(counts, np.uint16),
    }
