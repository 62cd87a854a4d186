"""The `view` command."""

from pathlib import Path
from typing import Annotated

import pointwright as pw
from pointwright.cli.options import (
    Columns,
    Crs,
    Json,
    LabelField,
    Overwrite,
    Units,
    Up,
    argument,
    flag,
    option,
)
from pointwright.cli.output import print_json
from pointwright.report.options import DEFAULT_POINTS


def view(
    scan: Annotated[Path, argument("SCAN", "The scan to show.")],
    out: Annotated[Path, option("FILE", "A page (.html) or a picture (.png).")],
    colour: Annotated[
        str | None,
        option(
            "HOW",
            "label, truth, error, confidence, intensity, height, rgb or seen.",
            "--colour",
            "--color",
        ),
    ] = None,
    hide: Annotated[
        list[str] | None, option("NAME", "Leave out this class's points, by name or id. Repeat it.")
    ] = None,
    model: Annotated[
        str | None, option("MODEL", "The model whose classes the labels follow.")
    ] = None,
    classes: Annotated[
        Path | None, option("FILE", "Their classes file; with --model, the truth's ids.")
    ] = None,
    truth: Annotated[
        Path | None,
        option("SCAN", "The same points with true labels. Default: the field original_label."),
    ] = None,
    truth_field: Annotated[
        str | None, option("NAME", "The field of the true labels, in --truth or in SCAN.")
    ] = None,
    beside: Annotated[
        Path | None, option("SCAN", "A second scan, seen through the same camera.")
    ] = None,
    look_from: Annotated[
        tuple[float, float] | None,
        option("AZIMUTH ELEVATION", "Degrees from x towards y, and above the horizon."),
    ] = None,
    hillshade: Annotated[
        bool, flag("--hillshade", "Show the ground as a shaded terrain model.")
    ] = False,
    section: Annotated[bool, flag("--section", "Show a cross-section.")] = False,
    line: Annotated[
        tuple[float, float, float, float] | None,
        option("X1 Y1 X2 Y2", "The section's ends. Default: across the ground's highest mound."),
    ] = None,
    width: Annotated[float | None, option("METRES", "The section's width.")] = None,
    exaggeration: Annotated[
        float | None, option("TIMES", "Stretch the section's heights. Default: to fit.")
    ] = None,
    points: Annotated[int, option("N", "Thin a larger scan to this many.")] = DEFAULT_POINTS,
    label_field: LabelField = None,
    units: Units = None,
    up: Up = None,
    crs: Crs = None,
    columns: Columns = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Example: pointwright view labelled.laz --model aerial --out labelled.html

    Writes one page that opens offline in any browser, or a picture from above and at a slant.
    A result of `complete` is shown beside what was seen.
    """
    written = pw.view(
        scan,
        out,
        label_field=label_field,
        model=model,
        columns=columns,
        colour=colour,
        hide=hide or (),
        classes=classes,
        truth=truth,
        truth_field=truth_field,
        beside=beside,
        look_from=look_from,
        hillshade=hillshade,
        section=section,
        line=line,
        width=width,
        exaggeration=exaggeration,
        points=points,
        units=units,
        up=up,
        crs=crs,
        overwrite=overwrite,
    )
    if as_json:
        print_json({"output": written})
    else:
        print(f"Wrote {written}")
