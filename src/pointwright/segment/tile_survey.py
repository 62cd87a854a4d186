"""Finding the scans that may be tiles of one survey, and measuring each of them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.options import ReadOptions
from pointwright.io.preview import preview_scan
from pointwright.io.units import NO_CRS
from pointwright.progress import track_progress
from pointwright.segment import terrain
from pointwright.segment.footprint import (
    PointSample,
    TileFootprint,
    choose_sample_rows,
    find_meeting_boxes,
    grow_box,
    hash_positions,
    make_footprint,
    merge_samples,
    summarise_values,
)
from pointwright.segment.inputs import FieldName, PointSelection, read_raw_values
from pointwright.segment.labelling import survey_scan
from pointwright.segment.scan_check import ScanCheck
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.tiling import TILE_VOXELS

_TILE_QUANTILES = 512
_MOSAIC_QUANTILES = 4096
# Merged values are rounded to about this share of their range. One more tile in a large survey
# then seldom changes the scale, and with it every finished result.
_ROUNDING_SHARE = 1 / 256


class TileSurvey(NamedTuple):
    """What one pass over a tile's usable points found. It takes about 20 kB."""

    points: int
    bounds: np.ndarray
    metres_per_unit: np.ndarray
    check: ScanCheck
    footprint: TileFootprint
    covered_cells: float
    """The area that it covers, in the cells of `terrain.find_covered_cells`."""
    quantiles: dict[FieldName, np.ndarray]
    """For each input field: its least value, evenly spaced quantiles, and its greatest value."""
    recorded: frozenset[FieldName]
    """The input fields that the sensor filled in."""


def find_candidates(paths: Sequence[Path], reading: ReadOptions, home: Path) -> list[list[Path]]:
    """Return the sets of scans that share a CRS and whose headers do not rule out a neighbour."""
    if len(paths) < 2 or reading.crs == NO_CRS:
        return []
    boxes_by_crs: dict[str, dict[Path, np.ndarray]] = {}
    first_spelling: dict[str, str] = {}
    for path in track_progress("Reading headers", paths):
        preview = preview_scan(home / path, reading)
        if crs := reading.crs or preview.crs:
            if crs not in first_spelling:
                first_spelling[crs] = _find_equal_crs(crs, list(boxes_by_crs))
            box = np.array([[-np.inf] * 2, [np.inf] * 2])
            if preview.bounds is not None and reading.coordinates.is_z_up:
                # Headers may be out of date, so they get much room.
                box = grow_box(preview.bounds[:, :2], np.ptp(preview.bounds[:, :2], axis=0).max())
            boxes_by_crs.setdefault(first_spelling[crs], {})[path] = box
    candidates = []
    for box_of in boxes_by_crs.values():
        boxes = np.array(list(box_of.values()))
        candidates.append(
            [p for p, box in box_of.items() if len(find_meeting_boxes(boxes, box)) > 1]
        )
    return [found for found in candidates if found]


def survey_tile(
    scan: ChunkedCloud, selection: PointSelection, spec: SegmentSpec
) -> TileSurvey | None:
    """Return the survey of a tile, or None if it has no usable point or lacks a needed field.

    Raises:
        DataError: if the check of its units or its up axis refuses it.
    """
    metres_per_unit = selection.coordinates.metres_per_unit(scan.summary)
    stats, check = survey_scan(scan, selection, spec, TILE_VOXELS)
    quantiles = {name: _take_quantiles(values) for name, values in stats.references.items()}
    varying = {name for name, values in quantiles.items() if values[0] < values[-1]}
    needed = {item.name for item in spec.read_inputs if not item.optional}
    if not len(stats.check_sample) or not needed <= varying:
        return None
    samples, cells = [], np.empty(0, np.int64)
    for chunk in scan.iter_chunks("Surveying"):
        rows, xyz = selection.select(chunk)
        if len(xyz):
            samples.append(_sample_points(chunk, rows, xyz, list(quantiles)))
        if len(xyz) and spec.has_terrain:
            metres = terrain.to_local_metres(xyz, stats.bounds[0], metres_per_unit)
            lowest = terrain.find_lowest_points(metres)
            cells = np.union1d(cells, terrain.find_covered_cells(lowest))
    footprint = make_footprint(stats.bounds, stats.check_sample, merge_samples(samples))
    # A tile of open ground has only single returns, but its sensor did count them.
    returns = scan.summary.returns
    has_returns = "returns" in quantiles and returns is not None and returns[1].any()
    return TileSurvey(
        points=stats.points,
        bounds=stats.bounds,
        metres_per_unit=metres_per_unit,
        check=check,
        footprint=footprint,
        covered_cells=len(cells) / measure_cell_excess(footprint.box, metres_per_unit),
        quantiles=quantiles,
        recorded=frozenset(varying | {"returns"} if has_returns else varying),
    )


def measure_cell_excess(box: np.ndarray, metres_per_unit: np.ndarray) -> float:
    """Return the area of the whole cells that cover a (2, 2) box, over the area of the box."""
    sides = np.maximum((box[1] - box[0]) * metres_per_unit[:2] / terrain.COVER_CELL_M, 1e-3)
    return float(np.prod(np.ceil(sides) / sides))


def merge_references(tiles: Sequence[TileSurvey]) -> dict[FieldName, np.ndarray]:
    """Return for each field the `reference` of `inputs.scale_field` for all the tiles' points."""
    weights = np.repeat([tile.points for tile in tiles], _TILE_QUANTILES)
    references = {}
    for name in tiles[0].quantiles:
        table = np.array([tile.quantiles[name] for tile in tiles])
        values, extremes = table[:, 1:-1].ravel(), (table[:, 0].min(), table[:, -1].max())
        order = np.argsort(values)
        ranks = _spread_shares(_MOSAIC_QUANTILES) * weights.sum()
        merged = values[order[np.searchsorted(np.cumsum(weights[order]), ranks)]]
        if spread := float(np.ptp(np.quantile(merged, (0.01, 0.9)))):
            step = 2.0 ** np.floor(np.log2(spread * _ROUNDING_SHARE))
            merged = (np.rint(merged / step) * step).clip(*extremes)
        references[name] = np.concatenate([merged, extremes]).astype(np.float32)
    return references


def _find_equal_crs(text: str, known: Sequence[str]) -> str:
    """Return the first of `known` that describes the same CRS as `text`, or else `text`."""
    from pointwright.io.crs import parse_crs  # pyproj is slow to load.

    crs = parse_crs(text)
    for other in known if crs is not None else ():
        if (parsed := parse_crs(other)) is not None and parsed.equals(crs, ignore_axis_order=True):
            return other
    return text


def _spread_shares(count: int) -> np.ndarray:
    """Return the middles of `count` equal parts of the range from 0 to 1."""
    return (np.arange(count) + 0.5) / count


def _take_quantiles(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)
    rows = (_spread_shares(_TILE_QUANTILES) * len(ordered)).astype(np.intp)
    return ordered[[0, *rows, -1]]


def _sample_points(
    chunk: PointCloud, rows: np.ndarray | slice, xyz: np.ndarray, names: Sequence[FieldName]
) -> PointSample:
    """Return the footprint's sample of a chunk's selected rows, which are at `xyz`."""
    hashes = hash_positions(xyz)
    chosen = choose_sample_rows(hashes)
    sample = chunk.take(np.arange(len(chunk))[rows][chosen])
    # Returns have no scale, so they cannot show that two sensors differ.
    columns: Mapping[str, np.ndarray | None] = {
        name: None if name == "returns" else read_raw_values(sample, name, slice(None))
        for name in names
    }
    return PointSample(hashes[chosen], xyz[chosen, :2], summarise_values(columns, len(chosen)))
