"""The commands `complete` and `evaluate complete`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pointwright as pw
from pointwright.cli.gripper import Finger, Grasps, Opening, Palm, make_gripper
from pointwright.cli.options import (
    Columns,
    Crop,
    Crs,
    Device,
    Frame,
    Json,
    LabelField,
    MaxObjects,
    Model,
    Overwrite,
    Poses,
    Scans,
    Topic,
    Units,
    Up,
    argument,
    flag,
    option,
)
from pointwright.cli.output import MAX_LISTED, format_count, print_json, print_remarks, print_table
from pointwright.complete.defaults import MAX_ERROR, MAX_OBJECTS
from pointwright.options import spell_flags

if TYPE_CHECKING:
    from pointwright.api.complete import CompleteEvaluation
    from pointwright.complete.evaluation.scoring import CompletionScores
    from pointwright.complete.files import CompletedFile
    from pointwright.complete.metrics import ShapeScores
    from pointwright.complete.result import CompletedObject

_SCORE_HEADINGS = ("CD-L1", "CD-L1 mm", "CD-L2", "F-score")

# The options that `live` shares.
Sensor = Annotated[
    tuple[float, float, float] | None,
    option("X Y Z", "Where the scan was taken from. Default: as the input says, or the origin."),
]
OneObject = Annotated[bool, flag("--one-object", "Take all the points as one object.")]
Instances = Annotated[
    str | None, option("FIELD", "Your own masks: each number above 0 in this field is an object.")
]
Label = Annotated[str | None, option("NAME", "Complete each object of this class name or id.")]
LabelClasses = Annotated[
    str | None,
    option("FILE", "The classes file or model that the labels follow. Default: a shipped one."),
]
SegmentWith = Annotated[str | None, option("MODEL", "Label the scan with this model first.")]
Gap = Annotated[
    float | None,
    option("LENGTH", "Points nearer than this are one object. Default: from the data."),
]
TemplateFolder = Annotated[
    Path | None, option("DIR", "CAD meshes to fit where the result is unreliable.")
]
MaxError = Annotated[
    float, option("SHARE", "Of the diagonal: a higher predicted error is unreliable.")
]


def complete(
    scans: Scans,
    model: Model,
    out: Annotated[
        Path,
        option("PATH", "A file or a folder. For meshes, a .stl, .obj, .glb or .gltf.", "--out"),
    ],
    sensor: Sensor = None,
    previous: Annotated[
        list[Path] | None,
        option(
            "SCAN", "An earlier frame in the same coordinates. Repeat it for up to 3, oldest first."
        ),
    ] = None,
    crop: Crop = None,
    scene: Annotated[
        bool, flag("--scene", "Complete each object on the ground, as in a street.")
    ] = False,
    one_object: OneObject = False,
    instances: Instances = None,
    label: Label = None,
    classes: LabelClasses = None,
    segment_with: SegmentWith = None,
    gap: Gap = None,
    max_objects: MaxObjects = MAX_OBJECTS,
    grasps: Grasps = 0,
    opening: Opening = None,
    finger: Finger = None,
    palm: Palm = None,
    templates: TemplateFolder = None,
    max_error: MaxError = MAX_ERROR,
    label_field: LabelField = None,
    columns: Columns = None,
    units: Units = None,
    up: Up = None,
    crs: Crs = None,
    topic: Topic = None,
    poses: Poses = None,
    frame: Frame = None,
    overwrite: Overwrite = False,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Example: pointwright complete camera.pcd --model objects --out objects.ply --grasps 5

    Gives 16,384 points for each object in the scan's own frame and units, with its box and its
    predicted error. Things on a table, at any tilt, are taken as a scene, and so is a recording.
    Any other scan is taken as one object, unless --scene, --label or --instances is given.
    """
    done = pw.complete_files(
        scans,
        model,
        out,
        sensor=sensor,
        previous=previous or (),
        crop=crop,
        scene=scene,
        one_object=one_object,
        instances=instances,
        grasps=grasps,
        gripper=make_gripper(opening, finger, palm),
        label=label,
        classes=classes,
        segment_with=segment_with,
        gap=gap,
        templates=templates,
        label_field=label_field,
        columns=columns,
        units=units,
        topic=topic,
        poses=poses,
        frame=frame,
        max_objects=max_objects,
        max_error=max_error,
        up=up,
        crs=crs,
        overwrite=overwrite,
        device=device,
    )
    if as_json:
        print_json(done)
    else:
        _print_files(done.files, out)
    raise typer.Exit(1 if done.failed else 0)


def _print_files(files: "list[CompletedFile]", out: Path) -> None:
    if len(files) > MAX_LISTED:
        print(f"Wrote {out}: {_summarise_files(files)}")
    else:
        for file in files:
            print(f"Wrote {file.output}")
            if file.table:
                up = ", ".join(f"{value:z.3f}" for value in file.table.normal)
                print(f"  Levelled by the table or floor: up is ({up})")
            for one in file.objects:
                print(f"  {one.id}: {_describe_object(one)}")
                if one.grasps:
                    print(f"     best of {format_count(len(one.grasps), 'grasp')}: {one.grasps[0]}")
                elif one.no_grasp_reason:
                    print(f"     no grasp: {spell_flags(one.no_grasp_reason)}")
    if points := sum(file.points_in_no_object for file in files):
        print(f"In no object: {format_count(points, 'point')} of the ground or the background")
    if objects := sum(file.objects_left_out for file in files):
        print(f"Not completed: {format_count(objects, 'object')} beyond --max-objects")
    unused: Counter[str] = Counter()
    for file in files:
        unused.update(file.unused_points)
    print_remarks("Not used", unused, [file for file in files if file.metres_assumed])


def _summarise_files(files: "list[CompletedFile]") -> str:
    reliable = [one.reliable for file in files for one in file.objects]
    parts = [format_count(len(files), "scan"), format_count(len(reliable), "object")]
    if not all(reliable):
        parts.append(f"{reliable.count(False):,} UNRELIABLE (--json lists them)")
    return ", ".join(parts)


def _describe_object(one: "CompletedObject") -> str:
    parts = [str(one.box)] if one.instance is None else [f"instance {one.instance}", str(one.box)]
    if one.predicted_error is not None:
        parts.append(f"predicted error {one.predicted_error:.3f} of the diagonal")
    if one.points_ignored:
        parts.append(f"{one.points_ignored:,} ghost or stray points ignored")
    if one.template:
        parts.append(f"fitted the template {one.template} to {one.template_distance_mm:.1f} mm")
    if one.reason:
        parts.append(f"{'because' if one.reliable else 'UNRELIABLE:'} {one.reason}")
    return spell_flags("; ".join(parts))


def evaluate_complete(
    data: Annotated[Path, argument("DATA", "A folder with partial and complete, or meshes.")],
    model: Model,
    sheet: Annotated[Path | None, option("FILE.png", "Draw the shapes in this file.")] = None,
    icp: Annotated[bool, flag("--icp", "Align each completion to its true shape.")] = False,
    grasp: Annotated[bool, flag("--grasp", "Try grasps, with and without completion.")] = False,
    stress: Annotated[bool, flag("--stress", "Add ghosts, occluders and sparsity.")] = False,
    units: Units = None,
    up: Up = None,
    crs: Crs = None,
    overwrite: Overwrite = False,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Example: pointwright evaluate complete pairs/ --model objects --sheet shapes.png

    Scores completed shapes against the true ones, beside the input's own scores.
    """
    done = pw.evaluate_complete(
        data,
        model,
        icp=icp,
        grasp=grasp,
        stress=stress,
        sheet=sheet,
        units=units,
        up=up,
        crs=crs,
        overwrite=overwrite,
        device=device,
    )
    if as_json:
        print_json(done.as_dict())
    else:
        print_table(
            [("View", *_SCORE_HEADINGS, "Input CD-L1", "Input F", "Predicted", "")]
            + [_format_view(name, view) for name, view in done.views.items()]
        )
        print()
        _print_pooled_scores(done)
    raise typer.Exit(1 if done.failed else 0)


def _format_scores(scores: "ShapeScores") -> list[str]:
    return [
        f"{scores.cd_l1:.1f}",
        f"{scores.cd_l1_mm:.2f}",
        f"{scores.cd_l2:.3f}",
        f"{scores.f_score:.3f}",
    ]


def _format_view(name: str, view: "CompletionScores") -> tuple[str, ...]:
    cd_l1, _, _, f_score = _format_scores(view.untouched)
    predicted = "-" if view.predicted_cd_l1 is None else f"{view.predicted_cd_l1:.1f}"
    mark = "" if view.reliable else "unreliable"
    return name, *_format_scores(view.completed), cd_l1, f_score, predicted, mark


def _print_pooled_scores(done: "CompleteEvaluation") -> None:
    pooled = done.scores
    rows = [
        (f"Mean of {len(done.views)}", *_SCORE_HEADINGS, "Change" if pooled.stress else ""),
        ("Input alone", *_format_scores(pooled.untouched), ""),
        ("Completed", *_format_scores(pooled.completed), ""),
    ]
    for name, scores in (pooled.stress or {}).items():
        change = scores.cd_l1 / pooled.completed.cd_l1 - 1
        rows.append((f"  {name}", *_format_scores(scores), f"{change:+.1%}"))
    print_table(rows)
    print("\nCD-L1 is in thousandths of the true diagonal, and CD-L2 of its square.")
    if done.error_rank_correlation is not None:
        print(f"Predicted against true error: rank correlation {done.error_rank_correlation:.2f}")
    if icp := pooled.icp:
        print(
            f"ICP, median: error {icp.error_mm:.2f} mm, deviation {icp.deviation_mm:.3f} mm, "
            f"RMS {icp.rms_mm:.2f} mm, shift {icp.shift_mm:.2f} mm"
        )
    if held := pooled.grasps:
        print(f"Grasps that hold, of 10: {held.after:.1f}; without completion {held.before:.1f}")
    print_remarks("Not scored", {}, done.metres_assumed)
    print(f"Wrote {done.sheet}" if done.sheet else "Add --sheet FILE.png to see the shapes.")
