from pathlib import Path
from typing import Annotated

import typer

import pointwright as pw
from pointwright.cli.file_options import Columns, Jobs, Scheduler, Scratch
from pointwright.cli.options import Device, Json, LabelField, Model, Units
from pointwright.cli.output import print_json
from pointwright.cli.recording_options import Frame, Poses, Topic


def segment(
    scans: Annotated[
        list[Path], typer.Argument(metavar="SCAN...", help="Files, folders or recordings.")
    ],
    model: Model,
    out: Annotated[Path, typer.Option(metavar="PATH", help="A file for one scan, or a folder.")],
    relabel_all: Annotated[
        bool,
        typer.Option(
            "--relabel-all",
            help="Also label LAS points that are withheld or of a class unknown to the model.",
        ),
    ] = False,
    label_field: LabelField = None,
    units: Units = None,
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
    else:
        for file in done.files:
            shares = [f"{name} {n / file.points:.1%}" for name, n in file.classes.items() if n]
            print(", ".join([f"Wrote {file.output}: {file.points:,} points", *shares]))
    raise typer.Exit(1 if done.failed else 0)
