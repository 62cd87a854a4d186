"""Colour as each format expects it: in three named channels, of 8 or 16 bits, or packed.

TODO merged: Intensity and colour that 16 bits cannot hold.

LAS gets a 16-bit likeness in the standard field and the values in an `exact_` field. Reading puts
the values back, unless another program has changed the likeness since.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice

import numpy as np

from pointwright import fields as usual
from pointwright.cloud import PointCloud
from pointwright.fields import is_numeric_column, make_unique_name
from pointwright.io.columns import is_whole_within

log = logging.getLogger("pointwright")

FULL_SCALES = (1, 255, 65535)
"""The value of full brightness in a fraction, in 8 bits and in 16 bits."""
RGB = ("red", "green", "blue")
EXACT_RGB = tuple(f"exact_{name}" for name in RGB)
BYTE_TO_WORD = 257  # Takes 255 to 65,535.

Fields = dict[str, np.ndarray]


def guess_full_scale(peak: float) -> float:
    """Return the value of full brightness for colour or intensity whose highest value is `peak`.

    Most formats do not record it, and LAS files often hold 8-bit values in 16-bit fields. The
    guess is the smallest of `FULL_SCALES` that covers the peak, or else the peak itself.
    """
    return next((scale for scale in FULL_SCALES if peak <= scale), peak)


def unpack_rgba(values: np.ndarray) -> np.ndarray:
    """(N, 4) uint8 red, green, blue and alpha from PCL's (N,) float32 or uint32."""
    words = np.ascontiguousarray(values).view(np.uint32)
    # From alpha, red, green, blue with the highest byte first.
    return (words << 8 | words >> 24).astype(">u4").view(np.uint8).reshape(-1, 4)


def pack_rgba(channels: list[np.ndarray]) -> np.ndarray:
    """(N,) uint32 from 8-bit red, green, blue and perhaps alpha."""
    words = np.zeros(len(channels[0]), np.uint32)
    for channel, shift in zip(channels, (16, 8, 0, 24), strict=False):
        words |= channel.astype(np.uint32) << shift
    return words


def split_channels(cloud: PointCloud) -> PointCloud:
    """The cloud with its colour, if any, in the fields `red`, `green` and `blue`."""
    names = cloud.colour_names
    others = [name for name in cloud.fields if name not in names]
    if not names or tuple(names) == RGB or usual.find_names(others, RGB):
        return cloud
    fields = {}
    for name, values in cloud.fields.items():
        if name in others:
            fields[name] = values
        elif values.ndim == 1:
            fields[RGB[names.index(name)]] = values
        else:
            fields |= dict(
                zip((*RGB, usual.make_unique_name("alpha", others)), values.T, strict=False)
            )
    return cloud.with_arrays(cloud.xyz, fields)


def guess_bit_depth(cloud: PointCloud) -> int | None:
    """8 or 16 for whole `red`, `green` and `blue`. LAS files often hold 8 bits in their 16."""
    if tuple(cloud.colour_names) != RGB:
        return None
    channels = [cloud.fields[name] for name in RGB]
    if all(c.dtype.kind == "f" and c.max(initial=0) <= 1 for c in channels):
        return None
    return next(
        (n for n in (8, 16) if all(is_whole_within(c, 0, 2**n - 1) for c in channels)), None
    )


def convert_to_16_bits(cloud: PointCloud) -> PointCloud:
    """The cloud with 8-bit colour stretched to 16 bits."""
    cloud = split_channels(cloud)
    if guess_bit_depth(cloud) != 8:
        return cloud
    words = {name: cloud.fields[name].astype(np.uint16) * BYTE_TO_WORD for name in RGB}
    return cloud.with_arrays(cloud.xyz, cloud.fields | words)


def convert_to_8_bits(cloud: PointCloud) -> PointCloud:
    """The cloud with whole colours in 8 bits. What those lose stays in `exact_red` and so on."""
    cloud = split_channels(cloud)
    depth, fields = guess_bit_depth(cloud), dict(cloud.fields)
    if depth == 16 and any((fields[name] % BYTE_TO_WORD).any() for name in RGB):
        log.info("Colour is written in 8 bits; exact_red, _green and _blue keep all 16.")
        for name, exact in zip(RGB, EXACT_RGB, strict=True):
            fields[exact] = fields[name].astype(np.uint16)
    for name in RGB if depth else ():
        fields[name] = (fields[name].astype(np.uint16) >> (8 if depth == 16 else 0)).astype(
            np.uint8
        )
    return cloud.with_arrays(cloud.xyz, fields)


def restore_16_bits(fields: Fields, likeness: tuple[str, ...] = RGB) -> Fields:
    """Undo `convert_to_8_bits` for a file's fields, of which those named hold the 8-bit colour.

    A point whose 8-bit colour was edited since then keeps the edit, stretched to 16 bits.
    """
    if not all(name in fields and fields[name].dtype == np.uint8 for name in likeness):
        return fields
    if not all(name in fields and fields[name].ndim == 1 for name in EXACT_RGB):
        return fields
    shown = np.column_stack([fields[name] for name in likeness]).T
    pairs = list(zip(shown, (fields[name] for name in EXACT_RGB), strict=False))
    unedited = np.all([channel == exact // 256 for channel, exact in pairs], axis=0)
    rest = {
        name: v for name, v in fields.items() if name in RGB or name not in (*likeness, *EXACT_RGB)
    }
    for name, (channel, exact) in zip(RGB, pairs, strict=True):
        rest[name] = np.where(unedited, exact, channel.astype(np.uint16) * BYTE_TO_WORD)
    if [name.lower() for name in likeness] == ["rgba"]:
        rest[usual.make_unique_name("alpha", rest)] = shown[3]
    return rest


ROUNDED_FIELDS = ("intensity", *RGB)
_LARGEST_WORD = 65535


def round_to_16_bits(values: np.ndarray, stretch: bool | None = None) -> np.ndarray:
    """Return the values rounded to 16 bits. By default, values up to 1 are stretched first."""
    with np.errstate(over="ignore"):
        finite = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
        if finite.max(initial=0) <= 1 if stretch is None else stretch:
            finite *= _LARGEST_WORD
    return np.asarray(np.rint(finite).clip(0, _LARGEST_WORD), np.uint16)


def restore_exact_fields(read_parts: Callable[[], Iterator[PointCloud]]) -> Iterator[PointCloud]:
    """Yield a file's parts with each `exact_` field in place of its likeness.

    If the likeness was edited it stands, and the older values become a `previous_` field.
    That holds for a whole file, so one that has such fields and several parts is read twice.
    """
    parts = read_parts()
    ahead = list(islice(parts, 2))
    names = [name for name in ROUNDED_FIELDS if _has_rounded_copy(ahead[0].fields, name)]
    edited = _find_edited(read_parts() if ahead[1:] else ahead, names) if names else []
    if edited:
        log.info("%s was edited in %s, so its exact_ field is not used.", edited[0], ahead[0].name)
    for cloud in chain((ahead.pop(0) for _ in range(len(ahead))), parts):
        for name in names:
            target = make_unique_name(f"previous_{name}", cloud.fields) if name in edited else name
            cloud.fields[target] = cloud.fields.pop(f"exact_{name}")
        yield cloud


def _has_rounded_copy(fields: Mapping[str, np.ndarray], name: str) -> bool:
    exact = fields.get(f"exact_{name}")
    if exact is None or name not in fields or fields[name].dtype != np.uint16:
        return False
    return is_numeric_column(exact) and not np.can_cast(exact.dtype, np.uint16)


def _find_edited(parts: Iterable[PointCloud], names: list[str]) -> list[str]:
    """Return the names whose likeness does not come from their exact values."""
    stretched, rounded, nonzero = set(names), set(names), set()
    for cloud in parts:
        for name in names:
            shown, exact = cloud.fields[name], cloud.fields[f"exact_{name}"]
            for matches, stretch in ((stretched, True), (rounded, False)):
                if name in matches and not np.array_equal(round_to_16_bits(exact, stretch), shown):
                    matches.remove(name)
            if shown.any():
                nonzero.add(name)
    # Small values round to 0, which must not hide that a field was cleared.
    edited = set(names) - stretched - (rounded & nonzero)
    if edited & set(RGB):  # The three channels stay on one scale.
        edited |= set(RGB)
    return [name for name in names if name in edited]
