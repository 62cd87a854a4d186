"""Rebuild the shipped aerial model from the labelled scans in `aerial/train` and `sites/train`."""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import yaml

import pointwright as pw
from pointwright.learn.model_file import read_model, write_model
from pointwright.segment.classes import Classes
from pointwright.segment.inputs import DEFAULT_SCALING, InputField
from pointwright.segment.networks.swift_settings import SwiftSettings, SwiftStageSettings
from pointwright.segment.spec import SegmentSpec
from pointwright.segment.training.recipes import RECIPES
from shipped.aerial.dataset import write_dataset
from shipped.aerial.tiles import MODEL_CLASSES
from shipped.untrained import write_untrained

CREDIT = (
    "LiDAR HD, scanned and labelled by IGN (France), Licence Ouverte 2.0; AHN, scanned and "
    "labelled for the Dutch state, CC0; and simulated sites"
)
# The finest level is wider than usual, and smoothed: in a sparse scan it decides each point.
NETWORK = SwiftSettings(
    stages=(
        SwiftStageSettings(width=48, neighbours=12, hidden=(0,), smoothing=(0,)),
        SwiftStageSettings(width=64, neighbours=16, hidden=(96,), smoothing=(0,)),
        SwiftStageSettings(width=80, neighbours=16, hidden=(0, 128), smoothing=(64,)),
        SwiftStageSettings(width=96, neighbours=16, hidden=(0, 192), smoothing=(64,)),
        SwiftStageSettings(width=128, neighbours=16, hidden=(256,)),
    ),
    summed=48,
    head=48,
)
SCALING = DEFAULT_SCALING | {
    "intensity": DEFAULT_SCALING["intensity"].model_copy(update={"ignores_flags": True})
}
SPEC = SegmentSpec(
    network=NETWORK,
    classes=Classes(names=tuple(MODEL_CLASSES), ids=tuple(map(tuple, MODEL_CLASSES.values()))),
    inputs=tuple(
        InputField(name=name, optional=name != "terrain", scaling=SCALING[name])
        for name in ("intensity", "returns", "terrain")
    ),
    voxel=0.4,
    patch=RECIPES["aerial"].patch,
    supplier_classes=("low_noise", "water", "wire", "bridge", "high_noise"),
)
# The network finds too little of these classes. The factors gave the best IoU on validation sites.
CLASS_ODDS = {"other": 4.0, "ground": 1.4, "wire": 2.0}


def adjust_class_odds(path: Path) -> None:
    """Multiply the odds of some classes in a model file by `CLASS_ODDS`."""
    weights, metadata = read_model(path)
    odds = np.array([CLASS_ODDS.get(name, 1) for name in MODEL_CLASSES], np.float32)
    weights["classifier.bias"] = weights["classifier.bias"] + np.log(odds)
    write_model(path, weights, metadata)


def main() -> None:
    parser = argparse.ArgumentParser("python -m shipped.aerial", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("build/aerial.safetensors"))
    parser.add_argument("--minutes", type=float, default=75)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_dataset(arguments.data, folder)
        write_untrained(SPEC, folder / "untrained.safetensors")
        (folder / "model.yaml").write_text(yaml.safe_dump(MODEL_CLASSES, sort_keys=False), "utf-8")
        done = pw.train_segment(
            folder / "train",
            arguments.out,
            classes=folder / "model.yaml",
            val=folder / "val",
            recipe="aerial",
            init=folder / "untrained.safetensors",
            units="m",
            up="z",
            minutes=arguments.minutes,
            cache=folder / "cache",
            credit=CREDIT,
        )
    adjust_class_odds(done.model)
    print(f"Wrote {done.model}: validation mIoU {done.validation_miou:.1f}")


if __name__ == "__main__":
    main()
