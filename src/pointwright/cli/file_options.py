"""Options for reading text, and for work that is too large for one process or its memory."""

from pathlib import Path
from typing import Annotated

from pointwright.cli.options import option

Columns = Annotated[
    str | None,
    option(
        "LIST",
        "The columns of text, a matrix or a .bin, such as id,y,x,z,label; _ skips one.",
        "--columns",
    ),
]
Jobs = Annotated[int, option("N", "Processes that share the files, or one file's tiles.", "--jobs")]
Scheduler = Annotated[
    str | None, option("ADDRESS", "A Dask cluster to share them instead.", "--scheduler")
]
Scratch = Annotated[
    Path | None,
    option(
        "DIR",
        "For the working data of scans over 4 million points. Default: beside the output, "
        "or else the temporary folder.",
        "--scratch",
    ),
]
