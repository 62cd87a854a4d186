"""Rebuild the shipped street model, by fine-tuning `general` on PandaSet and simulated streets."""

import argparse
import logging
import tempfile
from pathlib import Path

import pointwright as pw
from pointwright.learn.model_file import write_model
from pointwright.segment.training.shipped_start import convert_inputs
from pointwright.tasks import read_model_source
from shipped.general.network import CREDIT, RECIPE
from shipped.street.dataset import CLASSES, write_classes, write_street_scans

SEEDS = {"train": range(200), "val": range(900_000, 900_002)}


def write_start(general: str, path: Path) -> None:
    """Write the general model with intensity as its only field, which is all that streets have."""
    base = read_model_source(general, "segment")
    spec = base.spec.model_copy(update={"inputs": base.spec.inputs[:1]})
    weights = convert_inputs(base.weights, base.spec.inputs, spec.inputs)
    write_model(path, weights, spec.model_dump() | {"training": {}})


def train_street(folder: Path, general: str, out: Path, minutes: float) -> None:
    """Train on the scans in the folder's `train`, and validate on those in its `val`."""
    start = folder / "general.safetensors"
    write_start(general, start)
    write_classes(CLASSES, folder / "street.yaml")
    done = pw.train_segment(
        folder / "train",
        out,
        classes=folder / "street.yaml",
        val=folder / "val",
        init=start,
        recipe=RECIPE,
        minutes=minutes,
        units="m",
        up="z",
        cache=folder / "cache",
        credit=CREDIT,
    )
    print(
        f"Wrote {done.model} after {done.steps} steps: validation mIoU {done.validation_miou:.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m shipped.street", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds `pandaset`")
    parser.add_argument("--out", type=Path, default=Path("build/street.safetensors"))
    parser.add_argument("--init", default="general", help="the general model to start from")
    parser.add_argument("--minutes", type=float, default=30)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for part, seeds in SEEDS.items():
            write_street_scans(arguments.data / "pandaset", seeds, part == "val", folder / part)
        train_street(folder, arguments.init, arguments.out, arguments.minutes)


if __name__ == "__main__":
    main()
