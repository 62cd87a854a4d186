"""Arrays put aside while a scan that is larger than memory is worked on.

TODO merged: The few rows of a cloud that settle every choice that depends on all of its values.

Which field holds the labels, whether a field fits a format's type and which scale LAS needs all
come out the same for these rows as for the whole. A part of a scan that carries the whole scan's
extreme rows is therefore treated, by code that knows nothing of parts, as the whole would be.

TODO merged: A scan as a sequence of parts: one in memory, or many on disk.
"""

import itertools
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from pointwright import fields as usual
from pointwright.cloud import PointCloud, concatenate_clouds
from pointwright.errors import DataError, FileError
from pointwright.io.colour import BYTE_TO_WORD
from pointwright.io.columns import float32_errors, is_off_millimetre_grid, parse_codes
from pointwright.progress import track_progress

SpilledArray = Callable[[], np.ndarray]
"""Gives an array back."""
Spill = Callable[[np.ndarray], SpilledArray]
"""Puts an array aside."""


@dataclass(slots=True)
class _Place:
    """Smaller than a closure, which counts where a shuffled survey needs a million."""

    file: BinaryIO
    start: int
    dtype: np.dtype
    shape: tuple[int, ...]

    def __call__(self) -> np.ndarray:
        self.file.seek(self.start)
        return np.fromfile(self.file, self.dtype, math.prod(self.shape)).reshape(self.shape)


def keep_in_memory(array: np.ndarray) -> SpilledArray:
    """The shelf for a scan that is in memory anyway."""
    return lambda: array


@contextmanager
def open_spill_file(folder: Path) -> Iterator[Spill]:
    """A shelf in a file without a name, of which even a killed process leaves nothing."""
    with _naming(folder):
        file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115

    def put(array: np.ndarray) -> SpilledArray:
        start = file.seek(0, 2)
        content = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        with _naming(folder):
            while content:
                content = content[file.write(content) :]
        return _Place(file, start, array.dtype, array.shape)

    with file:
        yield put


@contextmanager
def _naming(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(
            f"cannot write working data in {folder}: {error.strerror}; try another --scratch"
        ) from error


Test = Callable[[np.ndarray], np.ndarray]

_GLANCE = 64


def find_extreme_rows(cloud: PointCloud, names: Iterable[str] | None = None) -> np.ndarray:
    """Increasing rows, for the named fields; by default for all, and the coordinates."""
    if not len(cloud):
        return np.empty(0, np.intp)
    rows, colours = [0], cloud.colour_names
    with np.errstate(over="ignore", invalid="ignore"):
        for axis in cloud.xyz.T if names is None else ():
            rows += _rows_of(axis, [_needs_double, is_off_millimetre_grid])
        if names is None and not cloud.single_precision:
            rows.append(int(float32_errors(cloud.xyz).argmax()))
        for name in cloud.fields if names is None else names:
            values = cloud.fields[name]
            if values.dtype.kind == "U" and values.ndim == 1:
                values = parse_codes(values)
            if values.dtype.kind not in "biuf":
                continue
            tests: list[Test] = [_fractional] if values.dtype.kind == "f" else []
            tests += [_needs_double] * (values.dtype.itemsize > 2)
            tests += [_needs_integer] * (values.dtype.kind in "iu" and values.dtype.itemsize == 8)
            tests += [_needs_16_bits] * (name in colours and values.dtype.itemsize > 1)
            for column in values.reshape(len(cloud), -1).T:
                rows += _rows_of(column, tests)
    for one, other in itertools.combinations(find_label_fields(cloud), 2):
        rows.append(int((cloud.fields[one] != cloud.fields[other]).argmax()))
    return np.unique(rows)


def find_label_fields(cloud: PointCloud) -> list[str]:
    """The fields that may hold labels, of which only the whole scan tells the right one."""
    names = [*usual.LABEL_NAMES, usual.ORIGINAL_LABEL, cloud.label_field or usual.LABEL]
    found = usual.find_names(cloud.fields, names)
    return [name for name in found if usual.is_numeric_column(cloud.fields[name])]


def _rows_of(column: np.ndarray, tests: list[Test]) -> Iterator[int]:
    """The least and the greatest, also among the finite, and a row that passes each test."""
    values = np.ascontiguousarray(column)
    ends = [int(values.argmin()), int(values.argmax())]
    yield from ends
    if not np.isfinite(values[ends]).all():
        finite = np.flatnonzero(np.isfinite(values))
        yield from (int(np.isposinf(values).argmax()), int(np.isneginf(values).argmax()))
        if len(finite):
            yield from (int(finite[row]) for row in _rows_of(values[finite], tests))
        return
    for test in tests:
        early = test(values[:_GLANCE])
        yield int((early if early.any() else test(values)).argmax())


def _fractional(values: np.ndarray) -> np.ndarray:
    return np.asarray(values != np.rint(values))


def _needs_double(values: np.ndarray) -> np.ndarray:
    return np.asarray(values.astype(np.float32) != values)


def _needs_integer(values: np.ndarray) -> np.ndarray:
    return np.asarray(values.astype(np.float64).astype(values.dtype) != values)


def _needs_16_bits(values: np.ndarray) -> np.ndarray:
    return np.asarray(values % BYTE_TO_WORD != 0)


class Part(NamedTuple):
    """Consecutive points of a scan, followed by the whole scan's `find_extreme_rows`."""

    cloud: PointCloud
    points: int
    """How many of the cloud's rows are the part's own."""


Change = Callable[[PointCloud], PointCloud]
"""Takes each part's cloud in turn, and gives the same points with other fields."""


class ChunkedCloud:
    """A cloud in memory, which is its own only part."""

    def __init__(self, outline: PointCloud) -> None:
        self.outline = outline
        """A cloud with the scan's fields, bounds and choice of labels; here, the scan itself."""

    def __len__(self) -> int:
        return len(self.outline)

    def parts(self, title: str) -> Iterator[Part]:
        """The parts in order, with a progress bar if there are several."""
        yield Part(self.outline, len(self))

    def field(self, name: str) -> Iterator[np.ndarray]:
        """One field, a part at a time."""
        yield self.outline.fields[name]

    def changed(self, change: Change) -> "ChunkedCloud":
        """The scan with each part changed."""
        return ChunkedCloud(change(self.outline))

    def filtered(self, keeps: Callable[[np.ndarray], np.ndarray]) -> "ChunkedCloud":
        """Return a scan of the rows for whose coordinates `keeps` is true."""
        return ChunkedCloud(self.outline.take(keeps(self.outline.xyz)))

    def shelf(self) -> AbstractContextManager[Spill]:
        """A place for arrays that grow with the scan."""
        return nullcontext(keep_in_memory)

    def tables(self, make: Callable[[PointCloud], np.ndarray]) -> Iterator[np.ndarray]:
        """What `make` gives for each part's own rows, all of one type."""
        first = None
        for cloud, points in self.parts("Writing"):
            table = make(cloud)[:points]
            first = table.dtype if first is None else first
            if table.dtype != first:
                raise DataError(f"{cloud.name}: its parts do not agree on their fields' types")
            yield table


class _Stored(NamedTuple):
    xyz: SpilledArray
    fields: dict[str, SpilledArray]
    points: int
    extreme_rows: np.ndarray


class SpilledCloud(ChunkedCloud):
    """Parts on disk. Its outline is its extreme rows."""

    def __init__(
        self, parts: Iterable[tuple[_Stored, PointCloud]], put: Spill, scratch: Path
    ) -> None:
        self._stored, extremes = zip(*parts, strict=True)
        self._put, self._scratch = put, scratch
        together = concatenate_clouds(extremes)
        super().__init__(together.take(find_extreme_rows(together)))

    @classmethod
    def of(cls, clouds: Iterable[PointCloud], put: Spill, scratch: Path) -> "SpilledCloud":
        """Put the clouds away one after another."""

        def store(cloud: PointCloud) -> tuple[_Stored, PointCloud]:
            cloud.fields = {name: np.ascontiguousarray(v) for name, v in cloud.fields.items()}
            rows, fields = (
                find_extreme_rows(cloud),
                {name: put(v) for name, v in cloud.fields.items()},
            )
            return _Stored(put(cloud.xyz), fields, len(cloud), rows), cloud.take(rows)

        return cls(map(store, clouds), put, scratch)

    def __len__(self) -> int:
        return sum(stored.points for stored in self._stored)

    def parts(self, title: str) -> Iterator[Part]:
        for stored in track_progress(title, self._stored):
            fields = {name: get() for name, get in stored.fields.items()}
            yield Part(
                concatenate_clouds([self.outline.with_arrays(stored.xyz(), fields), self.outline]),
                stored.points,
            )

    def field(self, name: str) -> Iterator[np.ndarray]:
        dtype = self.outline.fields[name].dtype
        return (stored.fields[name]().astype(dtype, copy=False) for stored in self._stored)

    def changed(self, change: Change) -> ChunkedCloud:
        def store(stored: _Stored, part: Part) -> tuple[_Stored, PointCloud]:
            result = change(part.cloud)
            known = {id(part.cloud.fields[name]): get for name, get in stored.fields.items()}
            new = [name for name, values in result.fields.items() if id(values) not in known]
            own = result.view(slice(part.points))
            fields = {
                name: self._put(own.fields[name]) if name in new else known[id(values)]
                for name, values in result.fields.items()
            }
            rows = np.union1d(stored.extreme_rows, find_extreme_rows(own, new))
            return stored._replace(fields=fields, extreme_rows=rows), own.take(rows)

        parts = (store(*pair) for pair in zip(self._stored, self.parts("Joining"), strict=True))
        return SpilledCloud(parts, self._put, self._scratch)

    def filtered(self, keeps: Callable[[np.ndarray], np.ndarray]) -> ChunkedCloud:
        own = (cloud.view(slice(points)) for cloud, points in self.parts("Choosing"))
        return SpilledCloud.of(
            (part.take(keeps(part.xyz)) for part in own), self._put, self._scratch
        )

    def shelf(self) -> AbstractContextManager[Spill]:
        return open_spill_file(self._scratch)
