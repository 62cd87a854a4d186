"""What the columns of a text file mean: by their headings, or by their number and values."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pointwright.io.colour import RGB
from pointwright.io.columns import AXES
from pointwright.io.text.units import split_unit

_SPELLINGS = (
    ("x", "y", "z"),
    ("(x1)", "(y1)", "(z1)"),  # Ouster's first return.
    ("points0", "points1", "points2"),  # ParaView.
    ("easting|east|e|rechtswert", "northing|north|n|hochwert", "{height}"),
    ("x", "y", "{height}"),
)
_GEOGRAPHIC = ("longitude|long|lon|lng", "latitude|lat", "{height}")
_HEIGHT = "z|elevation|elev|height|altitude|alt|level|rl|h|höhe|hoehe"
_FILLER = r"(?:pos(?:ition)?|co?ord(?:inate)?|point|value)?"


class Axes(NamedTuple):
    """The columns of x, y and z."""

    places: list[int]
    geographic: bool


def find_axes(headings: Sequence[str]) -> Axes | None:
    """Where the coordinates are, if the headings say. One that is there twice says nothing."""
    words = [re.sub(r"[\W_]", "", split_unit(heading)[0]) for heading in headings]
    for spellings in (*_SPELLINGS, _GEOGRAPHIC):
        patterns = [f"{_FILLER}(?:{s.format(height=_HEIGHT)}){_FILLER}" for s in spellings]
        found = [[i for i, word in enumerate(words) if re.fullmatch(p, word)] for p in patterns]
        # z comes before height, and x before X, which laspy has for its raw integers.
        for names in (words, headings):
            found = [[i for i in places if names[i] in AXES] or places for places in found]
        if all(len(places) == 1 for places in found):
            return Axes([place for (place,) in found], spellings is _GEOGRAPHIC)
    return None


def usual_names(rows: Sequence[Sequence[float]], is_pts: bool) -> list[str]:
    """Names for columns without headings, from some of their rows."""
    more = list(zip(*rows, strict=True))[3:]
    colour = len(more) >= 3 and all(v % 1 == 0 <= v <= 255 for c in more[-3:] for v in c)
    if len(more) == 1:
        return [*AXES, "intensity"]
    if len(more) == 3 and colour:
        return [*AXES, *RGB]
    if len(more) == 4 and is_pts:
        return [*AXES, "intensity", *RGB]
    return [*AXES, *(f"column_{index}" for index in range(3, 3 + len(more)))]


def starts_with_ids(rows: Sequence[Sequence[float]]) -> bool:
    """Whether the first column numbers the points, as in surveyors' PNEZ and PENZ files."""
    if len(rows) < 2 or len(rows[0]) < 4:
        return False
    first, *others = zip(*rows, strict=True)
    # The numbers may come in any order, but the x of a grid would repeat.
    are_ids = all(value % 1 == 0 for value in first) and 2 * len(set(first)) > len(first)
    has_fractions = [any(value % 1 > 0 for value in column) for column in others[:3]]
    return are_ids and (has_fractions[0] if len(rows) > 2 else all(has_fractions))
