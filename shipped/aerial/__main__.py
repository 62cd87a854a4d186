"""Rebuild the shipped aerial model from a folder of labelled LiDAR HD tiles."""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np

import pointwright as pw
from pointwright.io import find_scans
from pointwright.progress import show_progress
from shipped.aerial.tiles import (
    flatten_terrain,
    read_table,
    simulate_town_tile,
    split_tile,
    write_table,
)

CREDIT = "LiDAR HD, scanned and labelled by IGN (France), Licence Ouverte 2.0; and simulated towns"
CLASSES = "other: [1]\nground: [2]\nvegetation: [5, 3, 4]\nbuilding: [6]\n"
TOWNS = {"train": 100, "val": 6}
# Crops are drawn by point, so repeats keep real land at about two fifths of them.
REPEATS = {"train": 4, "val": 1}


def write_tiles(real: Path, folder: Path) -> None:
    """Fill `train` and `val`. No real point is in both, not even as part of a town."""
    sides = zip(*(split_tile(read_table(path)) for path in find_scans(real)), strict=True)
    rng = np.random.default_rng(0)
    for name, tables in zip(TOWNS, sides, strict=True):
        for number, table in enumerate(tables * REPEATS[name]):
            write_table(table, folder / name / f"real-{number}.ply")
        lands = [land for land in map(flatten_terrain, tables) if len(land)]
        probabilities = np.array([len(land) for land in lands]) / sum(map(len, lands))
        with show_progress("Simulating", TOWNS[name]) as report:
            for number in range(TOWNS[name]):
                land = lands[rng.choice(len(lands), p=probabilities)]
                write_table(simulate_town_tile(land, rng), folder / name / f"town-{number}.ply")
                report(number + 1)


def main() -> None:
    parser = argparse.ArgumentParser("python -m shipped.aerial", description=__doc__)
    parser.add_argument("tiles", type=Path)
    parser.add_argument("--out", type=Path, default=Path("build/aerial.safetensors"))
    parser.add_argument("--epochs", type=int, default=30)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_tiles(arguments.tiles, folder)
        (folder / "classes.yaml").write_text(CLASSES, "utf-8")
        done = pw.train_segment(
            folder / "train",
            arguments.out,
            classes=folder / "classes.yaml",
            val=folder / "val",
            recipe="aerial",
            voxel=0.4,
            epochs=arguments.epochs,
            cache=folder / "cache",
            credit=CREDIT,
        )
    print(f"Wrote {done.model}: validation mIoU {done.validation_miou:.1f}")


if __name__ == "__main__":
    main()
