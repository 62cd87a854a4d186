"""The `teach` command."""

from pathlib import Path
from typing import Annotated

import pointwright as pw
from pointwright.cli.options import (
    Columns,
    Crs,
    Device,
    Json,
    LabelField,
    ModelOut,
    Overwrite,
    Units,
    Up,
    argument,
    flag,
    option,
)
from pointwright.cli.output import print_json
from pointwright.report.options import DEFAULT_POINTS


def teach(
    scans: Annotated[list[Path], argument("SCAN...", "Files or folders.")],
    out: ModelOut,
    model: Annotated[
        str | None, option("MODEL", "A model to start from, whose classes are kept.")
    ] = None,
    labelled: Annotated[
        Path | None,
        option("PATH", "A file or a folder for the labelled scans. Default: OUT-labelled."),
    ] = None,
    port: Annotated[int, option("N", "The port on 127.0.0.1. 0 is any free one.")] = 0,
    no_browser: Annotated[bool, flag("--no-browser", "Only print the page's address.")] = False,
    points: Annotated[int, option("N", "Show at most this many of a scan.")] = DEFAULT_POINTS,
    seconds: Annotated[float | None, option("SECONDS", "Stop after this long.")] = None,
    relabel_all: Annotated[
        bool, flag("--relabel-all", "Also label LAS points that would keep their class.")
    ] = False,
    label_field: LabelField = None,
    units: Units = None,
    up: Up = None,
    crs: Crs = None,
    columns: Columns = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Example: pointwright teach site.laz --out mine.safetensors

    Opens a local page on which a few clicks label the whole scan. Saving there writes the model
    and the labelled scans. Each mark is stored at once in mine.marks, and the same command goes on
    from them. Ctrl-C ends it.
    """
    result = pw.serve_teaching(
        scans,
        out,
        model,
        labelled=labelled,
        port=port,
        browser=not no_browser,
        points=points,
        seconds=seconds,
        label_field=label_field,
        columns=columns,
        units=units,
        up=up,
        crs=crs,
        relabel_all=relabel_all,
        device=device,
        overwrite=overwrite,
    )
    if as_json:
        print_json(result)
    elif result.marks is None:
        print("Nothing was marked, and nothing was written.")
    else:
        model_note = "No model was saved in this run."
        if result.model is not None:
            lack = "" if result.is_saved else ", without your latest changes"
            model_note = f"The model is in {result.model}{lack}."
        print(f"Your marks are in {result.marks}; the same command goes on from them. {model_note}")
