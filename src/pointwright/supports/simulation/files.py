"""Writing the files of a simulated face."""

import json
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from pointwright.cloud import PointCloud
from pointwright.errors import UsageError
from pointwright.extras import require_extra
from pointwright.io import write
from pointwright.io.atomic import atomic_write, atomic_write_folder, refuse_existing
from pointwright.io.formats import check_output_path
from pointwright.options import check_range
from pointwright.progress import show_progress
from pointwright.supports.simulation.defects import scan_with_defects
from pointwright.supports.simulation.face import FaceScene
from pointwright.supports.simulation.layout import TruePosture
from pointwright.supports.simulation.materials import CLASSES
from pointwright.supports.simulation.options import FaceOptions, TravelOptions
from pointwright.supports.simulation.run import SimulatedRun, write_run
from pointwright.supports.simulation.scanner import SimulatedScanner, make_scanner
from pointwright.supports.simulation.truth import describe_gate_type, describe_truth

SCAN = "face.laz"
FRAME = "frame.ply"
BAG = "run.mcap"
SHEET = "support.yaml"
TYPES_SHEET = "support-types.yaml"
TRUTH = "truth.csv"
FULL_TRUTH = "truth.json"
CLASS_FILE = "classes.yaml"

_HEADING = "# The classes of a face simulated by pointwright."
_MAX_FACES = 100_000
_MAX_BAG_SWEEPS = 20_000


@dataclass(frozen=True)
class SimulatedFace:
    """One face that `simulate_face` wrote.

    Attributes:
        folder: where its files are.
        seed: the seed that gives this face again.
        support: the name on its sheet.
        supports: the number of its supports.
        faults: the faults that were planted, by the number of the support.
        points: the number of points in face.laz.
        mount: how the sensor was mounted.
        frame_origin: add this to the points of frame.ply to align them with face.laz and truth.csv.
        situations: the situations that the face and its scan hold.
    """

    folder: Path
    seed: int
    support: str
    supports: int
    faults: dict[int, str]
    points: int
    mount: str
    frame_origin: list[float]
    situations: list[str]


def simulate_scan(
    seed: int, options: FaceOptions
) -> tuple[SimulatedScanner, PointCloud, dict[str, Any]]:
    """Return the scanner of a face, and what face.laz and truth.json would hold, without files."""
    scanner, rng = make_scanner(seed, options)
    scanner.scan_frame(rng)  # It draws first when files are written.
    scan = scan_with_defects(scanner, rng)
    return scanner, scan.cloud, describe_truth(scanner.face, scan)


def write_faces(
    out: Path,
    seed: int,
    faces: int,
    options: FaceOptions,
    *,
    bag: TravelOptions | None,
    overwrite: bool,
) -> list[SimulatedFace]:
    """Simulate and write one face in `out`, or several in a folder each.

    With a `bag`, each face also gets a bag of the sensor's run.
    """
    check_range("faces", faces, 1, _MAX_FACES)
    if bag:
        require_extra("recordings")
    seeds = range(seed, seed + faces)
    folders = [out] if faces == 1 else [out / f"face-{number:04}" for number in seeds]
    for folder in [out, *folders]:
        _refuse_foreign_files(folder)
    names = _list_file_names(bag=bool(bag))
    refuse_existing((folder / name for folder in folders for name in names), overwrite)
    for folder in folders:
        if not bag and (folder / BAG).exists():
            raise UsageError(
                f"{folder / BAG} is from an earlier run, and may show another face; move it away, "
                "or replace it too with `bag=True`"
            )
    done = []
    with show_progress("Simulating", faces) as report:
        for folder, number in zip(folders, seeds, strict=True):
            done.append(_write_face(folder, number, options, bag))
            report(len(done))
    if overwrite or not (out / CLASS_FILE).exists():  # Earlier faces may share the folder.
        _write_classes(out)
    return done


def _write_face(
    folder: Path, seed: int, options: FaceOptions, bag: TravelOptions | None
) -> SimulatedFace:
    """Simulate one face, and write all of its files or none."""
    scanner, rng = make_scanner(seed, options)
    # It spawns from a copy, so that the scans are the same with a bag as without.
    run = bag and SimulatedRun(scanner, bag.speed, bag.motion, deepcopy(rng).spawn(1)[0])
    if run and run.count > _MAX_BAG_SWEEPS:
        raise UsageError(f"the bag would hold over {_MAX_BAG_SWEEPS:,} sweeps: raise `speed=`")
    (frame, origin), scan = scanner.scan_frame(rng), scan_with_defects(scanner, rng)
    has_gate_ends = "gate-ends" in scanner.face.situations
    names = _list_file_names(bag=bool(bag)) + [TYPES_SHEET] * has_gate_ends
    with atomic_write_folder(folder, names) as staging:
        _write_scans(staging, scanner.face, scan.cloud, frame)
        full_truth = json.dumps(describe_truth(scanner.face, scan), indent=1)
        _write_lines(staging / FULL_TRUTH, [full_truth])
        if bag and run:
            write_run(staging / BAG, run, poses=bag.poses)
    if not has_gate_ends:  # It would describe the face that was replaced.
        (folder / TYPES_SHEET).unlink(missing_ok=True)
    truth = scanner.face.truth
    return SimulatedFace(
        folder=folder,
        seed=seed,
        support=str(scanner.face.design.to_sheet()["name"]),
        supports=len(truth),
        faults={row.support: row.faults for row in truth if row.faults},
        points=len(scan.cloud),
        mount=scanner.mount,
        frame_origin=origin.tolist(),
        situations=list(scanner.face.situations),
    )


def _list_file_names(*, bag: bool) -> list[str]:
    names = [SCAN, FRAME, SHEET, TRUTH, FULL_TRUTH, CLASS_FILE]
    return [*names, BAG] if bag else names


def _refuse_foreign_files(folder: Path) -> None:
    """Raise a `UsageError` if writing here would replace files that no simulation wrote."""
    paths = [
        folder / name
        for name in (SCAN, FRAME, BAG, SHEET, TYPES_SHEET, TRUTH, FULL_TRUTH, CLASS_FILE)
    ]
    for path in paths:
        check_output_path(path)
    classes = folder / CLASS_FILE
    found = [path for path in paths if path.exists()]
    marked = classes in found and classes.read_bytes().startswith(_HEADING.encode())
    # The classes file may have been copied to a mine's own scans, but these have no truth.
    if found and not (marked and (folder / TRUTH in found or found == [classes])):
        raise UsageError(f"{found[0]} is not from an earlier simulation; choose another `out=`")


def _write_scans(folder: Path, face: FaceScene, scan: PointCloud, frame: PointCloud) -> None:
    """Write the classes, the true postures, the sheet, the whole scan and the single sweep."""
    _write_classes(folder)
    rows = [
        ",".join([str(number), *(f"{value:.4f}" for value in values), str(faults)])
        for number, *values, faults in face.truth
    ]
    _write_lines(folder / TRUTH, [",".join(TruePosture._fields), *rows])
    sheet, gate = face.design.to_sheet(), describe_gate_type(face)
    _write_sheet(folder / SHEET, sheet)
    if gate:
        _write_sheet(folder / TYPES_SHEET, sheet | {"other_types": [gate]})
    write(scan, folder / SCAN)
    write(frame, folder / FRAME)


def _write_sheet(path: Path, sheet: dict[str, object]) -> None:
    _write_lines(path, yaml.safe_dump(sheet, sort_keys=False, default_flow_style=None).splitlines())


def _write_classes(folder: Path) -> None:
    """Write the class file. Its first line marks the folder as that of a simulation."""
    lines = [f"{name}: [{label}]" for name, label in CLASSES.items()]
    _write_lines(folder / CLASS_FILE, [_HEADING, *lines])


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text("".join(f"{line}\n" for line in lines), "utf-8", newline="\n")
