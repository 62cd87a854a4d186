"""Naming what is wrong with a scan, by the mine's numbers, in the survey and in a refusal."""

from dataclasses import replace

import numpy as np

from pointwright.geometry.sampling import voxel_downsample
from pointwright.supports.points import CANOPY, LEG, SHIELD
from pointwright.supports.quality import ScanDefect, ScanQuality, Stretch
from pointwright.supports.sheet import Sheet
from pointwright.supports.survey import CheckedFace

_MIN_END_SUPPORTS = 2  # Every scan fades out, so thin cover at an end must take in this many.
_SPOILT_SHARE = 0.5  # Of the legs. With more of them doubled, the rest may fail any fit.
_MIN_SPOILT_LEGS = 6
_MIN_BARE_SUPPORTS = 3
_BARE_SHARE = 0.25
_FADED_SLOTS = (2, 3)  # Beyond an end. The rock next to the last support may be labelled as steel.
_FADED_VOXEL_M = 0.12
_MIN_FADED_VOXELS = 10
_REGISTER = "check the sensor's poses, and the registration of passes that overlap"


def name_defects(checked: CheckedFace, quality: ScanQuality, sheet: Sheet) -> CheckedFace:
    """Return the face with each defect that takes in a support listed in its survey and notes."""
    numbers = np.array([support.number for support in checked.survey.supports])
    places = _locate_supports(checked, numbers, quality.axis, sheet) if quality.defects else None
    if places is None:
        return checked
    rising = 1 if places[-1] >= places[0] else -1
    length = abs(places[-1] - places[0])
    defects = []
    for stretch in quality.defects[::rising]:
        within = numbers[(stretch.start <= places) & (places <= stretch.end)]
        at_end = not set(within).isdisjoint(numbers[[0, -1]])
        if len(within) < (_MIN_END_SUPPORTS if at_end and stretch.kind == "thin" else 1):
            continue
        ends = np.sort(rising * (np.array([stretch.start, stretch.end]) - places[0]))
        start, end = ends.clip(0, length).round(1).tolist()
        first, last = int(within.min()), int(within.max())
        where = f"support {first}" if first == last else f"supports {first} to {last}"
        where += f" ({start:.0f} to {end:.0f} m from support {numbers[0]})"
        size = None if stretch.size is None else round(1000 * stretch.size, -1)
        note = _describe(stretch, where, size)
        defects.append(ScanDefect(stretch.kind, first, last, start, end, size, note))
    notes = [defect.note for defect in defects] + checked.survey.notes
    return checked._replace(survey=replace(checked.survey, scan_defects=defects, notes=notes))


def note_unseen_canopies(checked: CheckedFace) -> CheckedFace:
    """Return the face with a note on the sensor's mount, if many legs stand under no canopy."""
    rows = zip(checked.survey.supports, checked.fitted, strict=True)
    has_canopy = {row.number: one.canopy is not None for row, one in rows if one.pair}
    bare = [number for number, seen in has_canopy.items() if not seen]
    if len(bare) < max(_MIN_BARE_SUPPORTS, _BARE_SHARE * len(has_canopy)):
        return checked
    note = (
        f"No canopy could be fitted over the legs of {len(bare)} supports, so most of their checks "
        "are unknown. If the scan shows little of the canopies, tilt the sensor or use a wider fan."
    )
    return checked._replace(survey=replace(checked.survey, notes=[note, *checked.survey.notes]))


def note_faded_ends(
    checked: CheckedFace, xyz: np.ndarray, parts: np.ndarray, sheet: Sheet
) -> CheckedFace:
    """Return the face with a note on each end beyond which a few points of supports go on."""
    numbers = np.array([support.number for support in checked.survey.supports])
    left = checked.frame[1]
    places = _locate_supports(checked, numbers, left, sheet)
    if places is None:
        return checked
    steel, listed = xyz[np.isin(parts, (LEG, CANOPY, SHIELD))], [*numbers, *checked.survey.skipped]
    along, notes = steel @ left / sheet.centre_distance_m, []
    for end, step, number in ((0, -1, min(listed)), (-1, 1, max(listed))):
        last = places[end] / sheet.centre_distance_m + checked.direction * (number - numbers[end])
        slots = np.rint(checked.direction * step * (along - last))
        cover = [len(voxel_downsample(steel[slots == one], _FADED_VOXEL_M)) for one in _FADED_SLOTS]
        if min(cover) >= _MIN_FADED_VOXELS:
            notes.append(
                f"More supports seem to stand {'after' if end else 'before'} number {number}, but "
                "the scan is too thin there to count them, so they are not listed."
                + ("" if end else " If the numbers are off, give `first_number=`.")
            )
    return checked._replace(survey=replace(checked.survey, notes=notes + checked.survey.notes))


def explain_refusal(quality: ScanQuality) -> str | None:
    """Return why no fit can succeed if most of the scan is doubled, or else None."""
    legs = quality.legs or []
    spoilt = sum("doubled" in quality.kinds_at(leg.centre) for leg in legs)
    if spoilt < max(_SPOILT_SHARE * len(legs), _MIN_SPOILT_LEGS):
        return None
    return f"its surfaces are doubled or smeared over most of its length; {_REGISTER}"


def _locate_supports(
    checked: CheckedFace, numbers: np.ndarray, axis: np.ndarray, sheet: Sheet
) -> np.ndarray | None:
    """Return each support's place along `axis`. A hidden one's follows from its number."""
    seen = {
        number: one.pair.top @ axis
        for number, one in zip(numbers, checked.fitted, strict=True)
        if one.pair
    }
    if not seen:
        return None
    known = np.array(list(seen))
    step = checked.direction * np.sign(checked.frame[1] @ axis) * sheet.centre_distance_m
    beyond = numbers - numbers.clip(known[0], known[-1])
    return np.asarray(np.interp(numbers, known, list(seen.values())) + step * beyond)


def _describe(stretch: Stretch, where: str, size_mm: float | None) -> str:
    if stretch.kind == "doubled":
        return (
            f"The scan's surfaces are doubled or smeared at {where}, by roughly {size_mm:.0f} mm. "
            f"Figures there are less certain: {_REGISTER}."
        )
    if stretch.kind == "drift":
        return (
            f"The scan has drifted at {where}: the spacing runs off by about {size_mm:.0f} mm in "
            "all. Figures there are less certain, and positions beyond are off by as much. A scan "
            "alone cannot tell drift across the face from a bow. Check the sensor's poses."
        )
    return f"The scan is thin at {where}. Figures there are less certain: scan it again."
