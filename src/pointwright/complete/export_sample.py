"""Views of objects to calibrate and score an exported model that completes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from pointwright.batch.executor import map_files
from pointwright.complete.evaluation.cases import simulate_cases
from pointwright.complete.inference import infer_shape
from pointwright.complete.meshes import MESH_SUFFIXES
from pointwright.complete.metrics import ShapeScores
from pointwright.complete.model import CompleteModel
from pointwright.complete.pairs import find_examples, find_split, holds_pairs, read_pair
from pointwright.complete.partial import PartialCloud, to_partial_cloud
from pointwright.errors import DataError
from pointwright.io import find_scans, read
from pointwright.io.formats import Columns
from pointwright.io.options import refuse_unused
from pointwright.io.units import Coordinates, get_metres_per_unit
from pointwright.learn.comparison import ExportSample, PairedScores, spread
from pointwright.progress import track_progress

MOST_FILES = 96
FEWEST_VIEWS = 4
_PLY_HEADER_BYTES = 4096


class View(NamedTuple):
    seen: PartialCloud
    truth: np.ndarray | None


class ViewSample(ExportSample[View]):
    """The views of one shape stay in one part, unless there is no other shape."""

    def __init__(
        self, data: Path, calibrating: bool, columns: Columns, coordinates: Coordinates
    ) -> None:
        folder = find_split(find_split(data, "val"), "train")
        metres = get_metres_per_unit(coordinates.units)
        shapes = find_examples(folder).complete_of if _has_shapes(folder) else {}
        if shapes:
            refuse_unused(f"is for scans, and {data} holds pairs or meshes", columns=columns)

        def views(path: Path) -> list[View]:
            if path not in shapes:
                return [
                    View(
                        to_partial_cloud(read(path, columns=columns), np.zeros(3), coordinates),
                        None,
                    )
                ]
            if shapes[path] != path:
                return [View(*read_pair(path, shapes[path], coordinates))]
            refuse_unused("is for scans, and a mesh has none", crs=coordinates.crs)
            cases = simulate_cases(path, path.name, metres, coordinates.up)
            return [View(case.seen, case.truth) for case in cases]

        files = spread(list(shapes) or find_scans(folder, columns), MOST_FILES)
        by_shape = defaultdict[Path, list[View]](list)
        results = map_files("Reading", files, views)
        for path, found in results.done.items():
            by_shape[shapes.get(path, path)] += found
        groups = list(by_shape.values())
        super().__init__(
            data,
            [[v] for v in groups[0]] if len(groups) == 1 else groups,
            calibrating,
            results.failed,
        )
        if calibrating and len(self.calibration) < FEWEST_VIEWS:
            raise DataError(
                f"{data} is too little to calibrate on: half of it has {len(self.calibration)} "
                f"of the {FEWEST_VIEWS} views that are needed"
            )

    def describe(self, items: Sequence[View]) -> str:
        return f"{len(items)} view" + "s" * (len(items) != 1)

    def predict(self, model: CompleteModel, item: View) -> np.ndarray:
        """The whole shape's points."""
        return infer_shape(item.seen, model.spec, model.predictor).shape.xyz

    def score(self, models: Sequence[Any]) -> PairedScores:
        apart, scored = [], []
        for view in track_progress("Scoring", self.trial):
            before, after = both = [self.predict(model, view) for model in models]
            apart.append(ShapeScores.of(after, before).cd_l1)
            if view.truth is not None:
                scored.append([ShapeScores.of(xyz, view.truth).cd_l1 for xyz in both])
        scores = [fmean(column) for column in zip(*scored, strict=True)]
        return PairedScores(scores or [None, None], shapes_apart=fmean(apart))


def _has_shapes(folder: Path) -> bool:
    """Whether it holds pairs or meshes, and not bare scans."""
    files = folder.rglob("*") if folder.is_dir() else [folder]
    return holds_pairs(folder) or any(map(_is_mesh, files))


def _is_mesh(path: Path) -> bool:
    if path.suffix.lower() != ".ply" or not path.is_file():
        return path.suffix.lower() in MESH_SUFFIXES
    with path.open("rb") as file:
        return re.search(rb"element face +[1-9]", file.read(_PLY_HEADER_BYTES)) is not None
