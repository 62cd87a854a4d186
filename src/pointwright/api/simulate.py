"""Simulated longwall faces, as files or sweep by sweep."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from pointwright.errors import UsageError
from pointwright.extras import require
from pointwright.io import check_writable, write
from pointwright.io.atomic import replacing
from pointwright.io.formats import StrPath
from pointwright.progress import progress
from pointwright.supports.scene.face import draw_face
from pointwright.supports.scene.line import Posture
from pointwright.supports.scene.options import FaceOptions
from pointwright.supports.scene.surfaces import CLASSES
from pointwright.supports.scene.survey import Survey, Sweep

_FILES = ("classes.yaml", "face.laz", "frame.ply", "support.yaml", "truth.csv")
_HEADING = "# The classes of a face simulated by pointwright.\n"
_MOST_FACES = 100_000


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


def simulate_face(
    out: StrPath, *, seed: int = 0, faces: int = 1, **options: Any
) -> list[SimulatedFace]:
    """Write labelled scans of a longwall face, its support's sheet and the true postures.

    `options` are those of `FaceOptions`; whatever they leave open is drawn from the seed.
    Several faces go in a folder each, and have the seeds that follow `seed`.
    """
    fixed, out = FaceOptions(**options), Path(out)
    if not 1 <= faces <= _MOST_FACES:
        raise UsageError(f"--faces must be between 1 and {_MOST_FACES:,}, not {faces}")
    seeds = range(seed, seed + faces)
    folders = [out] if faces == 1 else [out / f"face-{number:04}" for number in seeds]
    for folder in {out, *folders}:
        _refuse_foreign_files(folder)
    done = []
    with progress("Simulating", faces) as report:
        for folder, number in zip(folders, seeds, strict=True):
            done.append(_write_face(folder, number, fixed))
            report(len(done))
    _write_classes(out)
    return done


def simulate_sweeps(*, seed: int = 0, speed: float = 0.5, **options: Any) -> Iterator[Sweep]:
    """The sweeps of a run along the face that `simulate_face` writes for the same arguments.

    The sensor turns ten times a second, and moves at `speed` metres a second.
    """
    if not 0.01 <= speed <= 20:
        raise UsageError(f"the speed must be between 0.01 and 20 metres a second, not {speed}")
    survey, rng = _survey(seed, FaceOptions(**options))
    return survey.sweeps(speed, rng)


def _survey(seed: int, options: FaceOptions) -> tuple[Survey, np.random.Generator]:
    if seed < 0:
        raise UsageError(f"--seed must be 0 or more, not {seed}")
    require("meshes")
    scene, sensor, rays = np.random.default_rng(seed).spawn(3)
    return Survey(draw_face(options, scene), options, sensor), rays


def _write_face(folder: Path, seed: int, options: FaceOptions) -> SimulatedFace:
    survey, rng = _survey(seed, options)
    (frame, origin), scan = survey.frame(rng), survey.accumulated(rng)
    sheet, truth = survey.face.design.sheet(), survey.face.truth
    _write_classes(folder)
    write(scan, folder / "face.laz")
    write(frame, folder / "frame.ply")
    _write_text(
        folder / "support.yaml", yaml.safe_dump(sheet, sort_keys=False, default_flow_style=None)
    )
    _write_truth(folder / "truth.csv", truth)
    faults = {row.support: row.faults for row in truth if row.faults}
    name = str(sheet["name"])
    return SimulatedFace(
        folder, seed, name, len(truth), faults, len(scan), survey.mount, origin.tolist()
    )


def _refuse_foreign_files(folder: Path) -> None:
    """An earlier simulation may be replaced, but not a mine's own face.laz or support.yaml."""
    for name in ("face.laz", "frame.ply"):
        check_writable(folder / name)
    classes = folder / "classes.yaml"
    if classes.is_file() and classes.read_bytes().startswith(_HEADING.strip().encode()):
        return
    for name in _FILES:
        if (folder / name).exists():
            raise UsageError(
                f"{folder / name} was not simulated and would be lost; choose another --out"
            )


def _write_classes(folder: Path) -> None:
    lines = [f"{name}: [{label}]\n" for name, label in CLASSES.items()]
    _write_text(folder / "classes.yaml", "".join([_HEADING, *lines]))


def _write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text)


def _write_truth(path: Path, truth: Sequence[Posture]) -> None:
    with replacing(path) as temporary, temporary.open("w", newline="") as stream:
        table = csv.writer(stream, lineterminator="\n")
        table.writerow(Posture._fields)
        for number, *figures, faults in truth:
            table.writerow([number, *(f"{figure:.4f}" for figure in figures), faults])
