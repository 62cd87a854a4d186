"""The checks of a face, and the values that compare supports: spacing, step and skew."""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.transforms import normalise
from pointwright.supports.face import FittedSupport
from pointwright.supports.lines import LineFit
from pointwright.supports.measurement import Measurement
from pointwright.supports.sheet import Limits, Sheet

MM_PER_M = 1000


class LimitCheck(NamedTuple):
    """One check: the column that it tests, and the words that describe a failure."""

    column: str
    title: str
    above: str
    """What a value above the allowed range means. {} stands for the support before."""
    below: str
    """What a value below the allowed range means."""


CHECKS = {
    "straightness": LimitCheck(
        "straightness_mm", "Distance from the line", "ahead of its line", "behind its line"
    ),
    "spacing": LimitCheck("spacing_mm", "Spacing, from nominal", "too far from {}", "too near {}"),
    "pitch": LimitCheck("pitch_deg", "Canopy pitch, against the seam", "tip up", "tip down"),
    "lean": LimitCheck("lean_deg", "Lean, against the seam", "leaning right", "leaning left"),
    "step": LimitCheck("step_mm", "Step between canopies", "above {}", "below {}"),
    "height": LimitCheck("height_m", "Height", "too high", "too low"),
    "contact": LimitCheck("contact_mm", "Gap to the roof", "under the roof", "under the roof"),
    "skew": LimitCheck("skew_deg", "Skew, from square", "turned left", "turned right"),
}


def allowed_ranges(limits: Limits) -> dict[str, tuple[float, float]]:
    """Return each check's least and greatest value, from limits that `for_sheet` has filled in."""
    values = limits.model_dump()
    symmetric = {name: values.get(check.column) for name, check in CHECKS.items()}
    ranges = {name: (-limit, limit) for name, limit in symmetric.items() if limit}
    return ranges | {"height": values["height_range_m"]}


def measure_spacing_and_step(
    this: FittedSupport, previous: FittedSupport, forward: np.ndarray, sheet: Sheet
) -> dict[str, Measurement]:
    """Return `spacing_mm` and `step_mm` between a support and the one numbered before it.

    `forward` is the (3,) direction that is square to the face there. The step is between the tops.
    """
    here, there, seam = this.posture, previous.posture, this.seam
    if here.position is None or there.position is None or seam is None:
        return {"spacing_mm": Measurement(), "step_mm": Measurement()}
    own, other = this.sheet or sheet, previous.sheet or sheet
    left = normalise(np.cross(seam.normal, forward))
    gap = here.project_position(left) - there.project_position(left)
    step = here.project_position(seam.normal) - there.project_position(seam.normal)
    distance = float(np.linalg.norm(here.position - there.position))
    # The error of the seam's tilt turns a little of the step into spacing, and the reverse.
    nominal = (own.centre_distance_m + other.centre_distance_m) / 2
    spacing = gap.scale(np.sign(gap.value)) - Measurement(nominal, step.value * seam.tilt_sd[1])
    thinner = other.canopy_thickness_m - own.canopy_thickness_m
    step -= Measurement(thinner, distance * seam.tilt_sd[1])
    return {"spacing_mm": spacing.scale(MM_PER_M), "step_mm": step.scale(MM_PER_M)}


def find_square_headings(fit: LineFit, headings: list[Measurement]) -> list[Measurement]:
    """Return the heading in degrees that is square to the face at each support.

    On a bowed face, supports either turn with the curve or keep the panel's direction. Whichever
    most of their `headings` do is taken as square. A support with no line takes the nearest one's.
    """
    slopes, sd = np.array([(slope.value, slope.sd) for slope in fit.slopes]).T
    indices, known = np.arange(len(slopes)), np.flatnonzero(np.isfinite(slopes))
    slopes, sd = (np.interp(indices, known, one[known]) for one in (slopes, sd))
    choices = -np.degrees(np.arctan([slopes, np.full(len(slopes), fit.chord_slope)]))
    misfits = np.nansum(np.abs(choices - [heading.value for heading in headings]), axis=1)
    return list(map(Measurement, choices[misfits.argmin()], np.degrees(sd)))
