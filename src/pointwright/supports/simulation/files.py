"""Writing the files of a simulated face."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import yaml

from pointwright.cloud import PointCloud
from pointwright.errors import UsageError
from pointwright.io import write
from pointwright.io.atomic import atomic_write
from pointwright.io.formats import check_output_path
from pointwright.progress import show_progress
from pointwright.supports.simulation.face import FaceScene
from pointwright.supports.simulation.layout import TruePosture
from pointwright.supports.simulation.materials import CLASSES
from pointwright.supports.simulation.scanner import SimulatedSweep

SCAN = "face.laz"
FRAME = "frame.ply"
BAG = "run.mcap"
SHEET = "support.yaml"
TRUTH = "truth.csv"
CLASS_FILE = "classes.yaml"

_HEADING = "# The classes of a face simulated by pointwright."
_POSES_PER_SWEEP = 5


def refuse_foreign_files(folder: Path) -> None:
    """Raise a `UsageError` if writing here would replace files that no simulation wrote."""
    paths = [folder / name for name in (SCAN, FRAME, BAG, SHEET, TRUTH, CLASS_FILE)]
    for path in paths:
        check_output_path(path)
    classes = folder / CLASS_FILE
    found = [path for path in paths if path.exists()]
    marked = classes in found and classes.read_bytes().startswith(_HEADING.encode())
    # The classes file may have been copied to a mine's own scans, but these have no truth.
    if found and not (marked and (folder / TRUTH in found or found == [classes])):
        raise UsageError(f"{found[0]} is not from an earlier simulation; choose another --out")


def write_face(folder: Path, face: FaceScene, scan: PointCloud, frame: PointCloud) -> None:
    """Write the classes, the true postures, the sheet, the whole scan and the single sweep."""
    write_classes(folder)
    rows = [
        ",".join([str(number), *(f"{value:.4f}" for value in values), str(faults)])
        for number, *values, faults in face.truth
    ]
    _write_lines(folder / TRUTH, [",".join(TruePosture._fields), *rows])
    sheet = yaml.safe_dump(face.design.to_sheet(), sort_keys=False, default_flow_style=None)
    _write_lines(folder / SHEET, sheet.splitlines())
    write(scan, folder / SCAN)
    write(frame, folder / FRAME)


def write_classes(folder: Path) -> None:
    """Write the class file. Its first line marks the folder as that of a simulation."""
    lines = [f"{name}: [{label}]" for name, label in CLASSES.items()]
    _write_lines(folder / CLASS_FILE, [_HEADING, *lines])


def write_run(folder: Path, sweeps: Iterable[SimulatedSweep], count: int) -> None:
    """Write `count` sweeps as a ROS 2 bag, each with a few of its true poses."""
    from pointwright.sensor.bag_writer import write_bag

    def subsample_poses() -> Iterator[SimulatedSweep]:
        with show_progress("Recording", count) as report:
            for done, (cloud, times, poses) in enumerate(sweeps, 1):
                columns = np.linspace(0, len(times) - 1, _POSES_PER_SWEEP).astype(int)
                yield SimulatedSweep(cloud, times[columns], poses[columns])
                report(done)

    write_bag(folder / BAG, subsample_poses())


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text("".join(f"{line}\n" for line in lines), "utf-8", newline="\n")
