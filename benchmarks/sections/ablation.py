"""The five steps of `nfe` beside `randla` and `swift`, on simulated sweeps of longwall faces."""

import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.table import Row

NETWORKS = ("nfe-1", "nfe-2", "nfe-3", "nfe-4", "nfe", "randla", "swift")
SCENES = {"train": 200, "test": 100}


def run(bench: Bench) -> Iterator[Row]:
    folder = bench.scratch / "ablation"
    _simulate(folder)
    for network in NETWORKS:
        scores, speeds = [], []
        for seed in range(bench.seed, bench.seed + bench.seeds):
            model = folder / f"{network}-{seed}.safetensors"
            trained = pw.train_segment(
                folder / "train", model, classes=folder / "faces" / "classes.yaml",
                network=network, recipe="supports", epochs=bench.epochs, seed=seed, fields=[],
            )  # fmt: skip
            scores.append(pw.evaluate_segment(folder / "test", model).scores)
            speeds.append(trained.voxels_per_second)
        note = (
            f"seeds {', '.join(f'{score.miou:.1f}' for score in scores)}; "
            f"mAcc {statistics.fmean(score.macc for score in scores):.1f}; "
            f"{trained.steps} steps at {statistics.fmean(speeds):,.0f} voxels/s"
        )
        yield Row(network, "mIoU", statistics.fmean(score.miou for score in scores), note=note)


def _simulate(folder: Path) -> None:
    """One sweep of each of 300 faces, as the published data has. Their full scans go unused."""
    count = sum(SCENES.values())
    faces = iter(pw.simulate_face(folder / "faces", faces=count, supports=8, points=1000))
    for part, scenes in SCENES.items():
        (folder / part).mkdir()
        for _, face in zip(range(scenes), faces, strict=False):
            shutil.move(face.folder / "frame.ply", folder / part / f"{face.seed}.ply")
