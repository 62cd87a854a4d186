"""PNG pictures by Matplotlib: a scene, training curves, and completed shapes."""

import math
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from io import BytesIO
from pathlib import Path
from textwrap import wrap
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from pointwright.geometry.sampling import is_inside_box
from pointwright.io.atomic import atomic_write
from pointwright.options import spell_flags
from pointwright.report.palette import (
    AMBER,
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    RED,
    SKY,
    hex_to_rgb,
    interpolate_ramp,
)
from pointwright.report.raster import rasterise, screen_axes
from pointwright.report.scene import Colouring, LegendEntry, Scene

if TYPE_CHECKING:
    from pointwright.learn.schedule import History

_FAST_PNG = {"compress_type": zlib.Z_RLE}

_SCENE_PIXELS = 1100
_ALIGNED_COSINE = 0.999
_LEGEND_LETTERS_PER_INCH = 10.65


@contextmanager
def write_figure(
    out: Path | BytesIO, inches: tuple[float, float], dpi: int, laid_out: bool = True
) -> Iterator[Figure]:
    """Yield a figure, and write it to `out` if the block succeeds. It needs no display."""
    # A user's names may hold dollar signs, which must not be read as mathematics.
    with rc_context({"text.parse_math": False, "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # It shows as a box.
        figure = Figure(figsize=inches, dpi=dpi, layout="constrained" if laid_out else None)
        yield figure
        with nullcontext(out) if isinstance(out, BytesIO) else atomic_write(out) as target:
            figure.savefig(target, format="png", dpi=dpi, pil_kwargs=_FAST_PNG)


def shorten_text(name: str, letters: int) -> str:
    """Return a user's text as one line of at most `letters` valid characters."""
    text = " ".join(name.encode(errors="replace").decode().split())
    return text if len(text) <= letters else f"{text[: letters // 2]}…{text[1 - letters // 2 :]}"


def draw_curves(history: "History", score_name: str, path: Path) -> None:
    """Write a PNG of the training loss and the validation score, with the best round marked."""
    epochs, best = [done.epoch for done in history.rounds], history.best
    with write_figure(path, (9, 3.4), dpi=110) as figure:
        loss, score = figure.subplots(1, 2, sharex=True)
        loss.plot(epochs, [done.loss for done in history.rounds], "o-", color=BLUE, markersize=4)
        score.plot(epochs, [done.score for done in history.rounds], "o-", color=GREEN, markersize=4)
        if np.isnan(best.score):
            score.text(0.5, 0.5, "No score", ha="center", transform=score.transAxes)
            score.set_yticks([])
        else:
            kept = f"kept: {best.score:.1f}"
            score.plot(best.epoch, best.score, "*", color=RED, ms=14, label=kept)
            score.legend(frameon=False)
        for axes, title in ((loss, "Training loss"), (score, f"Validation {score_name}")):
            axes.set(title=title, xlabel="Epoch", xlim=(0, None))
            axes.grid(alpha=0.3)


_SHAPES_PER_ROW = 3
_SHAPE_PIXELS, _SHAPE_DOT_PIXELS = 190, 3
_SHAPE_AZIMUTH_DEG, _SHAPE_ELEVATION_DEG = 125, 22


class ShapeComparison(NamedTuple):
    """One completed shape. Its three (N, 3) clouds and its (3,) sensor share one frame."""

    caption: str
    sensor: np.ndarray
    seen: np.ndarray
    completed: np.ndarray
    truth: np.ndarray


def draw_shapes(comparisons: Sequence[ShapeComparison], title: str, path: Path) -> None:
    """Write a PNG that looks at each shape from behind, where the sensor could not."""
    across = min(len(comparisons), _SHAPES_PER_ROW)
    down = -(-len(comparisons) // across)
    with write_figure(path, (max(6 * across, 9), 2.25 * down + 0.7), dpi=100) as figure:
        figure.suptitle(f"{title}\nFrom behind: seen (orange), completed (blue) and true (grey)")
        grid = figure.subplots(down, across, squeeze=False).ravel()
        for axes in grid:
            axes.set_axis_off()
        for axes, comparison in zip(grid, comparisons, strict=False):
            axes.imshow(_render_comparison(comparison))
            axes.set_title(shorten_text(comparison.caption, 80), fontsize=10)


def _render_comparison(comparison: ShapeComparison) -> np.ndarray:
    """Return an image of the seen, the completed and the true points, side by side."""
    centre = (comparison.truth.min(axis=0) + comparison.truth.max(axis=0)) / 2
    x, y, _ = comparison.sensor - centre
    axes = screen_axes(np.degrees(np.arctan2(y, x)) + _SHAPE_AZIMUTH_DEG, _SHAPE_ELEVATION_DEG)
    window = 1.08 * np.abs((comparison.truth - centre) @ axes).max() * np.array([[-1, -1], [1, 1]])
    clouds = comparison.seen, comparison.completed, comparison.truth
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


def draw_scene(scene: Scene, path: Path) -> None:
    """Write a PNG of one scan from above and at a slant, or of two panels from one camera."""
    framed = is_inside_box(scene.xyz, scene.box)
    xyz = scene.xyz[framed] - scene.box[0]
    colours = scene.chosen.table[scene.chosen.codes[framed]]

    def paint(axes: Axes, screen: np.ndarray, rows: np.ndarray | slice = slice(None)) -> None:
        seen, ends = xyz @ screen, [(one.ends - scene.box[0]) @ screen for one in scene.lines]
        window = _find_window(np.concatenate([seen, *ends]))
        image = rasterise(seen[rows], colours[rows], window, _SCENE_PIXELS)
        axes.imshow(image, extent=tuple(window.T.ravel()))
        for (entry, _, pixels), own in zip(scene.lines[::-1], ends[::-1], strict=True):
            segments = list(own[:, :2].reshape(-1, 2, 2))
            axes.add_collection(LineCollection(segments, color=entry.colour, lw=0.6 * pixels))
        for text, colour, place in scene.marks:
            x, y, _ = (place - scene.box[0]) @ screen
            label = {"boxstyle": "round", "color": colour}
            axes.text(x, y, text, color="white", size=9, ha="center", va="center", bbox=label)

    slant = screen_axes(scene.camera.azimuth, scene.camera.elevation)
    # Placed by hand: a layout engine would draw the images twice.
    with write_figure(path, (16, 8), dpi=130, laid_out=False) as figure:
        heading = wrap(
            shorten_text(" ".join([*scene.notes, spell_flags(scene.chosen.note)]), 400), 170
        )
        figure.text(0.5, 0.985, shorten_text(scene.title, 120), ha="center", va="top", size=15)
        figure.text(0.5, 0.945, "\n".join(heading), ha="center", va="top", size=11)
        entries = [*scene.chosen.entries, *(one.entry for one in scene.lines)]
        shares = scene.format_shares(scene.chosen) + [[]] * len(scene.lines)
        floor = draw_legend(figure, entries, shares)
        if scene.chosen.bar:
            draw_colour_bar(figure.add_axes((0.35, 0.07, 0.3, 0.025)), scene.chosen)
            floor += 0.1
        margins = {"top": 0.9 - 0.025 * len(heading), "bottom": floor + 0.08, "wspace": 0.04}
        figure.subplots_adjust(left=0.045, right=0.99, **margins)
        if len(scene.panels) > 1:
            for axes, panel in zip(figure.subplots(1, 2), scene.panels, strict=True):
                paint(axes, slant, panel.rows[framed])
                axes.set_title(shorten_text(panel.title, 70))
                axes.set_axis_off()
        else:
            plan, side = figure.subplots(1, 2, width_ratios=(1, 1.4))
            paint(plan, screen_axes(scene.camera.plan_azimuth, 90))
            x, y = name_plan_axes(scene)
            plan.set(title="From above", xlabel=f"metres along {x}", ylabel=f"metres along {y}")
            paint(side, slant)
            side.set_title("At a slant")
            side.set_axis_off()


def name_plan_axes(scene: Scene) -> list[str]:
    """Return the scan's own names of the two level axes, such as "x" and "-z", if it has any."""
    rotation = np.eye(3) if scene.coordinates is None else scene.coordinates.rotation
    if np.abs(rotation[:2]).max(axis=1).min() < _ALIGNED_COSINE:
        return ["the table", "the table"]
    return [("-" if row.sum() < 0 else "") + "xyz"[np.abs(row).argmax()] for row in rotation[:2]]


def _find_window(seen: np.ndarray) -> np.ndarray:
    """Return the (2, 2) corners around the x and y of the points, with a margin."""
    corners = np.array([(axis.min(), axis.max()) for axis in seen.T[:2]]).T
    margin = 0.02 * np.ptp(corners, axis=0).max() or 1.0
    return np.asarray(corners + np.array([[-margin], [margin]]))


def draw_colour_bar(axes: Axes, colouring: Colouring, *, upright: bool = False) -> None:
    """Fill the axes with the colour bar of a colouring that has one."""
    assert colouring.bar is not None
    ramp, ticks = interpolate_ramp(colouring.bar.ramp, 256), colouring.bar.ticks
    if upright:
        axes.imshow(ramp[::-1, None], aspect="auto", extent=(0, 1, 0, len(ticks) - 1))
        axes.set_yticks(range(len(ticks)), ticks)
        axes.set(xticks=[], ylabel=colouring.title)
        axes.yaxis.set(ticks_position="right", label_position="right")
    else:
        axes.imshow(ramp[None], aspect="auto", extent=(0, len(ticks) - 1, 0, 1))
        axes.set_xticks(range(len(ticks)), ticks)
        axes.set(yticks=[], xlabel=colouring.title)


def draw_legend(
    figure: Figure, entries: Sequence[LegendEntry], shares: Sequence[Sequence[str]]
) -> float:
    """Draw the legend, if any, at the bottom. Return its share of the figure's height.

    If there are more classes than colours, the grey ones share one entry.
    """
    if not entries:
        return 0
    many = len(entries) > len(COLOURS) + 1
    patches = [
        Patch(
            color=entry.colour,
            label=f"{shorten_text(entry.caption, 30)}: {' | '.join(own)}".removesuffix(": "),
        )
        for entry, own in zip(entries, shares, strict=True)
        if not (many and entry.colour == GREY)
    ]
    if many:
        patches.append(Patch(color=GREY, label="rarer classes"))
    letters = int(_LEGEND_LETTERS_PER_INCH * figure.get_figwidth())
    columns = max(letters // (8 + max(len(str(patch.get_label())) for patch in patches)), 1)
    figure.legend(handles=patches, loc="lower center", ncols=columns, frameon=False, fontsize=12)
    return 0.02 + 0.032 * math.ceil(len(patches) / columns)
