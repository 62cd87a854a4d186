from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

import pointwright as pw
from pointwright.cli.file_options import Columns
from pointwright.cli.options import Device, Json, LabelField, Model, Units
from pointwright.cli.output import print_json
from pointwright.cli.recording_options import Poses, Topic
from pointwright.complete.defaults import MAX_ERROR, MAX_OBJECTS, ORIGIN

if TYPE_CHECKING:
    from pointwright.complete.result import CompletedObject


def complete(
    scans: Annotated[
        list[Path], typer.Argument(metavar="SCAN...", help="Files, folders or recordings.")
    ],
    model: Model,
    out: Annotated[Path, Option(metavar="PATH", help="A file for one scan, or a folder.")],
    sensor: Annotated[
        tuple[float, float, float], Option(metavar="X Y Z", help="Where the scan was taken from.")
    ] = ORIGIN,
    previous: Annotated[
        list[Path] | None,
        Option(
            metavar="SCAN",
            help="An earlier frame in the same coordinates. Repeat it for up to 3, oldest first.",
        ),
    ] = None,
    crop: Annotated[
        tuple[float, float, float, float, float, float] | None,
        Option(metavar="X0 Y0 Z0 X1 Y1 Z1", help="Take only this box: its low and high corners."),
    ] = None,
    scene: Annotated[
        bool, Option("--scene", help="Remove the ground and complete each cluster.")
    ] = False,
    label: Annotated[
        str | None, Option(metavar="NAME", help="Complete each object of this class name or id.")
    ] = None,
    classes: Annotated[
        str | None,
        Option(
            metavar="M",
            help="The model or classes file that the labels follow. Default: the shipped models.",
        ),
    ] = None,
    segment_with: Annotated[
        str | None, Option(metavar="M", help="Label the scan with this model first.")
    ] = None,
    gap: Annotated[
        float | None,
        Option(metavar="D", help="Points nearer than this are one object. Default: from the data."),
    ] = None,
    max_objects: Annotated[
        int, Option(metavar="N", help="Complete only the nearest N of a scene.")
    ] = MAX_OBJECTS,
    templates: Annotated[
        Path | None, Option(metavar="DIR", help="CAD meshes to fit where the result is unreliable.")
    ] = None,
    max_error: Annotated[
        float,
        Option(metavar="SHARE", help="Of the diagonal: a higher predicted error is unreliable."),
    ] = MAX_ERROR,
    label_field: LabelField = None,
    columns: Columns = None,
    units: Units = None,
    topic: Topic = None,
    poses: Poses = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Example: pointwright complete carton.ply --model objects --out whole.ply

    Gives 16,384 points for each object in the scan's own frame and units, with its box and its
    predicted error. Without --scene, --label or --crop, the scan is taken as one object.
    """
    done = pw.complete_files(
        scans, model, out, sensor=sensor, previous=previous or (), crop=crop, scene=scene,
        label=label, classes=classes, segment_with=segment_with, gap=gap, templates=templates,
        label_field=label_field, columns=columns, units=units, topic=topic, poses=poses,
        max_objects=max_objects, max_error=max_error, device=device,
    )  # fmt: skip
    if as_json:
        print_json(done)
    else:
        for file in done.files:
            print(f"Wrote {file.output}")
            for one in file.objects:
                print(f"  {one.id}: {_described(one)}")
    raise typer.Exit(1 if done.failed else 0)


def _described(one: "CompletedObject") -> str:
    size = " x ".join(f"{side:.3f}" for side in one.box.size)
    centre = ", ".join(f"{value:.3f}" for value in one.box.centre)
    parts = [f"{size} at ({centre}), heading {one.box.heading_deg:.0f} deg"]
    if one.predicted_error is not None:
        parts.append(f"predicted error {one.predicted_error:.3f} of the diagonal")
    if one.points_ignored:
        parts.append(f"{one.points_ignored:,} ghost or stray points ignored")
    if one.template:
        parts.append(f"fitted the template {one.template} to {one.template_distance_mm:.1f} mm")
    if one.reason:
        parts.append(f"{'because' if one.reliable else 'UNRELIABLE:'} {one.reason}")
    return "; ".join(parts)
