"""The report on a longwall face, with its 3D scene and the layout of its plan and plots."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointwright.geometry.sampling import is_inside_box, uniform_subsample, voxel_downsample
from pointwright.report import face_text
from pointwright.report.face_mesh import STATUS_COLOURS, outline_parts
from pointwright.report.face_text import format_limit, format_measurement
from pointwright.report.page import write_page
from pointwright.report.palette import GREY, MINT, SAND, SKY
from pointwright.report.scene import Camera, Colouring, LegendEntry, Lines, Marker, Panel, Scene
from pointwright.supports.checks import CHECKS
from pointwright.supports.history import StoredSurvey
from pointwright.supports.measurement import COVERAGE_FACTOR
from pointwright.supports.movement import CHANGES
from pointwright.supports.points import LEG, OTHER, PART_IDS
from pointwright.supports.sheet import Sheet
from pointwright.supports.survey import CheckedFace, Support, Survey

_PARTS = [
    LegendEntry(name, colour, shown=part != OTHER)  # The coal wall would hide the rest.
    for part, (name, colour) in enumerate(zip(PART_IDS.names, (SAND, SKY, MINT, GREY), strict=True))
]
_MAX_POINTS_BY_PART = (150_000, 200_000, 80_000, 150_000)
_POINT_SPACING_M = 0.035

_PLAN_WIDTH = 1000
_MAX_SUPPORTS_PER_STRIP = 40
_MAX_SUPPORT_WIDTH = 56  # This and the sizes around it are in the SVG units of `face.html`.
_PLOT_X, _PLOT_Y = (46.0, 484.0), (116.0, 8.0)


def write_face_page(
    checked: CheckedFace,
    sheet: Sheet,
    history: list[StoredSurvey],
    xyz: np.ndarray,
    parts: np.ndarray,
    path: Path,
) -> None:
    """Write the report. `xyz` are the (N, 3) fitted points in metres, and `parts` their parts."""
    survey = checked.survey
    write_page(
        "face.html",
        _build_face_scene(checked, sheet, xyz, parts),
        path,
        survey=survey,
        sheet=sheet,
        earlier=None,
        words=face_text,
        changes=CHANGES,
        moved=[],
        colours=STATUS_COLOURS,
        plan=_lay_out_plan(checked, sheet),
        plots=_lay_out_plots(checked),
    )


def _build_face_scene(
    checked: CheckedFace, sheet: Sheet, xyz: np.ndarray, parts: np.ndarray
) -> Scene:
    """Return the scene in the face's own frame, so that it is level at any heading and dip."""
    frame = checked.frame
    fitted = [
        (support, one)
        for support, one in zip(checked.survey.supports, checked.fitted, strict=True)
        if one.pair
    ]
    seen = [one.pair.top for _, one in fitted if one.pair]
    tops = np.array(seen or [xyz[parts == LEG].mean(axis=0) + frame[2]]) @ frame.T
    reach = sheet.height_range_m[1] + sheet.canopy_length_m
    box = np.array([tops.min(axis=0) - reach, tops.max(axis=0) + reach])
    shown, colouring = _select_points(xyz, parts, frame, box)

    above = np.array([0, 0, sheet.canopy_thickness_m + 0.5])
    marks = [
        Marker(str(support.number), STATUS_COLOURS[support.status], top + above)
        for (support, _), top in zip(fitted, tops, strict=False)
    ]
    # Where labels would overlap, those of faults are the ones drawn.
    marks.sort(key=lambda mark: mark.colour != STATUS_COLOURS["fail"])
    camera = _place_camera(tops, marks[0].xyz if marks else tops[0], sheet)
    panels, lines = [Panel("", np.ones(len(shown), bool))], _outline_supports(checked, sheet)
    return Scene(
        xyz=shown,
        box=box,
        colourings=[colouring],
        chosen=colouring,
        panels=panels,
        camera=camera,
        lines=lines,
        marks=marks,
    )


def _select_points(
    xyz: np.ndarray, parts: np.ndarray, frame: np.ndarray, box: np.ndarray
) -> tuple[np.ndarray, Colouring]:
    """Return a sample of each part's points within the box, in the frame, and their colours."""
    shown = []
    for part, most in enumerate(_MAX_POINTS_BY_PART):
        points = uniform_subsample(xyz[parts == part], 4 * most) @ frame.T
        shown.append(
            uniform_subsample(
                voxel_downsample(points[is_inside_box(points, box)], _POINT_SPACING_M), most
            )
        )
    codes = np.arange(len(shown)).repeat([len(points) for points in shown])
    return np.concatenate(shown), Colouring.from_legend("part", "Part", codes, _PARTS)


def _outline_supports(checked: CheckedFace, sheet: Sheet) -> list[Lines]:
    """Return the edges of the fitted solids, grouped by the status of their supports."""
    lines = []
    for status, colour in STATUS_COLOURS.items():
        edges = [
            outline @ checked.frame.T
            for support, one in zip(checked.survey.supports, checked.fitted, strict=True)
            if one.pair and support.status == status
            for outline in outline_parts(one, sheet)
        ]
        if edges:
            entry = LegendEntry(f"fitted: {status}", colour)
            lines.append(Lines(entry, np.concatenate(edges), pixels=3 if status == "fail" else 1))
    return lines


def _place_camera(tops: np.ndarray, subject: np.ndarray, sheet: Sheet) -> Camera:
    """Return a camera that looks at the stretch of the face around the (3,) `subject`."""
    (first, last), height = np.percentile(tops[:, 1], (0, 100)), sheet.height_range_m[1]
    length = min(last - first, 12 * sheet.centre_distance_m)
    middle = min(max(subject[1], first + length / 2), last - length / 2)
    target = tops[np.abs(tops[:, 1] - middle - 0.07 * length).argmin()] - (0, 0, 0.2 * height)
    distance = max(1.1 * length + 4, 4.5 * height)
    return Camera(32, -4, target, distance, plan_azimuth=180)


class Footprint(NamedTuple):
    """A support in the plan, in SVG units."""

    support: Support
    x: float
    y: float
    """Of the place where the legs meet the canopy."""
    seen: bool
    """False if its position is only inferred from its neighbours."""


class PlanStrip(NamedTuple):
    """A stretch of the face as seen from above, with the coal at the top."""

    scale: float
    """SVG units in a metre."""
    height: float
    footprints: list[Footprint]
    lines: list[float]
    """The y of each line on which supports stand."""


class PlotDot(NamedTuple):
    """One support's value in a plot, with the ends of its error bar, in SVG units."""

    x: float
    y: float
    low: float
    high: float
    status: str
    text: str


class Plot(NamedTuple):
    """One measurement along the face, in SVG units."""

    title: str
    limit: str
    band: tuple[float, float] | None
    """The top and bottom of what is allowed."""
    dots: list[PlotDot]
    x_ticks: list[tuple[float, int]]
    y_ticks: list[tuple[float, str]]


def _lay_out_plan(checked: CheckedFace, sheet: Sheet) -> list[PlanStrip]:
    """Return the face as strips drawn to scale, turned so that its line runs across the page."""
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
    scale = min(_PLAN_WIDTH / (len(stretches[0]) + 1), _MAX_SUPPORT_WIDTH) / sheet.centre_distance_m
    top = ahead.max() + 0.72 * sheet.canopy_length_m + 0.2
    height = 18 + scale * (top - ahead.min() + 0.28 * sheet.canopy_length_m) + 20
    strips = []
    for rows in stretches:
        xs = _PLAN_WIDTH / 2 - scale * (along[rows] - along[rows[[0, -1]]].mean())
        footprints = [
            Footprint(checked.survey.supports[row], x, 18 + scale * (top - ahead[row]), seen[row])
            for row, x in zip(rows, xs, strict=True)
        ]
        strips.append(
            PlanStrip(scale, height, footprints, [18 + scale * (top - y) for y in levels])
        )
    return strips


def _lay_out_plots(checked: CheckedFace) -> list[Plot]:
    """Return a plot of each check along the face, and of any movement since an earlier survey."""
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
    """Return the plot of one column, with the limits of the `check` of that name, if any."""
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
    """Return about `most` multiples of 1, 2 or 5 times a power of ten, from `low` to `high`.

    Matplotlib's `MaxNLocator` does the same, but a page would then have to load Matplotlib.
    """
    rough = max((high - low) / most, least_step)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return step * np.arange(math.ceil(low / step), math.floor(high / step) + 1)
