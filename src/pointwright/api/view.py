"""Drawing a scan."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from pointwright.api.outputs import refuse_recording
from pointwright.cloud import PointCloud
from pointwright.errors import DataError, UsageError
from pointwright.geometry.located import located_rows
from pointwright.io import read, refuse_overwrite
from pointwright.io.crs import parse_crs
from pointwright.io.formats import Columns, StrPath
from pointwright.io.units import metres_per_unit
from pointwright.learn.model_file import locate
from pointwright.report.palette import ASPRS_NAMES
from pointwright.report.picture import draw_scan

METRES_A_DEGREE = 111_000


def view(
    scan: StrPath | PointCloud,
    out: StrPath,
    label_field: str | None = None,
    names: Mapping[int, str] | None = None,
    model: StrPath | None = None,
    *,
    columns: Columns = None,
) -> Path:
    """Draw a scan to the PNG `out`.

    The legend takes its names from `names`, from the classes of `model`, or for LAS from ASPRS.
    """
    out = Path(out)
    if out.suffix.lower() != ".png":
        raise UsageError(f"cannot write {out}: a picture's name must end in .png")
    if isinstance(scan, PointCloud):
        cloud = scan
    else:
        refuse_recording(scan)
        refuse_overwrite([out], [scan])
        cloud = read(scan, label_field, columns)
    drawn = located_rows(cloud.xyz)
    xyz = cloud.xyz[drawn]
    if not len(xyz):
        raise DataError(f"{cloud.name} has no points to draw")
    if names is None and model is not None:
        from pointwright.segment.spec import read_spec  # It loads Numba.

        classes = read_spec(locate(model))[0].classes
        names = {i: name for name, ids in zip(classes.names, classes.ids, strict=True) for i in ids}
    if names is None:
        names = ASPRS_NAMES if cloud.label_name == "classification" else {}
    labels = cloud.labels if cloud.is_labelled else None
    xyz = xyz * _rough_metres_per_unit(cloud, latitude=xyz[0, 1])
    draw_scan(xyz, None if labels is None else labels[drawn], names, Path(cloud.name).name, out)
    return out


def _rough_metres_per_unit(cloud: PointCloud, latitude: float) -> np.ndarray:
    """A picture can do with the scans whose units a network must refuse."""
    try:
        return metres_per_unit(cloud)
    except DataError:
        crs = parse_crs(cloud.crs)
        if crs is None or not crs.is_geographic:
            return np.ones(3)
        return np.array([METRES_A_DEGREE * np.cos(np.radians(latitude)), METRES_A_DEGREE, 1])
