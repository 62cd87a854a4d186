"""The whole `segment` command, from LAZ to LAZ, beside PDAL's ground filter and beside laspy."""

import shutil
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.inputs import write_survey
from benchmarks.process import Cost, measure_command, measure_program, measure_python
from benchmarks.table import Row

POINTS, TILES, RUNS = 3_000_000, 200, 3
# For each number of points on a square metre: real sites, and the side of the squares cut of them.
SURVEYS = {
    4: (["nl_delft_centre_1", "nl_rural_41cz2"], 175),
    20: (["fr_forest_0368_6807", "nl_amsterdam_2496", "fr_field_0949_6715"], 48),
}
_COPY = "import laspy, sys; laspy.read(sys.argv[1]).write(sys.argv[2])"


def run(bench: Bench) -> Iterator[Row]:
    if not shutil.which("pdal"):
        raise pw.PointwrightError("PDAL is not on the path: conda install -c conda-forge pdal")
    out = bench.scratch / "out.laz"
    small = bench.data / "sites" / "test" / "fi_espoo.laz"
    label, copy = partial(_segment, small, out), partial(measure_python, "-c", _COPY, small, out)
    label()  # It compiles the kernels.
    yield _compare(f"{pw.info(small).points:,} points, beside laspy", label, copy, runs=3 * RUNS)
    cache = f"NUMBA_CACHE_DIR={bench.scratch / 'kernels'}"
    yield Row("the same, in a first run", "s", _segment(small, out, environment=cache).seconds)

    for density in SURVEYS:
        survey = _write_survey(bench, density)
        label, smrf = partial(_segment, survey, out), partial(_run_smrf, survey, out)
        yield _compare(f"{POINTS:,} points at {density} a square metre", label, smrf)

    tiles = _write_tiles(bench)
    peer = sum(_run_smrf(tile, out).seconds for tile in tiles.iterdir())
    for name, options in ((f"{TILES} tiles", []), ("the same with --jobs 1", ["--jobs", 1])):
        cost = _segment(tiles, bench.scratch / "labelled", *options)
        yield Row(name, "s", cost.seconds, peer, "a PDAL for each tile")


def _compare(name: str, ours: Callable[[], Cost], peer: Callable[[], Cost], runs=RUNS) -> Row:
    """Return the medians of runs that take turns."""
    pairs = [(ours().seconds, peer().seconds) for _ in range(runs)]
    return Row(name, "s", *map(statistics.median, zip(*pairs, strict=True)))


def _segment(scan: Path, out: Path, *options: object, environment: str | None = None) -> Cost:
    arguments = "segment", scan, "--model", "aerial", "--out", out, "--overwrite", *options
    if environment is None:
        return measure_command(*arguments)
    return measure_program("env", environment, sys.executable, "-m", "pointwright", *arguments)


def _run_smrf(scan: Path, out: Path) -> Cost:
    return measure_program("pdal", "translate", scan, out, "smrf")


def _write_survey(bench: Bench, density: int) -> Path:
    """Write squares of real sites, thinned to this density and unclassified, side by side."""
    (names, side), squares = SURVEYS[density], []
    for name in names:
        site = pw.read(bench.data / "sites" / "train" / f"{name}.laz")
        rows = np.flatnonzero((site.xyz[:, :2] - site.xyz[:, :2].min(axis=0) < side).all(axis=1))
        square = site.take(np.sort(np.random.default_rng(0).permutation(rows)[: density * side**2]))
        square.fields["classification"][:] = 1
        squares.append(bench.scratch / f"{name}.laz")
        pw.write(square, squares[-1])
    write_survey(squares, POINTS, bench.scratch / f"survey-{density}.laz")
    return bench.scratch / f"survey-{density}.laz"


def _write_tiles(bench: Bench) -> Path:
    """Write real tiles of LiDAR HD, each moved so far that it has no neighbour."""
    folder, sources = bench.scratch / "tiles", list(map(pw.read, bench.list_scans("aerial/test")))
    folder.mkdir()
    for number in range(TILES):
        tile = sources[number % len(sources)].copy()
        tile.xyz[:, 0] += 1000 * number
        pw.write(tile, folder / f"{number}.laz")
    return folder
