"""A picture of a scan, from above and at a slant."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from pointwright.io.atomic import replacing
from pointwright.report.palette import COLOURS, REST, colours_of
from pointwright.report.raster import EMPTY, rasterise

MOST_POINTS_DRAWN = 1_500_000
HEADING, ELEVATION = np.radians(30), np.radians(30)


def draw_scan(
    xyz: np.ndarray, labels: np.ndarray | None, names: Mapping[int, str], title: str, path: Path
) -> None:
    """Write a PNG of (N, 3) finite points in metres, N > 0, coloured by label or else by height."""
    rows = np.arange(len(xyz))
    if len(rows) > MOST_POINTS_DRAWN:  # At random: a stride would beat against the scan lines.
        share = MOST_POINTS_DRAWN / len(rows)
        rows = rows[np.random.default_rng(0).random(len(rows), np.float32) < share]
    near = _near_the_rest(xyz[rows])
    shown = xyz[rows[near]]
    note = "" if near.all() else "; far points are out of view"
    with rc_context({"text.parse_math": False}):  # Names may hold dollar signs.
        figure = Figure(figsize=(16, 8), dpi=130, layout="constrained")
        figure.suptitle(f"{title}: {len(xyz):,} points{note}")
        plan, slant = figure.subplots(1, 2, width_ratios=(1, 1.25))
        if labels is None:
            colours = _colour_by_height(figure, shown[:, 2])
        else:
            colours = _colour_by_label(figure, labels, rows[near], names)
        local = shown - shown.min(axis=0)
        _paint(plan, local, colours)
        plan.set(title="From above", xlabel="metres along x", ylabel="metres along y")
        _paint(slant, local @ _slant_axes().T, colours)
        slant.set_title("At a slant")
        slant.set_axis_off()
        with replacing(path) as temporary:
            figure.savefig(temporary, format="png")


def _near_the_rest(xyz: np.ndarray) -> np.ndarray:
    """Which points to frame, so that a few strays do not shrink the scan to a dot."""
    low, high = np.quantile(xyz, [0.01, 0.99], axis=0, method="nearest")
    margin = 0.25 * (high - low).max()
    return np.asarray(((xyz >= low - margin) & (xyz <= high + margin)).all(axis=1))


def _slant_axes() -> np.ndarray:
    """Rows: right, up, and towards the viewer."""
    right = np.array([np.cos(HEADING), np.sin(HEADING), 0])
    towards = np.cos(ELEVATION) * np.array([np.sin(HEADING), -np.cos(HEADING), np.tan(ELEVATION)])
    return np.array([right, np.cross(towards, right), towards])


def _colour_by_height(figure: Figure, heights: np.ndarray) -> np.ndarray:
    scale = ScalarMappable(Normalize(*np.quantile(heights, [0.01, 0.99])), colormaps["viridis"])
    figure.colorbar(scale, ax=figure.axes, label="z (m)", shrink=0.6)
    return np.asarray(scale.to_rgba(heights, bytes=True))[:, :3]


def _colour_by_label(
    figure: Figure, labels: np.ndarray, rows: np.ndarray, names: Mapping[int, str]
) -> np.ndarray:
    ids, counts = np.unique(labels, return_counts=True)
    commonest = np.sort(np.argsort(-counts, kind="stable")[: len(COLOURS)])
    colour_of = colours_of(ids[commonest].tolist(), names)
    entries = [
        Patch(color=colour, label=f"{label} {names.get(label, '')}".strip() + _share(count, labels))
        for (label, colour), count in zip(colour_of.items(), counts[commonest], strict=True)
    ]
    if rest := len(labels) - counts[commonest].sum():
        entries.append(Patch(color=REST, label="others" + _share(rest, labels)))
    figure.legend(handles=entries, loc="outside lower center", ncols=5, frameon=False, fontsize=12)
    table = to_rgba_array([colour_of.get(label, REST) for label in ids.tolist()])[:, :3]
    return np.asarray(np.rint(255 * table).astype(np.uint8)[np.searchsorted(ids, labels[rows])])


def _share(count: int, labels: np.ndarray) -> str:
    return f" ({count / len(labels):.1%})"


def _paint(axes: Axes, seen: np.ndarray, colours: np.ndarray) -> None:
    raster = rasterise(seen)
    image = (colours[raster.nearest] * raster.light[..., None]).astype(np.uint8)
    image[raster.nearest == EMPTY] = 255
    axes.imshow(image, origin="lower", extent=raster.extent)
