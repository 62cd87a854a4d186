"""A point cloud in memory: coordinates, named fields and a coordinate reference system."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy, deepcopy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pointwright import fields as usual
from pointwright.errors import DataError


class PointCloud:
    """Points in the order of their file.

    Attributes:
        xyz: (N, 3) float64, in the file's own units.
        fields: arrays with a row a point, under the file's own names.
        crs: WKT, or other text that pyproj reads, such as "EPSG:2154".
        name: what messages call the cloud.
        label_field: the field that holds the labels, where the usual names do not find it.
        las_header: the laspy header of the LAS file that the cloud came from.
        pcd_header: the pypcd4 header of its PCD file, for its image shape and viewpoint.
        metadata: what else a format needs to write the cloud back, such as PLY comments.
        single_precision: whether the coordinates came as float32, and may go back as such.
        predicted: whether the labels come from `with_prediction`.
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
        return self.las_header is not None

    def take(self, rows: np.ndarray | slice) -> "PointCloud":
        """Return a cloud with a copy of these rows, given by their numbers, a mask or a slice."""

        def chosen(values: np.ndarray) -> np.ndarray:
            if isinstance(rows, slice):
                return values[rows].copy()
            # `take` is several times quicker, but would first copy a field of records whole.
            if rows.dtype == bool or not values.flags.c_contiguous:
                return values[rows]
            return values.take(rows, axis=0)

        fields = {key: chosen(values) for key, values in self.fields.items()}
        return self.with_arrays(chosen(self.xyz), fields)

    def view(self, rows: slice) -> "PointCloud":
        """Return a cloud of these rows that shares its arrays with this one."""
        return self.with_arrays(self.xyz[rows], {k: v[rows] for k, v in self.fields.items()})

    def copy(self) -> "PointCloud":
        """Return a cloud that shares no array, header or metadata with this one."""
        result = self.take(slice(None))
        result.las_header, result.pcd_header, result.metadata = deepcopy(
            (self.las_header, self.pcd_header, self.metadata)
        )
        return result

    def with_arrays(self, xyz: np.ndarray, fields: dict[str, np.ndarray]) -> "PointCloud":
        """A cloud like this one, with these (N, 3) float64 coordinates and these fields."""
        result = copy(self)
        result.xyz, result.fields = xyz, fields
        return result

    def field(self, name: str) -> np.ndarray | None:
        """The field of that name, in any letter case and with or without `scalar_`."""
        found = usual.find_names(self.fields, [name])
        return self.fields[found[0]] if found else None

    @property
    def label_candidates(self) -> list[str]:
        """The fields that may hold the labels, best first. A blank one yields to the others."""
        if self.label_field is not None:
            found = self._columns([self.label_field])
            if not found:
                raise DataError(
                    f"{self.name} has no field '{self.label_field}' with one number a point; "
                    f"its fields are: {', '.join(self.fields) or 'none'}"
                )
            return found[:1]
        found = self._columns([self.default_label_name, *usual.LABEL_NAMES])
        if len(found) < 2:
            return found
        if usual.ORIGINAL_LABEL in self.fields and self.fields[found[0]].any():
            return found[:1]  # A prediction, which may well be all 1.
        return [name for name in found if not usual.is_blank(self.fields[name])] or found[:1]

    @property
    def label_name(self) -> str | None:
        """The key in `fields` of the labels."""
        return next(iter(self.label_candidates), None)

    @property
    def labels(self) -> np.ndarray | None:
        """(N,) int64 ids, with -1 where a float field holds NaN."""
        name = self.label_name
        if name is None:
            return None
        values = self.fields[name]
        if values.dtype.kind == "f":
            wrong = ((values != np.rint(values)) & ~np.isnan(values)) | (np.abs(values) > 2.0**53)
            if wrong.any():
                raise DataError(
                    f"{self.name}: field '{name}' holds {values[wrong][0]:g}, which is not a "
                    "label id; name the field of the labels with --label-field"
                )
        return usual.to_label_ids(values)

    @property
    def is_labelled(self) -> bool:
        """False without labels, and if LAS's classes or `original_label` are all 0 or all 1."""
        name = self.label_name
        if name is None:
            return False
        may_be_blank = name == usual.ORIGINAL_LABEL or (self.is_las and name == usual.LAS_LABEL)
        return not (may_be_blank and usual.is_blank(self.fields[name]))

    @property
    def intensity_name(self) -> str | None:
        """The key in `fields` of the intensity. One that is all 0 yields to the others."""
        found = [
            name
            for name in self._columns(usual.INTENSITY_NAMES)
            if usual.normalise_name(name) != usual.normalise_name(self.label_field or "")
        ]
        if len(found) > 1:
            found = [name for name in found if self.fields[name].any()] or found
        return next(iter(found), None)

    @property
    def intensity(self) -> np.ndarray | None:
        """(N,), on the file's own scale."""
        name = self.intensity_name
        return None if name is None else np.ascontiguousarray(self.fields[name])

    @property
    def colour_names(self) -> list[str]:
        """The keys in `fields` of the colour: three, one or none.

        A colour of which one channel holds the labels is none, or it would give them away.
        """
        channels = [self._columns(names) for names in usual.COLOUR_CHANNEL_NAMES]
        if all(channels):
            names = [found[0] for found in channels]
            return [] if usual.find_names(names, [self.label_field or ""]) else names
        found = usual.find_names(self.fields, usual.COLOUR_NAMES)
        return [name for name in found if self.fields[name].shape[1:] in ((3,), (4,))][:1]

    @property
    def colour(self) -> np.ndarray | None:
        """(N, 3) red, green and blue, on the file's own scale."""
        parts = [self.fields[name] for name in self.colour_names]
        return np.ascontiguousarray(np.column_stack(parts)[:, :3]) if parts else None

    @property
    def returns(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Each point's return number, and the number of returns of its pulse."""
        number = self._column(usual.RETURN_NUMBER_NAMES)
        count = self._column(usual.RETURN_COUNT_NAMES)
        return None if number is None or count is None else (number, count)

    @property
    def confidence(self) -> np.ndarray | None:
        """(N,), from 0 to 1 where a model wrote it."""
        return self._column([usual.CONFIDENCE])

    @property
    def withheld(self) -> np.ndarray:
        """(N,) whether each point has LAS's withheld flag, which other formats may carry too."""
        flags = self._column([usual.WITHHELD])
        return np.zeros(len(self), bool) if flags is None else flags > 0

    def keeps_class(self, known_ids: Iterable[int]) -> np.ndarray:
        """Return (N,) whether a prediction leaves each point's class as it is.

        In LAS that holds for withheld points, and for classes above 1 that are neither in
        `known_ids` nor overlap. In other formats it holds for no point.
        """
        if not self.is_las or usual.LAS_LABEL not in self.fields:
            return np.zeros(len(self), bool)
        classes = np.ascontiguousarray(self.fields[usual.LAS_LABEL])
        kept = classes > 1
        for known in {*known_ids, usual.LAS_OVERLAP_ID}:
            kept &= classes != int(known)
        return np.asarray(kept | self.withheld)

    def with_prediction(
        self,
        labels: np.ndarray,
        confidence: np.ndarray,
        known_ids: Iterable[int],
        relabel_all: bool = False,
    ) -> "PointCloud":
        """Return a cloud with these (N,) labels and confidences. It shares this one's other arrays.

        The labels that this cloud has become `original_label`, unless that field exists or they
        are a prediction themselves. The points of `keeps_class` keep their class, with a
        confidence of 0, unless `relabel_all` is set.
        """
        if labels.shape != (len(self),) or confidence.shape != (len(self),):
            raise DataError(f"{self.name}: a prediction needs one label and confidence a point")
        confidence = confidence.astype(np.float32, copy=False)
        if not relabel_all and (kept := self.keeps_class(known_ids)).any():
            labels = np.where(kept, self.fields[usual.LAS_LABEL], labels)
            confidence = np.where(kept, np.float32(0), confidence)

        fields = dict(self.fields)
        source, target = self.label_name, self.default_label_name
        first_run = not self.predicted and self.field(usual.ORIGINAL_LABEL) is None
        if first_run and source is not None:
            fields[usual.ORIGINAL_LABEL] = fields[source]
        for name in usual.find_names(fields, [usual.CONFIDENCE]):
            earlier = fields.pop(name)
            if first_run or earlier.dtype.kind != "f":  # Some scanners record their own.
                fields[usual.make_unique_name(f"original_{name}", fields)] = earlier
        replaced = source if source and usual.normalise_name(source) == target else None
        fields = usual.replace_labels(fields, target, _narrowed(labels), replaced)
        fields[usual.CONFIDENCE] = confidence

        result = copy(self)
        result.fields, result.label_field, result.predicted = fields, target, True
        return result

    def with_label_name(self, target: str) -> "PointCloud":
        """A cloud whose labels, if it has any, are in the field `target`."""
        source = self.label_name
        if source is None or source == target:
            return self
        result = copy(self)
        result.fields = usual.replace_labels(self.fields, target, self.fields[source], source)
        result.label_field = target
        return result

    @property
    def default_label_name(self) -> str:
        return usual.LAS_LABEL if self.is_las else usual.LABEL

    _own_label_name = default_label_name  # OLD

    def _columns(self, wanted: Iterable[str]) -> list[str]:
        found = usual.find_names(self.fields, wanted)
        return [name for name in found if usual.is_numeric_column(self.fields[name])]

    def _column(self, wanted: Iterable[str]) -> np.ndarray | None:
        found = self._columns(wanted)
        return np.ascontiguousarray(self.fields[found[0]]) if found else None


def with_label_field(cloud: PointCloud, field: str | None) -> PointCloud:
    """The cloud with its labels taken from that field, if one is named."""
    result = copy(cloud)
    result.label_field = field or cloud.label_field
    return result


def concatenate_clouds(parts: Sequence[PointCloud]) -> PointCloud:
    """The rows of one or more parts of a scan, which have the same fields."""
    first = parts[0]
    filled = [part for part in parts if len(part)] or [first]
    if len(filled) == 1:
        return filled[0]
    fields = {key: np.concatenate([part.fields[key] for part in filled]) for key in first.fields}
    result = first.with_arrays(np.concatenate([part.xyz for part in filled]), fields)
    result.single_precision = all(part.single_precision for part in filled)
    return result


def _narrowed(labels: np.ndarray) -> np.ndarray:
    """The ids in the smallest type that holds them, which every format can store."""
    dtype = usual.choose_integer_type(int(labels.min(initial=0)), int(labels.max(initial=0)))
    return labels.astype(dtype, copy=False)
