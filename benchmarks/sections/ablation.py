"""The five steps of `nfe` beside the other networks, on simulated sweeps of longwall faces."""

import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import fmean

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.sections.accuracy import VARIANTS
from benchmarks.table import Row

SCENES = {"train": 200, "test": 100}


def run(bench: Bench) -> Iterator[Row]:
    folder = bench.scratch / "ablation"
    simulate_sweeps(folder)
    runs = defaultdict(list)
    for seed, network in product(range(bench.seed, bench.seed + bench.seeds), bench.variants):
        model = folder / f"{network}-{seed}.safetensors"
        trained = pw.train_segment(
            folder / "train",
            model,
            classes=folder / "faces" / "classes.yaml",
            recipe="supports",
            epochs=bench.epochs,
            voxel=bench.voxel,
            seed=seed,
            fields=[],
            **VARIANTS[network],
        )
        scores = pw.evaluate_segment(folder / "test", model).scores
        runs[network].append(scores)
        # The whole takes hours, so each run is printed as it ends.
        figures = f"mIoU {scores.miou:.1f}, mAcc {scores.macc:.1f}, {trained.steps} steps"
        print(f"{network}, seed {seed}: {figures}", file=sys.stderr)
    for network, found in runs.items():
        each = ", ".join(f"{scores.miou:.1f}" for scores in found)
        note = f"by seed {each}; mAcc {fmean(scores.macc for scores in found):.1f}"
        yield Row(network, "mIoU", fmean(scores.miou for scores in found), note=note)


def simulate_sweeps(folder: Path) -> None:
    """Write one sweep of each of 300 faces, like the published data. Full scans are not used."""
    count = sum(SCENES.values())
    faces = iter(pw.simulate_face(folder / "faces", faces=count, supports=8, points=1000))
    for part, scenes in SCENES.items():
        (folder / part).mkdir()
        for _, face in zip(range(scenes), faces, strict=False):
            shutil.move(face.folder / "frame.ply", folder / part / f"{face.seed}.ply")
