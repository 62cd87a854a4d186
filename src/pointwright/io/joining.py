"""Joining clouds of any formats into one, with every field and without repeated points."""

from collections.abc import Sequence

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.fields import make_unique_name, normalise_name
from pointwright.io.colour import convert_to_16_bits
from pointwright.valid import has_position

_NO_LABEL = 255  # For a cloud without labels among others that have them. 0 may be a class.
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)
_FARTHEST_STEPS = 2.0**62


def drop_repeated_points(clouds: Sequence[PointCloud], step: float) -> list[PointCloud]:
    """Return the clouds without the points that an earlier one has too, to the nearest `step`.

    A cloud that holds no point of its own is left out.
    """
    located = [np.flatnonzero(has_position(cloud.xyz)) for cloud in clouds]
    keys = [
        np.rint(cloud.xyz[rows] / step).clip(-_FARTHEST_STEPS, _FARTHEST_STEPS).astype(np.int64)
        for cloud, rows in zip(clouds, located, strict=True)
    ]
    hashes = np.concatenate([steps.view(np.uint64) @ _MIXERS for steps in keys])
    counts = list(map(len, located))
    owners = np.repeat(np.arange(len(clouds)), counts)
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    repeats = np.split(owners[first][inverse] != owners, np.cumsum(counts)[:-1])
    kept = []
    for cloud, rows, is_repeated in zip(clouds, located, repeats, strict=True):
        if not is_repeated.all():
            own = np.delete(np.arange(len(cloud)), rows[is_repeated])
            kept.append(cloud.take(own) if is_repeated.any() else cloud)
    return kept


def join_clouds(clouds: Sequence[PointCloud]) -> tuple[PointCloud, list[str]]:
    """Return the rows of clouds in one frame as one cloud, and the fields that some of them lack.

    Fields are matched in any spelling, and the labels under any name. Where a cloud lacks a field,
    its rows get NaN in a field of floats, 255 as labels, and else 0. If any cloud is from LAS, so
    is the result, which keeps the meaning of LAS's classes for noise.
    """
    base = max(clouds, key=lambda one: one.las_header.point_format.id if one.is_las else -1)
    label = base.default_label_name
    columns: dict[str, dict[int, np.ndarray]] = {}
    for index, cloud in enumerate(clouds):
        unified = convert_to_16_bits(cloud) if base.is_las and not cloud.is_las else cloud
        for name, values in unified.with_label_name(label).fields.items():
            columns.setdefault(_find_column(name, values, columns, index), {})[index] = values
    intensities = {cloud.intensity_name for cloud in clouds}
    fields = {}
    for name, parts in columns.items():
        dtype, shape = np.result_type(*parts.values()), next(iter(parts.values())).shape[1:]
        blank = np.zeros((), dtype)
        if name == label:
            blank = np.array(_NO_LABEL, np.uint8)
        elif dtype.kind == "f" and name not in intensities:  # A model may read the intensity.
            blank[...] = np.nan
        fields[name] = np.concatenate(
            [
                parts[index] if index in parts else np.broadcast_to(blank, (len(cloud), *shape))
                for index, cloud in enumerate(clouds)
            ]
        )
    joined = base.with_arrays(np.concatenate([cloud.xyz for cloud in clouds]), fields)
    joined.single_precision = all(cloud.single_precision for cloud in clouds)
    joined.label_field = label if any(cloud.label_field for cloud in clouds) else None
    joined.pcd_header = None
    return joined, [name for name, parts in columns.items() if len(parts) < len(clouds)]


def _find_column(
    name: str, values: np.ndarray, columns: dict[str, dict[int, np.ndarray]], index: int
) -> str:
    """Return the name of the column that the field of cloud `index` continues, or a new name."""
    for known in sorted(columns, key=name.__ne__):
        other = next(iter(columns[known].values()))
        is_alike = other.shape[1:] == values.shape[1:] and (
            other.dtype.kind == values.dtype.kind
            or {other.dtype.kind, values.dtype.kind} <= {*"biuf"}
        )
        if (
            normalise_name(known) == normalise_name(name)
            and is_alike
            and index not in columns[known]
        ):
            return known
    return make_unique_name(name, columns)
