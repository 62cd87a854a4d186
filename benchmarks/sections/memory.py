"""Peak memory and time of the `segment` command on aerial scans that it holds in memory."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.process import segment_command
from benchmarks.sections.size import costs, write_survey
from benchmarks.table import Row
from pointwright.io.reading import WHOLE_POINTS

SIZES = (500_000, WHOLE_POINTS)


def run(bench: Bench) -> Iterator[Row]:
    tiles = bench.files("aerial/train")
    scan, out = bench.scratch / "large.laz", bench.scratch / "large-labelled.laz"
    # Compiling kernels takes time and memory that later runs do not need.
    segment_command(tiles[0], "aerial", out)
    for size in SIZES:
        write_survey(tiles, size, scan)
        yield from costs(scan, out, size)
        scan.unlink()
