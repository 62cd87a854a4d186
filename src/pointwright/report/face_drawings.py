"""Where things go in the report's plan and plots, in the units of their SVG."""

import math
from typing import NamedTuple

import numpy as np

from pointwright.report.face_text import format_limit, format_measurement
from pointwright.supports.checks import CHECKS
from pointwright.supports.measurement import COVERAGE_FACTOR
from pointwright.supports.sheet import Sheet
from pointwright.supports.survey import CheckedFace, Support, Survey

PLAN_WIDTH = 1000
_MAX_SUPPORTS_PER_STRIP = 40
_MAX_SUPPORT_WIDTH = 56
_PLOT_X, _PLOT_Y = (46.0, 484.0), (116.0, 8.0)


class Footprint(NamedTuple):
    support: Support
    x: float
    y: float
    """Of the place where the legs meet the canopy."""
    seen: bool


class PlanStrip(NamedTuple):
    """A stretch of the face as seen from above, with the coal at the top."""

    scale: float
    """Units to a metre."""
    height: float
    footprints: list[Footprint]
    lines: list[float]


class PlotDot(NamedTuple):
    x: float
    y: float
    low: float
    high: float
    status: str
    text: str


class Plot(NamedTuple):
    title: str
    limit: str
    band: tuple[float, float] | None
    """The top and bottom of what is allowed."""
    dots: list[PlotDot]
    x_ticks: list[tuple[float, int]]
    y_ticks: list[tuple[float, str]]


def lay_out_plan(checked: CheckedFace, sheet: Sheet) -> list[PlanStrip]:
    """The face to scale, turned so that its line runs level."""
    places = [
        np.full(3, np.nan) if one.posture.position is None else checked.frame @ one.posture.position
        for one in checked.fitted
    ]
    ahead, along, _ = np.array(places).T
    seen, index = np.isfinite(along), np.arange(len(along))
    lines = checked.lines
    if lines:
        ahead -= lines.slope * along + lines.levels[0]
    elif seen.any():
        ahead -= ahead[seen].min()
    levels = [level - lines.levels[0] for level in lines.levels] if lines else []
    nominal = index * sheet.centre_distance_m * checked.direction
    along = nominal + (np.interp(index, index[seen], (along - nominal)[seen]) if seen.any() else 0)
    ahead = np.nan_to_num(ahead).clip(-2, 2)

    stretches = np.array_split(index, math.ceil(len(index) / _MAX_SUPPORTS_PER_STRIP))
    scale = min(PLAN_WIDTH / (len(stretches[0]) + 1), _MAX_SUPPORT_WIDTH) / sheet.centre_distance_m
    top = ahead.max() + 0.72 * sheet.canopy_length_m + 0.2
    height = 18 + scale * (top - ahead.min() + 0.28 * sheet.canopy_length_m) + 20
    strips = []
    for rows in stretches:
        xs = PLAN_WIDTH / 2 - scale * (along[rows] - along[rows[[0, -1]]].mean())
        footprints = [
            Footprint(checked.survey.supports[row], x, 18 + scale * (top - ahead[row]), seen[row])
            for row, x in zip(rows, xs, strict=True)
        ]
        strips.append(
            PlanStrip(scale, height, footprints, [18 + scale * (top - y) for y in levels])
        )
    return strips


def lay_out_plots(checked: CheckedFace) -> list[Plot]:
    """Each check along the face, in the plan's order, and any movement since the last survey."""
    survey, direction = checked.survey, checked.direction
    drawn = [
        _lay_out_plot(survey, c.column, c.title, name, direction) for name, c in CHECKS.items()
    ]
    if "height_change_mm" in survey.supports[0].figures:
        drawn += [
            _lay_out_plot(
                survey, "moved_forward_mm", "Advance since the earlier survey", None, direction
            ),
            _lay_out_plot(survey, "moved_up_mm", "Rise of the canopy", None, direction),
        ]
    return drawn


def _lay_out_plot(
    survey: Survey, column: str, title: str, check: str | None, direction: int
) -> Plot:
    shown = [(one, one.figures[column]) for one in survey.supports if one.figures.get(column)]
    allowed = survey.limits[check] if check else (0.0, 0.0)
    values = [*allowed, *(f.value + side * f.sd for _, f in shown for side in (-2, 2))]
    pad = 0.14 * (max(values) - min(values)) or 1
    low, high = min(values) - pad, max(values) + pad
    first, last = survey.supports[0].number, survey.supports[-1].number

    def x(number: float) -> float:
        return round(float(np.interp(number, (first - 0.6, last + 0.6), _PLOT_X[::-direction])), 1)

    def y(value: float) -> float:
        return round(float(np.interp(value, (low, high), _PLOT_Y)), 1)

    dots = [
        PlotDot(
            x(one.number),
            y(figure.value),
            y(figure.value - COVERAGE_FACTOR * figure.sd),
            y(figure.value + COVERAGE_FACTOR * figure.sd),
            "fail" if check in one.faults else "unknown" if check in one.unknown else "pass",
            f"Support {one.number}: {format_measurement(column, figure)}",
        )
        for one, figure in shown
    ]
    return Plot(
        title,
        f"limit {format_limit(survey, check)}" if check else "mm",
        (y(allowed[1]), y(allowed[0])) if check else None,
        dots,
        [(x(n), int(n)) for n in _choose_ticks(first, last, 14, least_step=1)],
        [(y(value), f"{value:zg}") for value in _choose_ticks(low, high, 6)],
    )


def _choose_ticks(low: float, high: float, most: int, least_step: float = 1e-3) -> np.ndarray:
    rough = max((high - low) / most, least_step)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return step * np.arange(math.ceil(low / step), math.floor(high / step) + 1)
