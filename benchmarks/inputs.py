"""The inputs that work.toml names, sweep from training data at any multiple of a small size."""

import shutil
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import laspy
import numpy as np

import pointwright as pw
from benchmarks.bench import Bench
from tests.sensor.bags import Bag, ouster_layout
from tests.sensor.world import turn

FIELDS = ("intensity", "return_number", "number_of_returns", "classification")
BLOCK_POINTS = 50_000


class Input(NamedTuple):
    count: int
    """0 for one that has a single size."""
    unit: str
    suffix: str = ""
    make: Callable[[Bench, int, Path], object] | None = None
    """Writes that many to a path. Without it, the input is the count itself."""


def write_survey(paths: Sequence[Path], size: int, out: Path) -> None:
    """Write `size` points of the tiles, repeated side by side in a square, in shuffled blocks."""
    header = laspy.LasHeader(version="1.4", point_format=6)
    tiles = [_to_las_records(pw.read(path), header) for path in paths]
    step = max(tile[axis].max() for tile in tiles for axis in "XY")
    count = -(-size // sum(map(len, tiles))) * len(tiles)
    blocks, left = [], size
    for place in range(count):
        tile = tiles[place % len(tiles)][:left]
        left -= len(tile)
        blocks += [
            (place, tile[at : at + BLOCK_POINTS]) for at in range(0, len(tile), BLOCK_POINTS)
        ]
    with laspy.open(out, "w", header=header) as writer:
        for index in np.random.default_rng(0).permutation(len(blocks)):
            place, records = blocks[index][0], blocks[index][1].copy()
            for axis, steps in zip("XY", divmod(place, int(np.ceil(count**0.5))), strict=True):
                records[axis] += step * steps
            writer.write_points(laspy.PackedPointRecord(records, header.point_format))


def _to_las_records(tile: pw.PointCloud, header: laspy.LasHeader) -> np.ndarray:
    points = laspy.PackedPointRecord.zeros(len(tile), header.point_format)
    for name, column, scale in zip("XYZ", tile.xyz.T, header.scales, strict=True):
        points[name] = np.rint((column - column.min()) / scale) + 1
    for name in FIELDS:
        points[name] = tile.fields[name]
    return points.array


def _write_tile(bench: Bench, count: int, path: Path) -> None:
    """Write one piece of ground, repeated, so that every size is as dense as every other."""
    piece = path.with_name("piece.laz")
    cloud = pw.read(bench.list_scans("aerial/train")[0])
    pw.write(cloud.take(np.sort(cloud.xyz[:, 0].argsort()[: INPUTS["tile"].count])), piece)
    write_survey([piece], count, path)


def _write_mosaic(bench: Bench, count: int, path: Path) -> None:
    """Write a real tile again and again, in two rows that abut."""
    source = pw.read(bench.list_scans("aerial/test")[1])
    for number in range(count):
        tile = source.copy()
        tile.xyz[:, :2] += np.ptp(source.xyz[:, :2], axis=0).round() * divmod(number, 2)
        pw.write(tile, path / f"{number}.laz")


def _write_face_survey(bench: Bench, count: int, path: Path) -> None:
    face = Path(str(make_input(bench, "face", count // INPUTS["face"].count)))
    pw.measure(face / "face.laz", face / "support.yaml", path)


def _make_copy_writer(folder: str, sources: int) -> Callable[[Bench, int, Path], None]:
    """Return a function that fills a folder with copies of the first `sources` files."""

    def make(bench: Bench, count: int, path: Path) -> None:
        path.mkdir()
        for number, source in enumerate(islice(cycle(bench.list_scans(folder)[:sources]), count)):
            shutil.copyfile(source, path / f"{number}{source.suffix}")

    return make


def _write_view(bench: Bench, count: int, path: Path) -> None:
    xyz = np.resize(pw.read(bench.list_scans("objects/pairs/partial")[0]).xyz, (count, 3))
    np.save(path, xyz + np.random.default_rng(0).normal(0, 5e-4, xyz.shape))


def _write_scene(bench: Bench, count: int, path: Path) -> None:
    """Write boxes of a metre on level ground, in rows."""
    rng, side = np.random.default_rng(0), int(np.ceil(count**0.5))
    places = 4.0 * np.column_stack([*np.divmod(np.arange(count), side), np.zeros(count)])
    ground = rng.uniform((-2, -2, 0), (2, 2, 0), (count, 4000, 3))
    boxes = rng.uniform((-0.5, -0.5, 0), (0.5, 0.5, 1), (count, 2000, 3))
    boxes[:, ::2, 0], boxes[:, 1::2, 2] = -0.5, 1
    xyz = np.concatenate([ground, boxes], axis=1) + places[:, None] + (4, 0, -2)
    np.save(path, rng.normal(xyz, 0.005).reshape(-1, 3))


def _write_face(bench: Bench, count: int, path: Path) -> None:
    fixed = {"legs": 2, "size": "20/40", "mount": "tilted", "faults": (), "points": 10_000}
    pw.simulate_face(path, seed=bench.seed, supports=count, **fixed)


def _write_bag(_bench: Bench, count: int, path: Path) -> None:
    bag = Bag().moving(0, count / 10, step=0.01)
    for sweep in (turn(number, 32, 1024) for number in range(count)):
        bag.cloud(sweep.start, ouster_layout(sweep.xyz, sweep.offsets), height=32)
    bag.write(path)


INPUTS = {
    "tile": Input(200_000, "points", ".laz", _write_tile),
    "tiles": Input(2, "tiles", "", _make_copy_writer("aerial/test", 2)),
    "mosaic": Input(2, "tiles", "", _write_mosaic),
    "images": Input(1, "depth images", "", _make_copy_writer("tables", 4)),
    "view": Input(2048, "points", ".npy", _write_view),
    "views": Input(4, "objects", "", _make_copy_writer("objects/pairs/partial", 4)),
    "scene": Input(4, "objects", ".npy", _write_scene),
    "meshes": Input(2, "meshes", "", _make_copy_writer("objects/train", 2)),
    "face": Input(5, "supports", "", _write_face),
    "survey": Input(5, "supports", "", _write_face_survey),
    "bag": Input(5, "sweeps", ".mcap", _write_bag),
    "aerial_onnx": Input(0, "", ".onnx", lambda _bench, _count, path: pw.export("aerial", path)),
    "objects_onnx": Input(0, "", ".onnx", lambda _bench, _count, path: pw.export("objects", path)),
    "supports": Input(5, "supports"),
    "sweeps": Input(5, "sweeps"),
}


def make_input(bench: Bench, name: str, times: int) -> str | int:
    """Return the input's path or count at `times` its usual size, and write it if need be."""
    wanted = INPUTS[name]
    if wanted.make is None:
        return times * wanted.count
    path = bench.scratch / f"{name}-{times * wanted.count}{wanted.suffix}"
    if not path.exists():
        wanted.make(bench, times * wanted.count, path)
    return str(path)
