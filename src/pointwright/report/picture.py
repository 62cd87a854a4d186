"""A scene as a PNG: one scan from above and at a slant, or two panels from one camera."""

import math
from pathlib import Path
from textwrap import wrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from pointwright.geometry.sampling import is_inside_box
from pointwright.report.palette import COLOURS, GREY, interpolate_ramp
from pointwright.report.plots import shorten_text, write_figure
from pointwright.report.raster import rasterise, screen_axes
from pointwright.report.scene import Colouring, Scene

_PIXELS = 1100


def draw_scene(scene: Scene, path: Path) -> None:
    """Write the scene in its chosen colouring."""
    framed = is_inside_box(scene.xyz, scene.box)
    xyz = scene.xyz[framed] - scene.box[0]
    colours = scene.chosen.table[scene.chosen.codes[framed]]

    def paint(axes: Axes, seen: np.ndarray, rows: np.ndarray | slice = slice(None)) -> None:
        window = _find_window(seen)
        image = rasterise(seen[rows], colours[rows], window, _PIXELS)
        axes.imshow(image, extent=tuple(window.T.ravel()))

    slant = xyz @ screen_axes(scene.camera.azimuth, scene.camera.elevation)
    # Placed by hand: a layout engine would draw the images twice.
    with write_figure(path, (16, 8), dpi=130, laid_out=False) as figure:
        heading = wrap(shorten_text(" ".join([*scene.notes, scene.chosen.note]), 400), 170)
        figure.text(0.5, 0.985, shorten_text(scene.title, 120), ha="center", va="top", size=15)
        figure.text(0.5, 0.945, "\n".join(heading), ha="center", va="top", size=11)
        floor = _draw_colour_bar(figure, scene.chosen) + _draw_legend(figure, scene)
        margins = {"top": 0.9 - 0.025 * len(heading), "bottom": floor + 0.08, "wspace": 0.04}
        figure.subplots_adjust(left=0.045, right=0.99, **margins)
        if len(scene.panels) > 1:
            for axes, panel in zip(figure.subplots(1, 2), scene.panels, strict=True):
                paint(axes, slant, panel.rows[framed])
                axes.set_title(shorten_text(panel.title, 70))
                axes.set_axis_off()
        else:
            plan, side = figure.subplots(1, 2, width_ratios=(1, 1.4))
            paint(plan, xyz @ screen_axes(scene.camera.plan_azimuth, 90))
            x, y = _name_plan_axes(scene)
            plan.set(title="From above", xlabel=f"metres along {x}", ylabel=f"metres along {y}")
            paint(side, slant)
            side.set_title("At a slant")
            side.set_axis_off()


def _name_plan_axes(scene: Scene) -> list[str]:
    """Return the scan's own names of the two level axes, such as "x" and "-z"."""
    rotation = np.eye(3) if scene.coordinates is None else scene.coordinates.rotation
    return [("-" if row.sum() < 0 else "") + "xyz"[np.abs(row).argmax()] for row in rotation[:2]]


def _find_window(seen: np.ndarray) -> np.ndarray:
    """(2, 2) corners around the points, with a margin."""
    corners = np.array([(axis.min(), axis.max()) for axis in seen.T[:2]]).T
    margin = 0.02 * np.ptp(corners, axis=0).max() or 1.0
    return np.asarray(corners + np.array([[-margin], [margin]]))


def _draw_colour_bar(figure: Figure, colouring: Colouring) -> float:
    """Draw it at the foot, if there is one, and give its share of the figure's height."""
    if not (bar := colouring.bar):
        return 0
    axes = figure.add_axes((0.35, 0.07, 0.3, 0.025), xlabel=colouring.title, yticks=[])
    axes.imshow(
        interpolate_ramp(bar.ramp, 256)[None], aspect="auto", extent=(0, len(bar.ticks) - 1, 0, 1)
    )
    axes.set_xticks(range(len(bar.ticks)), bar.ticks)
    return 0.1


def _draw_legend(figure: Figure, scene: Scene) -> float:
    """As `_draw_colour_bar`. Of very many classes it lists those that have a colour of their own."""
    if not (entries := scene.chosen.entries):
        return 0
    many = len(entries) > len(COLOURS) + 1
    patches = [
        Patch(
            color=entry.colour,
            label=f"{shorten_text(entry.caption, 30)}: {' | '.join(shares)}",
        )
        for entry, shares in zip(entries, scene.shares(scene.chosen), strict=True)
        if not (many and entry.colour == GREY)
    ]
    patches += [Patch(color=GREY, label="rarer classes")] * many
    columns = max(170 // (8 + max(len(str(patch.get_label())) for patch in patches)), 1)
    figure.legend(handles=patches, loc="lower center", ncols=columns, frameon=False, fontsize=12)
    return 0.02 + 0.032 * math.ceil(len(patches) / columns)
