"""Options that several commands share."""

from pathlib import Path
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
Model = Annotated[
    str, typer.Option("--model", metavar="M", help="A model file, or a shipped model's name.")
]
LabelledData = Annotated[
    Path, typer.Argument(metavar="DATA", help="A labelled scan, or a folder of them.")
]
Device = Annotated[
    str,
    typer.Option(
        "--device",
        metavar="D",
        help="auto (CUDA if there is one), cpu, cuda or mps; for an ONNX model also tensorrt.",
    ),
]
