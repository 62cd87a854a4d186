"""Completing files, folders and recordings, and scoring a model that completes shapes."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pointwright.batch.executor import map_files
from pointwright.batch.outputs import plan_output_paths
from pointwright.complete.defaults import MAX_ERROR, MAX_OBJECTS
from pointwright.complete.evaluation.cases import EvaluationSet
from pointwright.complete.evaluation.scoring import (
    CompletionScores,
    ScoredCase,
    correlate_errors,
    score_set,
)
from pointwright.complete.files import CompletedFile, FileCompleter
from pointwright.complete.grasping.gripper import Gripper
from pointwright.complete.mesh_files import check_mesh_output, is_mesh_path
from pointwright.complete.options import CompleteOptions
from pointwright.complete.templates import Templates, open_templates
from pointwright.errors import DataError, UsageError
from pointwright.io import refuse_overwrite
from pointwright.io.formats import Columns, StrPath
from pointwright.io.options import ReadOptions, refuse_unused
from pointwright.io.outputs import check_outputs, refuse_existing_scans
from pointwright.learn.model_file import is_model_path, list_shipped_models
from pointwright.learn.task import Model
from pointwright.options import validate_options
from pointwright.runtime.guards import guard_kernels
from pointwright.segment.classes import Classes, find_class_ids, read_classes
from pointwright.segment.selection import ClassSelection
from pointwright.tasks import open_model, read_model_spec

_MAX_DRAWN_VIEWS = 48


@dataclass(frozen=True, repr=False)
class CompleteResult:
    """What `complete_files` did.

    Attributes:
        files: each file that was written, with its objects.
        failed: the inputs that failed, each with the reason.
        left_out: the files of a folder that are no scans, each with the reason.
        notices: what was skipped or assumed in recordings.
    """

    files: list[CompletedFile]
    failed: dict[Path, str]
    left_out: dict[Path, str]
    notices: list[str]

    def __repr__(self) -> str:
        files, objects = len(self.files), sum(len(file.objects) for file in self.files)
        return f"CompleteResult(files={files}, objects={objects}, failed={len(self.failed)})"


@guard_kernels
def complete_files(
    scans: StrPath | Sequence[StrPath],
    model: StrPath | Model,
    out: StrPath,
    *,
    sensor: Sequence[float] | None = None,
    previous: Sequence[StrPath] = (),
    crop: Sequence[float] | None = None,
    scene: bool = False,
    one_object: bool = False,
    instances: str | None = None,
    label: str | None = None,
    classes: StrPath | None = None,
    segment_with: StrPath | Model | None = None,
    gap: float | None = None,
    max_objects: int = MAX_OBJECTS,
    grasps: int = 0,
    gripper: Gripper | None = None,
    templates: StrPath | Templates | None = None,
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
) -> CompleteResult:
    """Complete one scan into the file `out`, or files, folders and recordings into a folder.

    Args:
        out: a file of points, or of closed meshes if it ends in .stl, .obj, .glb or .gltf.
        sensor: the position that the scans were taken from. By default it is a PCD's `VIEWPOINT`
            or the origin for a file, and comes from the poses for a recording.
        scene: complete each object that stands on the ground. Things on a table are taken as a
            scene without it, and so is a recording that is not cropped.
        instances: the field whose numbers above 0 are your own masks of the objects.
        label: complete each object of this class, given by its name or id.
        classes: the classes file or the model that the scans' labels follow. By default, the
            class names are those of the shipped models.
        segment_with: a model to label the scans with first.
        templates: a mesh, a folder of meshes or a `Templates`, to fit where the network's result
            is unreliable.
        label_field, columns: as for `read`.
        topic, poses, frame: as for `prepare`, for a recording.
        overwrite: replace results that exist. Without it they are refused before any work.
        device: as for `load_model`.

    The other arguments are those of `CompleteModel.complete` and `complete_scene`. Of several
    scans, those that fail are logged and listed, and the others are still completed.
    """
    options = validate_options(
        CompleteOptions,
        sensor=sensor,
        previous=len(previous),
        crop=crop,
        max_error=max_error,
        scene=scene or label is not None or instances is not None,
        one_object=one_object,
        gap=gap,
        max_objects=max_objects,
        grasps=grasps,
        gripper=gripper,
    )
    reading = ReadOptions(
        label_field=label_field,
        columns=columns,
        units=units,
        up=up,
        crs=crs,
        topic=topic,
        poses=poses,
        frame=frame,
    )
    left_out: dict[Path, str] = {}
    if is_mesh_path(Path(out)):
        files, recordings = {check_mesh_output(scans, Path(out)): Path(out)}, dict[Path, Path]()
    else:
        files, recordings = plan_output_paths(scans, Path(out), columns, left_out)
    if previous and (recordings or len(files) > 1):
        raise UsageError("`previous=` belongs to one scan, so give only that one")
    is_one_object = one_object or (crop is not None and not options.scene)
    if is_one_object:
        limit = None if max_objects == MAX_OBJECTS else max_objects
        refuse_unused("needs `scene=True` or `label=`", max_objects=limit)
    if is_one_object or not (options.scene or recordings):
        refuse_unused("needs `scene=True` or `label=`", gap=gap)
    if instances is not None:
        refuse_unused("cannot go with `instances=`, which gives the objects", gap=gap)
    if label is None or segment_with:
        refuse_unused("needs `label=`, without `segment_with=`", label_field=label_field)
    if not recordings:
        reading.refuse_recording_options()
    if not files:
        refuse_unused("is for tables of points, and every input is a recording", columns=columns)
    templates = open_templates(templates)
    refuse_overwrite(files.values(), [*files, *previous, *(templates.files if templates else [])])
    refuse_existing_scans(files.values(), overwrite)
    for recording, target in recordings.items():
        from pointwright.sensor.outputs import refuse_earlier_results  # It is slow to load.

        refuse_earlier_results(recording, target, overwrite)

    completer = FileCompleter(
        selection=select_class(label, classes, segment_with, device),
        previous=[replace(reading, label_field=None).read(path) for path in previous],
        model=open_model(model, device, "complete"),
        options=options,
        reading=reading,
        instances=instances,
        templates=templates,
        overwrite=overwrite,
    )

    def complete_input(source: Path) -> list[CompletedFile]:
        if source in files:
            return [completer.complete_file(source, files[source])]
        return completer.complete_recording(source, recordings[source])

    results = map_files("Completing", [*files, *recordings], complete_input)
    written = [file for of_input in results.done.values() for file in of_input]
    return CompleteResult(written, results.failed, left_out, completer.notices)


def select_class(
    label: str | None, classes: StrPath | None, segment_with: StrPath | Model | None, device: str
) -> ClassSelection | None:
    """Return the selection of the class `label`, or None if there is no label."""
    if label is None:
        if classes or segment_with:
            raise UsageError("`classes=` and `segment_with=` need `label=`")
        return None
    if classes and segment_with:
        raise UsageError("`segment_with=` brings its own classes, so leave `classes=` out")
    model = open_model(segment_with, device, "segment") if segment_with else None
    schemes = [model.classes] if model else _read_class_schemes(classes, label)
    ids = find_class_ids(label, schemes)
    return ClassSelection(ids, (*ids, *schemes[0].known_ids) if model or classes else ids, model)


def _read_class_schemes(classes: StrPath | None, label: str) -> list[Classes]:
    """Return the classes of a model or classes file, or else those of the shipped models.

    A label that both `aerial` and `street` have, such as "building", is that of `aerial`.
    """
    if classes is None:
        paths = list_shipped_models()
        aerial, supports, street = (
            read_model_spec(paths[name], "segment").classes
            for name in ("aerial", "supports", "street")
        )
        return [aerial, supports, *([] if label.casefold() in aerial.names else [street])]
    if is_model_path(classes):
        return [read_model_spec(classes, "segment").classes]
    return [read_classes(Path(classes))]


@dataclass(frozen=True, repr=False)
class CompleteEvaluation:
    """What `evaluate_complete` measured.

    Attributes:
        scores: the scores of all views together.
        error_rank_correlation: Spearman's correlation between the predicted and the true error.
        views: the scores of each view, by its name.
        sheet: the picture that was written, if any.
        failed: the files that could not be scored, each with the reason.
        left_out: the files that are no scans, each with the reason.
        metres_assumed: the files whose unit neither a CRS nor `units` gave.
    """

    scores: CompletionScores
    error_rank_correlation: float | None
    views: dict[str, CompletionScores]
    sheet: Path | None
    failed: dict[Path, str]
    left_out: dict[Path, str]
    metres_assumed: list[Path]

    def __repr__(self) -> str:
        scores = self.scores.completed
        return (
            f"CompleteEvaluation(views={len(self.views)}, cd_l1={scores.cd_l1:.1f}, "
            f"f_score={scores.f_score:.3f}, failed={len(self.failed)})"
        )

    def as_dict(self) -> dict[str, Any]:
        """Return what the command prints as JSON, with the pooled scores at the top level."""
        return {
            **_flatten_scores(self.scores),
            "error_rank_correlation": self.error_rank_correlation,
            "views": [{"name": name, **_flatten_scores(one)} for name, one in self.views.items()],
            "sheet": self.sheet,
            "failed": self.failed,
            "left_out": self.left_out,
            "metres_assumed": self.metres_assumed,
        }


def _flatten_scores(scores: CompletionScores) -> dict[str, Any]:
    values = asdict(scores)
    return {**values.pop("completed"), **values}


@guard_kernels
def evaluate_complete(
    data: StrPath,
    model: StrPath | Model,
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
) -> CompleteEvaluation:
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

    Raises:
        DataError: if no file could be scored.
    """
    picture = None if sheet is None else Path(sheet)
    if picture:
        if picture.suffix.lower() != ".png":
            raise UsageError(f"`sheet=` must name a .png file, not {picture}")
        check_outputs([picture], overwrite=overwrite)
    coordinates = ReadOptions(units=units, up=up, crs=crs).coordinates
    files = EvaluationSet(Path(data), coordinates, with_meshes=grasp)
    views, samples, failed = score_set(
        open_model(model, device, "complete"),
        files,
        icp=icp,
        stress=stress,
        max_samples=_MAX_DRAWN_VIEWS if picture else 0,
    )
    if not views:
        raise DataError(f"nothing in {data} could be scored")
    if picture and samples:
        _draw_samples(samples, f"{len(samples)} of {len(views)} views, best first", picture)
    return CompleteEvaluation(
        scores=CompletionScores.pool(list(views.values())),
        error_rank_correlation=correlate_errors(list(views.values())),
        views=views,
        sheet=picture,
        failed={**files.lone, **failed},
        left_out=files.left_out,
        metres_assumed=sorted(files.metres_assumed),
    )


def _draw_samples(samples: list[ScoredCase], title: str, path: Path) -> None:
    from pointwright.report.plots import ShapeComparison, draw_shapes  # Matplotlib is slow to load.

    comparisons = []
    for case, xyz, scores in sorted(samples, key=lambda one: one.scores.completed.cd_l1):
        figures = f"CD-L1 {scores.completed.cd_l1:.1f}, F {scores.completed.f_score:.2f}"
        caption = f"{case.name[-40:]}: {figures}" + ("" if scores.reliable else ", unreliable")
        seen = case.partial
        comparisons.append(ShapeComparison(caption, seen.sensor, seen.xyz, xyz, case.truth))
    draw_shapes(comparisons, title, path)
