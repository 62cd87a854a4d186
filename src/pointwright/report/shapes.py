"""A sheet of completed shapes, each beside what was seen and the truth."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from pointwright.complete.faults import view_axes
from pointwright.geometry.footprint import turn_about_z
from pointwright.io.atomic import replacing
from pointwright.report.palette import COLOURS

_ACROSS = 3
_PIXELS = 190
_DOT = 3
_TURN, _DIP = np.radians(125), -0.4
_COLOURS = COLOURS[1], COLOURS[0], "#8c8c8c"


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
    with rc_context({"text.parse_math": False}):  # Names may hold dollar signs.
        figure = Figure(figsize=(max(6 * across, 9), 2.25 * down + 0.7), layout="constrained")
        figure.suptitle(f"{title}\nFrom behind: seen (orange), completed (blue) and true (grey)")
        grid = figure.subplots(down, across, squeeze=False).ravel()
        for axes in grid:
            axes.set_axis_off()
        for axes, exhibit in zip(grid, exhibits, strict=False):
            _draw(axes, exhibit)
        with replacing(path) as temporary:
            figure.savefig(temporary, format="png", dpi=100)


def _draw(axes: Axes, exhibit: Exhibit) -> None:
    centre = (exhibit.truth.min(axis=0) + exhibit.truth.max(axis=0)) / 2
    x, y, _ = centre - exhibit.sensor
    frame = view_axes(turn_about_z(np.arctan2(y, x) + _TURN) @ [1, 0, _DIP]).T
    radius = 1.05 * np.abs((exhibit.truth - centre) @ frame).max()
    clouds = exhibit.seen, exhibit.completed, exhibit.truth
    panels = [
        _panel((xyz - centre) @ frame / radius, colour)
        for xyz, colour in zip(clouds, _COLOURS, strict=True)
    ]
    axes.imshow(np.hstack(panels))
    axes.set_title(exhibit.caption, fontsize=10)


def _panel(points: np.ndarray, colour: str) -> np.ndarray:
    """An image of (N, 3) points from -1 to 1, given as ahead, left and up. Far ones are pale."""
    points = points[np.abs(points[:, 1:]).max(axis=1) < 1]
    columns, rows = ((1 - points[:, 1:]) / 2 * (_PIXELS - _DOT)).astype(int).T
    depth = np.full((_PIXELS, _PIXELS), np.inf)
    for down, right in np.ndindex(_DOT, _DOT):
        np.minimum.at(depth, (rows + down, columns + right), points[:, 0])
    pale = ((depth + 0.8) / 1.6).clip(0, 1)[..., None]
    image = np.array(to_rgb(colour)) * (0.45 + pale).clip(max=1) * (1 - 0.8 * pale) + 0.8 * pale**2
    return np.where(np.isinf(depth)[..., None], 1, image.clip(0, 1))
