"""Rebuild the shipped supports model, from simulated faces alone."""

import argparse
import logging
import tempfile
from pathlib import Path

import pointwright as pw
from pointwright.progress import show_progress
from pointwright.segment.classes import Classes
from pointwright.segment.networks.swift_settings import SwiftSettings, SwiftStageSettings
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.training.recipes import LONGWALL
from pointwright.supports.simulation.materials import CLASSES
from shipped.supports.scans import write_scans
from shipped.untrained import write_untrained

CREDIT = "Faces simulated by pointwright; no real scan"
# Far from the seeds that tests, benchmarks and users try first.
SEEDS = {"train": range(1_000_000, 1_000_520), "val": range(2_000_000, 2_000_016)}
# Deeper than the default, and smoothed at the finest level too: hoses lie right against legs.
NETWORK = SwiftSettings(
    stages=(
        SwiftStageSettings(width=32, neighbours=12, hidden=(0,), smoothing=(0,)),
        SwiftStageSettings(width=48, neighbours=16, hidden=(96,), smoothing=(64,)),
        SwiftStageSettings(width=80, neighbours=16, hidden=(0, 128), smoothing=(64,)),
        SwiftStageSettings(width=112, neighbours=16, hidden=(0, 192), smoothing=(64,)),
        SwiftStageSettings(width=128, neighbours=16, hidden=(0, 256), smoothing=(64,)),
    )
)
# The model reads no intensity, which differs by sensor.
SPEC = SegmentSpec(
    network=NETWORK,
    classes=Classes(names=tuple(CLASSES), ids=tuple((label,) for label in CLASSES.values())),
    inputs=(),
    voxel=0.07,
    patch=LONGWALL.patch,
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m shipped.supports", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/supports.safetensors"))
    parser.add_argument("--epochs", type=int, nargs=2, default=(9, 14), help="of the two runs")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, seeds in SEEDS.items():
            with show_progress("Simulating", len(seeds)) as report:
                for done, seed in enumerate(seeds, 1):
                    write_scans(folder / name, seed)
                    report(done)
        write_untrained(SPEC, folder / "untrained.safetensors")
        models = folder / "untrained.safetensors", folder / "first.safetensors", arguments.out
        for seed, epochs in enumerate(arguments.epochs):
            trained = pw.train_segment(
                folder / "train",
                models[seed + 1],
                val=folder / "val",
                init=models[seed],
                recipe="longwall",
                epochs=epochs,
                seed=seed,
                cache=folder / "cache",
                credit=CREDIT,
            )
    print(f"Wrote {trained.model}: validation mIoU {trained.validation_miou:.1f}")


if __name__ == "__main__":
    main()
