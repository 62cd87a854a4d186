"""What the columns of a text file mean: by their headings, or by their number and values."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from pointwright.io.colour import RGB
from pointwright.io.columns import AXES
from pointwright.io.units import DEGREES_CRS, METRES_IN, local_crs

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
_UNIT = re.compile(r"[\s_]*[(\[](.*)[)\]]$|[\s_](m|mm|cm|ft)$")
_METRES = METRES_IN | {"feet": METRES_IN["ft"]}


class Axes(NamedTuple):
    """The columns of x, y and z."""

    places: list[int]
    crs: str | None
    """Stands for the unit that the headings state, if that is not the metre."""


def find_axes(headings: Sequence[str]) -> Axes | None:
    """Where the coordinates are, if the headings say. One that is there twice says nothing."""
    texts = [unicodedata.normalize("NFKC", heading).lower() for heading in headings]
    words = [re.sub(r"[\W_]", "", _UNIT.sub("", text)) for text in texts]
    for spellings in (*_SPELLINGS, _GEOGRAPHIC):
        patterns = [f"{_FILLER}(?:{s.format(height=_HEIGHT)}){_FILLER}" for s in spellings]
        found = [[i for i, word in enumerate(words) if re.fullmatch(p, word)] for p in patterns]
        # z comes before height, and x before X, which laspy has for its raw integers.
        for names in (words, headings):
            found = [[i for i in places if names[i] in AXES] or places for places in found]
        if all(len(places) == 1 for places in found):
            places = [place for (place,) in found]
            return Axes(places, DEGREES_CRS if spellings is _GEOGRAPHIC else _crs(texts[places[0]]))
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
    first = [row[0] for row in rows]
    rising = all(a % 1 == 0 and a < b for a, b in pairwise(first))
    return len(rows) > 2 and len(rows[0]) > 3 and rising and any(row[1] % 1 for row in rows)


def _crs(heading: str) -> str | None:
    found = _UNIT.search(heading)
    unit = (found[1] or found[2] or "").strip() if found else ""
    return None if _METRES.get(unit, 1) == 1 else local_crs(unit, _METRES[unit])
