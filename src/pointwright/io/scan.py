"""A scan as a sequence of parts: one in memory, or many on disk."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud, joined
from pointwright.errors import DataError
from pointwright.io.extremes import extreme_rows
from pointwright.io.shelf import Shelf, Shelved, in_memory, on_disk
from pointwright.progress import tracked


class Part(NamedTuple):
    """Consecutive points of a scan, followed by the whole scan's `extreme_rows`."""

    cloud: PointCloud
    points: int
    """How many of the cloud's rows are the part's own."""


Change = Callable[[PointCloud], PointCloud]
"""Takes each part's cloud in turn, and gives the same points with other fields."""


class Scan:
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

    def changed(self, change: Change) -> "Scan":
        """The scan with each part changed."""
        return Scan(change(self.outline))

    def filtered(self, keeps: Callable[[np.ndarray], np.ndarray]) -> "Scan":
        """Return a scan of the rows for whose coordinates `keeps` is true."""
        return Scan(self.outline.take(keeps(self.outline.xyz)))

    def shelf(self) -> AbstractContextManager[Shelf]:
        """A place for arrays that grow with the scan."""
        return nullcontext(in_memory)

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
    xyz: Shelved
    fields: dict[str, Shelved]
    points: int
    extreme_rows: np.ndarray


class LargeScan(Scan):
    """Parts on disk. Its outline is its extreme rows."""

    def __init__(
        self, parts: Iterable[tuple[_Stored, PointCloud]], put: Shelf, scratch: Path
    ) -> None:
        self._stored, extremes = zip(*parts, strict=True)
        self._put, self._scratch = put, scratch
        together = joined(extremes)
        super().__init__(together.take(extreme_rows(together)))

    @classmethod
    def of(cls, clouds: Iterable[PointCloud], put: Shelf, scratch: Path) -> "LargeScan":
        """Put the clouds away one after another."""

        def store(cloud: PointCloud) -> tuple[_Stored, PointCloud]:
            cloud.fields = {name: np.ascontiguousarray(v) for name, v in cloud.fields.items()}
            rows, fields = extreme_rows(cloud), {name: put(v) for name, v in cloud.fields.items()}
            return _Stored(put(cloud.xyz), fields, len(cloud), rows), cloud.take(rows)

        return cls(map(store, clouds), put, scratch)

    def __len__(self) -> int:
        return sum(stored.points for stored in self._stored)

    def parts(self, title: str) -> Iterator[Part]:
        for stored in tracked(title, self._stored):
            fields = {name: get() for name, get in stored.fields.items()}
            yield Part(
                joined([self.outline.with_arrays(stored.xyz(), fields), self.outline]),
                stored.points,
            )

    def field(self, name: str) -> Iterator[np.ndarray]:
        dtype = self.outline.fields[name].dtype
        return (stored.fields[name]().astype(dtype, copy=False) for stored in self._stored)

    def changed(self, change: Change) -> Scan:
        def store(stored: _Stored, part: Part) -> tuple[_Stored, PointCloud]:
            result = change(part.cloud)
            known = {id(part.cloud.fields[name]): get for name, get in stored.fields.items()}
            new = [name for name, values in result.fields.items() if id(values) not in known]
            own = result.view(slice(part.points))
            fields = {
                name: self._put(own.fields[name]) if name in new else known[id(values)]
                for name, values in result.fields.items()
            }
            rows = np.union1d(stored.extreme_rows, extreme_rows(own, new))
            return stored._replace(fields=fields, extreme_rows=rows), own.take(rows)

        parts = (store(*pair) for pair in zip(self._stored, self.parts("Joining"), strict=True))
        return LargeScan(parts, self._put, self._scratch)

    def filtered(self, keeps: Callable[[np.ndarray], np.ndarray]) -> Scan:
        own = (cloud.view(slice(points)) for cloud, points in self.parts("Choosing"))
        return LargeScan.of((part.take(keeps(part.xyz)) for part in own), self._put, self._scratch)

    def shelf(self) -> AbstractContextManager[Shelf]:
        return on_disk(self._scratch)
