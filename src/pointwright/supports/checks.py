"""The checks of a face, and the values that compare supports: straightness, spacing and step.

Straightness is the distance from the face's line. A face may have a second, parallel line, on
which the supports stand that have already advanced.
"""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.transforms import normalise
from pointwright.supports.measurement import Measurement
from pointwright.supports.posture import Posture
from pointwright.supports.seam import Seam
from pointwright.supports.sheet import Limits, Sheet

MM_PER_M = 1000

# Any two supports make a line. Of three that are not in line, any may be the one that is out.
_MIN_LINE_SUPPORTS = 4
_LINE_SCATTER_M = 0.04  # Of sound supports about their line.
_ADVANCE_MARGIN_M = 0.25  # A support this far outside the range of an advance is on the 2nd line.

# The search for the lines. Slopes are against the direction in which the legs stand side by side.
_MAX_LINE_SLOPE = 0.08
_SLOPE_PRIOR = 0.04  # A line of this slope needs one more support on it than a line of none.
_TRIAL_FACE_DIVISORS = (2, 3, 5, 8, 12)  # Trial lines join supports 1/2, 1/3... of the face apart.
_MAX_TRIAL_SLOPES = 20  # For each of those distances.
_MAX_TRIAL_LEVELS = 200

# The robust fit of the lines.
_FIT_ITERATIONS = 5
_POSITION_SD_FACTOR = 2  # Widens the cut-off for a support whose own position is unsure.
_TUKEY_CUTOFF_SCATTERS = 2  # A support farther out of line does not pull the line at all.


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
}


class FaceLines(NamedTuple):
    """One line, or two parallel lines, through N supports as seen from above, in metres."""

    slope: float
    levels: tuple[float, ...]
    """How far ahead each line is at 0 along the face, the rear line first."""
    line: np.ndarray
    """(N,) the index of each support's line."""
    offsets: np.ndarray
    """(N,) how far each support stands ahead of its line."""
    sd: np.ndarray
    """(N,) the deviation of each offset, which includes that of the line."""


def allowed_ranges(limits: Limits) -> dict[str, tuple[float, float]]:
    """Return each check's least and greatest value, from limits that `for_sheet` has filled in."""
    values = limits.model_dump()
    symmetric = {name: values.get(check.column) for name, check in CHECKS.items()}
    ranges = {name: (-limit, limit) for name, limit in symmetric.items() if limit}
    return ranges | {"height": values["height_range_m"]}


def measure_spacing_and_step(
    this: Posture, previous: Posture, seam: Seam | None, frame: np.ndarray, sheet: Sheet
) -> dict[str, Measurement]:
    """Return `spacing_mm` and `step_mm` between a support and the one numbered before it."""
    if this.position is None or previous.position is None or seam is None:
        return {"spacing_mm": Measurement(), "step_mm": Measurement()}
    left = normalise(np.cross(seam.normal, frame[0]))
    gap = this.project_position(left) - previous.project_position(left)
    step = this.project_position(seam.normal) - previous.project_position(seam.normal)
    distance = float(np.linalg.norm(this.position - previous.position))
    # The error of the seam's tilt turns a little of the step into spacing, and the reverse.
    nominal = Measurement(sheet.centre_distance_m, step.value * seam.tilt_sd[1])
    spacing = gap.scale(np.sign(gap.value)) - nominal
    step = step.add_uncertainty(distance * seam.tilt_sd[1])
    return {"spacing_mm": spacing.scale(MM_PER_M), "step_mm": step.scale(MM_PER_M)}


def measure_straightness(
    postures: list[Posture], frame: np.ndarray, limits: Limits
) -> tuple[list[Measurement], FaceLines | None]:
    """Return how many millimetres each support stands ahead of its line, and the lines.

    With too few measured positions there are no lines, and every measurement is empty.
    """
    offsets = [Measurement()] * len(postures)
    located = [index for index, posture in enumerate(postures) if posture.position is not None]
    if len(located) < _MIN_LINE_SUPPORTS:
        return offsets, None
    along = np.array([postures[index].project_position(frame[1]).value for index in located])
    ahead = [postures[index].project_position(frame[0]) for index in located]
    values, sd = np.array([(one.value, one.sd) for one in ahead]).T
    lines = fit_lines(along, values, sd, limits.advance_m)
    for index, offset, offset_sd in zip(located, lines.offsets, lines.sd, strict=True):
        offsets[index] = Measurement(offset, offset_sd).scale(MM_PER_M)
    return offsets, lines


def fit_lines(
    along: np.ndarray, ahead: np.ndarray, sd: np.ndarray, advance: tuple[float, float]
) -> FaceLines:
    """Fit one line, or two parallel lines an advance apart, to (N,) positions.

    A consensus search gives the start, and least squares with Tukey's weights refines it, so that
    supports that are out of line do not pull the line. `sd` is the deviation of `ahead`, and
    `advance` is the least and the greatest distance between the lines.
    """
    slope, level, step = _search_lines(along, ahead, advance)
    cutoff = _TUKEY_CUTOFF_SCATTERS * np.hypot(_LINE_SCATTER_M, _POSITION_SD_FACTOR * sd)
    for _ in range(_FIT_ITERATIONS):
        from_first = ahead - slope * along - level
        on_second = _is_on_second_line(from_first, step, advance)
        if on_second.any():
            step = np.sign(step) * np.clip(abs(np.median(from_first[on_second])), *advance)
        offsets = from_first - np.where(on_second, step, 0)
        weights = np.maximum(1 - (offsets / cutoff) ** 2, 0) ** 2 / cutoff**2
        design = np.column_stack([along, np.ones(len(along)), on_second])
        influence = np.linalg.pinv(design * np.sqrt(weights)[:, None]) * np.sqrt(weights)
        slope, level, step = np.array([slope, level, step]) + influence @ offsets

    if on_second.any():
        step = np.sign(step) * np.clip(abs(step), *advance)
    offsets = ahead - slope * along - level - np.where(on_second, step, 0)
    offset_sd = np.hypot(sd, np.linalg.norm(design @ (influence * sd), axis=1))
    if not on_second.any():
        return FaceLines(slope, (level,), np.zeros(len(along), int), offsets, offset_sd)
    on_front = on_second if step > 0 else ~on_second
    levels = tuple(sorted((level, level + step)))
    return FaceLines(slope, levels, on_front.astype(int), offsets, offset_sd)


def _is_on_second_line(
    from_first: np.ndarray, step: float, advance: tuple[float, float]
) -> np.ndarray:
    """Return which supports stand about one advance from the first line, on the side of `step`."""
    distances = from_first * np.sign(step)
    nearest = max(advance[0] - _ADVANCE_MARGIN_M, advance[0] / 2)
    return (distances > nearest) & (distances < advance[1] + _ADVANCE_MARGIN_M)


def _search_lines(
    along: np.ndarray, ahead: np.ndarray, advance: tuple[float, float]
) -> tuple[float, float, float]:
    """Return the slope, level and signed step of the two lines that pass near most supports."""
    slopes = [0.0]
    for stride in {max(len(along) // divisor, 1) for divisor in _TRIAL_FACE_DIVISORS} | {1}:
        through_two = (ahead[stride:] - ahead[:-stride]) / (along[stride:] - along[:-stride])
        slopes += list(through_two[:: len(through_two) // _MAX_TRIAL_SLOPES + 1])
    min_step = advance[0] - _LINE_SCATTER_M
    max_step = advance[1] + _LINE_SCATTER_M

    best_score, best = -np.inf, (0.0, 0.0, 0.0)
    for slope in (slope for slope in slopes if abs(slope) < _MAX_LINE_SLOPE):
        levels = ahead - slope * along
        trials = levels[:: len(levels) // _MAX_TRIAL_LEVELS + 1]
        votes = np.exp(-(((levels - trials[:, None]) / _LINE_SCATTER_M) ** 2) / 2).sum(axis=1)
        level = trials[votes.argmax()]
        steps = trials - level
        is_an_advance = (np.abs(steps) > min_step) & (np.abs(steps) < max_step)
        second_votes = np.where(is_an_advance, votes, 0)
        # Any two supports make a line, so on a short face the legs' own direction breaks the tie.
        score = votes.max() + second_votes.max() - (slope / _SLOPE_PRIOR) ** 2
        if score > best_score:
            step = steps[second_votes.argmax()] if is_an_advance.any() else sum(advance) / 2
            best_score, best = score, (slope, level, step)
    return best
