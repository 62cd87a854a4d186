"""Time and peak memory of `measure`, labelling included, on a long simulated face."""

from collections.abc import Iterator

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.process import measure_command
from benchmarks.table import Row

SIZES = (10, 150)
FACE = {"legs": 2, "size": "20/40", "mount": "tilted", "faults": (), "points": 20_000}


def run(bench: Bench) -> Iterator[Row]:
    for supports in SIZES:
        folder = bench.scratch / f"face-{supports}"
        [face] = pw.simulate_face(
            folder, seed=bench.seed, supports=supports, overwrite=True, **FACE
        )
        scan, sheet = folder / "face.laz", folder / "support.yaml"
        if supports == SIZES[0]:
            pw.measure(scan, sheet)  # Compiling kernels takes time that later runs do not need.
        cost = measure_command(
            "measure", scan, "--support", sheet, "--out", folder / "survey", "--overwrite"
        )
        note = f"{face.points:,} points"
        yield Row(f"{supports} supports, whole process", "s", cost.seconds, note=note)
        yield Row(f"{supports} supports, peak", "MiB", cost.peak_bytes / 2**20)
