"""Telling which supports are not of their sheet's type, such as those at the gate ends.

Each is compared with the other supports of the scan and not with the sheet, so that an error of
the fits that all of them share cannot count. Lengths are in metres.
"""

import numpy as np

from pointwright.geometry.sampling import voxel_downsample
from pointwright.supports.legs import barrel_radius
from pointwright.supports.pairing import LegPair, measure_leg_spacing
from pointwright.supports.quality import ScanQuality
from pointwright.supports.sheet import Sheet

_MIN_SUPPORTS = 4  # Of the sheet's own type, for a median to compare with.
_MIN_AGREEING_SHARE = 0.6
_MAX_GATE_SUPPORTS = 6  # At one end.

# The legs.
_MIN_LEG_INLIERS = 150
_MIN_LENGTH_OF_MEDIAN = 0.75  # A shorter leg may not show its barrel.
_SPACING_TOLERANCE_M = 0.04
_SPACING_SDS = 3
_DIAMETER_TOLERANCE_SHARE = 0.1

# The canopy's reach ahead of the legs.
_REACH_VOXEL_M = np.array([0.05, 0.15, np.inf])
_REACH_BELOW_M = 0.1  # Below the main underside. A face guard hangs lower.
_REACH_QUANTILE = 0.98
_MIN_REACH_VOXELS = 40
_MIN_REACH_LENGTHS = 0.5
_MIN_LONGER_M = 0.25
_MIN_SET_BACK_M = 0.15


def measure_reach(canopy: np.ndarray, sheet: Sheet) -> float:
    """Return how far ahead of the legs a canopy's (N, 3) points reach, in its frame, or NaN."""
    z = canopy[:, 2]
    is_level = (z > -_REACH_BELOW_M) & (z < sheet.canopy_thickness_m)
    x = voxel_downsample(canopy[is_level & (canopy[:, 0] > 0)], _REACH_VOXEL_M)[:, 0]
    return float(np.quantile(x, _REACH_QUANTILE)) if len(x) >= _MIN_REACH_VOXELS else np.nan


def find_other_types(
    pairs: list[LegPair | None],
    reaches: np.ndarray,
    sheets: list[Sheet],
    sheet: Sheet,
    forward: np.ndarray,
    quality: ScanQuality,
) -> list[str]:
    """Return how the support in each slot differs from its own one of `sheets`, or else "".

    `reaches` is (N,) as from `measure_reach`, `sheet` is that of most supports, and `forward`
    points to the coal. Thin legs are no sign, because a leg whose barrel is hidden looks the same.
    """
    main = [pair for pair, own in zip(pairs, sheets, strict=True) if pair and own is sheet]
    if len(main) < _MIN_SUPPORTS:
        return [""] * len(pairs)
    length = np.median([leg.length for pair in main for leg in pair.legs])
    diameters = np.array([_measure_diameter(pair, length) for pair in pairs])
    spacings, spacing_sd = np.array([_measure_spacing(pair) for pair in pairs]).T
    is_main = np.array([own is sheet for own in sheets])
    diameters -= [own.leg_diameter_m for own in sheets]
    spacings -= [own.leg_spacing_m for own in sheets]
    # Where the scan is at fault, the sheet says better what is usual.
    is_sound = [not (pair and quality.kinds_at(pair.top)) for pair in pairs]
    diameter_votes, spacing_votes = np.where(is_sound, [diameters, spacings], 0)[:, is_main]
    diameters -= _find_usual(diameter_votes, _DIAMETER_TOLERANCE_SHARE * sheet.leg_diameter_m)
    spacings -= _find_usual(spacing_votes, _SPACING_TOLERANCE_M)
    reach = _find_usual(reaches[is_main & is_sound], _MIN_LONGER_M)
    # A shorter reach is that of the scan, and not of the canopies.
    longer = reaches - (reach if reach > _MIN_REACH_LENGTHS * sheet.canopy_length_m else np.nan)

    unlike = []
    for slot, (pair, own) in enumerate(zip(pairs, sheets, strict=True)):
        signs = {
            "four legs": pair and own.legs == 2 and pair.rear,
            "thicker legs": diameters[slot] > _DIAMETER_TOLERANCE_SHARE * own.leg_diameter_m,
            "another spacing of the legs": (
                abs(spacings[slot]) > _SPACING_TOLERANCE_M + _SPACING_SDS * spacing_sd[slot]
            ),
        }
        unlike.append(next((sign for sign, shows in signs.items() if shows), ""))

    ahead = np.array([pair.top @ forward if pair else np.nan for pair in pairs])
    slots = np.arange(len(pairs))
    shown = np.where(is_sound, unlike, "").tolist()
    for inward in (slots, slots[::-1]):
        gate = _find_gate_end(inward, shown, np.where(is_main, longer, np.nan), ahead)
        signs_shown = [shown[slot] for slot in gate if shown[slot]] or ["a longer canopy"]
        for slot in gate:
            unlike[slot] = unlike[slot] or (signs_shown[0] if is_main[slot] else "")
    return unlike


def _find_gate_end(
    inward: np.ndarray, unlike: list[str], longer: np.ndarray, ahead: np.ndarray
) -> list[int]:
    """Return the slots, from one end of the row inwards, that hold a group of another type.

    A face guard that is held straight out also makes a canopy seem longer. So a canopy alone is a
    sign only in a group of three, or in one that stands behind the support next to it.
    """
    group = []
    for slot in inward[: min(_MAX_GATE_SUPPORTS, len(inward) // 2)].tolist():
        if not unlike[slot] and longer[slot] < _MIN_LONGER_M:  # NaN, where hidden, goes on.
            break
        group.append(slot)
    while group and not (unlike[group[-1]] or longer[group[-1]] >= _MIN_LONGER_M):
        group.pop()
    # The group ends where the legs step forward to the line.
    for count in range(len(group), 0, -1):
        last, beyond = inward[count - 1 : count + 1]
        if unlike[last] or ahead[beyond] - ahead[last] > _MIN_SET_BACK_M:
            return group[:count]
    return group if len(group) > 2 else []


def _find_usual(values: np.ndarray, tolerance: float) -> float:
    """Return the median of the known values in the row's middle, or NaN unless most agree."""
    known = values[np.isfinite(values)]
    if len(known) < _MIN_SUPPORTS:
        return np.nan
    trim = min(len(known) // 4, _MAX_GATE_SUPPORTS)
    middle = known[trim : len(known) - trim]
    usual = float(np.median(middle))
    return (
        usual if np.mean(np.abs(middle - usual) < tolerance / 2) >= _MIN_AGREEING_SHARE else np.nan
    )


def _measure_diameter(pair: LegPair | None, usual_length: float) -> float:
    """Return the diameter of a pair's barrels, or NaN unless both show well and agree."""
    diameters = [
        2 * barrel_radius(leg)
        for leg in (pair.legs if pair else ())
        if leg.length > _MIN_LENGTH_OF_MEDIAN * usual_length
        and leg.inliers.sum() > _MIN_LEG_INLIERS
    ]
    if len(diameters) < 2 or np.ptp(diameters) > _DIAMETER_TOLERANCE_SHARE / 2 * max(diameters):
        return np.nan
    return float(np.mean(diameters))


def _measure_spacing(pair: LegPair | None) -> tuple[float, float]:
    if pair is None or sum(leg.inliers.sum() > _MIN_LEG_INLIERS for leg in pair.legs) < 2:
        return np.nan, np.nan
    return measure_leg_spacing(*pair.legs)
