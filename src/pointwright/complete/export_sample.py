"""The views of objects on which an exported completion model is calibrated and scored."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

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
from pointwright.geometry.sampling import uniform_indices
from pointwright.io.options import ReadOptions, refuse_unused
from pointwright.io.units import get_metres_per_unit
from pointwright.learn.comparison import ExportSample, PairedScores
from pointwright.learn.task import DataRequest
from pointwright.progress import track_progress

MOST_FILES = 96
FEWEST_VIEWS = 4
_PLY_HEADER_BYTES = 4096


class ObjectView(NamedTuple):
    """A partial cloud, and the (N, 3) points of its whole shape if those are known."""

    partial: PartialCloud
    truth: np.ndarray | None


class ViewSample(ExportSample[CompleteModel, ObjectView]):
    """Pairs, meshes or scans. The views of a shape stay in one part, unless it is the only one."""

    def __init__(self, request: DataRequest, calibrating: bool) -> None:
        data, reading = Path(request.data), request.reading
        folder = find_split(find_split(data, "val"), "train")
        truth_of = find_examples(folder).complete_of if _has_shapes(folder) else {}
        if truth_of:
            reason = f"is for scans, and {data} holds pairs or meshes"
            refuse_unused(reason, columns=reading.columns)
        found = list(truth_of) or reading.find_scans(folder)
        files = [found[index] for index in uniform_indices(len(found), MOST_FILES)]
        results = map_files(
            "Reading", files, lambda path: _read_views(path, truth_of.get(path), reading)
        )
        by_shape = defaultdict[Path, list[ObjectView]](list)
        for path, views in results.done.items():
            by_shape[truth_of.get(path, path)] += views
        groups = list(by_shape.values())
        if len(groups) == 1:
            groups = [[view] for view in groups[0]]
        super().__init__(data, groups, calibrating, results.failed)
        if calibrating and (count := len(self.for_calibration)) < FEWEST_VIEWS:
            raise DataError(
                f"{data} is too little to calibrate on: half of it has {count} "
                f"of the {FEWEST_VIEWS} views that are needed"
            )

    def describe(self, items: Sequence[ObjectView]) -> str:
        return "1 view" if len(items) == 1 else f"{len(items)} views"

    def predict(self, model: CompleteModel, item: ObjectView) -> np.ndarray:
        """Return the (N, 3) points of the completed shape."""
        return infer_shape(item.partial, model.spec, model.predictor).shape.xyz

    def score(self, models: Sequence[CompleteModel]) -> PairedScores:
        apart, by_view = [], []
        for view in track_progress("Scoring", self.for_scoring):
            before, after = both = [self.predict(model, view) for model in models]
            apart.append(ShapeScores.compare(after, before).cd_l1)
            if view.truth is not None:
                by_view.append([ShapeScores.compare(xyz, view.truth).cd_l1 for xyz in both])
        by_model = [fmean(column) for column in zip(*by_view, strict=True)]
        return PairedScores(by_model or [None, None], shapes_apart=fmean(apart))


def _read_views(path: Path, truth: Path | None, reading: ReadOptions) -> list[ObjectView]:
    """Return the view in a scan or a pair, or simulated views of a mesh, which is its own truth."""
    coordinates = reading.coordinates
    if truth is None:
        return [ObjectView(to_partial_cloud(reading.read(path), np.zeros(3), coordinates), None)]
    if truth != path:
        return [ObjectView(*read_pair(path, truth, coordinates))]
    refuse_unused("is for scans, and a mesh has none", crs=coordinates.crs)
    cases = simulate_cases(path, path.name, get_metres_per_unit(coordinates.units), coordinates.up)
    return [ObjectView(case.partial, case.truth) for case in cases]


def _has_shapes(folder: Path) -> bool:
    """Return whether a folder holds pairs or meshes, and not only scans."""
    files = folder.rglob("*") if folder.is_dir() else [folder]
    return holds_pairs(folder) or any(map(_is_mesh, files))


def _is_mesh(path: Path) -> bool:
    if path.suffix.lower() != ".ply" or not path.is_file():
        return path.suffix.lower() in MESH_SUFFIXES
    with path.open("rb") as file:
        return re.search(rb"element face +[1-9]", file.read(_PLY_HEADER_BYTES)) is not None
