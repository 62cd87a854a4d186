"""What a network is given of a scan: which points, and which of their fields at what scale.

Fields are scaled for each scan, so that the values of different sensors look alike.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

import numpy as np
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, model_validator

from pointwright.cloud import PointCloud
from pointwright.errors import DataError, UnlabelledError
from pointwright.fields import LAS_LABEL, ORIGINAL_LABEL, WITHHELD, find_names
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.colour import FULL_SCALES, guess_full_scale
from pointwright.io.units import Coordinates
from pointwright.segment.terrain import REACH_M, TERRAIN_COLUMNS, measure_scan_terrain, read_scale
from pointwright.valid import find_usable_rows, find_valid_rows

FieldName = Literal["intensity", "returns", "colour", "terrain"]
FIELD_NAMES: tuple[FieldName, ...] = get_args(FieldName)
COLUMNS: dict[FieldName, int] = {
    "intensity": 1,
    "returns": 2,
    "colour": 3,
    "terrain": TERRAIN_COLUMNS,
}

_PERCENTILE_SAMPLE = 16_384
# In fewer points than this, one value throughout may be chance and not an unfilled field.
_MIN_POINTS_TO_REFUSE_CONSTANT = 1000


class IntensityScaling(BaseModel, frozen=True, extra="forbid"):
    """Maps two percentiles of the scan's intensity to 0 and 1, and clips the result."""

    low_percentile: float = Field(ge=0, le=100)
    high_percentile: float = Field(ge=0, le=100)
    clip: PositiveFloat
    """The highest value that the network is given."""
    # Left out when false, since checkpoints store a hash of the spec of the model they began from.
    ignores_flags: bool = Field(default=False, exclude_if=lambda ignores: not ignores)
    """Whether an intensity with only two values, which is a flag of some kind, counts as absent."""

    def apply(self, values: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Scale (N,) values in place by the percentiles of `reference`, and return (N, 1)."""
        sample = reference[:: sample_stride(len(reference))]
        low, high = np.percentile(sample, (self.low_percentile, self.high_percentile))
        values -= low
        values /= high - low if high > low else np.ptp(reference)
        return values.clip(0, self.clip, out=values)[:, None]

    def __str__(self) -> str:
        return (
            f"0 at the scan's {_format_ordinal(self.low_percentile)} percentile and 1 at its "
            f"{_format_ordinal(self.high_percentile)}, clipped to 0..{self.clip:g}"
        )


class ColourScaling(BaseModel, frozen=True, extra="forbid"):
    """Divides colour by the first of `full_scales` that holds its highest value, or the last."""

    full_scales: tuple[PositiveInt, ...] = Field(min_length=1)

    def apply(self, values: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Return (N, 3) colours from 0 to 1, on the scale that `reference` shows."""
        full_scale = guess_full_scale(reference.max(), self.full_scales)
        return values / min(full_scale, self.full_scales[-1])

    def __str__(self) -> str:
        bits = " or ".join(str(scale.bit_length()) for scale in self.full_scales if scale > 1)
        sources = ["floats" if 1 in self.full_scales else "", bits and f"{bits} bits"]
        return "0..1, from " + ", ".join(filter(None, sources))


class ReturnsScaling(BaseModel, frozen=True, extra="forbid"):
    """Leaves the two flags for multiple returns as they are."""

    def apply(self, values: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Return the (N, 2) flags."""
        return values

    def __str__(self) -> str:
        return "1 if a later return follows; 1 if an earlier one came before"


class TerrainScaling(BaseModel, frozen=True, extra="forbid"):
    """Names the definition of the terrain columns, which are computed and need no scaling."""

    version: Literal[1]

    def apply(self, values: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Return the columns."""
        return values

    def __str__(self) -> str:
        return f"computed from the lowest points within {REACH_M:g} m"


Scaling = IntensityScaling | ColourScaling | ReturnsScaling | TerrainScaling
DEFAULT_SCALING: dict[FieldName, Scaling] = {
    "intensity": IntensityScaling(low_percentile=1, high_percentile=90, clip=2.5),
    "returns": ReturnsScaling(),
    "colour": ColourScaling(full_scales=FULL_SCALES),
    "terrain": TerrainScaling(version=1),
}
"""The scaling that a new model gets. A trained model uses the one in its own file."""


class InputField(BaseModel, frozen=True, extra="forbid"):
    """One field that a model reads beside the positions."""

    name: FieldName
    optional: bool
    """Whether the model was also trained without it. One more column then says if it is there."""
    scaling: Scaling

    @model_validator(mode="after")
    def _check_scaling(self) -> Self:
        if type(self.scaling) is not type(DEFAULT_SCALING[self.name]):
            raise ValueError(f"{self.name} has the scaling of another field")
        return self

    @property
    def width(self) -> int:
        """The number of input columns that the field fills."""
        return COLUMNS[self.name] + (1 if self.optional else 0)

    def describe(self) -> dict[str, Any]:
        """Return plain values for `info`, with the scaling in words."""
        return {"name": self.name, "optional": self.optional, "scaling": str(self.scaling)}


@dataclass(frozen=True)
class PointSelection:
    """Chooses the rows that influence a prediction, and rotates them so that z is up.

    Attributes:
        coordinates: what the user says about the scan's units and axes.
        known_ids: the ids that a model or a classes file names, which are thus not LAS's noise.
        with_flagged: whether withheld points and noise are chosen too.
    """

    coordinates: Coordinates
    known_ids: Collection[int]
    with_flagged: bool = False

    def select(self, cloud: PointCloud) -> tuple[np.ndarray | slice, np.ndarray]:
        """Return the chosen rows, and their (N, 3) positions in the file's units."""
        if self.with_flagged:
            rows = find_valid_rows(cloud.xyz)
        else:
            rows = find_usable_rows(cloud, self.known_ids)
        return rows, self.coordinates.to_z_up(cloud.xyz[rows])


def iter_flag_chunks(scan: ChunkedCloud) -> Iterator[PointCloud]:
    """Yield each chunk with only its LAS classes and withheld flags, which is quick to read."""
    classes = [LAS_LABEL, ORIGINAL_LABEL] if scan.summary.is_las else []
    return scan.iter_fields(find_names(scan.summary.fields, [WITHHELD, *classes]))


def count_columns(inputs: Sequence[InputField]) -> int:
    """Return the number of columns that these inputs fill."""
    return sum(item.width for item in inputs)


def read_inputs(
    cloud: PointCloud,
    inputs: Sequence[InputField],
    rows: np.ndarray | slice,
    count: int,
    references: Mapping[FieldName, np.ndarray] | None = None,
) -> np.ndarray:
    """Return the model's (count, F) float32 input columns for these rows.

    `references` gives each field's `reference` for `scale_field`, if the cloud is a chunk.
    The columns of `terrain` are left at zero, for `add_terrain`.

    Raises:
        DataError: if a field that the model needs is absent, or has one value throughout.
    """
    columns = []
    for item in inputs:
        values = scale_field(
            cloud, item.name, item.scaling, rows, (references or {}).get(item.name)
        )
        if values is None and not item.optional and count and item.name != "terrain":
            is_absent = getattr(cloud, item.name) is None
            if is_absent or count >= _MIN_POINTS_TO_REFUSE_CONSTANT:
                raise missing_field_error(cloud.name, item.name, is_absent=is_absent)
        columns.append(values)
    return assemble_inputs(inputs, columns, count)


def add_terrain(
    features: np.ndarray, inputs: Sequence[InputField], xyz: np.ndarray, metres_per_unit: np.ndarray
) -> None:
    """Fill the terrain columns of a whole scan's (N, F) features, if the inputs have them."""
    if columns := find_terrain_columns(inputs):
        features[:, columns] = measure_scan_terrain(xyz, metres_per_unit).to_columns()


def find_scale(features: np.ndarray, inputs: Sequence[InputField]) -> int:
    """Return the `terrain.choose_scale` of the scan with these (N, F) features; 1 if none."""
    columns = find_terrain_columns(inputs)
    return read_scale(features[0, columns]) if columns and len(features) else 1


def find_terrain_columns(inputs: Sequence[InputField]) -> slice | None:
    """Return the place of the terrain among the inputs' columns, if they have it."""
    for number, item in enumerate(inputs):
        if item.name == "terrain":
            start = count_columns(inputs[:number])
            return slice(start, start + TERRAIN_COLUMNS)
    return None


def scale_field(
    cloud: PointCloud,
    name: FieldName,
    scaling: Scaling,
    rows: np.ndarray | slice,
    reference: np.ndarray | None = None,
) -> np.ndarray | None:
    """Return a field's scaled float32 columns at these rows; None if it is absent or constant.

    Values that are not finite become the median. A chunk of a scan takes its scale from
    `reference`: a sample of the whole scan's finite raw values, with their minimum and maximum.
    """
    values = read_raw_values(cloud, name, rows)
    if values is None:
        return None
    if name == "returns":
        reference = values if reference is None else reference
        return scaling.apply(values, reference) if reference.any() else None
    finite = np.isfinite(values)
    if reference is None:
        reference = values if finite.all() else values[finite]
    if not reference.size or (low := reference.min()) == (high := reference.max()):
        return None
    ignores_flags = isinstance(scaling, IntensityScaling) and scaling.ignores_flags
    if ignores_flags and ((reference == low) | (reference == high)).all():
        return None
    if not finite.all():
        values[~finite] = np.median(reference)
    return scaling.apply(values, reference)


def read_raw_values(
    cloud: PointCloud, name: FieldName, rows: np.ndarray | slice
) -> np.ndarray | None:
    """Return a float32 copy of a field at these rows, on the file's own scale, or None.

    Returns become two flags: whether a later return follows, and whether an earlier one exists.
    """
    raw = None if name == "terrain" else getattr(cloud, name)
    if raw is None:
        return None
    if name == "returns":
        number, total = (column[rows] for column in raw)
        return np.stack([number < total, (number > 1) & (total > 1)], axis=1).astype(np.float32)
    return np.array(raw[rows], np.float32)


def sample_stride(count: int) -> int:
    """Return the stride at which `count` values are sampled for their percentiles."""
    # An odd stride does not fall in step with a sensor's number of beams, a power of two.
    return count // _PERCENTILE_SAMPLE | 1


def assemble_inputs(
    inputs: Sequence[InputField], columns: Sequence[np.ndarray | None], count: int
) -> np.ndarray:
    """Return (count, F) float32 columns from each input's scaled field. None gives zeros."""
    values = np.zeros((count, count_columns(inputs)), np.float32)
    start = 0
    for item, field in zip(inputs, columns, strict=True):
        if field is not None:
            if item.name == "terrain":
                values[:, start : start + TERRAIN_COLUMNS] = field
            else:  # NumPy copies a few columns more quickly one by one.
                for column in range(COLUMNS[item.name]):
                    values[:, start + column] = field[:, column]
            if item.optional:
                values[:, start + COLUMNS[item.name]] = 1
        start += item.width
    return values


def missing_field_error(scan: str, name: FieldName, *, is_absent: bool = True) -> DataError:
    """Return the error for a scan without a field that the model needs."""
    state = f"has no {name}" if is_absent else f"has the same {name} at every point"
    return DataError(
        f"{scan} {state}, and the model needs it; train a model without it by `fields=`"
    )


def require_labels(cloud: PointCloud) -> np.ndarray:
    """Return the (N,) label ids to train on or score against, or raise `UnlabelledError`."""
    labels = cloud.labels
    if labels is None:
        raise UnlabelledError(f"{cloud.name} has no labels (`label_field=` names their field)")
    if not cloud.is_labelled:
        raise UnlabelledError(f"{cloud.name} has not been labelled: its classes are all 0 or all 1")
    return labels


def _format_ordinal(number: float) -> str:
    is_teen = 10 < number < 14
    suffix = "th" if is_teen else {1.0: "st", 2.0: "nd", 3.0: "rd"}.get(number % 10, "th")
    return f"{number:g}{suffix}"
