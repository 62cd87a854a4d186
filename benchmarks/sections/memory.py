"""Peak memory and time of the `segment` command on large aerial scans."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.process import segment_command
from benchmarks.table import Row

SIZES = (500_000, 5_000_000)
FIELDS = ("intensity", "return_number", "number_of_returns")


def run(bench: Bench) -> Iterator[Row]:
    paths = bench.files("aerial/test")
    scan, out = bench.scratch / "large.laz", bench.scratch / "large-labelled.laz"
    # Compiling kernels takes time and memory that later runs do not need.
    segment_command(paths[0], "aerial", out)
    for size in SIZES:
        pw.write(mosaic([pw.read(path) for path in paths], size), scan)
        cost = segment_command(scan, "aerial", out)
        scan.unlink()
        yield Row(f"{size:,} points, peak", "MiB", cost.peak_bytes / 2**20)
        yield Row(f"{size:,} points, whole process", "s", cost.seconds)


def mosaic(tiles: Sequence[pw.PointCloud], size: int) -> pw.PointCloud:
    """`size` points from the tiles, repeated side by side in a square."""
    count = math.ceil(size / sum(map(len, tiles))) * len(tiles)
    laid = list(itertools.islice(itertools.cycle(tiles), count))
    step = np.max([np.ptp(tile.xyz, axis=0) for tile in tiles], axis=0)
    corners = [step * (*divmod(n, math.ceil(count**0.5)), 0) for n in range(count)]
    xyz = [tile.xyz - tile.xyz.min(axis=0) + at for tile, at in zip(laid, corners, strict=True)]
    fields = {name: np.concatenate([tile.fields[name] for tile in laid])[:size] for name in FIELDS}
    return pw.PointCloud(np.concatenate(xyz)[:size], fields)
