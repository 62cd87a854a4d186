"""The plots of the report: each check along the face, and each support's trend over the surveys.

A plot stretches with the page while its text keeps its size, so x is in percent and y in pixels.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pointwright.report.change_text import format_date
from pointwright.report.face_formats import format_limit, format_measurement, name_unit
from pointwright.report.face_text import list_stretches
from pointwright.supports.changes import CHANGES
from pointwright.supports.checks import CHECKS
from pointwright.supports.history import StoredSurvey
from pointwright.supports.measurement import COVERAGE_FACTOR, Measurement
from pointwright.supports.survey import CheckedFace, Survey

PLOT_HEIGHT = 124
CROWDED_SUPPORTS = 40  # With more, the dots are small and a plot takes the page's whole width.
_PADDING_SHARE = 0.2  # Leaves room for a label above the highest dot.
# The least pixels of a plot on a phone or in half a page, and in a whole page of paper.
_NARROW_WIDTH, _FULL_WIDTH = 280, 600
_LETTER_WIDTH, _LINE_HEIGHT = 8, 13
_MAX_LISTED = 3
_TREND_WIDTH = 86  # In percent. The rest is for the numbers of the supports that fail.
_MAX_DATES = 4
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
    widths: str = ""
    """The pages that show it: "narrow", "wide", or all if it is empty."""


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
    if checked.survey.comparison:
        plots += [
            _lay_out_plot(checked, column, f"Change: {CHANGES[column].lower()}", None)
            for column in _PLOTTED_CHANGES
        ]
    return plots


def _lay_out_plot(checked: CheckedFace, column: str, title: str, check: str | None) -> Plot:
    """Return the plot of one column, with the limits of the `check` of that name, if any."""
    survey = checked.survey
    shown = [(one, one.figures[column]) for one in survey.supports if one.figures.get(column)]
    allowed = _get_allowed(survey, check) if check else (0.0, 0.0)
    ends = [f.value + side * COVERAGE_FACTOR * f.sd for _, f in shown for side in (-1, 1)]
    y, y_ticks = _make_axis([*allowed, *ends])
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
    wide = _FULL_WIDTH if len(survey.supports) > CROWDED_SUPPORTS else _NARROW_WIDTH
    middle = y(sum(allowed) / 2)
    labels = _label_dots(marked, wide, middle)
    if (narrow := _label_dots(marked, _NARROW_WIDTH, middle)) != labels:
        labels = [one._replace(widths="wide") for one in labels]
        labels += [one._replace(widths="narrow") for one in narrow]

    first, last = survey.supports[0].number, survey.supports[-1].number
    ticks = _choose_ticks(first, last, 14 if last < 100 else 10, least_step=1)
    shades = [
        sorted(place_numbers(checked, (one.first - 0.5, one.last + 0.5)))
        for one in list_stretches(survey)
        if one.is_of_scan
    ]
    own = "beyond the common motion, " * column.startswith("moved")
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


def lay_out_trends(survey: Survey, history: Sequence[StoredSurvey]) -> list[Plot]:
    """Return a plot for each check, with a line for each support through the surveys."""
    xs = np.linspace(2, _TREND_WIDTH, len(history) + 1).round(1).tolist()
    dates = [format_date(one.date, "%b").partition(",") for one in history]
    are_days_apart = len({day for day, _, _ in dates}) > len(dates) / 2
    names = [day if are_days_apart or not hour else hour.strip() for day, _, hour in dates]
    x_ticks = list(zip(xs, [*names, "now"], strict=True))[:: -math.ceil(len(xs) / _MAX_DATES)]

    plots = []
    for name, check in CHECKS.items():
        series = [
            [
                own.figures.get(check.column, Measurement()) if own else Measurement()
                for own in (*(one.supports.get(support.number) for one in history), support)
            ]
            for support in survey.supports
        ]
        if not any(any(figures[:-1]) for figures in series):
            continue
        allowed = _get_allowed(survey, name)
        values = [figure.value for figures in series for figure in figures if figure]
        # The rated range of heights is so wide that it would flatten every trend.
        y, y_ticks = _make_axis(values if name == "height" else [*allowed, *values])
        lines, ends = [], []
        for support, figures in zip(survey.supports, series, strict=True):
            steps = [
                f"{'L' if index and figures[index - 1] else 'M'}{x:g} {y(figure.value):g}h0"
                for index, (x, figure) in enumerate(zip(xs, figures, strict=True))
                if figure
            ]
            status = "fail" if name in support.faults else "usual"
            lines.append(
                TrendLine(support.number, "".join(steps), status, f"Support {support.number}")
            )
            if status == "fail" and figures[-1]:
                ends.append((y(figures[-1].value), support.number))
        lines.sort(key=lambda line: line.status == "fail")  # The last are drawn on top.
        band, caption = (
            (y(allowed[1]), y(allowed[0])),
            f"limit {format_limit(name, survey.limits[name])}",
        )
        plots.append(
            Plot(check.title, caption, band, x_ticks, y_ticks, _label_lines(ends), lines=lines)
        )
    return plots


def _get_allowed(survey: Survey, check: str) -> tuple[float, float]:
    low, high = survey.limits[check]
    return (0.0 if check == "contact" else low), high  # A gap is never negative.


def _make_axis(values: Sequence[float]) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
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
    labels = []
    for side in (-1, 1):
        groups: list[list[PlotDot]] = []
        for dot in (dot for dot in dots if (dot.y > middle) == (side > 0)):
            groups.append([dot])
            while len(groups) > 1:
                one, other = (_label_group(group, side, width) for group in groups[-2:])
                room = _LETTER_WIDTH * (len(one.text) + len(other.text) + 1) / 2
                if abs(one.x - other.x) * width / 100 >= room:
                    break
                groups[-2:] = [groups[-2] + groups[-1]]
        labels += [_label_group(group, side, width) for group in groups]
    return labels


def _label_group(dots: Sequence[PlotDot], side: int, width: float) -> PlotLabel:
    """Return one label for the dots, below them if `side` is 1 and else above."""
    text = _list_briefly([dot.number for dot in dots])
    half = 100 * _LETTER_WIDTH * len(text) / 2 / width
    x = min(max((dots[0].x + dots[-1].x) / 2, half), 100 - half)
    below, above = max(dot.low for dot in dots) + _LINE_HEIGHT, min(dot.high for dot in dots)
    y = below + 2 if side > 0 else above - 6
    return PlotLabel(round(x, 2), round(y, 1), text)


def _list_briefly(numbers: Sequence[int]) -> str:
    """Return rising numbers as a range or a list, or else as their ends and their count."""
    first, last = numbers[0], numbers[-1]
    if len(numbers) > 2 and last - first == len(numbers) - 1:
        return f"{first}\N{EN DASH}{last}"
    if len(numbers) <= _MAX_LISTED:
        return ", ".join(map(str, numbers))
    return f"{len(numbers)} of {first}\N{EN DASH}{last}"


def _label_lines(ends: Sequence[tuple[float, int]]) -> list[PlotLabel]:
    """Return the number at the y of each line's end, moved apart. "+" marks others without room."""
    ends, most = sorted(ends), PLOT_HEIGHT // _LINE_HEIGHT
    labels: list[PlotLabel] = []
    for index, (y, number) in enumerate(ends):
        top = labels[-1].y + _LINE_HEIGHT if labels else 0
        if len(ends) > most and y + 4 < top:
            labels[-1] = labels[-1]._replace(text=f"{labels[-1].text.rstrip('+')}+")
        else:
            lowest = PLOT_HEIGHT - _LINE_HEIGHT * (len(ends) - 1 - index) * (len(ends) <= most)
            labels.append(PlotLabel(_TREND_WIDTH + 1.5, max(min(y + 4, lowest), top), str(number)))
    return labels


def _choose_ticks(low: float, high: float, most: int, least_step: float = 1e-3) -> np.ndarray:
    """Return about `most` multiples of 1, 2 or 5 times a power of ten, from `low` to `high`.

    Matplotlib's `MaxNLocator` does the same, but a page would then have to load Matplotlib.
    """
    rough = max((high - low) / most, least_step)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return step * np.arange(math.ceil(low / step), math.floor(high / step) + 1)
