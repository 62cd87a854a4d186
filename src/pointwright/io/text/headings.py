"""The meaning of a table's columns: which are the coordinates, and in which units.

Headings are matched with the usual spellings of axes and units. Units other than metres become a
local CRS, and such a CRS becomes headings again. Columns without headings are named by their number
and values.
"""

import logging
import math
import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from pointwright.errors import DataError
from pointwright.fields import make_unique_name
from pointwright.io.colour import RGB
from pointwright.io.columns import AXES, SKIPPED, check_column_count
from pointwright.io.units import DEGREES_CRS, METRES_IN, make_local_crs

log = logging.getLogger("pointwright")

COLUMNS_REMEDY = 'name them with `columns=`, such as `columns="id,y,x,z"`'
"""The advice that ends each `AmbiguousColumnsError`."""

_AXIS_SPELLINGS = (
    ("x", "y", "z"),
    ("(x1)", "(y1)", "(z1)"),  # Ouster's first return.
    ("points0", "points1", "points2"),  # ParaView.
    ("easting|east|e|rechtswert", "northing|north|n|hochwert", "{height}"),
    ("x", "y", "{height}"),
)
_GEOGRAPHIC = ("longitude|long|lon|lng", "latitude|lat", "{height}")
_HEIGHT = "z|elevation|elev|height|altitude|alt|level|rl|h|höhe|hoehe"
_FILLER = r"(?:pos(?:ition)?|co?ord(?:inate)?|point|value)?"

_LEAST_MAP_COORDINATE = 100_000  # False origins keep most eastings and northings above this.
_DEGREES = "deg"
_METRES_IN = METRES_IN | {"km": 1000.0, "dm": 0.1, "um": 1e-6, "in": 0.0254, "yd": 0.9144}
_METRE = "met(?:re|er)s?"
_FOOT = "(?:ft|feet|foot)"
# The US survey foot comes before the foot, whose name is a part of its own.
_UNIT_SPELLINGS = {
    "us-ft": rf"(?:u\.?s\.?(?:[ _-]?survey)?|survey)[ _-]?{_FOOT}|{_FOOT}[ _-]?\(?us\)?|sft|usf",
    "ft": f"i?{_FOOT}",
    "mm": f"mm|milli{_METRE}",
    "cm": f"cm|centi{_METRE}",
    "dm": f"dm|deci{_METRE}",
    "km": f"km|kilo{_METRE}",
    "um": f"[u\u03bc]m|micro{_METRE}|microns?",
    "m": f"m|{_METRE}",
    "yd": "yd|yards?",
    "in": r"in(?!\s+\w)|inch(?:es)?",
    _DEGREES: "deg(?:rees?)?|°",
}
_ANY_UNIT = "|".join(_UNIT_SPELLINGS.values())
_UNIT_ENDING = re.compile(rf"[\s_]*[(\[].*[)\]]$|(?:[\s_]in)?[\s_/]+(?:{_ANY_UNIT})$")


class AmbiguousColumnsError(DataError):
    """The file is a table of numbers, but does not say which are x, y and z."""


class AxisColumns(NamedTuple):
    """The columns that hold x, y and z."""

    places: list[int]
    """The indices of the three columns."""
    is_geographic: bool
    """Whether x and y are longitude and latitude."""


def split_unit(heading: str) -> tuple[str, str]:
    """Return a heading's name and its ending, such as ` (mm)` or `_ft`, both in lower case."""
    text = unicodedata.normalize("NFKC", heading).lower()
    found = _UNIT_ENDING.search(text)
    return (text[: found.start()], found[0]) if found else (text, "")


def find_unit(heading: str) -> str | None:
    """Return the usual abbreviation of the unit that a heading ends in, if it ends in one."""
    ending = split_unit(heading)[1]
    for unit, spellings in _UNIT_SPELLINGS.items():
        if re.search(rf"(?<![^\W_])(?:{spellings})(?![^\W_])", ending):
            return unit
    return None


def crs_from_headings(headings: Sequence[str]) -> str | None:
    """Return a CRS that states the units in the headings of x, y and z; None for metres.

    An axis without a unit has that of x.
    """
    x, y, z = map(find_unit, headings)
    if _DEGREES in (x, y, z):
        return DEGREES_CRS
    if not x and not y and z not in (None, "m"):
        log.warning("Only z has a unit in the headings, so x and y are taken as metres.")
    plane = x or y or "m"
    units = [plane, y or plane, z or plane]
    if len(set(units)) == 1:
        return None if plane == "m" else make_local_crs(plane, _METRES_IN[plane])
    # Only WKT 2 gives each axis a unit of its own.
    axes = (
        f'AXIS["{axis}",{direction},LENGTHUNIT["{unit}",{_METRES_IN[unit]}]]'
        for axis, direction, unit in zip(AXES, ("east", "north", "up"), units, strict=True)
    )
    return f'ENGCRS["unknown",EDATUM["unknown"],CS[Cartesian,3],{",".join(axes)}]'


def headings_from_crs(text: str) -> list[str] | None:
    """Return headings for x, y and z with a CRS's units, or None if it states more than units."""
    if text == DEGREES_CRS:
        return ["longitude", "latitude", "z"]
    if not re.search("LOCAL_CS|ENGCRS", text):
        return None
    from pointwright.io.crs import parse_crs  # pyproj is slow to load.

    crs = parse_crs(text)
    if crs is None or len(crs.axis_info) < 2:
        return None
    lengths = [axis.unit_conversion_factor for axis in [*crs.axis_info, crs.axis_info[0]][:3]]
    units = [u for n in lengths for u, metres in _METRES_IN.items() if math.isclose(metres, n)]
    if len(units) != len(AXES):
        return None
    return [f"{axis}({unit})" for axis, unit in zip(AXES, units, strict=True)]


def find_axes(headings: Sequence[str]) -> AxisColumns | None:
    """Return the columns of the coordinates, or None unless the headings name each exactly once."""
    words = [re.sub(r"[\W_]", "", split_unit(heading)[0]) for heading in headings]
    for spellings in (*_AXIS_SPELLINGS, _GEOGRAPHIC):
        patterns = [f"{_FILLER}(?:{s.format(height=_HEIGHT)}){_FILLER}" for s in spellings]
        found = [[i for i, word in enumerate(words) if re.fullmatch(p, word)] for p in patterns]
        # Prefer z to height, and x to X, which is laspy's name for the unscaled integers.
        for names in (words, headings):
            found = [[i for i in places if names[i] in AXES] or places for places in found]
        if all(len(places) == 1 for places in found):
            return AxisColumns([place for (place,) in found], spellings is _GEOGRAPHIC)
    return None


def derive_names(
    headings: list[str], axes: AxisColumns, by_column: list[list[str]], path: Path
) -> list[str]:
    """Return a unique name for each column, or "" for one without a heading or any value."""
    last = max(index for index, heading in enumerate(headings) if heading)
    if last >= len(by_column) or any(map(any, by_column[len(headings) :])):
        raise AmbiguousColumnsError(
            f"{path}: its header names {last + 1} columns and its rows have {len(by_column)}; "
            f"if the rows are right, {COLUMNS_REMEDY}"
        )
    names: list[str] = []
    for index, column in enumerate(by_column):
        heading = headings[index] if index < len(headings) else ""
        if index in axes.places:
            names.append(AXES[axes.places.index(index)])
        elif heading or any(column):
            names.append(make_unique_name(heading or f"column_{index}", {*names, *AXES, SKIPPED}))
        else:
            names.append("")
    return names


def assign_names(
    given: Sequence[str], by_column: list[list[str]], headings: list[str], path: Path
) -> list[str]:
    """Return a name for each column. `given` names all columns, or those that are not empty."""
    if len(given) == len(by_column):
        return list(given)
    filled = [any(column) or any(headings[i : i + 1]) for i, column in enumerate(by_column)]
    check_column_count(given, sum(filled), path)
    names = iter(given)
    return [next(names) if used else "" for used in filled]


def find_unit_headings(
    names: list[str], headings: list[str], above: list[list[str]]
) -> dict[str, str]:
    """Return the headings of the axes, and of each field that has a unit in a row of units.

    `above` holds the rows between the header, or else the file's start, and the first point.
    """
    places = [names.index(axis) for axis in AXES]
    above = [row for row in above if len(row) > max(places)]
    stated = headings or next((row for row in above if any(find_unit(row[i]) for i in places)), [])
    titles = {axis: stated[i] for axis, i in zip(AXES, places, strict=True) if i < len(stated)}
    found = find_axes(list(titles.values()))
    if found is None or found.places != [0, 1, 2]:  # The user's names overrule the headings.
        titles = {a: f"{a} ({unit})" for a, title in titles.items() if (unit := find_unit(title))}
    for row in above:
        units = [f"({cell.strip('()[]')})" if cell else "" for cell in row]
        if all(find_unit(units[place]) for place in places[:2]):
            return titles | {
                name: f"{titles.get(name, name)} {unit}"
                for name, unit in zip(names, units, strict=False)
                if unit and name not in ("", SKIPPED) and not find_unit(titles.get(name, name))
            }
    return titles


def guess_usual_names(rows: Sequence[Sequence[float]], is_pts: bool) -> list[str]:
    """Return the usual names of columns without headings, judged by a sample of their rows."""
    others = list(zip(*rows, strict=True))[3:]
    ends_in_colour = len(others) >= 3 and all(
        v % 1 == 0 and 0 <= v <= 255 for c in others[-3:] for v in c
    )
    if len(others) == 1:
        return [*AXES, "intensity"]
    if len(others) == 3 and ends_in_colour:
        return [*AXES, *RGB]
    if len(others) == 4 and is_pts:
        return [*AXES, "intensity", *RGB]
    return [*AXES, *(f"column_{index}" for index in range(3, 3 + len(others)))]


def starts_with_ids(rows: Sequence[Sequence[float]]) -> bool:
    """Return whether the first column numbers the points, as in surveyors' PNEZ and PENZ files."""
    if len(rows) < 2 or len(rows[0]) < 4:
        return False
    first, *others = zip(*rows, strict=True)
    # Point numbers may come in any order, but they rarely repeat, unlike the x of a grid.
    are_ids = all(value % 1 == 0 for value in first) and 2 * len(set(first)) > len(first)
    has_fractions = [any(value % 1 > 0 for value in column) for column in others[:3]]
    if are_ids and (has_fractions[0] if len(rows) > 2 else all(has_fractions)):
        return True
    # Whole eastings and northings are told by their size. A scan in whole millimetres may be as
    # large, but its x does not keep rising, and its fourth column is no height with decimals.
    are_on_map = max(map(abs, first)) < _LEAST_MAP_COORDINATE <= min(*others[0], *others[1])
    is_rising = all(a < b for a, b in pairwise(first))
    return are_ids and are_on_map and (is_rising or (has_fractions[2] and max(others[2]) > 1))
