"""A scan of any size as a sequence of chunks: one in memory, or many in a temporary file.

**The summary.** Some decisions depend on every point: which field holds the labels, whether a
field fits in 16 bits, which scale LAS needs. A large scan therefore keeps a small cloud of its
extreme rows, `ChunkedCloud.summary`, on which each such decision comes out as on the whole scan.
`find_extreme_rows` chooses these rows. The summary of a scan in memory is the scan itself.

**The rule for writers.** A writer decides either on `summary`, or in the function that it gives
to `iter_records`. That function gets each chunk with the summary's rows appended, so it decides
alike for every chunk, and `iter_records` cuts those rows off again. A decision may depend only on:

- the names and types of the fields, and the first row;
- the least and the greatest value of a column, and whether it holds NaN or infinity;
- whether any value passes one of the tests in `find_extreme_rows`.

It must not depend on a count, a mean, a median or the order of the rows. For another kind of
decision, add a test to `find_extreme_rows`, or make a pass of your own with `iter_field`. Then add
a cloud that needs it to `tests/files/test_streaming.py`, which compares chunked and whole output.

Code outside `io` never cuts off or pads for these rows.
"""

import itertools
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from pointwright.cloud import PointCloud, concatenate_clouds
from pointwright.errors import DataError, FileError
from pointwright.fields import LABEL, LABEL_NAMES, ORIGINAL_LABEL, find_names, is_numeric_column
from pointwright.io.colour import BYTE_TO_WORD
from pointwright.io.columns import float32_errors, is_off_millimetre_grid, parse_codes
from pointwright.progress import track_progress

SpilledArray = Callable[[], np.ndarray]
"""A stored array. Call it to load the array."""
Spill = Callable[[np.ndarray], SpilledArray]
"""A function that stores an array until it is needed again."""

_ValueTest = Callable[[np.ndarray], np.ndarray]
_ChunkValues = Iterable[Sequence[np.ndarray]]

# Most tests pass early if they pass at all, so this many rows are tried before a whole column.
_FIRST_ROWS = 64


class ChunkedCloud:
    """A scan as a sequence of chunks. This base class holds one chunk, in memory.

    Attributes:
        summary: a cloud with the scan's fields, types, bounds, CRS and choice of labels. Do not
            count or sample its rows: a large scan's summary has only a few.
    """

    def __init__(self, cloud: PointCloud) -> None:
        self.summary = cloud

    def __len__(self) -> int:
        return len(self.summary)

    def iter_chunks(self, title: str) -> Iterator[PointCloud]:
        """Yield the chunks in order, under a progress bar with this title if there are several.

        Each takes its labels and its intensity from the same fields as the whole scan does.
        The chunks are for reading only; `map_chunks` changes a scan.
        """
        yield self.summary

    def iter_field(self, name: str) -> Iterator[np.ndarray]:
        """Yield one field, a chunk at a time."""
        yield self.summary.fields[name]

    def iter_fields(self, names: Sequence[str]) -> Iterator[PointCloud]:
        """Yield each chunk with only these fields, and with `xyz` of shape (N, 0)."""
        for count, *columns in zip(self._list_sizes(), *map(self.iter_field, names), strict=True):
            fields = dict(zip(names, columns, strict=True))
            yield self.summary.with_arrays(np.empty((count, 0)), fields)

    def map_chunks(
        self, change: Callable[..., PointCloud], values: _ChunkValues | None = None
    ) -> "ChunkedCloud":
        """Return a scan of the same points, with the fields that `change` gives to each chunk.

        Args:
            change: takes a chunk and its arrays from `values`, and returns a cloud of the same
                rows. It may be shown a row of the scan more than once, so it must not count rows.
                It must not write into the chunk's arrays: those are not stored again.
            values: for each chunk in turn, some arrays with one row for each of its points.
        """
        (arrays,) = [()] if values is None else values
        return ChunkedCloud(change(self.summary, *arrays))

    def filter_rows(self, keeps: Callable[[np.ndarray], np.ndarray]) -> "ChunkedCloud":
        """Return a scan of the rows for which `keeps`, given (N, 3) coordinates, is true."""
        return ChunkedCloud(self.summary.take(keeps(self.summary.xyz)))

    def open_spill(self) -> AbstractContextManager[Spill]:
        """Open a store for arrays that grow with the scan. It is on disk if the scan is."""
        return nullcontext(keep_in_memory)

    def iter_records(self, make: Callable[[PointCloud], np.ndarray]) -> Iterator[np.ndarray]:
        """Yield, for a writer, the array that `make` builds for each chunk, with a row a point.

        Raises:
            DataError: if the arrays differ in type, because `make` broke the rule for writers.
        """
        dtype = None
        for cloud, count in self.iter_padded_chunks():
            records = make(cloud)[:count]
            dtype = records.dtype if dtype is None else dtype
            if records.dtype != dtype:
                raise DataError(f"{cloud.name}: its chunks do not agree on their fields' types")
            yield records

    def iter_padded_chunks(self) -> Iterator[tuple[PointCloud, int]]:
        """Yield, for a writer, each chunk with the summary's rows appended, and its own size."""
        yield self.summary, len(self)

    def _list_sizes(self) -> list[int]:
        return [len(self)]


class _StoredChunk(NamedTuple):
    xyz: SpilledArray
    fields: dict[str, SpilledArray]
    size: int
    extreme_rows: np.ndarray


class _Chunk(PointCloud):
    """A chunk of a large scan, which leaves the choice among rival fields to the scan's summary."""

    def __init__(self, cloud: PointCloud, summary: PointCloud) -> None:
        vars(self).update(vars(cloud))
        self._summary = summary

    @property
    def label_candidates(self) -> list[str]:
        return self._summary.label_candidates

    @property
    def intensity_name(self) -> str | None:
        return self._summary.intensity_name


class SpilledCloud(ChunkedCloud):
    """A scan whose chunks are in a temporary file. Build one with `from_chunks`."""

    def __init__(
        self, chunks: Iterable[tuple[_StoredChunk, PointCloud]], spill: Spill, scratch: Path
    ) -> None:
        self._chunks, extremes = zip(*chunks, strict=True)
        self._spill, self._scratch = spill, scratch
        candidates = concatenate_clouds(extremes)
        self._summary_rows = find_extreme_rows(candidates)
        super().__init__(candidates.take(self._summary_rows))

    @classmethod
    def from_chunks(
        cls, clouds: Iterable[PointCloud], spill: Spill, scratch: Path
    ) -> "SpilledCloud":
        """Store the clouds one at a time with `spill`. Further working data goes in `scratch`."""

        def store(cloud: PointCloud) -> tuple[_StoredChunk, PointCloud]:
            cloud.fields = {name: np.ascontiguousarray(v) for name, v in cloud.fields.items()}
            rows = find_extreme_rows(cloud)
            fields = {name: spill(values) for name, values in cloud.fields.items()}
            return _StoredChunk(spill(cloud.xyz), fields, len(cloud), rows), cloud.take(rows)

        return cls(map(store, clouds), spill, scratch)

    def __len__(self) -> int:
        return sum(self._list_sizes())

    def iter_chunks(self, title: str) -> Iterator[PointCloud]:
        for stored in track_progress(title, self._chunks):
            yield _Chunk(self._load(stored), self.summary)

    def iter_field(self, name: str) -> Iterator[np.ndarray]:
        return (self._load_field(stored, name) for stored in self._chunks)

    def map_chunks(
        self, change: Callable[..., PointCloud], values: _ChunkValues | None = None
    ) -> ChunkedCloud:
        def store(
            stored: _StoredChunk, arrays: Sequence[np.ndarray]
        ) -> tuple[_StoredChunk, PointCloud]:
            padded = self._load_padded(stored)
            result = change(padded, *arrays)
            # An array that `change` passes on is known by its identity, under any name.
            known = {id(padded.fields[name]): load for name, load in stored.fields.items()}
            new = [name for name, array in result.fields.items() if id(array) not in known]
            own = result.view(slice(stored.size))
            fields = {
                name: self._spill(own.fields[name]) if name in new else known[id(array)]
                for name, array in result.fields.items()
            }
            rows = np.union1d(stored.extreme_rows, find_extreme_rows(own, new))
            return stored._replace(fields=fields, extreme_rows=rows), own.take(rows)

        padded_values = [()] * len(self._chunks) if values is None else self._pad_values(values)
        # The values come first, so that all are computed before the progress bar starts.
        pairs = zip(padded_values, track_progress("Joining", self._chunks), strict=True)
        chunks = (store(stored, arrays) for arrays, stored in pairs)
        return SpilledCloud(chunks, self._spill, self._scratch)

    def filter_rows(self, keeps: Callable[[np.ndarray], np.ndarray]) -> ChunkedCloud:
        clouds = map(self._load, track_progress("Choosing", self._chunks))
        kept = (cloud.take(keeps(cloud.xyz)) for cloud in clouds)
        return SpilledCloud.from_chunks(kept, self._spill, self._scratch)

    def open_spill(self) -> AbstractContextManager[Spill]:
        return open_spill_file(self._scratch)

    def iter_padded_chunks(self) -> Iterator[tuple[PointCloud, int]]:
        for stored in track_progress("Writing", self._chunks):
            yield self._load_padded(stored), stored.size

    def _list_sizes(self) -> list[int]:
        return [stored.size for stored in self._chunks]

    def _load_field(self, stored: _StoredChunk, name: str) -> np.ndarray:
        """Return a chunk's field in the whole scan's type, which may be wider than its own."""
        return stored.fields[name]().astype(self.summary.fields[name].dtype, copy=False)

    def _load(self, stored: _StoredChunk) -> PointCloud:
        fields = {name: self._load_field(stored, name) for name in stored.fields}
        return self.summary.with_arrays(stored.xyz(), fields)

    def _load_padded(self, stored: _StoredChunk) -> PointCloud:
        return concatenate_clouds([self._load(stored), self.summary])

    def _pad_values(self, values: _ChunkValues) -> Iterator[Sequence[np.ndarray]]:
        """Yield each chunk's arrays, with their values at the summary's rows appended.

        Those rows may be in any chunk, so all the arrays are stored first.
        """
        with self.open_spill() as spill:
            spilled, extremes = [], []
            for stored, arrays in zip(self._chunks, values, strict=True):
                spilled.append([spill(array) for array in arrays])
                extremes.append([array[stored.extreme_rows] for array in arrays])
            tails = [np.concatenate(one)[self._summary_rows] for one in zip(*extremes, strict=True)]
            for loads in spilled:
                pairs = zip(loads, tails, strict=True)
                yield [np.concatenate([load(), tail]) for load, tail in pairs]


def find_extreme_rows(cloud: PointCloud, names: Iterable[str] | None = None) -> np.ndarray:
    """Return the sorted numbers of the rows that settle every decision about the whole cloud.

    Args:
        names: the fields to look at; by default all of them, and the coordinates.
    """
    if not len(cloud):
        return np.empty(0, np.intp)
    rows, colours = [0], cloud.colour_names
    with np.errstate(over="ignore", invalid="ignore"):
        if names is None:
            for axis in cloud.xyz.T:
                rows += _find_column_extremes(axis, [_needs_float64, is_off_millimetre_grid])
            if not cloud.single_precision:
                rows.append(int(float32_errors(cloud.xyz).argmax()))
        for name in cloud.fields if names is None else names:
            values = cloud.fields[name]
            if values.dtype.kind == "U" and values.ndim == 1:
                values = parse_codes(values)
            if values.dtype.kind in "biuf":
                tests = _choose_tests(values.dtype, is_colour=name in colours)
                for column in values.reshape(len(cloud), -1).T:
                    rows += _find_column_extremes(column, tests)
    for one, other in itertools.combinations(find_label_fields(cloud), 2):
        rows.append(int((cloud.fields[one] != cloud.fields[other]).argmax()))
    return np.unique(rows)


def find_label_fields(cloud: PointCloud) -> list[str]:
    """Return the fields that may hold labels. Only the whole scan tells which one does."""
    found = find_names(cloud.fields, [*LABEL_NAMES, ORIGINAL_LABEL, cloud.label_field or LABEL])
    return [name for name in found if is_numeric_column(cloud.fields[name])]


def _choose_tests(dtype: np.dtype, is_colour: bool) -> list[_ValueTest]:
    """Return the tests that a writer may put to a field of this type."""
    applies = {
        _is_fractional: dtype.kind == "f",
        _needs_float64: dtype.itemsize > 2,
        _needs_int64: dtype.kind in "iu" and dtype.itemsize == 8,
        _needs_16_bits: is_colour and dtype.itemsize > 1,
    }
    return [test for test in applies if applies[test]]


def _find_column_extremes(column: np.ndarray, tests: list[_ValueTest]) -> Iterator[int]:
    """Yield the rows of the least and greatest value, and the first row that passes each test.

    If the column holds NaN or infinity, a row of each kind comes too, and the finite values are
    searched on their own.
    """
    values = np.ascontiguousarray(column)
    ends = [int(values.argmin()), int(values.argmax())]
    yield from ends
    if not np.isfinite(values[ends]).all():
        finite = np.flatnonzero(np.isfinite(values))
        yield from (int(np.isposinf(values).argmax()), int(np.isneginf(values).argmax()))
        if len(finite):
            yield from (int(finite[row]) for row in _find_column_extremes(values[finite], tests))
        return
    for test in tests:
        early = test(values[:_FIRST_ROWS])
        yield int((early if early.any() else test(values)).argmax())


def _is_fractional(values: np.ndarray) -> np.ndarray:
    return np.asarray(values != np.rint(values))


def _needs_float64(values: np.ndarray) -> np.ndarray:
    return np.asarray(values.astype(np.float32) != values)


def _needs_int64(values: np.ndarray) -> np.ndarray:
    return np.asarray(values.astype(np.float64).astype(values.dtype) != values)


def _needs_16_bits(values: np.ndarray) -> np.ndarray:
    return np.asarray(values % BYTE_TO_WORD != 0)


@contextmanager
def open_spill_file(folder: Path) -> Iterator[Spill]:
    """Yield a `Spill` into a nameless file in `folder`, which even a killed process removes."""
    with _translate_write_errors(folder):
        file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115

    def spill(array: np.ndarray) -> SpilledArray:
        start = file.seek(0, 2)
        content = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        with _translate_write_errors(folder):
            while content:
                content = content[file.write(content) :]
        return _ArrayInFile(file, start, array.dtype, array.shape)

    with file:
        yield spill


@dataclass(slots=True)
class _ArrayInFile:
    """A `SpilledArray`. It is smaller than a closure, and a shuffled survey needs a million."""

    file: BinaryIO
    start: int
    dtype: np.dtype
    shape: tuple[int, ...]

    def __call__(self) -> np.ndarray:
        self.file.seek(self.start)
        return np.fromfile(self.file, self.dtype, math.prod(self.shape)).reshape(self.shape)


def keep_in_memory(array: np.ndarray) -> SpilledArray:
    """Hold the array as it is. This is the `Spill` for data that fits in memory."""
    return lambda: array


@contextmanager
def _translate_write_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(
            f"cannot write working data in {folder}: {error.strerror}; try another `scratch=`"
        ) from error
