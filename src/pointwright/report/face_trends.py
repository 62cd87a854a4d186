"""The plots of each support's trend through a folder of surveys."""

import math
from collections.abc import Sequence

import numpy as np

from pointwright.report.change_text import format_date
from pointwright.report.face_formats import format_limit
from pointwright.report.face_plots import (
    LINE_HEIGHT,
    PLOT_HEIGHT,
    Plot,
    PlotLabel,
    TrendLine,
    get_allowed,
    make_axis,
)
from pointwright.supports.checks import CHECKS
from pointwright.supports.history import StoredSurvey
from pointwright.supports.measurement import Measurement
from pointwright.supports.survey import Survey

_TREND_WIDTH = 86  # In percent. The rest is for the numbers of the supports that fail.
_MAX_DATES = 4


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
                own.figures.get(check.column, Measurement())
                if own and name not in own.not_checked
                else Measurement()
                for own in (*(one.supports.get(support.number) for one in history), support)
            ]
            for support in survey.supports
        ]
        if not any(any(figures[:-1]) for figures in series):
            continue
        allowed = get_allowed(survey, name)
        values = [figure.value for figures in series for figure in figures if figure]
        # The rated range of heights is so wide that it would flatten every trend.
        y, y_ticks = make_axis(values if name == "height" else [*allowed, *values])
        lines, ends = [], []
        for support, figures in zip(survey.supports, series, strict=True):
            steps = [
                f"{'L' if index and figures[index - 1] else 'M'}{x:g} {y(figure.value):g}h0.01"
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


def _label_lines(ends: Sequence[tuple[float, int]]) -> list[PlotLabel]:
    """Return the number at the y of each line's end, moved apart. "+" marks others without room."""
    ends, most = sorted(ends), PLOT_HEIGHT // LINE_HEIGHT
    labels: list[PlotLabel] = []
    for index, (y, number) in enumerate(ends):
        top = labels[-1].y + LINE_HEIGHT if labels else 0
        if len(ends) > most and y + 4 < top:
            labels[-1] = labels[-1]._replace(text=f"{labels[-1].text.rstrip('+')}+")
        else:
            lowest = PLOT_HEIGHT - LINE_HEIGHT * (len(ends) - 1 - index) * (len(ends) <= most)
            labels.append(PlotLabel(_TREND_WIDTH + 1.5, max(min(y + 4, lowest), top), str(number)))
    return labels
