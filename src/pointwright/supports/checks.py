"""The checks of a face against a mine's limits."""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.fits import unit
from pointwright.supports.figures import Figure
from pointwright.supports.lines import LEAST_SUPPORTS, Lines, fit_lines
from pointwright.supports.posture import Posture
from pointwright.supports.seam import Seam
from pointwright.supports.sheet import Limits, Sheet


class Check(NamedTuple):
    column: str
    """The figure that it judges."""
    title: str
    above: str
    """What a value above, or below, the allowed range means; {} is the support before."""
    below: str


CHECKS = {
    "straightness": Check(
        "straightness_mm", "Distance from the line", "ahead of its line", "behind its line"
    ),
    "spacing": Check("spacing_mm", "Spacing, from nominal", "too far from {}", "too near {}"),
    "pitch": Check("pitch_deg", "Canopy pitch, against the seam", "tip up", "tip down"),
    "lean": Check("lean_deg", "Lean, against the seam", "leaning right", "leaning left"),
    "step": Check("step_mm", "Step between canopies", "above {}", "below {}"),
    "height": Check("height_m", "Height", "too high", "too low"),
}


def allowed_ranges(limits: Limits) -> dict[str, tuple[float, float]]:
    """Each check's least and greatest value, from limits that `for_sheet` has filled in."""
    given = limits.model_dump()
    either_way = {name: given.get(check.column) for name, check in CHECKS.items()}
    ranges = {name: (-most, most) for name, most in either_way.items() if most}
    return ranges | {"height": given["height_range_m"]}


def straightness(
    postures: list[Posture], frame: np.ndarray, limits: Limits
) -> tuple[list[Figure], Lines | None]:
    """Each support's millimetres ahead of its line, in the plane of the frame's first two rows."""
    figures = [Figure()] * len(postures)
    placed = [index for index, posture in enumerate(postures) if posture.place is not None]
    if len(placed) < LEAST_SUPPORTS:
        return figures, None
    along = np.array([postures[index].along(frame[1]).value for index in placed])
    ahead = [postures[index].along(frame[0]) for index in placed]
    values, sd = np.array([(figure.value, figure.sd) for figure in ahead]).T
    lines = fit_lines(along, values, sd, limits.advance_m)
    for index, offset, spread in zip(placed, lines.offsets, lines.sd, strict=True):
        figures[index] = Figure(float(offset), float(spread)).scaled(1000)
    return figures, lines


def against_neighbour(
    this: Posture, before: Posture, seam: Seam | None, frame: np.ndarray, sheet: Sheet
) -> dict[str, Figure]:
    """The spacing and the step between a support and the one numbered before it."""
    if this.place is None or before.place is None or seam is None:
        return {"spacing_mm": Figure(), "step_mm": Figure()}
    left = unit(np.cross(seam.normal, frame[0]))
    gap = this.along(left) - before.along(left)
    step = this.along(seam.normal) - before.along(seam.normal)
    distance = float(np.linalg.norm(this.place - before.place))
    # The seam's own uncertain tilt turns a little of each distance into the other.
    nominal = Figure(sheet.centre_distance_m, step.value * seam.tilt_sd[1])
    spacing = gap.scaled(np.sign(gap.value)) - nominal
    step -= Figure(0, distance * seam.tilt_sd[1])
    return {"spacing_mm": spacing.scaled(1000), "step_mm": step.scaled(1000)}
