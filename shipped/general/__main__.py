"""Rebuild the shipped general model, from all the open training data and from simulations."""

import argparse
import logging
import tempfile
from pathlib import Path

import pointwright as pw
from pointwright.segment.classes import read_classes
from shipped.general.dataset import CLASSES, write_dataset
from shipped.general.network import CREDIT, RECIPE, make_spec
from shipped.street.dataset import write_classes
from shipped.untrained import write_untrained


def train_general(folder: Path, out: Path, minutes: float) -> None:
    """Train on the scans in the folder's `train`, and validate on those in its `val`."""
    classes, start = folder / "general.yaml", folder / "untrained.safetensors"
    write_classes(CLASSES, classes)
    write_untrained(make_spec(read_classes(classes)), start)
    done = pw.train_segment(
        folder / "train",
        out,
        classes=classes,
        val=folder / "val",
        init=start,
        recipe=RECIPE,
        batch=4,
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
    parser = argparse.ArgumentParser("python -m shipped.general", description=__doc__)
    parser.add_argument("data", type=Path, help="holds `aerial`, `sites`, `pandaset` and `objects`")
    parser.add_argument("--out", type=Path, default=Path("build/general.safetensors"))
    parser.add_argument("--minutes", type=float, default=25)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    with tempfile.TemporaryDirectory() as scratch:
        write_dataset(arguments.data, Path(scratch))
        train_general(Path(scratch), arguments.out, arguments.minutes)


if __name__ == "__main__":
    main()
