"""`segment` on surveys larger than memory need be, in shuffled blocks, and how its labels agree."""

import resource
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest.mock import patch

import laspy
import numpy as np

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.process import segment_command
from benchmarks.table import Row
from pointwright.io import reading

SIZES = (5_000_000, 50_000_000)
FIELDS = ("intensity", "return_number", "number_of_returns")
BLOCK_POINTS = 50_000


def run(bench: Bench) -> Iterator[Row]:
    tiles = bench.files("aerial/train")
    scan, out = bench.scratch / "survey.laz", bench.scratch / "survey-labelled.laz"
    segment_command(tiles[0], "aerial", out)  # Compiles the kernels.
    for size in SIZES:
        write_survey(tiles, size, scan)
        yield from costs(scan, out, size)
        if size == SIZES[0]:
            yield agreement(scan, out)
        scan.unlink()


def costs(scan: Path, out: Path, size: int) -> Iterator[Row]:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    cost = segment_command(scan, "aerial", out)
    busy = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    yield Row(f"{size:,} points, peak", "MiB", cost.peak_bytes / 2**20)
    yield Row(f"{size:,} points, whole process", "s", cost.seconds, note=f"{busy:.1f} s of CPU")


def agreement(scan: Path, out: Path) -> Row:
    """Against labelling with no blocks at all, which a scan of this size never gets by itself."""
    model, cloud = pw.load_model("aerial"), pw.read(scan)
    pw.segment_files(scan, model, out)
    with patch.object(reading, "WHOLE_POINTS", len(cloud)):
        whole = model.segment(cloud)
    same = np.mean(pw.read(out).labels == whole.labels)
    out.unlink()
    return Row("Streamed labels that differ from the whole scan's", "%", 100 * (1 - same))


def write_survey(paths: Sequence[Path], size: int, out: Path) -> None:
    """`size` points from the tiles, repeated side by side in a square, in shuffled blocks."""
    header = laspy.LasHeader(version="1.4", point_format=6)
    tiles = [_records(pw.read(path), header) for path in paths]
    step = max(tile[axis].max() for tile in tiles for axis in "XY")
    count = -(-size // sum(map(len, tiles))) * len(tiles)
    blocks, left = [], size
    for place in range(count):
        tile = tiles[place % len(tiles)][:left]
        left -= len(tile)
        blocks += [
            (place, tile[at : at + BLOCK_POINTS]) for at in range(0, len(tile), BLOCK_POINTS)
        ]
    with laspy.open(out, "w", header=header) as writer:
        for index in np.random.default_rng(0).permutation(len(blocks)):
            place, records = blocks[index][0], blocks[index][1].copy()
            for axis, steps in zip("XY", divmod(place, int(np.ceil(count**0.5))), strict=True):
                records[axis] += step * steps
            writer.write_points(laspy.PackedPointRecord(records, header.point_format))


def _records(tile: pw.PointCloud, header: laspy.LasHeader) -> np.ndarray:
    points = laspy.PackedPointRecord.zeros(len(tile), header.point_format)
    for name, column, scale in zip("XYZ", tile.xyz.T, header.scales, strict=True):
        points[name] = np.rint((column - column.min()) / scale) + 1
    for name in FIELDS:
        points[name] = tile.fields[name]
    return points.array
