from pathlib import Path
from typing import Annotated

import pointwright as pw
from pointwright.cli.file_options import Columns, Scratch
from pointwright.cli.options import Crs, Json, LabelField, Overwrite, argument
from pointwright.cli.output import counted, print_json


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
        print(f"Wrote {done.output}: {counted(done.points, 'point')}")
