"""The parts of a tile that its neighbours need, and a cache that saves decoding it for each.

A tile's margin is its points near other tiles, with their raw input fields. For the terrain input
it also has the lowest point of each square metre, since the terrain reaches much farther.
"""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.errors import FileError
from pointwright.fields import COLOUR_NAMES, RETURN_COUNT_NAMES, RETURN_NUMBER_NAMES
from pointwright.io.atomic import atomic_write
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.options import ReadOptions
from pointwright.segment import terrain
from pointwright.segment.footprint import find_meeting_boxes, grow_box, is_in_boxes
from pointwright.segment.keeping import KeptRows, select_points
from pointwright.segment.label_options import LabelOptions
from pointwright.segment.mosaic import MosaicTile
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.streaming import choose_halo, iter_marked_chunks
from pointwright.segment.tile_survey import TileSurvey

# A rim is stored before the mosaic is known. It is wide enough for a small buffer, and for a
# mosaic that is this many times sparser than the tile.
_RIM_HALOS, _SPARSER_RATIO = 1.5, 2
# The grid is not yet known either, so the lowest points are taken from cells this much smaller.
_FINER_CELLS = 2
_MARKS = "kept_marks"


class MarginChunk(NamedTuple):
    """The margin of one chunk of a tile, in the file's units with z up."""

    records: np.ndarray
    """A structured array of the points' positions, marks and raw fields."""
    lowest: np.ndarray

    def select_points(self, boxes: np.ndarray) -> tuple[PointCloud, np.ndarray]:
        """Return the points in any of the (B, 2, 2) boxes, and their `mark_kept_rows`."""
        records = self.records[is_in_boxes(self.records["xyz"], boxes)]
        fields = {name: records[name] for name in records.dtype.names or ()}
        return PointCloud(fields.pop("xyz"), fields), fields[_MARKS]


@dataclass
class TileReader:
    """Opens tiles and their margins. What it caches saves time, and never changes a result.

    Attributes:
        home: the folder that relative paths start from.
        scratch: the folder for a large tile's working data.
        folder: the folder for margins. A worker that cannot reach it decodes them again.
        in_memory: tiles that have been read already, if this process does all the work.
    """

    spec: SegmentSpec
    reading: ReadOptions
    options: LabelOptions
    home: Path
    scratch: Path
    folder: Path
    in_memory: dict[Path, ChunkedCloud] = field(default_factory=dict)

    def open(self, path: Path) -> AbstractContextManager[ChunkedCloud]:
        """Open a tile of any size."""
        if path in self.in_memory:
            return nullcontext(self.in_memory[path])
        return self.reading.open(self.home / path, self.scratch)

    def store_rim(self, path: Path, scan: ChunkedCloud, survey: TileSurvey) -> int:
        """Store the points near the tile's edges as its margin, and return their size in bytes."""
        core = self._find_core(survey)
        return self._store(path, self._extract(scan, lambda xyz: ~is_in_boxes(xyz, [core])))

    def check_rim(self, tile: MosaicTile) -> None:
        """Remove the tile's stored rim if its neighbours need points that lie farther in."""
        core = self._find_core(tile.survey)
        if (core[0] <= core[1]).all() and len(find_meeting_boxes(tile.wanted, core)):
            self._get_file(tile.path).unlink(missing_ok=True)

    def iter_margin(self, tile: MosaicTile) -> Iterator[MarginChunk]:
        """Yield the tile's points in its `wanted` boxes, and perhaps more, chunk by chunk."""

        def is_wanted(xyz: np.ndarray) -> np.ndarray:
            return is_in_boxes(xyz, tile.wanted)

        file = self._get_file(tile.path)
        can_store = tile.path not in self.in_memory and os.access(self.folder, os.W_OK)
        if can_store and not os.path.exists(file):
            with self.open(tile.path) as scan:
                self._store(tile.path, self._extract(scan, is_wanted))
        if os.access(file, os.R_OK):
            with file.open("rb") as stream:
                while stream.peek(1):
                    yield MarginChunk(np.load(stream), np.load(stream))
        else:
            with self.open(tile.path) as scan:
                yield from self._extract(scan, is_wanted)

    def release(self, path: Path) -> None:
        """Forget a tile that no group needs any more."""
        self.in_memory.pop(path, None)
        self._get_file(path).unlink(missing_ok=True)

    def _find_core(self, survey: TileSurvey) -> np.ndarray:
        """Return the (2, 2) box inside the rim. It is inside out if the whole tile is rim."""
        scale = 1
        if self.spec.has_terrain:
            scale = terrain.choose_scale(
                survey.points // _SPARSER_RATIO, round(survey.covered_cells)
            )
        width = _RIM_HALOS * choose_halo(self.spec, scale) * self.spec.voxel
        return grow_box(survey.footprint.box, -width / survey.metres_per_unit[:2])

    def _get_file(self, path: Path) -> Path:
        return self.folder / hashlib.sha256(ascii(path).encode()).hexdigest()[:32]

    def _store(self, path: Path, chunks: Iterator[MarginChunk]) -> int:
        """Write a margin and return its size in bytes, or 0 if it cannot be written."""
        if os.access(self.folder, os.W_OK):
            with (
                suppress(FileError),
                atomic_write(self._get_file(path)) as temporary,
                temporary.open("wb") as stream,
            ):
                for chunk in chunks:
                    for array in chunk:
                        np.save(stream, array)
                return stream.tell()
        return 0

    def _extract(
        self, scan: ChunkedCloud, is_wanted: Callable[[np.ndarray], np.ndarray]
    ) -> Iterator[MarginChunk]:
        """Yield each chunk's usable points for which `is_wanted`, given positions, is true."""
        seen, selection = select_points(scan, self.spec, self.reading.coordinates)
        has_split = self.options.vegetation_heights is not None
        kept = KeptRows(scan, seen, selection.known_ids, self.options) if has_split else ()
        # A power of two, so that the positions come back exactly.
        metres = selection.coordinates.metres_per_unit(scan.summary)[0]
        stretch = 2.0 ** np.rint(np.log2(metres * _FINER_CELLS))
        for chunk, marks in iter_marked_chunks(seen, kept, "Taking margins"):
            selected, xyz = selection.select(chunk)
            inside = np.flatnonzero(is_wanted(xyz))
            rows = np.arange(len(chunk))[selected][inside]
            columns = {"xyz": xyz.take(inside, axis=0), _MARKS: marks[rows]}
            columns |= {name: raw[rows] for name, raw in self._list_raw_fields(chunk).items()}
            dtype = [(name, values.dtype, values.shape[1:]) for name, values in columns.items()]
            records = np.empty(len(rows), dtype)
            for name, values in columns.items():
                records[name] = values
            lowest = xyz[:0]
            if self.spec.has_terrain:
                with np.errstate(over="ignore"):
                    lowest = terrain.find_lowest_points(xyz * stretch) / stretch
            yield MarginChunk(records, lowest)

    def _list_raw_fields(self, chunk: PointCloud) -> dict[str, np.ndarray]:
        """Return the fields of a chunk that the model reads, under their usual names."""
        names, fields = {item.name for item in self.spec.inputs}, {}
        if "intensity" in names and (intensity := chunk.intensity) is not None:
            fields["intensity"] = intensity
        if "colour" in names and (colour := chunk.colour) is not None:
            fields[COLOUR_NAMES[0]] = colour
        if "returns" in names and (returns := chunk.returns) is not None:
            fields[RETURN_NUMBER_NAMES[0]], fields[RETURN_COUNT_NAMES[0]] = returns
        return fields
