"""Simulated longwall faces, as files or sweep by sweep."""

import inspect
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pointwright.errors import UsageError
from pointwright.extras import require_extra
from pointwright.io.atomic import atomic_write_folder, refuse_existing
from pointwright.io.formats import StrPath
from pointwright.progress import show_progress
from pointwright.runtime.guards import guard_pools
from pointwright.supports.simulation import files
from pointwright.supports.simulation.face import draw_face
from pointwright.supports.simulation.options import FaceOptions
from pointwright.supports.simulation.scanner import SimulatedScanner, SimulatedSweep

log = logging.getLogger("pointwright")

_SPEED = 0.5
_MOST_FACES = 100_000
_MOST_BAG_SWEEPS = 20_000


@dataclass(frozen=True)
class SimulatedFace:
    """One face that was written."""

    folder: Path
    seed: int
    support: str
    """The name on its sheet."""
    supports: int
    faults: dict[int, str]
    """By the number of the support."""
    points: int
    mount: str
    frame_origin: list[float]
    """Add this to frame.ply to bring it onto face.laz and truth.csv."""


@guard_pools
def simulate_face(
    out: StrPath,
    *,
    seed: int = 0,
    faces: int = 1,
    bag: bool = False,
    speed: float | None = None,
    overwrite: bool = False,
    **options: Any,
) -> list[SimulatedFace]:
    """Write labelled scans of a longwall face, its support's sheet and the true postures.

    Args:
        faces: several go in a folder each, and have the seeds from `seed` on.
        bag: also write the sweeps of `simulate_sweeps` as a ROS 2 bag.
        speed: of the sensor in that bag; by default 0.5 metres a second.
        overwrite: replace the files of an earlier simulation.
        options: any of supports, legs, size, faults, stepped, dip, cross_dip, detail, mount,
            beams, dust, noise and points (see `FaceOptions`). The rest is drawn from the seed.
    """
    if speed is not None and not bag:
        raise UsageError("--speed is that of the run in a bag, so it needs --bag")
    speed = _SPEED if speed is None else speed
    fixed, out = _checked(seed, speed, options), Path(out)
    if not 1 <= faces <= _MOST_FACES:
        raise UsageError(f"--faces must be between 1 and {_MOST_FACES:,}, not {faces}")
    if bag:
        require_extra("recordings")
    seeds = range(seed, seed + faces)
    folders = [out] if faces == 1 else [out / f"face-{number:04}" for number in seeds]
    for folder in [out, *folders]:
        files.refuse_foreign_files(folder)
    names = _file_names(bag)
    refuse_existing((folder / name for folder in folders for name in names), overwrite)
    done = []
    with show_progress("Simulating", faces) as report:
        for folder, number in zip(folders, seeds, strict=True):
            done.append(_write_face(folder, number, fixed, speed if bag else None))
            report(len(done))
    if overwrite or not (out / files.CLASS_FILE).exists():  # Earlier faces may share the folder.
        files.write_classes(out)
    return done


def simulate_sweeps(
    *, seed: int = 0, speed: float = _SPEED, **options: Any
) -> Iterator[SimulatedSweep]:
    """The sweeps of a run along the face that `simulate_face` writes for the same arguments.

    The sensor turns ten times a second, and moves at `speed` metres a second.
    """
    scanner, rng = _make_scanner(seed, _checked(seed, speed, options))
    return scanner.scan_sweeps(speed, rng.spawn(1)[0])


def _file_names(bag: bool) -> list[str]:
    names = [files.SCAN, files.FRAME, files.SHEET, files.TRUTH, files.CLASS_FILE]
    return [*names, files.BAG] if bag else names


def _checked(seed: int, speed: float, options: dict[str, Any]) -> FaceOptions:
    if seed < 0:
        raise UsageError(f"--seed must be 0 or more, not {seed}")
    if not 0.01 <= speed <= 20:
        raise UsageError(f"--speed must be between 0.01 and 20 metres a second, not {speed}")
    known = inspect.signature(FaceOptions).parameters
    if unknown := sorted(options.keys() - known.keys()):
        raise UsageError(f"there is no option {unknown[0]}; a face takes {', '.join(known)}")
    fixed = FaceOptions(**options)
    require_extra("meshes")
    return fixed


def _make_scanner(seed: int, options: FaceOptions) -> tuple[SimulatedScanner, np.random.Generator]:
    scene, sensor, rays = np.random.default_rng(seed).spawn(3)
    return SimulatedScanner(draw_face(options, scene), options, sensor), rays


def _write_face(
    folder: Path, seed: int, options: FaceOptions, bag_speed: float | None
) -> SimulatedFace:
    scanner, rng = _make_scanner(seed, options)
    if bag_speed and scanner.count_sweeps(bag_speed) > _MOST_BAG_SWEEPS:
        raise UsageError(f"the bag would hold over {_MOST_BAG_SWEEPS:,} sweeps: raise --speed")
    (frame, origin), scan = scanner.scan_frame(rng), scanner.scan_face(rng)
    with atomic_write_folder(folder, _file_names(bag=bool(bag_speed))) as staging:
        files.write_face(staging, scanner.face, scan, frame)
        if bag_speed:
            sweeps = scanner.scan_sweeps(bag_speed, rng.spawn(1)[0])
            files.write_run(staging, sweeps, scanner.count_sweeps(bag_speed))
    if not bag_speed and (folder / files.BAG).exists():
        log.warning("%s is from an earlier run, and may show another face.", folder / files.BAG)
    truth = scanner.face.truth
    return SimulatedFace(
        folder=folder,
        seed=seed,
        support=str(scanner.face.design.to_sheet()["name"]),
        supports=len(truth),
        faults={row.support: row.faults for row in truth if row.faults},
        points=len(scan),
        mount=scanner.mount,
        frame_origin=origin.tolist(),
    )
