"""Scans to show, and a way to find a colour in what is shown."""

import numpy as np

import pointwright as pw
from pointwright.report.palette import hex_to_rgb

EAST = np.array([700_000.0, 6_600_000.0, 100.0])


def field(count=6000):
    """A 20 m square that rises along y, labelled 2 in the west and 5 in the east."""
    x, y = np.random.default_rng(0).uniform(0, 20, (2, count)).round(2)
    labels = np.where(x < 10, 2, 5)
    fields = {
        "label": labels,
        "original_label": np.where(y > 15, 7 - labels, labels),
        "confidence": (0.01 + x / 21).astype(np.float32),
        "intensity": 100 * y,
        "rgb": np.tile(np.uint8([200, 30, 160]), (count, 1)),
    }
    return pw.PointCloud(np.column_stack([x, y, (y / 10).round(2)]) + EAST, fields)


def completed():
    """A ball, of which the half towards -x was seen."""
    xyz = np.random.default_rng(0).normal(size=(4000, 3))
    xyz /= np.linalg.norm(xyz, axis=1, keepdims=True)
    return pw.PointCloud(xyz, {"seen": xyz[:, 0] < 0, "reliable": np.ones(len(xyz), np.uint8)})


def has(image, colour):
    """Which pixels are of this colour, in light or in shade."""
    pixels, wanted = image[..., :3].astype(np.float32), hex_to_rgb([colour])[0].astype(np.float32)
    light = (pixels @ wanted / (wanted @ wanted)).clip(0.3, 1)
    return np.abs(pixels - light[..., None] * wanted).max(axis=2) < 4
