"""Each network's score on the street scans after the same training time."""

from collections.abc import Iterator

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.table import Row

VARIANTS = {
    "default": {},  # It starts from a shipped model.
    "swift": {"network": "swift"},
    "randla": {"network": "randla"},
    "randla-sparse": {"network": "randla", "sampling": "sparse"},
    "randla-normals": {"network": "randla", "sampling": "normals"},
    "randla-max": {"network": "randla", "pooling": "max"},
    "randla-three": {"network": "randla", "upsampling": "three"},
    "randla-compact": {"network": "randla-compact"},
    **{name: {"network": name} for name in ("nfe-1", "nfe-2", "nfe-3", "nfe-4", "nfe")},
}


def run(bench: Bench) -> Iterator[Row]:
    for name in bench.variants:
        model = bench.scratch / f"{name}.safetensors"
        trained = bench.train_street(model, minutes=bench.minutes, **VARIANTS[name])
        miou = pw.evaluate_segment(bench.data / "street" / "test", model).scores.miou
        note = (
            f"{bench.minutes:g} min, seed {bench.seed}, {trained.voxels_per_second:,.0f} voxels/s"
        )
        yield Row(name, "mIoU", miou, note=note)
