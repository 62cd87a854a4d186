"""The time and memory of `segment` on large surveys, and how far its labels depend on blocks."""

import resource
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.inputs import write_survey
from benchmarks.process import measure_segment_command
from benchmarks.table import Row
from pointwright.io import reading

SIZES = (5_000_000, 50_000_000)


def run(bench: Bench) -> Iterator[Row]:
    tiles = bench.list_scans("aerial/train")
    scan, out = bench.scratch / "survey.laz", bench.scratch / "survey-labelled.laz"
    measure_segment_command(tiles[0], "aerial", out)  # Compiles the kernels.
    for size in SIZES:
        write_survey(tiles, size, scan)
        yield from measure_costs(scan, out, size)
        if size == SIZES[0]:
            yield compare_with_whole_scan(scan, out)
        scan.unlink()


def measure_costs(scan: Path, out: Path, size: int) -> Iterator[Row]:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    cost = measure_segment_command(scan, "aerial", out)
    busy = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    yield Row(f"{size:,} points, peak", "MiB", cost.peak_bytes / 2**20)
    yield Row(f"{size:,} points, whole process", "s", cost.seconds, note=f"{busy:.1f} s of CPU")


def compare_with_whole_scan(scan: Path, out: Path) -> Row:
    """Return the share of labels that differ from those of the scan labelled in one block."""
    model, cloud = pw.load_model("aerial"), pw.read(scan)
    pw.segment_files(scan, model, out, overwrite=True)
    with patch.object(reading, "WHOLE_POINTS", len(cloud)):
        whole = model.segment(cloud)
    same = np.mean(pw.read(out).labels == whole.labels)
    out.unlink()
    return Row("Streamed labels that differ from the whole scan's", "%", 100 * (1 - same))
