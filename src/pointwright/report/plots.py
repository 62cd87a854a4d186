"""Matplotlib figures as PNG files. Whatever they are given stays text.

TODO merged: A picture of how a run went.

TODO merged: A sheet of completed shapes, each beside what was seen and the truth.
"""

import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from pointwright.io.atomic import atomic_write
from pointwright.learn.schedule import History
from pointwright.report.palette import AMBER, BLUE, GREEN, GREY, RED, SKY, hex_to_rgb
from pointwright.report.raster import rasterise, screen_axes

_FAST_PNG = {"compress_type": zlib.Z_RLE}


@contextmanager
def write_figure(
    path: Path, inches: tuple[float, float], dpi: int, laid_out: bool = True
) -> Iterator[Figure]:
    """A figure that is written to `path` if the block succeeds. It needs no display."""
    # Names may hold dollar signs.
    with rc_context({"text.parse_math": False, "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # It shows as a box.
        figure = Figure(figsize=inches, dpi=dpi, layout="constrained" if laid_out else None)
        yield figure
        with atomic_write(path) as temporary:
            figure.savefig(temporary, format="png", dpi=dpi, pil_kwargs=_FAST_PNG)


def shorten_text(name: str, letters: int) -> str:
    """A user's name on one line of at most this length, without what a font must refuse."""
    text = " ".join(name.encode(errors="replace").decode().split())
    return text if len(text) <= letters else f"{text[: letters // 2]}…{text[1 - letters // 2 :]}"


def draw_curves(history: History, score_name: str, path: Path) -> None:
    """The training loss beside the validation score, with the kept weights marked."""
    epochs, best = [done.epoch for done in history.rounds], history.best
    with write_figure(path, (9, 3.4), dpi=110) as figure:
        loss, score = figure.subplots(1, 2, sharex=True)
        loss.plot(epochs, [done.loss for done in history.rounds], "o-", color=BLUE, markersize=4)
        score.plot(epochs, [done.score for done in history.rounds], "o-", color=GREEN, markersize=4)
        score.plot(best.epoch, best.score, "*", color=RED, ms=14, label=f"kept: {best.score:.1f}")
        score.legend(frameon=False)
        for axes, title in ((loss, "Training loss"), (score, f"Validation {score_name}")):
            axes.set(title=title, xlabel="Epoch", xlim=(0, None))
            axes.grid(alpha=0.3)


_SHAPES_PER_ROW = 3
_SHAPE_PIXELS, _SHAPE_DOT_PIXELS = 190, 3
_SHAPE_AZIMUTH_DEG, _SHAPE_ELEVATION_DEG = 125, 22


class ShapeComparison(NamedTuple):
    """(N, 3) points in one frame."""

    caption: str
    sensor: np.ndarray
    seen: np.ndarray
    completed: np.ndarray
    truth: np.ndarray


def draw_shapes(exhibits: Sequence[ShapeComparison], title: str, path: Path) -> None:
    """Write a PNG that looks at each shape from behind, where the sensor could not."""
    across = min(len(exhibits), _SHAPES_PER_ROW)
    down = -(-len(exhibits) // across)
    with write_figure(path, (max(6 * across, 9), 2.25 * down + 0.7), dpi=100) as figure:
        figure.suptitle(f"{title}\nFrom behind: seen (orange), completed (blue) and true (grey)")
        grid = figure.subplots(down, across, squeeze=False).ravel()
        for axes in grid:
            axes.set_axis_off()
        for axes, exhibit in zip(grid, exhibits, strict=False):
            axes.imshow(_render_comparison(exhibit))
            axes.set_title(shorten_text(exhibit.caption, 80), fontsize=10)


def _render_comparison(exhibit: ShapeComparison) -> np.ndarray:
    centre = (exhibit.truth.min(axis=0) + exhibit.truth.max(axis=0)) / 2
    x, y, _ = exhibit.sensor - centre
    axes = screen_axes(np.degrees(np.arctan2(y, x)) + _SHAPE_AZIMUTH_DEG, _SHAPE_ELEVATION_DEG)
    window = 1.08 * np.abs((exhibit.truth - centre) @ axes).max() * np.array([[-1, -1], [1, 1]])
    clouds = exhibit.seen, exhibit.completed, exhibit.truth
    panels = [
        rasterise(
            (xyz - centre) @ axes,
            np.tile(colour, (len(xyz), 1)),
            window,
            _SHAPE_PIXELS,
            _SHAPE_DOT_PIXELS,
        )
        for xyz, colour in zip(clouds, hex_to_rgb([AMBER, SKY, GREY]), strict=True)
    ]
    return np.hstack(panels)
