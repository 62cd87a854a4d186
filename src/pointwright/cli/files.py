"""TODO: describe."""

from pathlib import Path
from typing import Annotated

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
    done = pw.convert(
        source,
        target,
        label_field=label_field,
        columns=columns,
        scratch=scratch,
        crs=crs,
        overwrite=overwrite,
    )
    if as_json:
        print_json(done)
    else:
        print(f"Wrote {done.output}: {format_count(done.points, 'point')}")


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
    found = pw.info(scan, label_field=label_field, columns=columns)
    if as_json:
        print_json(found)
    elif isinstance(found, pw.ModelInfo):
        _print_model(found)
    elif isinstance(found, pw.ScanInfo):
        _print_scan(found)
    else:
        print_recording(found)


def _print_model(found: "pw.ModelInfo") -> None:
    fields = [item["name"] + " (optional)" * item["optional"] for item in found.inputs]
    rows = [
        ("File", str(found.path)),
        ("Format", f"{found.format}, {found.precision}"),
        ("Network", f"{found.network['network']}, {found.weights:,} weights, to {found.task}"),
        *([("Voxel", f"{found.voxel:g} m")] if found.voxel else []),
        ("Reads", ", ".join(["position", *fields])),
        *((key.replace("_", " ").capitalize(), value) for key, value in found.training.items()),
    ]
    print_table(rows, text_columns=2)
    if found.classes:
        print()
        classes = [(name, ", ".join(map(str, ids))) for name, ids in found.classes.items()]
        print_table([("Class", "Ids"), *classes], text_columns=2)


def _print_scan(found: "pw.ScanInfo") -> None:
    rows = [("File", str(found.path)), ("Format", found.format), ("Points", f"{found.points:,}")]
    if found.finite_points != found.points:
        rows.append(("Not finite", f"{found.points - found.finite_points:,}"))
    if found.bounds is not None:
        extents = zip("xyz", found.bounds["min"], found.bounds["max"], strict=True)
        rows += [(axis, f"{low:.10g} to {high:.10g}") for axis, low, high in extents]
    rows.append(("CRS", found.crs_name or "none"))
    rows.append(("Fields", ", ".join(found.fields) or "none"))
    rows.append(("Labels", found.label_field if found.labelled and found.label_field else "none"))
    print_table(rows, text_columns=2)
    if found.labelled and found.labels:
        print()
        counts = [(i, f"{n:,}", f"{n / found.points:.1%}") for i, n in found.labels.items()]
        print_table([("Label", "Points", "Share"), *counts])
