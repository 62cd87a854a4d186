from typing import TYPE_CHECKING, Annotated

import typer

import pointwright as pw
from pointwright.cli.file_options import Columns, Jobs, Scheduler, Scratch
from pointwright.cli.options import (
    Crs,
    Device,
    Json,
    LabelField,
    Model,
    Overwrite,
    Scans,
    ScansOut,
    Units,
    Up,
    flag,
)
from pointwright.cli.output import MOST_LISTED, counted, print_json
from pointwright.cli.recording_options import Frame, Poses, Topic

if TYPE_CHECKING:
    from pointwright.api.segment import LabelledFile


def segment(
    scans: Scans,
    model: Model,
    out: ScansOut,
    relabel_all: Annotated[
        bool,
        flag(
            "--relabel-all",
            "Also label LAS points that are withheld or of a class unknown to the model.",
        ),
    ] = False,
    overwrite: Overwrite = False,
    label_field: LabelField = None,
    units: Units = None,
    up: Up = None,
    crs: Crs = None,
    columns: Columns = None,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
    scratch: Scratch = None,
    topic: Topic = None,
    poses: Poses = None,
    frame: Frame = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Example: pointwright segment tile.laz --model aerial --out labelled.laz

    Gives every point a label and a confidence. All else in the scan stays as it is.
    After an interruption, the same command goes on with the scans that are left.
    """
    done = pw.segment_files(
        scans,
        model,
        out,
        label_field=label_field,
        units=units,
        up=up,
        crs=crs,
        overwrite=overwrite,
        relabel_all=relabel_all,
        columns=columns,
        jobs=jobs,
        scheduler=scheduler,
        scratch=scratch,
        topic=topic,
        poses=poses,
        frame=frame,
        device=device,
    )
    if as_json:
        print_json(done)
    elif len(done.files) > MOST_LISTED:
        print(f"Wrote {out}: {counted(len(done.files), 'scan')}, {_described(done.files)}")
    else:
        for file in done.files:
            print(f"Wrote {file.output}: {_described([file])}")
    raise typer.Exit(1 if done.failed else 0)


def _described(files: "list[LabelledFile]") -> str:
    points = sum(file.points for file in files)
    classes = {name: sum(file.classes[name] for file in files) for name in files[0].classes}
    shares = [f"{name} {count / points:.1%}" for name, count in classes.items() if count]
    remarks = []
    if kept := sum(file.kept_class for file in files):
        remarks.append(f"{kept:,} kept their class (--relabel-all labels them)")
    if no_position := sum(file.no_position for file in files):
        remarks.append(f"{no_position:,} had no position")
    if assumed := sum(file.metres_assumed for file in files):
        where = f" for {counted(assumed, 'scan')}" if len(files) > 1 else ""
        remarks.append(f"metres assumed{where}")
    return "; ".join([", ".join([counted(points, "point"), *shares]), *remarks])
