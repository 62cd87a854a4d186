"""Scans of every kind, each rescaled so that one voxel size suits them all."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import pointwright as pw
from pointwright.complete.meshes import find_meshes, read_mesh
from pointwright.complete.training.generated import draw_log_uniform
from pointwright.geometry.scan_shape import ScanShape
from pointwright.progress import track_progress
from pointwright.segment.scan_check import choose_check_rows
from pointwright.supports.simulation.materials import CLASSES as FACE_CLASSES
from shipped.aerial import tiles
from shipped.aerial.flight import COLUMNS
from shipped.aerial.simulation import simulate_site
from shipped.general.indoors import simulate_room, simulate_table_top
from shipped.general.network import VOXEL_M
from shipped.street.dataset import IdLists, iter_street_scans, write_folder
from shipped.street.pandaset import iter_views
from shipped.street.scene import Label
from shipped.supports.scans import write_scans


class SceneCounts(NamedTuple):
    """How many scenes of each kind are simulated, and the seed of the first."""

    first_seed: int
    streets: int
    sites: int
    faces: int
    rooms: int
    tables: int


SCENES = {
    "train": SceneCounts(0, streets=70, sites=50, faces=30, rooms=50, tables=70),
    "val": SceneCounts(900_000, streets=2, sites=3, faces=2, rooms=3, tables=4),
}
# Each scan gets a voxel of this many times the spacing of its points.
_SPACINGS_PER_VOXEL = 0.9, 2.8
_FIRST_FACE_SEED = 3_000_000  # Far from the seeds that tests and benchmarks use.

_SCENE_IDS = {label.name.lower(): [label] for label in Label if label != Label.SCANNED_OBJECT}
for _name in ("carton", "vessel", "object"):
    _SCENE_IDS[_name].append(Label.SCANNED_OBJECT)
_FACE_IDS = {"mine" if name == "other" else name: [label] for name, label in FACE_CLASSES.items()}
_PANDASET_IDS = {
    "car": [13, 14, 20, 22],
    "truck": [15, 16, 17, 19, 20, 22, 23],
    "bicycle": [18, 26],
    "person": [30, 31],
    "road": [7, 12],
    "marking": [8, 9, 10],
    "sidewalk": [11, 12],
    "kerb": [11],
    "building": [41],
    "bush": [5],
    "crown": [5],
    "trunk": [5],
    "terrain": [6],
    "sign": [36, 38, 42],
    "pole": [34, 36, 38, 42],
    "fence": [35, 39, 42],
    "wire": [42],
    "clutter": [37, 39, 40, 42],
}
_OTHER_IDS = tiles.TABLE_CLASSES["other"]
_UNKNOWN_PLANT_IDS = [
    label for label in tiles.TABLE_CLASSES["vegetation"] if label not in (3, 4, 5)
]
_AIRBORNE_IDS = {
    **{
        name: tiles.TABLE_CLASSES[name]
        for name in ("ground", "building", "water", "bridge", "wire")
    },
    **dict.fromkeys(("car", "fence", "pole", "clutter"), _OTHER_IDS),
    "undergrowth": [3, *_UNKNOWN_PLANT_IDS],
    "bush": [4, *_UNKNOWN_PLANT_IDS],
    "crown": [5, *_UNKNOWN_PLANT_IDS],
    "noise": [tiles.LOW_NOISE, tiles.HIGH_NOISE, tiles.ARTEFACT],
}
_NAMES = dict.fromkeys([*_SCENE_IDS, *_AIRBORNE_IDS, *_FACE_IDS])
CLASSES = {name: [number] for number, name in enumerate(_NAMES, 100)}
"""The model's classes. They are there to shape its features, so their ids mean nothing."""


def rescale_cloud(cloud: pw.PointCloud, rng: np.random.Generator) -> pw.PointCloud:
    """Return the cloud at a random scale at which the model's voxel is a few spacings wide."""
    spacing = ScanShape(cloud.xyz[choose_check_rows(len(cloud))], len(cloud)).spacing
    scale = VOXEL_M / (spacing * draw_log_uniform(*_SPACINGS_PER_VOXEL, rng))
    xyz = scale * (cloud.xyz - cloud.xyz[0])
    return pw.PointCloud(xyz.astype(np.float32), dict(cloud.fields))


def write_dataset(data: Path, folder: Path) -> None:
    """Fill the folders `train` and `val`. No real point has a label in both."""
    meshes = [read_mesh(path) for path in find_meshes(data / "objects" / "train")]
    for (part, counts), real in zip(SCENES.items(), tiles.read_real_tables(data), strict=True):
        rng, first = np.random.default_rng(counts.first_seed), counts.first_seed
        sites = map(simulate_site, track_progress("Sites", range(first, first + counts.sites)))
        kinds: dict[str, tuple[Iterable[pw.PointCloud], IdLists]] = {
            "streets": (iter_street_scans(range(first, first + counts.streets)), _SCENE_IDS),
            "pandaset": (iter_views(data / "pandaset", held_out=part == "val"), _PANDASET_IDS),
            "airborne": (map(_table_to_cloud, real.values()), _AIRBORNE_IDS),
            "sites": (map(_table_to_cloud, sites), _AIRBORNE_IDS),
            "faces": (_iter_face_scans(_FIRST_FACE_SEED + first, counts.faces), _FACE_IDS),
            "rooms": (map(simulate_room, rng.spawn(counts.rooms)), _SCENE_IDS),
            "tables": (
                [simulate_table_top(meshes, one) for one in rng.spawn(counts.tables)],
                _SCENE_IDS,
            ),
        }
        for kind, (clouds, id_lists) in kinds.items():
            rescaled = (rescale_cloud(cloud, rng) for cloud in clouds)
            write_folder(rescaled, id_lists, folder / part / kind)


def _table_to_cloud(table: np.ndarray) -> pw.PointCloud:
    fields = dict(zip(COLUMNS[3:], table[:, 3:].T.astype(np.float32), strict=True))
    return pw.PointCloud(table[:, :3], fields)


def _iter_face_scans(first_seed: int, count: int) -> Iterator[pw.PointCloud]:
    for seed in track_progress("Faces", range(first_seed, first_seed + count)):
        with tempfile.TemporaryDirectory() as scratch:
            write_scans(Path(scratch), seed)
            yield from map(pw.read, sorted(Path(scratch).iterdir()))
