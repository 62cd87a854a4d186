"""`segment` on surveys larger than memory need be, in shuffled blocks, and how its labels agree."""

import resource
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.inputs import write_survey
from benchmarks.process import segment_command
from benchmarks.table import Row
from pointwright.io import reading

SIZES = (5_000_000, 50_000_000)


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
    pw.segment_files(scan, model, out, overwrite=True)
    with patch.object(reading, "WHOLE_POINTS", len(cloud)):
        whole = model.segment(cloud)
    same = np.mean(pw.read(out).labels == whole.labels)
    out.unlink()
    return Row("Streamed labels that differ from the whole scan's", "%", 100 * (1 - same))
