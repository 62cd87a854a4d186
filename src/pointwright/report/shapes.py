"""A sheet of completed shapes, each beside what was seen and the truth."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.report.figure import drawing, fitted
from pointwright.report.palette import AMBER, GREY, SKY, as_bytes
from pointwright.report.raster import rasterise, screen_axes

_ACROSS = 3
_PIXELS, _DOT = 190, 3
_TURN, _ELEVATION = 125, 22


class Exhibit(NamedTuple):
    """(N, 3) points in one frame."""

    caption: str
    sensor: np.ndarray
    seen: np.ndarray
    completed: np.ndarray
    truth: np.ndarray


def draw_shapes(exhibits: Sequence[Exhibit], title: str, path: Path) -> None:
    """Write a PNG that looks at each shape from behind, where the sensor could not."""
    across = min(len(exhibits), _ACROSS)
    down = -(-len(exhibits) // across)
    with drawing(path, (max(6 * across, 9), 2.25 * down + 0.7), dpi=100) as figure:
        figure.suptitle(f"{title}\nFrom behind: seen (orange), completed (blue) and true (grey)")
        grid = figure.subplots(down, across, squeeze=False).ravel()
        for axes in grid:
            axes.set_axis_off()
        for axes, exhibit in zip(grid, exhibits, strict=False):
            axes.imshow(_side_by_side(exhibit))
            axes.set_title(fitted(exhibit.caption, 80), fontsize=10)


def _side_by_side(exhibit: Exhibit) -> np.ndarray:
    centre = (exhibit.truth.min(axis=0) + exhibit.truth.max(axis=0)) / 2
    x, y, _ = exhibit.sensor - centre
    axes = screen_axes(np.degrees(np.arctan2(y, x)) + _TURN, _ELEVATION)
    window = 1.08 * np.abs((exhibit.truth - centre) @ axes).max() * np.array([[-1, -1], [1, 1]])
    clouds = exhibit.seen, exhibit.completed, exhibit.truth
    panels = [
        rasterise((xyz - centre) @ axes, np.tile(colour, (len(xyz), 1)), window, _PIXELS, _DOT)
        for xyz, colour in zip(clouds, as_bytes([AMBER, SKY, GREY]), strict=True)
    ]
    return np.hstack(panels)
