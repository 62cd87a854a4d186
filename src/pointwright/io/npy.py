"""NumPy's .npy: a matrix with a row a point, or a structured array."""

from pathlib import Path

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.io.atomic import replacing
from pointwright.io.columns import as_table, cloud_from_columns, report_left_out, stored_xyz


def read(path: Path) -> PointCloud:
    # Mapping refuses pickles, and a header that claims more than the file holds.
    array = np.array(np.lib.format.open_memmap(path, mode="r"))
    return cloud_from_columns(named_columns(array), path)


def named_columns(array: np.ndarray) -> dict[str, np.ndarray]:
    if array.dtype.names is None:
        return {"xyz": array}
    return {name: array.reshape(-1)[name] for name in array.dtype.names}


def write(cloud: PointCloud, path: Path) -> None:
    xyz = stored_xyz(cloud)
    fields = {name: values for name, values in cloud.fields.items() if not values.dtype.hasobject}
    lost = [name for name in cloud.fields if name not in fields]
    report_left_out(".npy", [*lost, "the CRS"] if cloud.crs else lost)
    layout = [(name, values.dtype, values.ndim) for name, values in fields.items()]
    if layout in ([], [("intensity", xyz.dtype, 1)]):  # A matrix reads back as the same cloud.
        array = np.column_stack([xyz, *fields.values()])
    else:
        array = as_table(xyz, fields)
    with replacing(path) as temporary, temporary.open("wb") as stream:
        np.save(stream, array, allow_pickle=False)
