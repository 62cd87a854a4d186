"""Options that several commands share."""

from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
LabelField = Annotated[
    str | None,
    typer.Option(
        "--label-field", metavar="NAME", help="The field of the labels, if its name is unusual."
    ),
]
Units = Annotated[
    str | None,
    typer.Option(
        "--units",
        metavar="UNIT",
        help="The unit of scans without a CRS: m (the default), cm, mm, ft or us-ft.",
    ),
]
