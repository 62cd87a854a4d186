"""Reading each format, against its library called directly for the same arrays."""

from collections.abc import Callable, Iterator
from pathlib import Path

import laspy
import numpy as np
import plyfile
import pypcd4

import pointwright as pw
from benchmarks.bench import Bench
from benchmarks.table import Row
from benchmarks.timing import time_call
from pointwright.extras import is_installed

POINTS = 1_000_000
RUNS = 3


def run(bench: Bench) -> Iterator[Row]:
    tile = pw.read(bench.list_scans("aerial/train")[0])
    rows = np.arange(POINTS) % len(tile)
    xyz = (tile.xyz[rows] - tile.xyz.min(axis=0)).round(2)
    fields = {"intensity": tile.intensity[rows], "label": tile.labels[rows].astype(np.uint8)}
    for path, library, direct in _write_files(pw.PointCloud(xyz, fields), bench.scratch):
        pairs = [(time_call(pw.read, path), time_call(direct, path)) for _ in range(1 + RUNS)]
        ours, theirs = np.min(pairs[1:], axis=0)
        path.unlink()
        yield Row(f"Read {POINTS:,} points, {path.name}", "ms", 1e3 * ours, 1e3 * theirs, library)


def _write_files(cloud: pw.PointCloud, folder: Path) -> Iterator[tuple[Path, str, Callable]]:
    def write(name: str) -> Path:
        pw.write(cloud, folder / name)
        return folder / name

    yield write("a.las"), "laspy", _read_with_laspy
    yield write("a.laz"), "laspy", _read_with_laspy
    yield write("a.ply"), "plyfile", _read_with_plyfile
    source = pypcd4.PointCloud.from_path(write("a.pcd"))
    for encoding in ("binary", "binary_compressed", "ascii"):
        source.save(folder / f"{encoding}.pcd", pypcd4.Encoding(encoding))
        yield folder / f"{encoding}.pcd", "pypcd4", _read_with_pypcd4
    if is_installed("e57"):
        yield write("a.e57"), "pye57", _read_with_pye57
    yield write("a.npy"), "NumPy", lambda path: _stack_xyz(np.load(path))
    yield write("a.npz"), "NumPy", lambda path: dict(np.load(path))
    yield write("a.csv"), "numpy.loadtxt", lambda p: np.loadtxt(p, delimiter=",", skiprows=1)
    yield write("a.xyz"), "numpy.loadtxt", np.loadtxt
    table = np.column_stack([cloud.xyz, *cloud.fields.values()])
    np.savetxt(folder / "padded.txt", table, "%10.3f %10.3f %8.3f %6d %3d", header="x y z i label")
    yield folder / "padded.txt", "numpy.loadtxt", np.loadtxt


def _stack_xyz(table: np.ndarray, names: tuple[str, ...] = ("x", "y", "z")) -> np.ndarray:
    return np.column_stack([table[name] for name in names]).astype(np.float64, copy=False)


def _read_with_laspy(path: Path) -> object:
    las = laspy.read(path)
    return las.xyz, [np.asarray(las[name]) for name in las.point_format.dimension_names]


def _read_with_plyfile(path: Path) -> object:
    return _stack_xyz(plyfile.PlyData.read(path)["vertex"].data)


def _read_with_pypcd4(path: Path) -> object:
    return _stack_xyz(pypcd4.PointCloud.from_path(path).pc_data)


def _read_with_pye57(path: Path) -> object:
    import pye57

    with pye57.E57(str(path)) as file:
        found = file.read_scan(0, intensity=True, ignore_missing_fields=True)
    return _stack_xyz(found, ("cartesianX", "cartesianY", "cartesianZ"))
