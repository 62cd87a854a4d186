"""Colour as each format expects it: in three named channels, of 8 or 16 bits, or packed."""

import logging

import numpy as np

from pointwright import fields as usual
from pointwright.cloud import PointCloud
from pointwright.io.columns import whole_within

log = logging.getLogger("pointwright")

RGB = ("red", "green", "blue")
EXACT_RGB = tuple(f"exact_{name}" for name in RGB)
BYTE_TO_WORD = 257  # Takes 255 to 65,535.

Fields = dict[str, np.ndarray]


def unpacked(values: np.ndarray) -> np.ndarray:
    """(N, 4) uint8 red, green, blue and alpha from PCL's (N,) float32 or uint32."""
    words = np.ascontiguousarray(values).view(np.uint32)
    # From alpha, red, green, blue with the highest byte first.
    return (words << 8 | words >> 24).astype(">u4").view(np.uint8).reshape(-1, 4)


def packed(channels: list[np.ndarray]) -> np.ndarray:
    """(N,) uint32 from 8-bit red, green, blue and perhaps alpha."""
    words = np.zeros(len(channels[0]), np.uint32)
    for channel, shift in zip(channels, (16, 8, 0, 24), strict=False):
        words |= channel.astype(np.uint32) << shift
    return words


def with_channels(cloud: PointCloud) -> PointCloud:
    """The cloud with its colour, if any, in the fields `red`, `green` and `blue`."""
    names = cloud.colour_names
    others = [name for name in cloud.fields if name not in names]
    if not names or tuple(names) == RGB or usual.matching(others, RGB):
        return cloud
    fields = {}
    for name, values in cloud.fields.items():
        if name in others:
            fields[name] = values
        elif values.ndim == 1:
            fields[RGB[names.index(name)]] = values
        else:
            fields |= dict(zip((*RGB, usual.unused_name("alpha", others)), values.T, strict=False))
    return cloud.with_arrays(cloud.xyz, fields)


def bits(cloud: PointCloud) -> int | None:
    """8 or 16 for whole `red`, `green` and `blue`. LAS files often hold 8 bits in their 16."""
    if tuple(cloud.colour_names) != RGB:
        return None
    channels = [cloud.fields[name] for name in RGB]
    if all(c.dtype.kind == "f" and c.max(initial=0) <= 1 for c in channels):
        return None
    return next((n for n in (8, 16) if all(whole_within(c, 0, 2**n - 1) for c in channels)), None)


def in_16_bits(cloud: PointCloud) -> PointCloud:
    """The cloud with 8-bit colour stretched to 16 bits."""
    cloud = with_channels(cloud)
    if bits(cloud) != 8:
        return cloud
    words = {name: cloud.fields[name].astype(np.uint16) * BYTE_TO_WORD for name in RGB}
    return cloud.with_arrays(cloud.xyz, cloud.fields | words)


def in_8_bits(cloud: PointCloud) -> PointCloud:
    """The cloud with whole colours in 8 bits. What those lose stays in `exact_red` and so on."""
    cloud = with_channels(cloud)
    depth, fields = bits(cloud), dict(cloud.fields)
    if depth == 16 and any((fields[name] % BYTE_TO_WORD).any() for name in RGB):
        log.info("Colour is written in 8 bits; exact_red, _green and _blue keep all 16.")
        for name, exact in zip(RGB, EXACT_RGB, strict=True):
            fields[exact] = fields[name].astype(np.uint16)
    for name in RGB if depth else ():
        fields[name] = (fields[name].astype(np.uint16) >> (8 if depth == 16 else 0)).astype(
            np.uint8
        )
    return cloud.with_arrays(cloud.xyz, fields)


def restored(fields: Fields, likeness: tuple[str, ...] = RGB) -> Fields:
    """Undo `in_8_bits` for a file's fields, of which those named hold the 8-bit colour.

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
        rest[usual.unused_name("alpha", rest)] = shown[3]
    return rest
