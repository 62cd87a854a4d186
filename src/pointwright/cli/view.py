from pathlib import Path
from typing import Annotated

import typer

import pointwright as pw
from pointwright.cli.file_options import Columns
from pointwright.cli.options import Json, LabelField
from pointwright.cli.output import print_json


def view(
    scan: Annotated[Path, typer.Argument(metavar="SCAN", help="The scan to draw.")],
    out: Annotated[Path, typer.Option(metavar="PICTURE.png", help="Where to write the picture.")],
    model: Annotated[
        str | None, typer.Option(metavar="M", help="A model whose class names the legend shows.")
    ] = None,
    label_field: LabelField = None,
    columns: Columns = None,
    as_json: Json = False,
) -> None:
    """Example: pointwright view labelled.laz --out labelled.png

    Draws a scan from above and at a slant, coloured by label, or by height if it has no labels.
    """
    picture = pw.view(scan, out, label_field=label_field, model=model, columns=columns)
    if as_json:
        print_json({"output": picture})
    else:
        print(f"Wrote {picture}")
