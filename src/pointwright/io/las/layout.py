"""The choice of a LAS point format, and of the dimension that stores each of a cloud's fields."""

import logging
from dataclasses import dataclass

import numpy as np
from laspy import DimensionKind, PointFormat

from pointwright.cloud import PointCloud
from pointwright.fields import LABEL, LAS_LABEL, find_names, make_unique_name
from pointwright.io.colour import RGB, ROUNDED_FIELDS, convert_to_16_bits, round_to_16_bits
from pointwright.io.columns import fits_dtype, is_whole_within, select_numeric_columns
from pointwright.io.las import extra_bytes
from pointwright.io.las.extra_bytes import ExtraField

log = logging.getLogger("pointwright")

# Point formats 0 to 5 have five bits for the class; these hold the same fields, and eight.
WIDER_FORMAT = {0: 6, 1: 6, 2: 7, 3: 7, 4: 9, 5: 10}
LARGEST_NARROW_CLASS = 31
UNCLASSIFIED, OVERLAP_CLASS = 1, 12
OVERLAP = "overlap"
DEGREES_PER_SCAN_ANGLE_STEP = 0.006


@dataclass(frozen=True)
class PointLayout:
    """A cloud's fields, assigned to standard dimensions and extra bytes."""

    point_format: int
    standard: dict[str, np.ndarray]
    """The values of the point format's standard dimensions."""
    extras: list[ExtraField]
    """The extra fields, in the order of their bytes."""
    extra_values: dict[str, np.ndarray]

    @property
    def schema(self) -> tuple[int, list[str], list[tuple[str, np.dtype]]]:
        """The layout without its values, which must be the same for all chunks of a scan."""
        return self.point_format, list(self.standard), [(e.name, e.dtype) for e in self.extras]


def plan_layout(cloud: PointCloud) -> PointLayout:
    """Return where each field is stored. The source's extra fields are reused where they fit."""
    fields = _assign_classification(cloud if cloud.is_las else convert_to_16_bits(cloud))
    sources = extra_bytes.list_extra_fields(cloud.las_header) if cloud.is_las else []
    described = {extra.name for extra in sources}
    point_format = PointFormat(_choose_point_format(cloud, fields, OVERLAP in described))
    if cloud.is_las and point_format.id != cloud.las_header.point_format.id:
        _convert_scan_angle(fields)
        _convert_overlap(fields, cloud.predicted)
        sources = [extra for extra in sources if extra.name != OVERLAP]
    elif point_format.id in WIDER_FORMAT and OVERLAP not in described:
        fields.pop(OVERLAP, None)  # No flag is set, or the format would have changed.
    extras = extra_bytes.select_reusable(sources, fields)
    values = {extra.name: fields.pop(extra.name) for extra in extras}
    columns = select_numeric_columns(fields, "LAS")
    standard, exact = _take_standard(columns, point_format, described)
    # An older field of the same name would be read as these values, so it is renamed below.
    for name in exact.keys() & values.keys():
        columns[name] = values.pop(name)
        extras = [extra for extra in extras if extra.name != name]
    for name, column in [*exact.items(), *columns.items()]:
        taken = {*point_format.dimension_names, *values}
        label = extra_bytes.truncate_name(name)
        if label in taken:
            label = make_unique_name(extra_bytes.truncate_name(name, 28), taken)
        if label != name:
            log.warning("In LAS, the field '%s' is called '%s'.", name, label)
        extras.append(extra_bytes.make_extra_field(label, column.dtype))
        values[label] = column
    return PointLayout(
        point_format.id, standard, extra_bytes.sort_in_file_order(extras, sources), values
    )


def _assign_classification(cloud: PointCloud) -> dict[str, np.ndarray]:
    """Return the fields, with the labels in `classification` if they fit, and else in `label`."""
    name = cloud.label_name
    if name is None or (cloud.is_las and name != LAS_LABEL):
        return dict(cloud.fields)
    if fits_dtype(cloud.fields[name], np.uint8):
        return dict(cloud.with_label_name(LAS_LABEL).fields)
    log.warning("LAS classes run from 0 to 255, so the labels go to the extra field 'label'.")
    return dict(cloud.with_label_name(LABEL).fields)


def _choose_point_format(
    cloud: PointCloud, fields: dict[str, np.ndarray], has_overlap: bool
) -> int:
    """Return the source's point format, or a wider one if its classes or flags do not fit.

    A cloud from another format gets format 6, 7 with colour, or 8 with near infrared too.
    `has_overlap` says whether the source has an extra field for the overlap flag.
    """
    if not cloud.is_las:
        if not all(find_names(fields, [channel]) for channel in RGB):
            return 6
        return 8 if find_names(fields, ["nir"]) else 7
    source: int = cloud.las_header.point_format.id
    if source not in WIDER_FORMAT:
        return source
    highest = fields[LAS_LABEL].max(initial=0) if LAS_LABEL in fields else 0
    if highest > LARGEST_NARROW_CLASS:
        reason = f"Class {highest:g}"
    elif OVERLAP in fields and not has_overlap and fields[OVERLAP].any():
        reason = "The overlap flag"
    else:
        return source
    log.warning(
        "%s does not fit LAS point format %d, so the file is upgraded to LAS 1.4, format %d.",
        reason,
        source,
        WIDER_FORMAT[source],
    )
    return WIDER_FORMAT[source]


def _convert_overlap(fields: dict[str, np.ndarray], predicted: bool) -> None:
    """Turn class 12 into the overlap flag, which takes its place in point formats 6 to 10."""
    classes = fields.get(LAS_LABEL)
    if classes is None:
        return
    flags = fields.get(OVERLAP, np.zeros(len(classes), np.uint8))
    overlapping = classes == OVERLAP_CLASS
    if predicted:  # A prediction has set the flags already, and 12 may be a class of its model.
        overlapping &= flags != 0
    fields[OVERLAP] = np.where(overlapping, flags.dtype.type(1), flags)
    fields[LAS_LABEL] = np.where(overlapping, classes.dtype.type(UNCLASSIFIED), classes)


def _convert_scan_angle(fields: dict[str, np.ndarray]) -> None:
    """Replace `scan_angle_rank`, in degrees, with the `scan_angle` of point formats 6 to 10."""
    if "scan_angle_rank" in fields and "scan_angle" not in fields:
        steps = np.rint(fields.pop("scan_angle_rank") / DEGREES_PER_SCAN_ANGLE_STEP)
        fields["scan_angle"] = steps.astype(np.int16)


def _take_standard(
    columns: dict[str, np.ndarray], point_format: PointFormat, described: set[str]
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Remove the columns that have a standard dimension.

    Return the values of the dimensions, and the `exact_` fields for those that do not fit.
    """
    standard, unfit = {}, {}
    for dimension in point_format.dimensions[3:]:
        found = find_names(columns, [dimension.name])
        if not found:
            continue
        values = columns.pop(found[0])
        if dimension.kind == DimensionKind.FloatingPoint:
            is_exact = fits_dtype(values, dimension.dtype)
        else:
            is_exact = is_whole_within(values, dimension.min, dimension.max)
        if is_exact:
            standard[dimension.name] = values
            continue
        name = f"exact_{dimension.name}"
        unfit[name] = values
        if name not in described:
            log.warning(
                "LAS's %s cannot hold '%s', which is kept as '%s'.", dimension.name, found[0], name
            )
        if dimension.name in ROUNDED_FIELDS:
            standard[dimension.name] = round_to_16_bits(values)
    return standard, unfit
