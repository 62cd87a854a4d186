"""The changes of each support between two surveys, and which of them stand out."""

from dataclasses import replace

import numpy as np

from pointwright.supports.checks import MM_PER_M
from pointwright.supports.common_motion import MIN_SUPPORTS, SIGNIFICANT_SDS
from pointwright.supports.measurement import Measurement
from pointwright.supports.survey import POSTURE_COLUMNS, Support

# The columns that a comparison adds, with their titles in the report.
CHANGES = {
    "moved_forward_mm": "Towards the coal",
    "moved_left_mm": "To the left",
    "moved_up_mm": "Canopy up",
    "height_change_mm": "Height",
    "canopy_pitch_change_deg": "Canopy pitch",
    "canopy_roll_change_deg": "Canopy roll",
    "leg_angle_change_deg": "Leg angle",
    "shield_angle_change_deg": "Shield angle",
}
MOVE_COLUMNS = tuple(CHANGES)[:3]

# A change with a larger deviation says too little, and counts as not compared.
MAX_MOVE_SD_M = 0.085
_MAX_HEIGHT_SD_M, _MAX_ANGLE_SD_DEG = 0.13, 2.1

_MIN_COMMON_SHARE = 2 / 3  # Of the supports, that must share a change of height or angle.
# A support that is set anew changes a little in every way. Its changes are listed from a size in
# this range, which depends on the scatter among such supports.
_LISTED_FROM = {"mm": (60.0, 100.0), "deg": (2.0, 3.0)}
_RESET_NOISES, _RESET_COLUMNS = 2, 2  # Scatter of this many deviations, in this many columns.
_MIN_SCATTER_SUPPORTS = 5
_FEW_SUPPORTS = 10  # Fewer that were set anew may share a change by chance.
# The median distance of a normal value from its mean, and from another such value.
_MEDIAN_DEVIATION_SDS, _MEDIAN_STEP_SDS = 0.674, 0.954


def add_changes(now: Support, before: Support | None, move: np.ndarray | None) -> Support:
    """Return the support with its own move and its changes of height and angles as new columns."""
    height, *angles = (
        now.figures[name] - before.figures[name] if before else Measurement()
        for name in POSTURE_COLUMNS[3:]
    )
    height = height.drop_if_uncertain(_MAX_HEIGHT_SD_M)
    angles = [angle.drop_if_uncertain(_MAX_ANGLE_SD_DEG) for angle in angles]
    shift = [Measurement()] * 3 if move is None else [Measurement(*axis) for axis in move]
    lengths = [length.scale(MM_PER_M) for length in (*shift, height)]
    changes = dict(zip(CHANGES, [*lengths, *angles], strict=True))
    return replace(now, figures=now.figures | changes)


def find_common_changes(values: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Return, for (K, N) changes, the (K,) median of each that most supports share, or else 0."""
    common = np.zeros(len(values))
    for column in range(len(MOVE_COLUMNS), len(values)):
        known = np.isfinite(values[column])
        own, own_sd = values[column, known], sd[column, known]
        if len(own) >= MIN_SUPPORTS:
            median = np.median(own)
            is_shared = np.abs(own - median) < np.abs(own)
            chance = own.std() / np.sqrt(len(own)) if len(own) < _FEW_SUPPORTS else 0
            is_clear = abs(median) > SIGNIFICANT_SDS * max(np.median(own_sd), chance)
            common[column] = median if is_clear and is_shared.mean() >= _MIN_COMMON_SHARE else 0
    return common


def find_exceptions(
    values: np.ndarray, sd: np.ndarray, has_advanced: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return which of (K, N) changes stand out, and the (K,) least that does, or 0 for the noise.

    A change must stand out from the noise. Among supports that were set anew it must also stand
    out from their scatter. Those are the (N,) that have advanced, and the rest if they scatter.
    """
    is_listed = np.abs(values) > SIGNIFICANT_SDS * sd
    least = np.zeros(len(values))
    low, high = np.array([_LISTED_FROM[name.rpartition("_")[2]] for name in CHANGES]).T
    for members in (has_advanced, ~has_advanced):
        scatter, noise = np.array(
            [_measure_scatter(v[members], s[members]) for v, s in zip(values, sd, strict=True)]
        ).T
        if members is has_advanced or (scatter > _RESET_NOISES * noise).sum() >= _RESET_COLUMNS:
            bars = (SIGNIFICANT_SDS * scatter).clip(low, high)
            is_usual = is_listed & members & (np.abs(values) <= bars[:, None])
            is_listed &= ~is_usual
            least = np.maximum(least, bars * is_usual.any(axis=1))
    return is_listed, least


def _measure_scatter(values: np.ndarray, sd: np.ndarray) -> tuple[float, float]:
    """Return the robust deviation of (N,) changes and their usual noise, or 0 for too few."""
    known = np.isfinite(values)
    if len(values := values[known]) < _MIN_SCATTER_SUPPORTS:
        return 0, 0
    # The first estimate withstands a run that has changed, and the second scattered supports.
    scatter = min(
        np.median(np.abs(np.diff(values))) / _MEDIAN_STEP_SDS,
        np.median(np.abs(values - np.median(values))) / _MEDIAN_DEVIATION_SDS,
    )
    return float(scatter), float(np.median(sd[known]))
