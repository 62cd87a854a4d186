"""Options for reading text, and for work that is too large for one process or its memory."""

from pathlib import Path
from typing import Annotated

import typer

Columns = Annotated[
    str | None,
    typer.Option(
        "--columns",
        metavar="LIST",
        help="The columns of text or of a matrix, such as id,y,x,z,label; _ skips one.",
    ),
]
Jobs = Annotated[
    int,
    typer.Option(
        "--jobs", metavar="N", help="Processes that share the files, or one file's tiles."
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="A Dask cluster to share them instead."),
]
Scratch = Annotated[
    Path | None,
    typer.Option(
        "--scratch",
        metavar="DIR",
        help="For the working data of scans over 4 million points. Default: beside the output, "
        "or else the temporary folder.",
    ),
]
