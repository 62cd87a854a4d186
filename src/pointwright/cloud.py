"""A point cloud in memory: coordinates, named fields and a coordinate reference system."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy, deepcopy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pointwright.errors import DataError
from pointwright.fields import (
    COLOUR_CHANNEL_NAMES,
    COLOUR_NAMES,
    CONFIDENCE,
    INTENSITY_NAMES,
    LABEL,
    LABEL_NAMES,
    LAS_LABEL,
    ORIGINAL_LABEL,
    RETURN_COUNT_NAMES,
    RETURN_NUMBER_NAMES,
    WITHHELD,
    find_names,
    is_blank,
    is_numeric_column,
    normalise_name,
    replace_labels,
    to_label_ids,
)

_COPY_BLOCK_ROWS = 8192


class PointCloud:
    """Points in the order of their file.

    Attributes:
        xyz: (N, 3) float64, in the file's own units.
        fields: arrays with one row for each point, under the file's own names.
        crs: WKT, or other text that pyproj reads, such as "EPSG:2154".
        name: what messages call the cloud.
        label_field: the field that holds the labels, where the usual names do not find it.
        las_header: the laspy header of the LAS file that the cloud came from.
        pcd_header: the pypcd4 header of its PCD file, for its image shape and viewpoint.
        metadata: what else a format needs to write the cloud back, such as PLY comments.
        single_precision: whether the coordinates came as float32, and may go back as such.
        predicted: whether a model has written the labels since the cloud was read.
    """

    def __init__(
        self,
        xyz: ArrayLike,
        fields: Mapping[str, ArrayLike] | None = None,
        *,
        crs: str | None = None,
        name: str = "the cloud",
        label_field: str | None = None,
        las_header: Any = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        points = np.asarray(xyz)
        if points.ndim != 2 or points.shape[1] != 3 or points.dtype.kind not in "iuf":
            raise DataError(
                f"{name}: coordinates must be N x 3 numbers, not {points.dtype} {points.shape}"
            )
        self.xyz: np.ndarray = np.ascontiguousarray(points, dtype=np.float64)
        self.fields = {key: np.asarray(values) for key, values in (fields or {}).items()}
        self.crs = crs
        self.name = name
        self.label_field = label_field
        self.las_header = las_header
        self.pcd_header: Any = None
        self.metadata: dict[str, Any] = dict(metadata or {})
        self.single_precision = points.dtype.kind == "f" and points.dtype.itemsize <= 4
        self.predicted = False
        for key, values in self.fields.items():
            if values.shape[:1] != (len(self),):
                raise DataError(
                    f"{name}: field '{key}' has shape {values.shape}, for {len(self)} points"
                )

    def __copy__(self) -> "PointCloud":
        """Return a cloud with the same arrays, whose `metadata` can be changed on its own."""
        result = object.__new__(type(self))
        result.__dict__.update(self.__dict__, metadata=dict(self.metadata))
        return result

    def __len__(self) -> int:
        return len(self.xyz)

    def __repr__(self) -> str:
        return f"PointCloud({self.name!r}, {len(self)} points, fields={list(self.fields)})"

    @property
    def is_las(self) -> bool:
        """Whether the cloud came from a LAS or LAZ file."""
        return self.las_header is not None

    def take(self, rows: np.ndarray | slice) -> "PointCloud":
        """Return a cloud with a copy of these rows, given by their numbers, a mask or a slice."""

        def take_rows(values: np.ndarray) -> np.ndarray:
            if isinstance(rows, slice):
                return values[rows].copy()
            # `take` is several times quicker, but would first copy a field of records whole.
            if rows.dtype == bool or not values.flags.c_contiguous:
                return values[rows]
            return values.take(rows, axis=0)

        fields = {key: take_rows(values) for key, values in self.fields.items()}
        return self.with_arrays(take_rows(self.xyz), fields)

    def view(self, rows: slice) -> "PointCloud":
        """Return a cloud of these rows that shares its arrays with this one."""
        return self.with_arrays(self.xyz[rows], {k: v[rows] for k, v in self.fields.items()})

    def copy(self) -> "PointCloud":
        """Return a cloud that shares no array, header or metadata with this one."""
        fields = {key: np.empty(values.shape, values.dtype) for key, values in self.fields.items()}
        # Fields are often columns of one table of records, which stays in the cache block by block.
        for start in range(0, len(self), _COPY_BLOCK_ROWS):
            rows = slice(start, start + _COPY_BLOCK_ROWS)
            for key, values in self.fields.items():
                fields[key][rows] = values[rows]
        result = self.with_arrays(self.xyz.copy(), fields)
        result.las_header, result.pcd_header, result.metadata = deepcopy(
            (self.las_header, self.pcd_header, self.metadata)
        )
        return result

    def with_arrays(self, xyz: np.ndarray, fields: dict[str, np.ndarray]) -> "PointCloud":
        """Return a cloud like this one, with these (N, 3) float64 coordinates and these fields."""
        result = copy(self)
        result.xyz, result.fields = xyz, fields
        return result

    def field(self, name: str) -> np.ndarray | None:
        """Return the field of that name, in any letter case and with or without `scalar_`."""
        found = find_names(self.fields, [name])
        return self.fields[found[0]] if found else None

    @property
    def label_candidates(self) -> list[str]:
        """The fields that may hold the labels, best first.

        A field that is all 0 or all 1 is left out if there is another.

        Raises:
            DataError: if `label_field` names no numeric field.
        """
        if self.label_field is not None:
            found = self._find_columns([self.label_field])
            if not found:
                raise DataError(
                    f"{self.name} has no field '{self.label_field}' with one number a point; "
                    f"its fields are: {', '.join(self.fields) or 'none'}"
                )
            return found[:1]
        found = self._find_columns([self.default_label_name, *LABEL_NAMES])
        if len(found) < 2:
            return found
        if ORIGINAL_LABEL in self.fields and self.fields[found[0]].any():
            return found[:1]  # These labels are a prediction, so all 1 is not a sign of blank.
        return [name for name in found if not is_blank(self.fields[name])] or found[:1]

    @property
    def label_name(self) -> str | None:
        """The key in `fields` of the labels, or None."""
        return next(iter(self.label_candidates), None)

    @property
    def labels(self) -> np.ndarray | None:
        """The (N,) int64 label ids, or None. NaN in a float field becomes -1."""
        name = self.label_name
        if name is None:
            return None
        values = self.fields[name]
        if values.dtype.kind == "f":
            wrong = ((values != np.rint(values)) & ~np.isnan(values)) | (np.abs(values) > 2.0**53)
            if wrong.any():
                raise DataError(
                    f"{self.name}: field '{name}' holds {values[wrong][0]:g}, which is not a "
                    "label id; name the field of the labels with `label_field=`"
                )
        return to_label_ids(values)

    @property
    def is_labelled(self) -> bool:
        """Whether there are labels. LAS's classes or `original_label` of all 0 or 1 are none."""
        name = self.label_name
        if name is None:
            return False
        may_be_blank = name == ORIGINAL_LABEL or (self.is_las and name == LAS_LABEL)
        return not (may_be_blank and is_blank(self.fields[name]))

    @property
    def intensity_name(self) -> str | None:
        """The key in `fields` of the intensity, or None. A field of all 0 is the last choice."""
        found = [
            name
            for name in self._find_columns(INTENSITY_NAMES)
            if normalise_name(name) != normalise_name(self.label_field or "")
        ]
        if len(found) > 1:
            found = [name for name in found if self.fields[name].any()] or found
        return next(iter(found), None)

    @property
    def intensity(self) -> np.ndarray | None:
        """The (N,) intensities on the file's own scale, or None."""
        name = self.intensity_name
        return None if name is None else np.ascontiguousarray(self.fields[name])

    @property
    def colour_names(self) -> list[str]:
        """The keys in `fields` of the colour: three, one or none.

        If one channel holds the labels, the cloud has no colour, so that no model can read them.
        """
        channels = [self._find_columns(names) for names in COLOUR_CHANNEL_NAMES]
        if all(channels):
            names = [found[0] for found in channels]
            return [] if find_names(names, [self.label_field or ""]) else names
        found = find_names(self.fields, COLOUR_NAMES)
        return [name for name in found if self.fields[name].shape[1:] in ((3,), (4,))][:1]

    @property
    def colour(self) -> np.ndarray | None:
        """The (N, 3) red, green and blue on the file's own scale, or None."""
        channels = [self.fields[name] for name in self.colour_names]
        return np.ascontiguousarray(np.column_stack(channels)[:, :3]) if channels else None

    @property
    def returns(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Each point's return number and the number of returns of its pulse, or None."""
        number = self._get_column(RETURN_NUMBER_NAMES)
        count = self._get_column(RETURN_COUNT_NAMES)
        return None if number is None or count is None else (number, count)

    @property
    def confidence(self) -> np.ndarray | None:
        """The (N,) confidences, or None. Those that a model wrote are from 0 to 1."""
        return self._get_column([CONFIDENCE])

    @property
    def withheld(self) -> np.ndarray:
        """The (N,) mask of LAS's withheld flag, which other formats may carry too."""
        flags = self._get_column([WITHHELD])
        return np.zeros(len(self), bool) if flags is None else flags > 0

    def with_label_name(self, target: str) -> "PointCloud":
        """Return a cloud whose labels, if it has any, are moved to the field `target`."""
        source = self.label_name
        if source is None or source == target:
            return self
        result = copy(self)
        result.fields = replace_labels(self.fields, target, self.fields[source], source)
        result.label_field = target
        return result

    @property
    def default_label_name(self) -> str:
        """The field that this cloud's format uses for labels."""
        return LAS_LABEL if self.is_las else LABEL

    def _find_columns(self, wanted: Iterable[str]) -> list[str]:
        """Return the keys of the wanted fields that hold one number for each point, best first."""
        found = find_names(self.fields, wanted)
        return [name for name in found if is_numeric_column(self.fields[name])]

    def _get_column(self, wanted: Iterable[str]) -> np.ndarray | None:
        found = self._find_columns(wanted)
        return np.ascontiguousarray(self.fields[found[0]]) if found else None


def with_label_field(cloud: PointCloud, field: str | None) -> PointCloud:
    """Return a cloud with the same arrays, whose labels are those of `field` if one is named."""
    result = copy(cloud)
    result.label_field = field or cloud.label_field
    return result


def concatenate_clouds(clouds: Sequence[PointCloud]) -> PointCloud:
    """Return the rows of one or more clouds that have the same fields, as one cloud."""
    first = clouds[0]
    filled = [part for part in clouds if len(part)] or [first]
    if len(filled) == 1:
        return filled[0]
    fields = {key: np.concatenate([part.fields[key] for part in filled]) for key in first.fields}
    result = first.with_arrays(np.concatenate([part.xyz for part in filled]), fields)
    result.single_precision = all(part.single_precision for part in filled)
    return result
