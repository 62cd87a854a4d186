"""Colour and intensity: their scales, and their conversion to what each format stores.

Colour may be three named channels of 8 or 16 bits, one (N, 3) field, or PCL's packed word.

Where a format's standard field cannot hold the values, it gets a rounded copy, and the values go
into a field whose name starts with `exact_`. Reading puts the values back, unless another program
has edited the rounded copy.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice

import numpy as np

from pointwright.cloud import PointCloud
from pointwright.fields import find_names, is_numeric_column, make_unique_name
from pointwright.io.columns import is_whole_within

log = logging.getLogger("pointwright")

FULL_SCALES = (1, 255, 65535)
"""The value of full brightness in a fraction, in 8 bits and in 16 bits."""
RGB = ("red", "green", "blue")
EXACT_RGB = tuple(f"exact_{name}" for name in RGB)
BYTE_TO_WORD = 257  # This factor takes 255 to 65,535.
ROUNDED_FIELDS = ("intensity", *RGB)
"""The standard fields of LAS that get a rounded copy of values that they cannot hold."""
_LARGEST_WORD = 65535

Fields = dict[str, np.ndarray]


def guess_full_scale(peak: float, scales: Sequence[int] = FULL_SCALES) -> float:
    """Return the value of full brightness for colour or intensity whose highest value is `peak`.

    Most formats do not record it, and LAS files often hold 8-bit values in 16-bit fields. The
    guess is the first of the increasing `scales` that covers the peak, or else the peak itself.
    """
    return next((scale for scale in scales if peak <= scale), peak)


def unpack_rgba(values: np.ndarray) -> np.ndarray:
    """Return (N, 4) uint8 red, green, blue and alpha from PCL's (N,) float32 or uint32."""
    words = np.ascontiguousarray(values).view(np.uint32)
    # From its highest byte down, a word holds alpha, red, green and blue.
    return (words << 8 | words >> 24).astype(">u4").view(np.uint8).reshape(-1, 4)


def pack_rgba(channels: list[np.ndarray]) -> np.ndarray:
    """Return PCL's (N,) uint32 from 8-bit red, green, blue and, if it is given, alpha."""
    words = np.zeros(len(channels[0]), np.uint32)
    for channel, shift in zip(channels, (16, 8, 0, 24), strict=False):
        words |= channel.astype(np.uint32) << shift
    return words


def split_channels(cloud: PointCloud) -> PointCloud:
    """Return the cloud with its colour, if it has any, in the fields `red`, `green` and `blue`."""
    names = cloud.colour_names
    others = [name for name in cloud.fields if name not in names]
    if not names or tuple(names) == RGB or find_names(others, RGB):
        return cloud
    fields = {}
    for name, values in cloud.fields.items():
        if name in others:
            fields[name] = values
        elif values.ndim == 1:
            fields[RGB[names.index(name)]] = values
        else:
            fields |= dict(zip((*RGB, make_unique_name("alpha", others)), values.T, strict=False))
    return cloud.with_arrays(cloud.xyz, fields)


def guess_bit_depth(cloud: PointCloud) -> int | None:
    """Return 8 or 16 if `red`, `green` and `blue` hold whole numbers of that many bits.

    The values decide and not their type, because LAS files often hold 8-bit colour in 16-bit
    fields. The result is None for any other colour, such as floats from 0 to 1.
    """
    if tuple(cloud.colour_names) != RGB:
        return None
    channels = [cloud.fields[name] for name in RGB]
    if all(c.dtype.kind == "f" and c.max(initial=0) <= 1 for c in channels):
        return None
    return next(
        (n for n in (8, 16) if all(is_whole_within(c, 0, 2**n - 1) for c in channels)), None
    )


def convert_to_16_bits(cloud: PointCloud) -> PointCloud:
    """Return the cloud with 8-bit colour stretched to 16 bits."""
    cloud = split_channels(cloud)
    if guess_bit_depth(cloud) != 8:
        return cloud
    words = {name: cloud.fields[name].astype(np.uint16) * BYTE_TO_WORD for name in RGB}
    return cloud.with_arrays(cloud.xyz, cloud.fields | words)


def convert_to_8_bits(cloud: PointCloud) -> PointCloud:
    """Return the cloud with whole colour values as uint8.

    If that loses any of 16 bits, the fields `exact_red` and so on keep the original values.
    """
    cloud = split_channels(cloud)
    depth, fields = guess_bit_depth(cloud), dict(cloud.fields)
    if depth is not None:
        words = [fields[name].astype(np.uint16) for name in RGB]
        if depth == 16 and any((channel % BYTE_TO_WORD).any() for channel in words):
            log.info("Colour is written in 8 bits; exact_red, _green and _blue keep all 16.")
            fields.update(zip(EXACT_RGB, words, strict=True))
        for name, channel in zip(RGB, words, strict=True):
            fields[name] = (channel >> (depth - 8)).astype(np.uint8)
    return cloud.with_arrays(cloud.xyz, fields)


def restore_16_bits(fields: Fields, byte_fields: tuple[str, ...] = RGB) -> Fields:
    """Undo `convert_to_8_bits` for a file's fields. `byte_fields` names its 8-bit colour.

    A point whose 8-bit colour was edited by another program keeps the edit, stretched to 16 bits.
    """
    if not all(name in fields and fields[name].dtype == np.uint8 for name in byte_fields):
        return fields
    if not all(name in fields and fields[name].ndim == 1 for name in EXACT_RGB):
        return fields
    byte_channels = np.column_stack([fields[name] for name in byte_fields]).T
    pairs = list(zip(byte_channels, (fields[name] for name in EXACT_RGB), strict=False))
    unedited = np.all([channel == exact // 256 for channel, exact in pairs], axis=0)
    restored = {
        name: v
        for name, v in fields.items()
        if name in RGB or name not in (*byte_fields, *EXACT_RGB)
    }
    for name, (channel, exact) in zip(RGB, pairs, strict=True):
        restored[name] = np.where(unedited, exact, channel.astype(np.uint16) * BYTE_TO_WORD)
    if [name.lower() for name in byte_fields] == ["rgba"]:
        restored[make_unique_name("alpha", restored)] = byte_channels[3]
    return restored


def round_to_16_bits(values: np.ndarray, stretch: bool | None = None) -> np.ndarray:
    """Return the values rounded to uint16, after a multiplication by 65535 if `stretch` is true.

    By default, the values are stretched if none is above 1.
    """
    with np.errstate(over="ignore"):
        finite = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
        if finite.max(initial=0) <= 1 if stretch is None else stretch:
            finite *= _LARGEST_WORD
    return np.asarray(np.rint(finite).clip(0, _LARGEST_WORD), np.uint16)


def restore_exact_fields(read_chunks: Callable[[], Iterator[PointCloud]]) -> Iterator[PointCloud]:
    """Yield a file's chunks with each `exact_` field in place of its rounded 16-bit copy.

    If another program edited the copy, the copy is kept, and the exact values become a `previous_`
    field. That is decided for the whole file, so `read_chunks` is called twice for a file that has
    such fields and several chunks.
    """
    chunks = read_chunks()
    first_two = list(islice(chunks, 2))
    names = [name for name in ROUNDED_FIELDS if _has_rounded_copy(first_two[0].fields, name)]
    edited = _find_edited(read_chunks() if first_two[1:] else first_two, names) if names else []
    if edited:
        log.info(
            "%s was edited in %s, so its exact_ field is not used.", edited[0], first_two[0].name
        )
    for cloud in chain((first_two.pop(0) for _ in range(len(first_two))), chunks):
        for name in names:
            target = make_unique_name(f"previous_{name}", cloud.fields) if name in edited else name
            cloud.fields[target] = cloud.fields.pop(f"exact_{name}")
        yield cloud


def _has_rounded_copy(fields: Mapping[str, np.ndarray], name: str) -> bool:
    """Return whether a uint16 field has an `exact_` field of a wider type beside it."""
    exact = fields.get(f"exact_{name}")
    if exact is None or name not in fields or fields[name].dtype != np.uint16:
        return False
    return is_numeric_column(exact) and not np.can_cast(exact.dtype, np.uint16)


def _find_edited(chunks: Iterable[PointCloud], names: list[str]) -> list[str]:
    """Return the names of the fields that are not a rounded copy of their `exact_` field."""
    stretched, rounded, nonzero = set(names), set(names), set()
    for cloud in chunks:
        for name in names:
            copy, exact = cloud.fields[name], cloud.fields[f"exact_{name}"]
            for matches, stretch in ((stretched, True), (rounded, False)):
                if name in matches and not np.array_equal(round_to_16_bits(exact, stretch), copy):
                    matches.remove(name)
            if copy.any():
                nonzero.add(name)
    # Small values round to 0, which must not hide that a field was cleared.
    edited = set(names) - stretched - (rounded & nonzero)
    if edited & set(RGB):  # The three channels stay on one scale.
        edited |= set(RGB)
    return [name for name in names if name in edited]
