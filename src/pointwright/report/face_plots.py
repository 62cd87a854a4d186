"""The plots of the report along the face, and the parts that its plots of trends share.

A plot stretches with the page while its text keeps its size, so x is in percent and y in pixels.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple

import numpy as np

from pointwright.report.face_formats import format_limit, format_measurement, name_unit
from pointwright.report.face_text import list_stretches
from pointwright.supports.changes import CHANGES
from pointwright.supports.checks import CHECKS, MM_PER_M
from pointwright.supports.measurement import COVERAGE_FACTOR, Measurement
from pointwright.supports.numbering import group_consecutive
from pointwright.supports.survey import CheckedFace, Survey

PLOT_HEIGHT = 124
CROWDED_SUPPORTS = 40  # With more, the dots are small and a plot takes the page's whole width.
_PADDING_SHARE = 0.2  # Leaves room for a label above the highest dot.
# The least pixels of a plot in each layout of `face.css`: in half a page, and in a whole one.
_LAYOUT_WIDTHS = {"narrow": (280, 280), "medium": (270, 600), "wide": (420, 900)}
_LETTER_WIDTH, LINE_HEIGHT = 8, 13
_MAX_LISTED, _LABEL_SHARE = (
    4,
    0.3,
)  # A label lists more numbers if they fit in this share of a plot.
_PLOTTED_CHANGES = (
    "moved_forward_mm",
    "moved_up_mm",
    "height_change_mm",
    "canopy_pitch_change_deg",
)


class PlotDot(NamedTuple):
    """One support's value in a plot, with the ends of its error bar."""

    number: int
    x: float
    y: float
    low: float
    high: float
    status: str
    text: str


class PlotLabel(NamedTuple):
    """The numbers of one or more supports, beside their dots or lines."""

    x: float
    y: float
    text: str
    layouts: str = " ".join(_LAYOUT_WIDTHS)
    """Those that show it."""


class TrendLine(NamedTuple):
    """One support's values over the surveys, as an SVG path."""

    number: int
    path: str
    status: str
    text: str


class Plot(NamedTuple):
    """One measurement, along the face or over the surveys."""

    title: str
    caption: str
    band: tuple[float, float] | None
    """The y of the upper and the lower limit."""
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    labels: list[PlotLabel]
    dots: Sequence[PlotDot] = ()
    lines: Sequence[TrendLine] = ()
    shades: Sequence[tuple[float, float]] = ()
    """The x and the width of each stretch where the scan is at fault."""


def place_numbers(checked: CheckedFace, numbers: Sequence[float]) -> list[float]:
    """Return the x of these support numbers in a plot along the face, as one looks at the coal."""
    supports = checked.survey.supports
    ends = supports[0].number - 0.6, supports[-1].number + 0.6
    return list(np.interp(numbers, ends, (0, 100)[:: -checked.direction]).round(2).tolist())


def lay_out_plots(checked: CheckedFace) -> list[Plot]:
    """Return a plot of each check along the face, and of the changes since an earlier survey."""
    plots = [_lay_out_plot(checked, one.column, one.title, name) for name, one in CHECKS.items()]
    if len(checked.survey.runs) > 1 or any(one.kind == "bow" for one in checked.survey.findings):
        plots.insert(0, _lay_out_plot(_add_shape(checked), "ahead_mm", "Shape of the face", None))
    if checked.survey.comparison:
        plots += [
            _lay_out_plot(checked, column, f"Change: {CHANGES[column].lower()}", None)
            for column in _PLOTTED_CHANGES
        ]
    return plots


def _add_shape(checked: CheckedFace) -> CheckedFace:
    """Return the face with the column `ahead_mm`: how far each stands ahead of the rearmost."""
    places = [one.posture.project_position(checked.frame[0]) for one in checked.fitted]
    rear = Measurement(min(place.value for place in places if place), 0)
    supports = [
        replace(one, figures={"ahead_mm": (place - rear).scale(MM_PER_M)})
        for one, place in zip(checked.survey.supports, places, strict=True)
    ]
    return checked._replace(survey=replace(checked.survey, supports=supports))


def _lay_out_plot(checked: CheckedFace, column: str, title: str, check: str | None) -> Plot:
    """Return the plot of one column, with the limits of the `check` of that name, if any."""
    survey = checked.survey
    shown = [
        (one, one.figures[column])
        for one in survey.supports
        if one.figures.get(column) and check not in one.not_checked
    ]
    allowed = get_allowed(survey, check) if check else (0.0, 0.0)
    # A few very long error bars are cut off, rather than flatten the plot.
    reach = COVERAGE_FACTOR * median([figure.sd for _, figure in shown] or [0])
    ends = [figure.value + side * reach for _, figure in shown for side in (-1, 1)]
    y, y_ticks = make_axis([*allowed, *ends])
    moved = survey.comparison.moved.get(column, ()) if survey.comparison else ()

    dots = []
    for (one, figure), x in zip(
        shown, place_numbers(checked, [s.number for s, _ in shown]), strict=True
    ):
        status = "fail" if check in one.faults else "unknown" if check in one.unknown else "pass"
        if not check:
            status = "moved" if one.number in moved else "usual"
        low, high = (y(figure.value + side * COVERAGE_FACTOR * figure.sd) for side in (-1, 1))
        text = f"Support {one.number}: {format_measurement(column, figure)}"
        dots.append(PlotDot(one.number, x, y(figure.value), low, high, status, text))

    marked = [dot for dot in dots if dot.status in ("fail", "moved")]
    layouts: dict[PlotLabel, list[str]] = {}
    for layout, widths in _LAYOUT_WIDTHS.items():
        width = widths[len(survey.supports) > CROWDED_SUPPORTS]
        for label in _label_dots(marked, width, y(sum(allowed) / 2)):
            layouts.setdefault(label, []).append(layout)
    labels = [label._replace(layouts=" ".join(names)) for label, names in layouts.items()]

    first, last = survey.supports[0].number, survey.supports[-1].number
    ticks = _choose_ticks(first, last, 14 if last < 100 else 10, least_step=1)
    shades = [
        sorted(place_numbers(checked, (one.first - 0.5, one.last + 0.5)))
        for one in list_stretches(survey)
        if one.is_of_scan
    ]
    own = {"moved": "beyond the common motion, ", "ahead": "towards the coal, "}.get(column[:5], "")
    return Plot(
        title,
        f"limit {format_limit(check, survey.limits[check])}"
        if check
        else f"{own}in {name_unit(column)}",
        (y(allowed[1]), y(allowed[0])) if check else None,
        [(x, f"{n:.0f}") for x, n in zip(place_numbers(checked, list(ticks)), ticks, strict=True)],
        y_ticks,
        labels,
        dots=dots,
        shades=[(left, round(right - left, 2)) for left, right in shades],
    )


def get_allowed(survey: Survey, check: str) -> tuple[float, float]:
    """Return the range that a plot shows as allowed."""
    low, high = survey.limits[check]
    return (0.0 if check == "contact" else low), high  # A gap is never negative.


def make_axis(values: Sequence[float]) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
    """Return the function that gives a value's y on an axis for these values, and its ticks."""
    padding = _PADDING_SHARE * (max(values) - min(values)) or 1
    ends = min(values) - padding, max(values) + padding

    def y(value: float) -> float:
        return round(float(np.interp(value, ends, (PLOT_HEIGHT, 0))), 1)

    return y, [(y(value), f"{value:zg}") for value in _choose_ticks(*ends, 6)]


def _label_dots(dots: Sequence[PlotDot], width: float, middle: float) -> list[PlotLabel]:
    """Return the numbers of the dots, on their side away from the y of `middle`.

    Dots whose labels would touch in a plot of this `width` in pixels share one label.
    """
    labels: list[PlotLabel] = []
    for side in (-1, 1):
        groups: dict[PlotLabel, list[PlotDot]] = {}
        for dot in (dot for dot in dots if (dot.y > middle) == (side > 0)):
            group = [dot]
            label = _label_group(group, side, width)
            while other := next((one for one in groups if _touch(one, label, width)), None):
                group = sorted(groups.pop(other) + group)
                label = _label_group(group, side, width)
            groups[label] = group
        labels += groups
    return labels


def _touch(one: PlotLabel, other: PlotLabel, width: float) -> bool:
    """Return whether two labels, or one and the other's dots, would touch."""
    room = _LETTER_WIDTH * (len(one.text) + len(other.text) + 1) / 2
    return abs(one.x - other.x) * width / 100 < room and abs(one.y - other.y) < 2 * LINE_HEIGHT


def _label_group(dots: Sequence[PlotDot], side: int, width: float) -> PlotLabel:
    """Return one label for the dots, below them if `side` is 1 and else above."""
    letters = _LABEL_SHARE * width / _LETTER_WIDTH
    text = _list_briefly([dot.number for dot in dots], letters, reverse=dots[0].x > dots[-1].x)
    half = 100 * _LETTER_WIDTH * len(text) / 2 / width
    x = min(max((dots[0].x + dots[-1].x) / 2, half), 100 - half)
    below, above = max(dot.low for dot in dots) + LINE_HEIGHT, min(dot.high for dot in dots)
    y = below + 2 if side > 0 else above - 6
    return PlotLabel(round(x, 2), round(y, 1), text)


def _list_briefly(numbers: Sequence[int], letters: float, reverse: bool) -> str:
    """Return rising numbers as a list in the order of their dots, or else as a count and a span."""
    parts: list[str] = []
    for run in group_consecutive(numbers):
        parts += [f"{run[0]}\N{EN DASH}{run[-1]}"] if len(run) > 2 else map(str, run)
    text = ", ".join(parts[::-1] if reverse else parts)
    if len(parts) <= _MAX_LISTED or len(text) <= letters:
        return text
    return f"{len(numbers)} of {numbers[0]}\N{EN DASH}{numbers[-1]}"


def _choose_ticks(low: float, high: float, most: int, least_step: float = 1e-3) -> np.ndarray:
    """Return about `most` multiples of 1, 2 or 5 times a power of ten, from `low` to `high`.

    Matplotlib's `MaxNLocator` does the same, but a page would then have to load Matplotlib.
    """
    rough = max((high - low) / most, least_step)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return step * np.arange(math.ceil(low / step), math.floor(high / step) + 1)
