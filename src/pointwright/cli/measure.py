"""The `measure` command."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import pointwright as pw
from pointwright.cli.options import (
    Columns,
    Crs,
    Device,
    FolderOut,
    Frame,
    Json,
    LabelField,
    Overwrite,
    Poses,
    Topic,
    Units,
    Up,
    argument,
    flag,
    option,
)
from pointwright.cli.output import print_json
from pointwright.options import spell_flags


def measure(
    scan: Annotated[
        list[Path],
        argument("SCAN...", "A scan or a recording; or the pieces of one face, or their folder."),
    ],
    support: Annotated[Path, option("SHEET.yaml", "The maker's figures.")],
    out: FolderOut,
    limits: Annotated[Path | None, option("LIMITS.yaml", "The mine's own limits.")] = None,
    expect: Annotated[int | None, option("N", "How many supports the scan should show.")] = None,
    first_number: Annotated[int, option("N", "The number of the first support in the scan.")] = 1,
    reverse: Annotated[
        bool, flag("--reverse", "Number from left to right, looking at the coal.")
    ] = False,
    skip: Annotated[str | None, option("LIST", "Leave out these supports, as in 1-3,148.")] = None,
    since: Annotated[
        Path | None, option("DIR", "An earlier survey to compare with, or a folder of them.")
    ] = None,
    date: Annotated[
        str | None, option("DATE", "When the scan was made, such as 2026-03-14T22:30.")
    ] = None,
    use_labels: Annotated[
        bool, flag("--use-labels", "Take the scan's labels: leg 0, canopy 1, shield 2.")
    ] = False,
    label_field: LabelField = None,
    model: Annotated[
        str | None, option("MODEL", "A model of your own, in place of `supports`.")
    ] = None,
    units: Units = None,
    up: Up = None,
    crs: Crs = None,
    columns: Columns = None,
    topic: Topic = None,
    poses: Poses = None,
    frame: Frame = None,
    overwrite: Overwrite = False,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Example: pointwright measure face.laz --support sheet.yaml --out survey

    Gives each roof support's position and angles, and checks them against limits. Writes
    supports.csv, labelled.laz, fitted.ply and report.html. Exits 3 if a limit is broken or could
    not be checked.
    """
    survey = pw.measure(
        scan,
        support,
        out,
        limits=limits,
        expect=expect,
        first_number=first_number,
        reverse=reverse,
        skip=skip,
        since=since,
        date=date,
        use_labels=use_labels,
        label_field=label_field,
        model=model,
        units=units,
        up=up,
        crs=crs,
        columns=columns,
        topic=topic,
        poses=poses,
        frame=frame,
        overwrite=overwrite,
        device=device,
    )
    survey = replace(survey, notes=[spell_flags(note) for note in survey.notes])
    if as_json:
        print_json(survey)
    else:
        from pointwright.report.face_text import summarise_survey  # It loads SciPy.

        print(*summarise_survey(survey), f"Wrote {survey.files['report']}", sep="\n")
    raise typer.Exit(0 if survey.verdict == "pass" else 3)
