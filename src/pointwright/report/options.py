"""The options of `view`. This module loads no NumPy, so the command can use its defaults."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pointwright.errors import UsageError
from pointwright.options import check_choice, check_range

DEFAULT_POINTS = 1_000_000
_MAX_POINTS = 10_000_000
_MAX_COORDINATE = 1e12
_MIN_FACTOR, _MAX_FACTOR = 0.001, 10_000

COLOURINGS = {
    "seen": "a result of `complete`",
    "label": "labels",
    "truth": "a field original_label, or `truth=`",
    "error": "labels, and a field original_label or `truth=`",
    "confidence": "a field confidence, as `segment` writes",
    "rgb": "a colour for each point",
    "height": "nothing",
    "intensity": "an intensity that varies",
}
"""What each colouring needs, in the order in which a page lists them."""


@dataclass(frozen=True, kw_only=True)
class ViewOptions:
    """What to show of a scan, and how. The fields are keywords of `view`."""

    colour: str | None
    hide: Sequence[str]
    truth_field: str | None
    look_from: Sequence[float] | None
    points: int
    hillshade: bool = False
    section: bool = False
    line: Sequence[float] | None = None
    width: float | None = None
    exaggeration: float | None = None

    @property
    def has_section(self) -> bool:
        """Whether a cross-section is wanted. Each of its options asks for one."""
        return self.section or any(
            v is not None for v in (self.line, self.width, self.exaggeration)
        )

    def __post_init__(self) -> None:
        check_choice("colour", self.colour, (None, *COLOURINGS))
        check_range("points", self.points, 2, _MAX_POINTS)
        angles = self.look_from
        if angles is not None and not (
            len(angles) == 2 and math.isfinite(angles[0]) and abs(angles[1]) <= 90
        ):
            raise UsageError(
                "`look_from=` takes an azimuth, and an elevation from -90 to 90 degrees"
            )
        line = self.line
        if line is not None and not (
            len(line) == 4 and all(abs(v) < _MAX_COORDINATE for v in line) and line[:2] != line[2:]
        ):
            raise UsageError("`line=` takes the x and y of two different places")
        for name, value in (("width", self.width), ("exaggeration", self.exaggeration)):
            if value is not None:
                check_range(name, value, _MIN_FACTOR, _MAX_FACTOR)
