"""A scene as a PNG: one scan from above and at a slant, or two panels from one camera."""

from pathlib import Path
from textwrap import wrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from pointwright.report.figure import drawing, fitted
from pointwright.report.framing import inside
from pointwright.report.palette import COLOURS, GREY
from pointwright.report.raster import rasterise, screen_axes
from pointwright.report.scene import Scene

_PIXELS = 1200
_FROM_ABOVE = screen_axes(-90, 90)


def draw_scene(scene: Scene, path: Path) -> None:
    """Write the scene in its chosen colouring, without what its legends hide."""
    framed = inside(scene.xyz, scene.box)
    xyz, shown = scene.xyz[framed] - scene.box[0], _not_hidden(scene)[framed]
    colours = scene.chosen.table[scene.chosen.codes[framed]]

    def paint(axes: Axes, seen: np.ndarray, rows: np.ndarray) -> None:
        window = _window(seen)
        image = rasterise(seen[rows], colours[rows], window, _PIXELS)
        axes.imshow(image, extent=tuple(window.T.ravel()))

    slant = xyz @ screen_axes(scene.camera.azimuth, scene.camera.elevation)
    with drawing(path, (16, 8), dpi=130) as figure:
        notes = " ".join([*scene.notes, scene.chosen.note])
        figure.suptitle("\n".join(wrap(fitted(f"{scene.title} · {notes}", 600), 160)), fontsize=12)
        if len(scene.panels) > 1:
            for axes, panel in zip(figure.subplots(1, 2), scene.panels, strict=True):
                paint(axes, slant, shown & panel.rows[framed])
                axes.set_title(fitted(panel.title, 70))
                axes.set_axis_off()
        else:
            plan, side = figure.subplots(1, 2, width_ratios=(1, 1.4))
            paint(plan, xyz @ _FROM_ABOVE, shown)
            plan.set(title="From above", xlabel="metres along x", ylabel="metres along y")
            paint(side, slant, shown)
            side.set_title("At a slant")
            side.set_axis_off()
        _explain_colours(figure, scene)


def _not_hidden(scene: Scene) -> np.ndarray:
    shown = np.ones(len(scene.xyz), bool)
    for colouring in (scene.colourings[0], scene.chosen):
        if colouring.entries:
            shown &= np.array([entry.shown for entry in colouring.entries])[colouring.codes]
    return shown


def _window(seen: np.ndarray) -> np.ndarray:
    """(2, 2) corners around the points, with a margin."""
    corners = np.array([(axis.min(), axis.max()) for axis in seen.T[:2]]).T
    margin = 0.02 * np.ptp(corners, axis=0).max() or 1.0
    return np.asarray(corners + np.array([[-margin], [margin]]))


def _explain_colours(figure: Figure, scene: Scene) -> None:
    colouring = scene.chosen
    if bar := colouring.bar:
        scale = ScalarMappable(cmap=LinearSegmentedColormap.from_list("", bar.ramp))
        drawn = figure.colorbar(scale, ax=figure.axes, label=colouring.title, shrink=0.6)
        drawn.set_ticks(np.linspace(0, 1, len(bar.ticks)).tolist(), labels=bar.ticks)
    if not colouring.entries:
        return
    lines = list(zip(colouring.entries, scene.shares(colouring), strict=True))
    many = len(lines) > len(COLOURS) + 1
    patches = [
        Patch(
            color=entry.colour,
            fill=entry.shown,
            label=f"{fitted(entry.caption, 30)}: {' | '.join(shares)}"
            + ", hidden" * (not entry.shown),
        )
        for entry, shares in lines
        if not (many and entry.colour == GREY)
    ]
    patches += [Patch(color=GREY, label="rarer classes")] * many
    figure.legend(handles=patches, loc="outside lower center", ncols=4, frameon=False, fontsize=12)
