"""Decides where in a LAS point each of a cloud's fields goes."""

import logging
from dataclasses import dataclass

import numpy as np
from laspy import DimensionKind, PointFormat

from pointwright import fields as usual
from pointwright.cloud import PointCloud
from pointwright.io.colour import RGB, in_16_bits
from pointwright.io.columns import fits, numeric_columns, whole_within
from pointwright.io.las import extra_bytes
from pointwright.io.las.extra_bytes import Extra

log = logging.getLogger("pointwright")

# Point formats 0 to 5 have five bits for the class; these hold the same fields, and eight.
WIDER_FORMAT = {0: 6, 1: 6, 2: 7, 3: 7, 4: 9, 5: 10}
LARGEST_NARROW_CLASS = 31
DEGREES_A_SCAN_ANGLE_STEP = 0.006


@dataclass(frozen=True)
class Layout:
    point_format: int
    standard: dict[str, np.ndarray]
    extras: list[Extra]
    extra_values: dict[str, np.ndarray]

    @property
    def places(self) -> tuple[int, list[str], list[tuple[str, np.dtype]]]:
        """All but the values."""
        return self.point_format, list(self.standard), [(e.name, e.dtype) for e in self.extras]


def lay_out(cloud: PointCloud) -> Layout:
    fields = _with_classification(cloud if cloud.is_las else in_16_bits(cloud))
    point_format = PointFormat(_point_format(cloud, fields))
    if cloud.is_las and point_format.id != cloud.las_header.point_format.id:
        _convert_scan_angle(fields)
    sources = extra_bytes.extras_of(cloud.las_header) if cloud.is_las else []
    extras = extra_bytes.surviving(sources, fields)
    values = {extra.name: fields.pop(extra.name) for extra in extras}
    columns = numeric_columns(fields, "LAS")
    standard = _take_standard(columns, point_format)
    for name, column in columns.items():
        taken = {*point_format.dimension_names, *values}
        label = extra_bytes.shortened(name)
        if label in taken:
            label = usual.unused_name(extra_bytes.shortened(name, 28), taken)
        if label != name:
            log.warning("In LAS, the field '%s' is called '%s'.", name, label)
        extras.append(extra_bytes.new_extra(label, column.dtype))
        values[label] = column
    return Layout(point_format.id, standard, extra_bytes.in_file_order(extras), values)


def _with_classification(cloud: PointCloud) -> dict[str, np.ndarray]:
    """The fields, with the labels in `classification` where they fit and in `label` if not."""
    name = cloud.label_name
    if name is None or (cloud.is_las and name != usual.LAS_LABEL):
        return dict(cloud.fields)
    if fits(cloud.fields[name], np.uint8):
        return dict(cloud.with_label_name(usual.LAS_LABEL).fields)
    log.warning("LAS classes run from 0 to 255, so the labels go to the extra field 'label'.")
    return dict(cloud.with_label_name(usual.LABEL).fields)


def _point_format(cloud: PointCloud, fields: dict[str, np.ndarray]) -> int:
    if not cloud.is_las:
        if not all(usual.matching(fields, [channel]) for channel in RGB):
            return 6
        return 8 if usual.matching(fields, ["nir"]) else 7
    source: int = cloud.las_header.point_format.id
    highest = fields[usual.LAS_LABEL].max(initial=0) if usual.LAS_LABEL in fields else 0
    if source not in WIDER_FORMAT or highest <= LARGEST_NARROW_CLASS:
        return source
    log.warning(
        "Class %d does not fit LAS point format %d, so the file is upgraded to LAS 1.4, format %d.",
        highest,
        source,
        WIDER_FORMAT[source],
    )
    return WIDER_FORMAT[source]


def _convert_scan_angle(fields: dict[str, np.ndarray]) -> None:
    if "scan_angle_rank" in fields and "scan_angle" not in fields:
        steps = np.rint(fields.pop("scan_angle_rank") / DEGREES_A_SCAN_ANGLE_STEP)
        fields["scan_angle"] = steps.astype(np.int16)


def _take_standard(
    columns: dict[str, np.ndarray], point_format: PointFormat
) -> dict[str, np.ndarray]:
    """Remove and return the columns that a standard dimension holds exactly."""
    standard = {}
    for dimension in point_format.dimensions[3:]:
        found = usual.matching(columns, [dimension.name])
        if not found:
            continue
        values = columns.pop(found[0])
        if dimension.kind == DimensionKind.FloatingPoint:
            exact = fits(values, dimension.dtype)
        else:
            exact = whole_within(values, dimension.min, dimension.max)
        if exact:
            standard[dimension.name] = values
            continue
        name = usual.unused_name(f"exact_{dimension.name}", columns)
        columns[name] = values
        log.warning(
            "LAS's %s cannot hold '%s', which is kept as '%s'.", dimension.name, *found[:1], name
        )
        if dimension.name in ("intensity", *RGB):
            standard[dimension.name] = _for_display(values)
    return standard


def _for_display(values: np.ndarray) -> np.ndarray:
    """A 16-bit likeness for other programs: 0 to 1 is stretched, and the rest rounded."""
    finite = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    top = np.iinfo(np.uint16).max
    gain = top if finite.max() <= 1 else 1
    return np.asarray(np.rint(finite * gain).clip(0, top), np.uint16)
