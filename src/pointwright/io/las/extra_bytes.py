"""The extra bytes that follow the standard part of each LAS point, and their descriptors.

laspy reads only the first of several Extra Bytes records, and rewrites their descriptors when it
adds one. This module reads all of them, and writes a file's descriptors back unchanged.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from laspy import VLR, LasHeader
from laspy.extradims import get_id_for_extra_dim_type
from laspy.vlrs.known import ExtraBytesStruct, ExtraBytesVlr

from pointwright.fields import make_unique_name
from pointwright.io.columns import fits_dtype

UNDESCRIBED = "ExtraBytes"
LONGEST_NAME = 32
MOST_FIELDS = 341  # A descriptor has 192 bytes, and a record holds up to 65,535.
_NO_DATA_OFFSET = 40


@dataclass(frozen=True)
class ExtraField:
    """One field in the extra bytes, with the type in which it is stored."""

    name: str
    dtype: np.dtype
    descriptor: ExtraBytesStruct | None  # None for bytes that the file does not describe.
    record: int = 0  # Which Extra Bytes record describes it.

    @property
    def scaling(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The scale and the offset of the stored numbers, or None if they are the values."""
        described = self.descriptor
        # Type 0 is raw bytes, whose length takes the place of the option flags.
        if not described or described.data_type == 0 or not (described.scale or described.offset):
            return None
        return np.array(described.scale or [1.0]), np.array(described.offset or [0.0])

    @property
    def no_data(self) -> np.ndarray | None:
        """The stored value that stands for a missing one, if the file names one."""
        described, base = self.descriptor, self.dtype.base
        if not described or described.data_type == 0 or described.no_data is None:
            return None
        # It is stored in eight bytes, and laspy would wrap one that the field cannot hold.
        wide = np.frombuffer(
            bytes(described), f"<{base.kind}8", described.num_elements(), _NO_DATA_OFFSET
        )
        with np.errstate(over="ignore"):
            return wide.astype(base) if base.kind == "f" or fits_dtype(wide, base) else None

    def decode(self, stored: np.ndarray) -> np.ndarray:
        """Return the values that the stored numbers stand for, with NaN for a missing one."""
        values, no_data = stored, self.no_data
        if self.scaling is not None:
            scale, offset = self.scaling
            values = stored * scale + offset
        if no_data is None or not (missing := stored == no_data).any():
            return values
        dtype = np.promote_types(values.dtype, np.float32)
        if not fits_dtype(
            values[~missing], dtype
        ):  # Serial numbers of 64 bits must keep their digits.
            return values
        return np.where(missing, dtype.type(np.nan), values)

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Return the numbers to store for the values."""
        stored, no_data = values, self.no_data
        if self.scaling is not None:
            scale, offset = self.scaling
            stored = (values - offset) / scale
            stored = stored if self.dtype.base.kind == "f" else np.rint(stored)
        with np.errstate(invalid="ignore", over="ignore"):
            stored = stored.astype(self.dtype.base, copy=False)
        if no_data is not None and values.dtype.kind == "f":
            return np.where(np.isnan(values), no_data, stored)
        return stored

    def holds(self, values: np.ndarray) -> bool:
        """Return whether the values would be read back exactly."""
        if values.shape[1:] != self.dtype.shape or values.dtype.kind not in "biuf":
            return False
        if self.scaling is None and self.no_data is None:
            return fits_dtype(values, self.dtype.base)
        return np.array_equal(self.decode(self.encode(values)), values, equal_nan=True)


def list_extra_fields(header: LasHeader) -> list[ExtraField]:
    """Return the extra fields of a file, in the order of their bytes."""
    taken = {"X", "Y", "Z", *header.point_format.standard_dimension_names}
    room = header.point_format.num_extra_bytes
    extras = []
    described = [
        (number, descriptor)
        for number, record in enumerate(header.vlrs.get("ExtraBytesVlr"))
        for descriptor in record.extra_bytes_structs
    ]
    for number, descriptor in described:
        room -= descriptor.dtype().itemsize
        if room < 0:
            room += descriptor.dtype().itemsize
            break
        name = make_unique_name(descriptor.name.decode(errors="replace") or UNDESCRIBED, taken)
        taken.add(name)
        extras.append(ExtraField(name, descriptor.dtype(), descriptor, number))
    if room:
        extras.append(
            ExtraField(make_unique_name(UNDESCRIBED, taken), np.dtype(("u1", (room,))), None)
        )
    return extras


def select_reusable(extras: list[ExtraField], fields: Mapping[str, np.ndarray]) -> list[ExtraField]:
    """Return the source's extra fields that can still store the cloud's field of their name.

    A `confidence` field that labelling has renamed to `original_confidence` keeps its bytes.
    """
    names = {extra.name for extra in extras}
    kept = []
    for extra in extras:
        original = f"original_{extra.name}"
        is_renamed = (
            extra.name.lower() == "confidence" and original in fields and original not in names
        )
        name = original if is_renamed else extra.name
        if name in fields and extra.holds(fields[name]):
            kept.append(replace(extra, name=name))
    return kept


def make_extra_field(name: str, dtype: np.dtype) -> ExtraField:
    """Return a new extra field without a scale, an offset or a no-data value."""
    little = dtype.newbyteorder("<")
    descriptor = ExtraBytesStruct(b"", get_id_for_extra_dim_type(little))
    descriptor.options = 0  # No minimum or maximum is stated.
    return ExtraField(name, little, descriptor)


def sort_in_file_order(extras: list[ExtraField], sources: list[ExtraField]) -> list[ExtraField]:
    """Return the fields in the order of their bytes, which keeps the order of `sources`.

    New fields go to the end of the first record, which all readers see. Bytes without a descriptor
    must come last.
    """
    places = {extra.name: place for place, extra in enumerate(sources)}

    def find_place(extra: ExtraField) -> int:
        name = extra.descriptor.name.decode(errors="replace") if extra.descriptor else ""
        return places.get(name or extra.name, len(places))

    return sorted(
        extras, key=lambda extra: (extra.descriptor is None, extra.record, find_place(extra))
    )


def set_descriptors(header: LasHeader, extras: list[ExtraField]) -> None:
    """Replace the header's Extra Bytes records with those of `extras`."""
    contents: dict[int, bytes] = {}
    for extra in extras:
        if extra.descriptor is not None:
            descriptor = ExtraBytesStruct.from_buffer_copy(bytes(extra.descriptor))
            if descriptor.name.decode(errors="replace") != extra.name:
                descriptor.name = truncate_name(extra.name).encode()
            contents[extra.record] = contents.get(extra.record, b"") + bytes(descriptor)
    titles = [record.description for record in header.vlrs.extract("ExtraBytesVlr")]
    user, (record_id,) = ExtraBytesVlr.official_user_id(), ExtraBytesVlr.official_record_ids()
    # As plain records, so that laspy's writer leaves them alone.
    header.vlrs.extend(
        VLR(user, record_id, titles[number] if titles else "Extra Bytes", content)
        for number, content in contents.items()
    )


def truncate_name(name: str, length: int = LONGEST_NAME) -> str:
    """Return the name cut to `length` bytes of UTF-8, at a whole character."""
    return name.encode()[:length].decode(errors="ignore")
