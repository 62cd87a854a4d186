"""Folders of street scans to train on, each with a `classes.yaml` that says what its ids mean."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import yaml

import pointwright as pw
from pointwright.progress import track_progress
from shipped.street.pandaset import iter_views
from shipped.street.scene import Label
from shipped.street.simulation import simulate_street

IdLists = Mapping[str, Sequence[int]]

CLASSES = {
    "vehicle": [10, 11, 13, 15, 16, 18, 20, 252, 256, 257, 258, 259],
    "person": [30, 31, 32, 253, 254, 255],
    "road": [40, 44, 60],
    "sidewalk": [48],
    "building": [50],
    "vegetation": [70, 71],
    "terrain": [72],
    "pole": [80, 81],
    "other": [99, 51, 52],
}
"""The model's classes, with the SemanticKITTI ids that count as each."""

_SIMULATED_IDS = {
    "vehicle": [Label.CAR, Label.TRUCK, Label.BICYCLE],
    "person": [Label.PERSON],
    "road": [Label.ROAD, Label.MARKING],
    "sidewalk": [Label.SIDEWALK, Label.KERB],
    "building": [Label.BUILDING],
    "vegetation": [Label.BUSH, Label.CROWN, Label.TRUNK],
    "terrain": [Label.TERRAIN],
    "pole": [Label.POLE, Label.SIGN],
    "other": [Label.FENCE, Label.CLUTTER, Label.WIRE],
}
# PandaSet's "other static object" (42) holds its poles, and a driveway (12) may be either paving.
_PANDASET_IDS = {
    "vehicle": [13, 14, 15, 16, 17, 18, 19, 20, 22, 23, 26],
    "person": [30, 31],
    "road": [7, 8, 9, 10, 12],
    "sidewalk": [11, 12],
    "building": [41],
    "vegetation": [5],
    "terrain": [6],
    "pole": [36, 34, 38, 42],
    "other": [34, 35, 37, 38, 39, 40, 42],
}


def write_classes(id_lists: IdLists, path: Path) -> None:
    """Write a classes file."""
    plain = {name: list(map(int, ids)) for name, ids in id_lists.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(plain, sort_keys=False), "utf-8")


def write_folder(clouds: Iterable[pw.PointCloud], id_lists: IdLists, folder: Path) -> None:
    """Write the clouds, and a classes file for their ids."""
    write_classes(id_lists, folder / "classes.yaml")
    for number, cloud in enumerate(clouds):
        pw.write(cloud, folder / f"{number}.ply")


def iter_street_scans(seeds: range) -> Iterable[pw.PointCloud]:
    """Yield the scans of one simulated street for each seed."""
    for seed in track_progress("Streets", seeds):
        yield from simulate_street(seed)


def write_street_scans(pandaset: Path, seeds: range, held_out: bool, folder: Path) -> None:
    """Fill a folder with simulated streets, and the training or the held-out part of PandaSet."""
    write_folder(iter_street_scans(seeds), _SIMULATED_IDS, folder / "simulated")
    write_folder(iter_views(pandaset, held_out), _PANDASET_IDS, folder / "pandaset")
