"""The commands `convert` and `info`."""

from pathlib import Path
from typing import Annotated

import typer

import pointwright as pw
from pointwright.cli.options import Columns, Crs, Json, LabelField, Overwrite, Scratch, argument
from pointwright.cli.output import format_count, print_json, print_table
from pointwright.cli.recordings import print_recording


def convert(
    source: Annotated[Path, argument("IN", "The scan to read.")],
    target: Annotated[
        Path,
        argument(
            "OUT", "Its suffix: las, laz, ply, pcd, e57, npy, npz, bin, csv, xyz, txt, asc or pts."
        ),
    ],
    label_field: LabelField = None,
    columns: Columns = None,
    scratch: Scratch = None,
    crs: Crs = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Example: pointwright convert tile.laz tile.ply

    Changes a scan's format. It keeps every field that the new format can hold, and names the rest.
    """
    result = pw.convert(
        source,
        target,
        label_field=label_field,
        columns=columns,
        scratch=scratch,
        crs=crs,
        overwrite=overwrite,
    )
    if as_json:
        print_json(result)
    else:
        print(f"Wrote {result.output}: {format_count(result.points, 'point')}")


def info(
    scan: Annotated[Path, argument("SCAN", "A scan, a model or a recording.")],
    label_field: LabelField = None,
    columns: Columns = None,
    as_json: Json = False,
) -> None:
    """Example: pointwright info tile.laz

    Shows a scan's count, bounds, fields, CRS and the number of points with each label;
    a model's classes, inputs and training; or a recording's topics and frames.
    """
    description = pw.info(scan, label_field=label_field, columns=columns)
    if as_json:
        print_json(description)
    elif isinstance(description, pw.ModelInfo):
        _print_model(description)
    elif isinstance(description, pw.ScanInfo):
        _print_scan(description)
    else:
        print_recording(description)
    if getattr(description, "damage", None):  # Only a recording is described despite damage.
        raise typer.Exit(1)


def _print_model(model: "pw.ModelInfo") -> None:
    fields = [
        f"{item['name']} (optional)" if item["optional"] else item["name"] for item in model.inputs
    ]
    rows = [
        ("File", str(model.path)),
        ("Format", f"{model.format}, {model.precision}"),
        (
            "Network",
            f"{model.network['network']}, {model.weights:,} weights, to {model.task}",
        ),
        *([("Voxel", f"{model.voxel:g} m")] if model.voxel else []),
        ("Reads", ", ".join(["position", *fields])),
        *((key.replace("_", " ").capitalize(), value) for key, value in model.training.items()),
    ]
    print_table(rows, text_columns=2)
    if model.classes:
        print()
        classes = [(name, ", ".join(map(str, ids))) for name, ids in model.classes.items()]
        print_table([("Class", "Ids"), *classes], text_columns=2)


def _print_scan(scan: "pw.ScanInfo") -> None:
    rows = [
        ("File", str(scan.path)),
        ("Format", scan.format),
        ("Points", f"{scan.points:,}"),
    ]
    if scan.finite_points != scan.points:
        rows.append(("Not finite", f"{scan.points - scan.finite_points:,}"))
    if scan.bounds is not None:
        extents = zip("xyz", scan.bounds["min"], scan.bounds["max"], strict=True)
        rows += [(axis, f"{low:.10g} to {high:.10g}") for axis, low, high in extents]
    rows.append(("CRS", scan.crs_name or "none"))
    rows.append(("Fields", ", ".join(scan.fields) or "none"))
    rows.append(
        (
            "Labels",
            scan.label_field if scan.labelled and scan.label_field else "none",
        )
    )
    print_table(rows, text_columns=2)
    if scan.labelled and scan.labels:
        print()
        counts = [(i, f"{n:,}", f"{n / scan.points:.1%}") for i, n in scan.labels.items()]
        print_table([("Label", "Points", "Share"), *counts])
