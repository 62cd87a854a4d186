"""The plan of a face: a cell for each support, so that a page can wrap the row at any width."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from pointwright.report.face_text import list_stretches
from pointwright.supports.sheet import Sheet
from pointwright.supports.survey import CheckedFace, Support

CELL_WIDTH = 100  # One centre distance, in the SVG units of a cell.
_AHEAD_SHARE = 0.72  # Of a canopy's length, that lies ahead of the legs.
_MAX_AHEAD_M = 2.0
_MARGIN_M = 0.2
_NEIGHBOURS = 7  # A support is drawn beside its cell's middle as far as it stands beside theirs.
_MAX_ASIDE_CENTRES = 0.4


class PlanCell(NamedTuple):
    """A support as seen from above, with the coal at the top. Lengths are in SVG units."""

    number: int
    support: Support | None
    """None if it was left out."""
    is_placed: bool
    """False if its position is only inferred from its neighbours."""
    x: float
    y: float
    """Of the place where the legs meet the canopy."""
    turn: float
    """Clockwise, in degrees."""
    canopy: tuple[float, float, float, float]
    """The x, y, width and height of its outline, from that place."""
    leg_x: float
    leg_radius: float
    line: tuple[float, float, float] | None
    """The y of its run's line at the cell's left edge, middle and right edge."""
    letters: str
    """Those of the findings about the face and the scan that cover it."""


class FacePlan(NamedTuple):
    """The cells of a face in the order of their numbers, and their height in SVG units."""

    cells: list[PlanCell]
    height: float


def lay_out_plan(checked: CheckedFace, sheet: Sheet) -> FacePlan:
    """Return the plan, drawn to scale, with a cell for the supports that were left out too."""
    survey, scale = checked.survey, CELL_WIDTH / sheet.centre_distance_m
    rows = {support.number: row for row, support in enumerate(survey.supports)}
    listed = np.array(list(rows))
    numbers = np.array(sorted({*rows, *survey.skipped}))
    places = [
        np.full(3, np.nan) if one.posture.position is None else checked.frame @ one.posture.position
        for one in checked.fitted
    ]
    ahead, along, _ = np.array(places).T
    is_placed = np.isfinite(ahead)
    line = checked.lines.line if checked.lines else np.full(len(ahead), np.nan)
    runs = checked.lines.run if checked.lines else np.full(len(ahead), -1)

    def fill_in(values: np.ndarray, at: np.ndarray = numbers) -> np.ndarray:
        known = np.isfinite(values)
        return np.interp(at, listed[known], values[known]) if known.any() else np.zeros(len(at))

    middle = np.median(fill_in(ahead))
    aside = fill_in(along - listed * sheet.centre_distance_m * checked.direction)
    aside -= median_filter(aside, _NEIGHBOURS, mode="nearest")
    xs = CELL_WIDTH * (
        0.5 - (aside / sheet.centre_distance_m).clip(-_MAX_ASIDE_CENTRES, _MAX_ASIDE_CENTRES)
    )
    # A support that does not show stands on the line, not beside a neighbour that is out of it.
    drawn = np.where(is_placed, ahead, fill_in(np.where(np.isfinite(line), line, ahead), listed))
    drawn = (fill_in(drawn) - middle).clip(-_MAX_AHEAD_M, _MAX_AHEAD_M)
    line = (line - middle).clip(-_MAX_AHEAD_M, _MAX_AHEAD_M)
    sheets = [sheet.for_number(number) for number in numbers]
    lengths = np.array([one.canopy_length_m for one in sheets])
    top = (drawn + _AHEAD_SHARE * lengths).max() + _MARGIN_M
    bottom = (drawn - (1 - _AHEAD_SHARE) * lengths).min() - _MARGIN_M / 2

    # A finding about the whole face needs no mark.
    stretches = [
        one for one in list_stretches(survey) if one.last - one.first < 0.9 * np.ptp(numbers)
    ]
    cells = []
    for number, own, x, y in zip(numbers.tolist(), sheets, xs, scale * (top - drawn), strict=True):
        row = rows.get(number)
        support = None if row is None else survey.supports[row]
        ends = None
        if row is not None and runs[row] >= 0 and np.isfinite(line[row]):
            edges = number + checked.direction * np.array([0.5, 0, -0.5])
            ends = tuple(scale * (top - fill_in(np.where(runs == runs[row], line, np.nan), edges)))
        skew = support and support.figures.get("skew_deg")
        width, length = scale * own.canopy_width_m, scale * own.canopy_length_m
        cells.append(
            PlanCell(
                number,
                support,
                is_placed=row is not None and bool(is_placed[row]),
                x=x,
                y=y,
                turn=-skew.value if skew else 0,
                canopy=(3 - width / 2, -_AHEAD_SHARE * length, width - 6, length),
                leg_x=scale * own.leg_spacing_m / 2,
                leg_radius=scale * own.leg_diameter_m / 2,
                line=ends,
                letters="".join(one.letter for one in stretches if one.first <= number <= one.last),
            )
        )
    return FacePlan(cells, scale * (top - bottom))
