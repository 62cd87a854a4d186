"""The fields that a model reads beside positions, scaled so that any sensor's look alike.

TODO merged: The points of a scan that a network is shown.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from pydantic import BaseModel

from pointwright import fields as usual
from pointwright.cloud import PointCloud
from pointwright.errors import DataError, UnlabelledError
from pointwright.io.chunked import ChunkedCloud
from pointwright.io.units import Coordinates
from pointwright.valid import find_usable_rows, find_valid_rows

FieldName = Literal["intensity", "returns", "colour"]
FIELD_NAMES: tuple[FieldName, ...] = get_args(FieldName)
COLUMNS: dict[FieldName, int] = {"intensity": 1, "returns": 2, "colour": 3}
SCALING: dict[FieldName, str] = {
    "intensity": "0 at the scan's 1st percentile and 1 at its 90th, clipped to 0..2.5",
    "returns": "1 if a later return follows; 1 if an earlier one came before",
    "colour": "0..1, from floats, 8 or 16 bits",
}

_SAMPLE = 16_384
# In fewer points than this, one value throughout may be chance rather than an unfilled field.
_TELLS_BLANK = 1000


class InputField(BaseModel, frozen=True, extra="forbid"):
    """One field of a model's input."""

    name: FieldName
    optional: bool
    """Whether the model was also trained without it. One more column then says if it is there."""
    scaling: str


def count_columns(inputs: Sequence[InputField]) -> int:
    """How many columns these inputs fill."""
    return sum(COLUMNS[item.name] + item.optional for item in inputs)


def sample_stride(count: int) -> int:
    """Of this many values, the scale of intensity is taken from one in so many."""
    # An odd stride does not fall in step with a sensor's power-of-two beam count.
    return count // _SAMPLE | 1


def read_raw_values(
    cloud: PointCloud, name: FieldName, rows: np.ndarray | slice
) -> np.ndarray | None:
    """The field at these rows as new float32 values, on the file's own scale."""
    raw = getattr(cloud, name)
    if raw is None:
        return None
    if name == "returns":
        number, total = (part[rows] for part in raw)
        return np.stack([number < total, (number > 1) & (total > 1)], axis=1).astype(np.float32)
    return np.array(raw[rows], np.float32)


def scale_field(
    cloud: PointCloud,
    name: FieldName,
    rows: np.ndarray | slice,
    reference: np.ndarray | None = None,
) -> np.ndarray | None:
    """The field at these rows as float32 columns; None if it is absent or the same throughout.

    A part of a scan takes its scale from `reference`: a sample of the whole scan's finite
    `read_raw_values`, with their least and greatest.
    """
    values = read_raw_values(cloud, name, rows)
    if values is None:
        return None
    if name == "returns":
        return values if (values if reference is None else reference).any() else None
    finite = np.isfinite(values)
    known = reference if reference is not None else values if finite.all() else values[finite]
    if not known.size or known.min() == known.max():
        return None
    if not finite.all():
        values[~finite] = np.median(known)
    if name == "colour":
        return values / next((top for top in (1, 255) if known.max() <= top), 65535)
    low, high = np.percentile(known[:: sample_stride(len(known))], (1, 90))
    values -= low
    values /= high - low if high > low else np.ptp(known)
    return values.clip(0, 2.5, out=values)[:, None]


def assemble_inputs(
    inputs: Sequence[InputField], parts: Sequence[np.ndarray | None], count: int
) -> np.ndarray:
    """(count, width) float32 input columns from each input's scaled field, or None."""
    values = np.zeros((count, count_columns(inputs)), np.float32)
    start = 0
    for item, part in zip(inputs, parts, strict=True):
        if part is not None:
            for column in range(COLUMNS[item.name]):
                values[:, start + column] = part[:, column]
            if item.optional:
                values[:, start + COLUMNS[item.name]] = 1
        start += COLUMNS[item.name] + item.optional
    return values


def read_inputs(
    cloud: PointCloud,
    inputs: Sequence[InputField],
    rows: np.ndarray | slice,
    count: int,
    references: Mapping[FieldName, np.ndarray] | None = None,
) -> np.ndarray:
    """The model's input columns for `count` rows. Refuses a scan that lacks a needed field."""
    parts = [
        scale_field(cloud, item.name, rows, (references or {}).get(item.name)) for item in inputs
    ]
    for item, part in zip(inputs, parts, strict=True):
        absent = getattr(cloud, item.name) is None
        if part is None and not item.optional and count and (absent or count >= _TELLS_BLANK):
            raise missing_field_error(cloud.name, item.name, absent=absent)
    return assemble_inputs(inputs, parts, count)


def missing_field_error(scan: str, name: FieldName, *, absent: bool = True) -> DataError:
    """The error for a scan without a field that the model needs."""
    state = f"has no {name}" if absent else f"has the same {name} at every point"
    return DataError(
        f"{scan} {state}, and the model needs it; train a model without it by --fields"
    )


def require_labels(cloud: PointCloud) -> np.ndarray:
    """The labels to train on or score against."""
    labels = cloud.labels
    if labels is None:
        raise UnlabelledError(f"{cloud.name} has no labels (--label-field names their field)")
    if not cloud.is_labelled:
        raise UnlabelledError(f"{cloud.name} has not been labelled: its classes are all 0 or all 1")
    return labels


@dataclass(frozen=True)
class PointSelection:
    """Chooses the rows that steer a prediction, and rotates them so that z is up.

    Attributes:
        known_ids: the ids that have a meaning, and so are not LAS's noise.
        with_flagged: whether withheld points and noise are chosen too.
    """

    coordinates: Coordinates
    known_ids: Collection[int]
    with_flagged: bool = False

    def points(self, cloud: PointCloud, count: int) -> tuple[np.ndarray | slice, np.ndarray]:
        """Return the chosen rows among the first `count`, and their (N, 3) positions."""
        own = cloud.view(slice(count))
        rows = (
            find_valid_rows(own.xyz) if self.with_flagged else find_usable_rows(own, self.known_ids)
        )
        rows = slice(count) if isinstance(rows, slice) else rows
        return rows, self.coordinates.to_z_up(cloud.xyz[rows])


def iter_flag_chunks(scan: ChunkedCloud) -> Iterator[PointCloud]:
    """Yield each part with only its classes and withheld flags, which is quick for a large scan."""
    wanted = [usual.LAS_LABEL, usual.ORIGINAL_LABEL] if scan.outline.is_las else []
    names = usual.find_names(scan.outline.fields, [usual.WITHHELD, *wanted])
    for columns in zip(*map(scan.field, names), strict=True):
        no_positions = np.empty((len(columns[0]), 0))
        yield scan.outline.with_arrays(no_positions, dict(zip(names, columns, strict=True)))
