"""The files of a simulated face."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import yaml

from pointwright.cloud import PointCloud
from pointwright.errors import UsageError
from pointwright.io import write
from pointwright.io.atomic import replacing
from pointwright.io.formats import check_place
from pointwright.progress import progress
from pointwright.supports.scene.face import Face
from pointwright.supports.scene.line import Posture
from pointwright.supports.scene.surfaces import CLASSES
from pointwright.supports.scene.survey import Sweep

SCAN, FRAME, BAG = "face.laz", "frame.ply", "run.mcap"
SHEET, TRUTH, CLASS_FILE = "support.yaml", "truth.csv", "classes.yaml"

_HEADING = "# The classes of a face simulated by pointwright."
_POSES_A_SWEEP = 5


def refuse_foreign_files(folder: Path) -> None:
    """An earlier simulation may be replaced, but not a mine's own face.laz or support.yaml."""
    paths = [folder / name for name in (SCAN, FRAME, BAG, SHEET, TRUTH, CLASS_FILE)]
    for path in paths:
        check_place(path)
    classes, found = folder / CLASS_FILE, [path for path in paths if path.exists()]
    marked = classes in found and classes.read_bytes().startswith(_HEADING.encode())
    # The classes file may have been copied to a mine's own scans, but these have no truth.
    if found and not (marked and (folder / TRUTH in found or found == [classes])):
        raise UsageError(f"{found[0]} is not from an earlier simulation; choose another --out")


def write_face(folder: Path, face: Face, scan: PointCloud, frame: PointCloud) -> None:
    write_classes(folder)
    rows = [
        ",".join([str(number), *(f"{figure:.4f}" for figure in figures), str(faults)])
        for number, *figures, faults in face.truth
    ]
    _write_lines(folder / TRUTH, [",".join(Posture._fields), *rows])
    sheet = yaml.safe_dump(face.design.sheet(), sort_keys=False, default_flow_style=None)
    _write_lines(folder / SHEET, sheet.splitlines())
    write(scan, folder / SCAN)
    write(frame, folder / FRAME)


def write_classes(folder: Path) -> None:
    lines = [f"{name}: [{label}]" for name, label in CLASSES.items()]
    _write_lines(folder / CLASS_FILE, [_HEADING, *lines])


def write_run(folder: Path, sweeps: Iterable[Sweep], count: int) -> None:
    from pointwright.sensor.bag_writer import write_bag

    def with_few_poses() -> Iterator[Sweep]:
        with progress("Recording", count) as report:
            for done, (cloud, times, poses) in enumerate(sweeps, 1):
                columns = np.linspace(0, len(times) - 1, _POSES_A_SWEEP).astype(int)
                yield Sweep(cloud, times[columns], poses[columns])
                report(done)

    write_bag(folder / BAG, with_few_poses())


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    with replacing(path) as temporary:
        temporary.write_text("".join(f"{line}\n" for line in lines), "utf-8", newline="\n")
