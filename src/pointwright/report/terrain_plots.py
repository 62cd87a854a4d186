"""The picture of a hillshade and a cross-section, as a PNG or inside a page."""

from base64 import b64encode
from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from pointwright.geometry.sampling import is_inside_box
from pointwright.geometry.surface import TerrainSurface
from pointwright.report.colourings import colour_by_ground_height
from pointwright.report.framing import name_unit
from pointwright.report.hillshade import shade_relief
from pointwright.report.options import ViewOptions
from pointwright.report.plots import (
    draw_colour_bar,
    draw_legend,
    name_plan_axes,
    shorten_text,
    write_figure,
)
from pointwright.report.raster import rasterise
from pointwright.report.scene import format_percent
from pointwright.report.terrain_scene import CrossSection, TerrainScene

_WIDTH_INCHES, _DPI = 14, 130
_MIN_PLAN_INCHES, _MAX_PLAN_INCHES, _PLAN_WITH_SECTION_INCHES, _SECTION_INCHES = 3, 10, 6.5, 3.4
_PLAN_PIXELS = 900
_EXAGGERATIONS = (1, 2, 5, 10)
_PROFILE_STEPS = 1500
_FLAT_BRIGHTNESS = 0.85
_MIN_METRES_IN_DEGREE = 1000


def encode_terrain_picture(terrain: TerrainScene, options: ViewOptions) -> str:
    """Return the PNG of `draw_terrain` as a `data:` address, for a page."""
    picture = BytesIO()
    draw_terrain(terrain, options, picture)
    return "data:image/png;base64," + b64encode(picture.getvalue()).decode()


def draw_terrain(terrain: TerrainScene, options: ViewOptions, out: Path | BytesIO) -> None:
    """Write a PNG of the plan, as a hillshade or as points, with the cross-section below it."""
    scene, section = terrain.scene, terrain.section
    east, north = np.ptp(scene.box[:, :2], axis=0) + terrain.cell
    tallest = _PLAN_WITH_SECTION_INCHES if section else _MAX_PLAN_INCHES
    plan = float(np.clip((_WIDTH_INCHES - 2) * north / east, _MIN_PLAN_INCHES, tallest))
    below = _SECTION_INCHES + 2.1 if section else 0
    inches = plan + below + 1.7

    with write_figure(out, (_WIDTH_INCHES, inches), _DPI, laid_out=False) as figure:

        def add_axes(bottom: float, height: float, width: float) -> Axes:
            return figure.add_axes((0.08, bottom / inches, width, height / inches))

        figure.suptitle(shorten_text(scene.title, 100), y=1 - 0.15 / inches, size=15)
        _draw_plan(add_axes(below + 0.7, plan, 0.82), terrain, options.hillshade)
        if section:
            _draw_section(add_axes(1.6, _SECTION_INCHES, 0.88), terrain, section, options)
            _draw_key(figure, section, inches)


def _draw_plan(axes: Axes, terrain: TerrainScene, as_hillshade: bool) -> None:
    """Draw the scan from above, on axes that show its own coordinates, and the section's line."""
    scene, transform = terrain.scene, terrain.transform
    window = scene.box[:, :2] + np.array([[-terrain.cell], [terrain.cell]])
    if as_hillshade and terrain.surface is not None:
        image = _shade_ground(axes, terrain, terrain.surface, window)
        classes = ", ".join(shorten_text(entry.caption, 30) for entry in terrain.ground)
        axes.set_title(f"Hillshade in cells of {terrain.cell:.2g} m. Classes: {classes}", pad=14)
    else:
        framed = is_inside_box(scene.xyz, scene.box)
        colours = scene.chosen.table[scene.chosen.codes[framed]]
        image = rasterise(scene.xyz[framed], colours, window, _PLAN_PIXELS)
        axes.set_title("From above", pad=14)
    east, north = transform.metres[:2]
    axes.imshow(image, extent=tuple(transform.to_plan(window).T.ravel()), aspect=north / east)
    unit = "degrees" if north > _MIN_METRES_IN_DEGREE else name_unit(east)
    x, y = (
        # A projection's scale makes the unit no round length.
        name.lstrip("-") + ("" if unit[0].isdigit() else f" ({unit})")
        for name in name_plan_axes(scene)
    )
    axes.set(xlabel=x, ylabel=y, autoscale_on=False)
    axes.ticklabel_format(style="plain", useOffset=False)
    axes.locator_params(axis="x", nbins=max(int(6 * min(np.divide(*np.ptp(window, axis=0)), 1)), 1))
    if terrain.section:
        ends = transform.to_plan(np.array(terrain.section.slab[:2]))
        style = {"color": "black", "path_effects": [withStroke(linewidth=2, foreground="white")]}
        axes.plot(*ends.T, "o-", markersize=4, linewidth=0.8, **style)  # type: ignore[arg-type]
        for letter, end in zip("AB", ends, strict=True):
            place = {"xytext": (0, 6), "textcoords": "offset points", "ha": "center", "size": 13}
            axes.annotate(letter, end, **place, **style)  # type: ignore[arg-type]


def _shade_ground(
    axes: Axes, terrain: TerrainScene, surface: TerrainSurface, window: np.ndarray
) -> np.ndarray:
    """Return the image of a hillshade that is tinted by height, and draw its colour bar."""
    columns, rows = np.ceil(np.ptp(window, axis=0) / terrain.cell).astype(int)
    (west, south), (east, north) = window
    x, y = np.meshgrid(
        np.linspace(west, east, 2 * columns + 1)[1::2],
        np.linspace(north, south, 2 * rows + 1)[1::2],
    )
    heights = surface.interpolate(np.column_stack([x.ravel(), y.ravel()]))
    if np.isnan(heights).all():  # The ground points lie along one line.
        return np.full((rows, columns, 3), 255, np.uint8)
    tint = colour_by_ground_height(heights + terrain.transform.height_of_origin)
    bar_width = 0.18 / _measure_inches(axes, window)
    draw_colour_bar(axes.inset_axes((1 + bar_width, 0.15, bar_width, 0.7)), tint, upright=True)
    light = shade_relief(heights.reshape(x.shape), terrain.cell).reshape(-1, 1) / _FLAT_BRIGHTNESS
    image = np.nan_to_num(tint.table[tint.codes] * light, nan=255).clip(0, 255)
    return np.asarray(image.astype(np.uint8).reshape(rows, columns, 3))


def _measure_inches(axes: Axes, window: np.ndarray) -> float:
    """Return how wide the axes will be once they have the shape of `window`."""
    width, height = axes.bbox.size
    return float(min(width, height * np.divide(*np.ptp(window, axis=0))) / _DPI)


def _draw_section(
    axes: Axes, terrain: TerrainScene, section: CrossSection, options: ViewOptions
) -> None:
    """Draw the slab's points and the line of the ground, with both axes in metres."""
    slab, base = section.slab, terrain.transform.height_of_origin
    along, left = slab.project(section.xyz)
    heights = section.xyz[:, 2] + base
    in_view = is_inside_box(section.xyz, terrain.scene.box)
    shown = heights[in_view] if in_view.any() else heights
    low, high = (shown.min(), shown.max()) if len(shown) else (base, base)
    margin = max(0.06 * (high - low), slab.length / 400)
    room = np.divide(*axes.bbox.size[::-1]) * slab.length / (high - low + 2 * margin)
    factor = options.exaggeration or max(one for one in _EXAGGERATIONS if one <= max(room, 1))
    margin += (high - low + 2 * margin) * max(room / factor - 1, 0) / 2

    order = np.argsort(-left)  # The nearest points are drawn last.
    colours = section.colouring.table[section.colouring.codes[order]] / 255
    area = np.clip(30_000 / max(len(order), 1), 2, 14)
    axes.scatter(along[order], heights[order], area, colours, linewidths=0, zorder=2)
    if terrain.surface is not None:
        profile = terrain.surface.interpolate(np.linspace(slab.start, slab.end, _PROFILE_STEPS))
        steps = np.linspace(0, slab.length, _PROFILE_STEPS)
        axes.plot(steps, profile + base, color="black", linewidth=0.7, label="terrain", zorder=3)
        axes.legend(loc="lower right", bbox_to_anchor=(1, -0.22), frameon=False)

    start, end = (
        "{:.9g}, {:.9g}".format(*place) for place in terrain.transform.to_plan(np.array(slab[:2]))
    )
    scale = "at true scale" if factor == 1 else f"heights exaggerated {factor:g} times"
    count = f"{len(heights):,}" + (f" of {section.total:,}" if len(heights) < section.total else "")
    if outside := np.count_nonzero(np.abs(heights - (low + high) / 2) > (high - low) / 2 + margin):
        count += f", with {outside:,} out of view"
    axes.set(
        title=f"Cross-section, {slab.width:g} m wide, {scale}. Points: {count}",
        xlabel=f"Metres from A ({start}) to B ({end})",
        ylabel="Height (m)",
        xlim=(0, slab.length),
        ylim=(low - margin, high + margin),
        aspect=factor,
    )
    axes.ticklabel_format(style="plain", useOffset=False)
    axes.grid(alpha=0.3)


def _draw_key(figure: Figure, section: CrossSection, inches: float) -> None:
    """Draw the legend or the colour bar of the section, at the bottom of the figure."""
    colouring = section.colouring
    if colouring.bar:
        draw_colour_bar(figure.add_axes((0.35, 0.55 / inches, 0.3, 0.2 / inches)), colouring)
    counts = np.bincount(colouring.codes, minlength=len(colouring.entries))
    shares = [[format_percent(count, counts.sum())] for count in counts[: len(colouring.entries)]]
    draw_legend(figure, colouring.entries, shares)
