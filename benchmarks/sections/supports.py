"""The shipped supports model: its scores, all on simulated faces, and its time for one sweep."""

import statistics
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.table import Row
from benchmarks.timing import time_call, time_median
from pointwright.segment.metrics import Scores

FACES = 30
FIRST_SEED = 3_000_000
"""Training and validation use other seeds."""
KINDS = ("face.laz", "frame.ply")


def run(bench: Bench) -> Iterator[Row]:
    model = pw.load_model("supports")
    made = pw.simulate_face(bench.scratch / "faces", seed=FIRST_SEED, faces=FACES, overwrite=True)
    own, others = [face.folder for face in made], sorted(bench.data.glob("faces/*/"))
    for source, folders in (("own unseen faces", own), ("another simulator", others)):
        for kind in KINDS:
            yield _score(f"{source}, {kind}", model, (folder / kind for folder in folders))

    sweeps = [pw.read(folder / "frame.ply") for folder in own[: bench.scans]]
    times = [time_median(model.segment, sweep, runs=9, warm=2) for sweep in sweeps]
    note = f"median of {len(times)} sweeps; the slowest {1000 * max(times):.0f} ms"
    yield Row("label a 32 x 1,024 sweep", "ms", 1000 * statistics.median(times), note=note)

    took = time_call(lambda: pw.simulate_face(bench.scratch / "long", supports=150, points=20_000))
    yield Row("simulate 150 supports", "s", took, note="3 million points, files included")


def _score(what: str, model: Any, scans: Iterable[Path]) -> Row:
    each = [model.score(pw.read(scan)) for scan in scans]
    pooled = Scores.pool(each)
    classes = ", ".join(f"{n} {iou:.1f}" for n, iou in zip(pooled.names, pooled.iou, strict=True))
    return Row(
        what, "mIoU", pooled.miou, note=f"{classes}; worst scan {min(s.miou for s in each):.1f}"
    )
