"""The command `export`, and the table that compares two models."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pointwright as pw
from pointwright.cli.options import (
    Columns,
    Crs,
    Device,
    Json,
    LabelField,
    Overwrite,
    OwnIds,
    Units,
    Up,
    argument,
    option,
)
from pointwright.cli.output import print_json, print_table

if TYPE_CHECKING:
    from pointwright.api.export import ExportResult
    from pointwright.learn.comparison import Comparison


def export(
    model: Annotated[str, argument("MODEL", "A model file, or a shipped model's name.")],
    out: Annotated[Path, option("MODEL", "The ONNX file to write, such as mine.onnx.")],
    precision: Annotated[
        str, option("NAME", "fp32, fp16, int8, or mixed: an FP16 encoder with an INT8 decoder.")
    ] = "fp32",
    data: Annotated[
        Path | None,
        option("DATA", "Scans, pairs or meshes to calibrate and score on. Labels are optional."),
    ] = None,
    classes: OwnIds = None,
    label_field: LabelField = None,
    units: Units = None,
    up: Up = None,
    crs: Crs = None,
    columns: Columns = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Example: pointwright export aerial --out aerial.onnx

    Writes a model as an ONNX file, which --model takes on a machine without PyTorch.
    With --data or --precision, it also shows how size, speed and score have changed.
    """
    done = pw.export(
        model,
        out,
        precision=precision,
        data=data,
        classes=classes,
        label_field=label_field,
        columns=columns,
        units=units,
        up=up,
        crs=crs,
        device=device,
        overwrite=overwrite,
    )
    if as_json:
        print_json(done)
    else:
        _print_summary(done)
    raise typer.Exit(1 if done.failed else 0)


def _print_summary(done: "ExportResult") -> None:
    print(f"Wrote {done.path}: {done.precision}, {done.file_bytes / 1e6:.2f} MB")
    if done.comparison is not None:
        before = "PyTorch on cpu" if done.precision == "fp32" else "fp32"
        print_comparison(done.comparison, before, f"{done.precision} on {done.device}")
        print(_describe_agreement(done))


def _describe_agreement(done: "ExportResult") -> str:
    if done.scored_on is None:
        return "Timed on a made-up input. To see the cost in score, add --data."
    if done.labels_alike is not None:
        found = f"{done.labels_alike:.2f}% of the labels are the same"
    else:
        found = f"the two completions lie a CD-L1 of {done.shapes_apart:.2f} apart"
    if done.calibrated_on is None:
        return f"On {done.scored_on}, {found}."
    return f"Calibrated on {done.calibrated_on}. On another {done.scored_on}, {found}."


def print_comparison(compared: "Comparison", before: str = "Before", after: str = "After") -> None:
    """Print the size, speed and score of two models side by side, under these headings."""
    old, new = compared.before, compared.after
    rows = [
        ("", before, after, "Change"),
        _format_row("File, MB", old.file_bytes / 1e6, new.file_bytes / 1e6, ".2f"),
        _format_row("Parameters", old.parameters, new.parameters, ","),
        _format_row("Network, ms", old.network_ms, new.network_ms, ".1f"),
    ]
    if old.score is not None and new.score is not None:
        *cells, share = _format_row(compared.score_name, old.score, new.score, ".2f")
        # mIoU is a percentage already, so it changes by points.
        change = f"{new.score - old.score:+.2f}" if compared.score_name == "mIoU" else share
        rows.append((cells[0], cells[1], cells[2], change))
    print_table(rows)


def _format_row(name: str, old: float, new: float, style: str) -> tuple[str, str, str, str]:
    return name, format(old, style), format(new, style), f"{new / old - 1:+.1%}" if old else "-"
