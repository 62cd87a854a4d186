"""What each part of `anchor` gives, and `pcn`, after the same training time, on held-out meshes."""

from collections.abc import Iterator

import numpy as np

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.table import Row
from pointwright.complete.augment import thin
from pointwright.complete.evaluation.cases import simulate_cases
from pointwright.complete.metrics import ShapeScores
from shipped.objects.meshes import write_meshes

VARIANTS = {
    "anchor": {},
    "anchor-max": {"pooling": "max"},
    "anchor-no-box": {"without": ["box"]},
    "anchor-no-refinement": {"without": ["refinement"]},
    "anchor-no-inputs": {"without": ["intensity", "frames"]},
    "pcn": {"network": "pcn"},
}


def run(bench: Bench) -> Iterator[Row]:
    folder = bench.scratch / "meshes"
    write_meshes([bench.data / "objects" / name for name in ("train", "more")], folder, hundreds=2)
    held = sorted((folder / "val").iterdir())
    cases = [case for path in held for case in simulate_cases(path, path.name, 1.0)]
    for name, options in VARIANTS.items():
        path = bench.scratch / f"{name}.safetensors"
        trained = pw.train_complete(
            folder / "train",
            path,
            val=folder / "val",
            minutes=bench.minutes,
            seed=bench.seed,
            **options,
        )
        model = pw.load_model(path)
        dense, sparse = (_score_cases(model, cases, most) for most in (4096, 200))
        note = (
            f"F {dense.f_score:.3f}; CD-L1 {sparse.cd_l1:.1f} at 200 points; {trained.steps} steps"
        )
        yield Row(name, "CD-L1", dense.cd_l1, note=note)


def _score_cases(model, cases, most: int) -> ShapeScores:
    rng, scores = np.random.default_rng(0), []
    for case in cases:
        cloud = pw.PointCloud(thin(case.partial, most, rng).xyz)
        scores.append(
            ShapeScores.compare(model.complete(cloud, sensor=case.partial.sensor).xyz, case.truth)
        )
    return ShapeScores.mean(scores)
