"""Picking a scan's points by the name of their class.

TODO merged: Completing files, folders and recordings.

TODO merged: Scoring a model that completes shapes.
"""

import logging
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pointwright.batch.executor import map_files
from pointwright.batch.outputs import plan_output_paths
from pointwright.cloud import PointCloud, with_label_field
from pointwright.complete.defaults import MAX_ERROR, MAX_OBJECTS, ORIGIN
from pointwright.complete.evaluation.cases import EvaluationCase, MeshList, simulate_cases
from pointwright.complete.evaluation.scoring import (
    CompletionScores,
    error_rank_correlation,
    score_case,
)
from pointwright.complete.model import CompleteModel, CompleteOptions
from pointwright.complete.pairs import find_examples, find_split, holds_pairs, read_pair
from pointwright.complete.partial import refuse_huge_object
from pointwright.complete.result import CompletedObject, Completion
from pointwright.complete.templates import Templates
from pointwright.errors import DataError, UsageError
from pointwright.extras import require_extra
from pointwright.io import check_writable, read, refuse_overwrite, write
from pointwright.io.atomic import refuse_existing
from pointwright.io.formats import Columns, StrPath, check_output_path
from pointwright.io.options import refuse_recording_options, refuse_unused
from pointwright.io.paths import list_scan_files
from pointwright.io.units import Coordinates, get_metres_per_unit
from pointwright.learn.model_file import is_model_path, list_shipped_models
from pointwright.options import validate_options
from pointwright.runtime.guards import guard_kernels
from pointwright.segment.classes import Classes, read_classes
from pointwright.segment.model import SegmentModel
from pointwright.segment.spec import SegmentSpec
from pointwright.tasks import complete_model, model_classes, read_any_spec, segment_model

log = logging.getLogger("pointwright")


@dataclass(frozen=True)
class LabelChoice:
    """The class whose points are wanted, and the model that labels each cloud first, if any."""

    ids: tuple[int, ...]
    known_ids: tuple[int, ...]
    """Ids that the user's classes give a meaning, so that they are not LAS's noise."""
    model: SegmentModel | None

    def mask(self, cloud: PointCloud, coordinates: Coordinates) -> np.ndarray:
        """Return (N,) whether each of the cloud's points is of the class."""
        if self.model is not None:  # A class that other software gave must not hide an object.
            cloud = self.model.segment(cloud, **asdict(coordinates), relabel_all=True)
        labels = cloud.labels
        if labels is None:
            raise DataError(
                f"{cloud.name} has no labels: run `segment` first, or add --segment-with"
            )
        return np.isin(labels, self.ids)


def choose_label(
    label: str | None,
    classes: StrPath | None,
    segment_with: StrPath | SegmentModel | None,
    device: str,
) -> LabelChoice | None:
    """Return the choice of the class `label`, which is a name or an id; None without a label.

    Names are those of the model `segment_with`, which then labels each cloud first; or those of
    the classes file or model `classes`; or else those of the shipped models.
    """
    if label is None:
        if classes or segment_with:
            raise UsageError("--classes and --segment-with need --label")
        return None
    if classes and segment_with:
        raise UsageError("--segment-with brings its own classes, so leave --classes out")
    model = segment_model(segment_with, device) if segment_with else None
    schemes = [model.classes] if model else _named_classes(classes)
    ids = _ids(label, schemes)
    return LabelChoice(ids, (*ids, *schemes[0].known_ids) if model or classes else ids, model)


def _named_classes(classes: StrPath | None) -> list[Classes]:
    if classes is None:
        specs = (read_any_spec(path)[0] for path in list_shipped_models().values())
        return [spec.classes for spec in specs if isinstance(spec, SegmentSpec)]
    if is_model_path(classes):
        return [model_classes(classes)]
    return [read_classes(Path(classes))]


def _ids(label: str, schemes: list[Classes]) -> tuple[int, ...]:
    named = [pair for one in schemes for pair in zip(one.names, one.ids, strict=True)]
    found = {ids for name, ids in named if name == label} or {
        ids for name, ids in named if name.casefold() == label.casefold()
    }
    if len(found) == 1:
        (ids,) = found
        log.info("The class %s is id %s.", label, ", ".join(map(str, ids)))
        return ids
    if label.removeprefix("-").isdecimal():
        return (int(label),)
    known = ", ".join(dict.fromkeys(name for name, _ in named))
    problem = "has several ids" if found else f"is not one of {known}"
    raise UsageError(f"--label {label} {problem}: give an id, or the scan's model with --classes")


@dataclass(frozen=True)
class CompletedFile:
    input: Path
    output: Path
    seconds: float
    objects: list[CompletedObject]
    objects_left_out: int  # Found, but beyond `max_objects`.
    unused_points: dict[str, int]  # How many of the scan's, for each reason.
    metres_assumed: bool


@dataclass(frozen=True)
class CompletedFiles:
    files: list[CompletedFile]
    failed: dict[Path, str]  # The reason for each.
    left_out: dict[Path, str]  # The files of a folder that are no scans, with the reason.
    notices: list[str]  # What was passed over or assumed in recordings.


@guard_kernels
def complete_files(
    scans: StrPath | Sequence[StrPath],
    model: StrPath | CompleteModel,
    out: StrPath,
    *,
    sensor: Sequence[float] | None = None,
    previous: Sequence[StrPath] = (),
    crop: Sequence[float] | None = None,
    scene: bool = False,
    label: str | None = None,
    classes: StrPath | None = None,
    segment_with: StrPath | SegmentModel | None = None,
    gap: float | None = None,
    max_objects: int = MAX_OBJECTS,
    templates: StrPath | None = None,
    max_error: float = MAX_ERROR,
    label_field: str | None = None,
    columns: Columns = None,
    units: str | None = None,
    up: str | None = None,
    crs: str | None = None,
    topic: str | None = None,
    poses: StrPath | None = None,
    frame: str | None = None,
    overwrite: bool = False,
    device: str = "auto",
) -> CompletedFiles:
    """Complete one scan into the file `out`, or files, folders and recordings into a folder.

    Args:
        sensor: where the scans were taken from. By default that is the origin for a file, and
            the place that its poses give for a recording.
        scene: complete each object that stands on the ground. A recording is taken as a scene
            unless it is cropped.
        label: complete each object of this class, given by its name or id.
        classes: the classes file or the model that the scans' labels follow.
        segment_with: a model to label the scans with first.
        templates: a folder of meshes to fit where the network's result is unreliable.
        label_field, columns: as for `read`.
        topic, poses, frame: as for `prepare`, for a recording.
        overwrite: replace results that exist. Without it they are refused before any work.
        device: as for `load_model`.

    The rest is as for `CompleteModel.complete` and `complete_scene`. Of several scans, those
    that fail are logged and listed, and the rest are still done.
    """
    asked = validate_options(
        CompleteOptions,
        sensor=ORIGIN if sensor is None else sensor,
        previous=len(previous),
        crop=crop,
        max_error=max_error,
        gap=gap,
        max_objects=max_objects,
    )
    coordinates = Coordinates(units, up, crs)
    left_out: dict[Path, str] = {}
    files, recordings = plan_output_paths(scans, Path(out), columns, left_out)
    if previous and (recordings or len(files) > 1):
        raise UsageError("--previous belongs to one scan, so give only that one")
    if not (scene or label or (recordings and crop is None)):
        limit = None if max_objects == MAX_OBJECTS else max_objects
        refuse_unused("needs --scene or --label", gap=gap, max_objects=limit)
    if label is None or segment_with:
        refuse_unused("needs --label, without --segment-with", label_field=label_field)
    if not recordings:
        refuse_recording_options(topic, poses, frame)
    if not files:
        refuse_unused("is for tables of points, and every input is a recording", columns=columns)
    known = None if templates is None else Templates(templates)
    refuse_overwrite(files.values(), [*files, *previous, *(known.files if known else [])])
    refuse_existing(
        [file for path in files.values() for file in list_scan_files(path)[:2]], overwrite
    )
    for recording, target in recordings.items():
        from pointwright.sensor.outputs import refuse_earlier_results  # It is slow to load.

        refuse_earlier_results(recording, target, overwrite)

    job = _Job(
        wanted=choose_label(label, classes, segment_with, device),
        earlier=[read(path, None, columns) for path in previous],
        model=complete_model(model, device),
        asked=asked,
        has_sensor=sensor is not None,
        scene=scene,
        templates=known,
        coordinates=coordinates,
        label_field=label_field,
        overwrite=overwrite,
    )

    def work(source: Path) -> list[CompletedFile]:
        if source in files:
            return [job.complete_file(source, files[source], columns)]
        return job.complete_recording(source, recordings[source], topic, poses, frame)

    done, _, failed = map_files("Completing", [*files, *recordings], work)
    return CompletedFiles(
        [file for own in done.values() for file in own], failed, left_out, job.notices
    )


@dataclass(frozen=True)
class _Job:
    """All that is the same for each of the scans."""

    model: CompleteModel
    asked: CompleteOptions
    has_sensor: bool
    scene: bool
    wanted: LabelChoice | None
    earlier: list[PointCloud]
    templates: Templates | None
    coordinates: Coordinates
    label_field: str | None
    overwrite: bool
    notices: list[str] = field(default_factory=list)

    def complete_file(self, source: Path, target: Path, columns: Columns) -> CompletedFile:
        started = time.perf_counter()
        check_writable(target)
        cloud = read(source, self.label_field, columns)
        result = self._complete(cloud, self.asked.sensor, self.scene)
        if not result.objects:
            raise DataError(f"no object was found in {source}")
        return _write_result(result, source, target, started)

    def complete_recording(
        self, source: Path, out: Path, topic: str | None, poses: StrPath | None, frame: str | None
    ) -> list[CompletedFile]:
        from pointwright.sensor.outputs import (
            iter_upright_clouds,  # Only recordings need its libraries.
        )

        done, scene = [], self.scene or self.asked.crop is None
        sweeps = iter_upright_clouds(
            source, out, topic, poses, frame, overwrite=self.overwrite, notices=self.notices
        )
        for cloud, target, place in sweeps:
            started = time.perf_counter()
            sensor = self.asked.sensor if self.has_sensor else place.tolist()
            result = self._complete(with_label_field(cloud, self.label_field), sensor, scene)
            result.metres_assumed = False  # A sensor's driver gives metres.
            done.append(_write_result(result, source, target, started))
        return done

    def _complete(self, cloud: PointCloud, sensor: Sequence[float], scene: bool) -> Completion:
        asked, wanted, complete = self.asked, self.wanted, self.model.complete
        if scene or wanted:
            complete = partial(
                self.model.complete_scene,
                gap=asked.gap,
                max_objects=asked.max_objects,
                mask=wanted.mask(cloud, self.coordinates) if wanted else None,
                known_ids=wanted.known_ids if wanted else (),
            )
        return complete(
            cloud,
            sensor=sensor,
            previous=self.earlier,
            crop=asked.crop,
            templates=self.templates,
            max_error=asked.max_error,
            **asdict(self.coordinates),
        )


def _write_result(result: Completion, source: Path, target: Path, started: float) -> CompletedFile:
    write(result, target)
    return CompletedFile(
        input=source,
        output=target,
        seconds=time.perf_counter() - started,
        objects=result.objects,
        objects_left_out=result.objects_left_out,
        unused_points=result.unused_points,
        metres_assumed=result.metres_assumed,
    )


_MOST_PICTURES = 48


@dataclass(frozen=True)
class CompletionEvaluation:
    scores: CompletionScores  # Of all the views together.
    error_rank_correlation: float | None
    views: dict[str, CompletionScores]
    sheet: Path | None
    failed: dict[Path, str]  # The reason for each.
    left_out: dict[Path, str]  # The files that are no scans, with the reason.
    metres_assumed: list[Path]  # The files whose unit neither a CRS nor `units` gave.

    def as_dict(self) -> dict[str, Any]:
        """Plain values, with the pooled scores at the top."""
        return {
            **_flat(self.scores),
            "error_rank_correlation": self.error_rank_correlation,
            "views": [{"name": name, **_flat(trial)} for name, trial in self.views.items()],
            "sheet": self.sheet,
            "failed": self.failed,
            "left_out": self.left_out,
            "metres_assumed": self.metres_assumed,
        }


@guard_kernels
def evaluate_complete(
    data: StrPath,
    model: StrPath | CompleteModel,
    *,
    icp: bool = False,
    grasp: bool = False,
    stress: bool = False,
    sheet: StrPath | None = None,
    units: str | None = None,
    up: str | None = None,
    crs: str | None = None,
    overwrite: bool = False,
    device: str = "auto",
) -> CompletionEvaluation:
    """Score a model on pairs, on the PCN benchmark's test set or on simulated views of meshes.

    Args:
        icp: also align each completion to its true shape.
        grasp: also try grasps that are planned with and without completion. Pairs then need
            a `meshes.json`.
        stress: also score each view with ghosts, occluded, thinned, turned and moved.
        sheet: a PNG file for pictures of up to 48 of the views.
        units: of the data: m (the default), cm, mm, ft or us-ft.
        up: the axis of the data that points up: z (the default), y, x, -z, -y or -x.
        crs: the true CRS of pairs whose own is wrong, or "none".
        overwrite: replace the sheet if it exists.
        device: as for `load_model`.
    """
    picture = None if sheet is None else _checked_sheet(Path(sheet), overwrite)
    coordinates, metres = Coordinates(units, up, crs), get_metres_per_unit(units)
    folder = find_split(Path(data), "test")
    left_out: dict[Path, str] = {}
    shapes, lone = find_examples(folder, left_out)
    if not holds_pairs(folder):
        refuse_unused("is for pairs of scans; meshes take --units", crs=crs)
    if grasp:
        require_extra("grasp")
    meshes = MeshList(folder) if grasp and holds_pairs(folder) else None
    loaded = complete_model(model, device)
    pictured = set(list(shapes)[:: -(-len(shapes) // _MOST_PICTURES)]) if picture else set()
    exhibits: list[tuple[CompletionScores, EvaluationCase, np.ndarray]] = []
    assumed: set[Path] = set()

    def cases(path: Path) -> list[EvaluationCase]:
        if shapes[path] == path:
            name = path.relative_to(folder).as_posix() if folder.is_dir() else path.name
            views = simulate_cases(path, name, metres, up)
            return views if grasp else [case._replace(mesh=None) for case in views]
        name = path.relative_to(folder / "partial").with_suffix("").as_posix()
        seen, truth = read_pair(path, shapes[path], coordinates)
        return [
            EvaluationCase(
                name, seen, truth, meshes.mesh(name, truth, metres, up) if meshes else None
            )
        ]

    def score(path: Path) -> dict[str, CompletionScores]:
        trials = {}
        views = cases(path)
        if units is None if shapes[path] == path else coordinates.assumes_metres(read(path)):
            refuse_huge_object(str(shapes[path]), views[0].truth)
            assumed.add(path)
        for view, case in enumerate(views):
            trials[case.name], xyz = score_case(loaded, case, icp=icp, stress=stress)
            if path in pictured and view == 0:
                exhibits.append((trials[case.name], case, xyz))
        return trials

    done, _, failed = map_files("Scoring", list(shapes), score)
    views = {name: trial for trials in done.values() for name, trial in trials.items()}
    if not views:
        raise DataError(f"nothing in {data} could be scored")
    if picture and exhibits:
        _draw(exhibits, f"{len(exhibits)} of {len(views)} views, best first", picture)
    trials = list(views.values())
    return CompletionEvaluation(
        scores=CompletionScores.pooled(trials),
        error_rank_correlation=error_rank_correlation(trials),
        views=views,
        sheet=picture,
        failed={**lone, **failed},
        left_out=left_out,
        metres_assumed=sorted(assumed),
    )


def _checked_sheet(path: Path, overwrite: bool) -> Path:
    if path.suffix.lower() != ".png":
        raise UsageError(f"--sheet must name a .png file, not {path}")
    check_output_path(path)
    refuse_existing([path], overwrite)
    return path


def _draw(
    scored: list[tuple[CompletionScores, EvaluationCase, np.ndarray]], title: str, path: Path
) -> None:
    from pointwright.report.plots import ShapeComparison, draw_shapes  # Matplotlib is slow to load.

    exhibits = []
    for trial, case, xyz in sorted(scored, key=lambda one: one[0].completed.cd_l1):
        figures = f"CD-L1 {trial.completed.cd_l1:.1f}, F {trial.completed.f_score:.2f}"
        caption = f"{case.name[-40:]}: {figures}" + ", unreliable" * (not trial.reliable)
        exhibits.append(ShapeComparison(caption, case.seen.sensor, case.seen.xyz, xyz, case.truth))
    draw_shapes(exhibits, title, path)


def _flat(trial: CompletionScores) -> dict[str, Any]:
    values = asdict(trial)
    return {**values.pop("completed"), **values}
