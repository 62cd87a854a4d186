"""Measuring one window of sweeps. It keeps no state, so a worker process can do it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pointwright.errors import PointwrightError
from pointwright.geometry.transforms import axes_from_z, transform_points
from pointwright.io.units import Coordinates
from pointwright.supports.face import FittedFace, FittedSupport, fit_face
from pointwright.supports.legs import leg_foot, leg_top
from pointwright.supports.measurement import Measurement
from pointwright.supports.numbering import Numbering
from pointwright.supports.pairing import LegPair
from pointwright.supports.points import CANOPY, LEG, ScanTransform
from pointwright.supports.sheet import Limits, Sheet
from pointwright.supports.survey import Support, check_face
from pointwright.supports.watch.levelling import could_be_level
from pointwright.supports.watch.numbers import Landmarks, SlotNumbers, match_numbers, start_numbers
from pointwright.supports.watch.profiles import CanopyView, locate_canopies, trace_profiles
from pointwright.supports.watch.smear import Smear, measure_smear
from pointwright.supports.watch.state import SupportOutline

_ANGLES_FROM_LEVEL = ("canopy_pitch_deg", "canopy_roll_deg", "leg_angle_deg", "shield_angle_deg")
_SLOTS_BEYOND = 2  # At each end of the row of legs, this many canopies may still show.
_SKEW_SD_SHARE = 0.4  # Of the sensor's move during a sweep, by which two supports may be displaced.


class WatchSettings(NamedTuple):
    """What the user has said of the supports."""

    sheet: Sheet
    limits: Limits
    first_number: int
    sensor_at: int | None
    reverse: bool


class LabelledWindow(NamedTuple):
    """A `JoinedSweeps` with the part of each point, and what is known of the numbers."""

    xyz: np.ndarray
    parts: np.ndarray
    phases: np.ndarray
    seconds: float
    reference_from_scan: np.ndarray
    skew_m: float
    skew_rad: float
    landmarks: Landmarks | None
    max_slide: float
    knows_up: bool
    """False if the scan was turned upright only by a guess."""


class ObservedSupport(NamedTuple):
    """One support in one window. Its position is in the reference frame."""

    checked: Support
    head: np.ndarray | None
    """(3,) the top of its legs, if they show."""
    outline: SupportOutline | None
    is_moving: bool
    canopy: CanopyView | None


class Observation(NamedTuple):
    """What one window shows."""

    supports: list[ObservedSupport]
    ranges: dict[str, tuple[float, float]]
    """The least and the greatest value that each check allows."""
    axes: np.ndarray
    """(3, 3) unit rows in the reference frame: to the coal, to higher numbers, and up the seam."""
    is_matched: bool
    """Whether the numbers carry on from the landmarks. If not, they are given afresh."""
    sensor_speed: float | None
    """None if the legs stood still. Otherwise how fast they all seem to move along the face."""


def observe_window(window: LabelledWindow, settings: WatchSettings) -> Observation | str:
    """Fit, number and check the supports of a window. If that fails, return why."""
    try:
        return _observe(window, settings)
    except PointwrightError as error:
        return str(error)
    except (ArithmeticError, LookupError, ValueError) as error:  # No one scan may end a shift.
        return f"its fit failed ({error!r})"


def _observe(window: LabelledWindow, settings: WatchSettings) -> Observation:
    sheet, order = settings.sheet, -1 if settings.reverse else 1
    xyz = window.xyz.astype(np.float64)
    face, numbers, is_matched = _fit_and_number(xyz, window, settings)

    on_legs, beyond = window.parts == LEG, [FittedSupport()] * _SLOTS_BEYOND
    slots = [
        FittedSupport() if one.pair and not is_sure else one
        for one, is_sure in zip(face.supports[::order], numbers.is_sure, strict=True)
    ]
    slots, first = [*beyond, *slots, *beyond], numbers.first - _SLOTS_BEYOND
    leg_xyz, phases = xyz[on_legs], window.phases[on_legs]
    smears = [
        one.pair and measure_smear(one.pair, leg_xyz, phases, _find_skew_sd(one.pair, window))
        for one in slots
    ]
    slots = [_allow_for_motion(*both, window) for both in zip(slots, smears, strict=True)]
    pose = window.reference_from_scan
    canopies = _view_canopies(slots[::order], face.frame, window, sheet)[::order]

    shown = [
        slot
        for slot, canopy in enumerate(canopies)
        if _SLOTS_BEYOND <= slot < len(slots) - _SLOTS_BEYOND or (canopy and first + slot > 0)
    ]
    in_view = slots[shown[0] : shown[-1] + 1]
    checked = check_face(
        face._replace(supports=in_view[::order], closed_ends=(False, False)),
        "",
        sheet,
        settings.limits,
        _count_from(first + shown[0], settings),
        ScanTransform(np.zeros(3), np.ones(3), Coordinates()),
    )
    axes = face.frame * np.array([[1], [order], [1]]) @ pose[:3, :3].T
    is_level = window.knows_up or (could_be_level(axes) and pose[2, 2] == 1)
    blanks = {} if is_level else dict.fromkeys(_ANGLES_FROM_LEVEL, Measurement())
    supports = []
    for checked_support in checked.survey.supports:
        support = replace(checked_support, figures=checked_support.figures | blanks)
        slot = support.number - first
        is_moving = bool((smear := smears[slot]) and smear.is_moving)
        placed = _place_support(support, slots[slot], pose, sheet)
        supports.append(ObservedSupport(*placed, is_moving, canopies[slot]))
    speed = _find_sensor_speed(smears, face.frame[1], window.seconds)
    return Observation(supports, checked.survey.limits, axes, is_matched, speed)


def _view_canopies(
    slots: list[FittedSupport], frame: np.ndarray, window: LabelledWindow, sheet: Sheet
) -> list[CanopyView | None]:
    """Return a view of each of the slots, from right to left, whose canopy shows."""
    if not any(one.pair for one in slots):
        return [None] * len(slots)
    views = trace_profiles(locate_canopies(slots, frame, sheet), window.xyz[window.parts == CANOPY])
    return [view.transform(window.reference_from_scan) if view.is_shown else None for view in views]


def _count_from(first: int, settings: WatchSettings) -> Numbering:
    # Not validated, since a sensor may travel past number 0 if it was not told where it started.
    return Numbering().model_copy(update={"first_number": first, "reverse": settings.reverse})


def _fit_and_number(
    xyz: np.ndarray, window: LabelledWindow, settings: WatchSettings
) -> tuple[FittedFace, SlotNumbers, bool]:
    """Return the fit, its numbers, and whether these carry on from the window's landmarks."""
    sheet, known, pose = settings.sheet, window.landmarks, window.reference_from_scan
    centres, order = sheet.centre_distance_m, -1 if settings.reverse else 1

    def number(face: FittedFace) -> tuple[FittedFace, SlotNumbers, bool]:
        tops = [one.pair.top if one.pair else np.full(3, np.nan) for one in face.supports[::order]]
        heads = transform_points(np.reshape(tops, (-1, 3)), pose)
        rising = pose[:3, :3] @ face.frame[1] * order
        matched = known and match_numbers(heads, rising, known, centres)
        if matched and matched.slide <= window.max_slide:
            return face, matched, True
        start = settings.first_number, settings.sensor_at
        return face, start_numbers(heads, rising, pose[:3, 3], centres, *start), False

    # Until the slots have their numbers, it is not known which are of another type.
    found = number(fit_face(xyz, window.parts, sheet.model_copy(update={"other_types": ()})))
    shown = range(found[1].first, found[1].first + len(found[0].supports))
    if all(sheet.for_number(one).name == sheet.name for one in shown):
        return found
    numbering = _count_from(found[1].first, settings)
    return number(fit_face(xyz, window.parts, sheet, numbering=numbering))


def _find_skew_sd(pair: LegPair, window: LabelledWindow) -> float:
    """Return the metres by which sweeps that were not deskewed may misplace a support."""
    return _SKEW_SD_SHARE * float(window.skew_m + window.skew_rad * np.hypot(*pair.top[:2]))


def _allow_for_motion(
    one: FittedSupport, smear: Smear | None, window: LabelledWindow
) -> FittedSupport:
    """Return the support with the uncertainty that its own motion and the sensor's add."""
    if one.pair is None:
        return one
    one = one.add_uncertainty(_find_skew_sd(one.pair, window))
    if not (smear and smear.is_moving):
        return one
    covariance = one.posture.covariance + np.outer(smear.shift, smear.shift)
    return one._replace(posture=one.posture._replace(covariance=covariance))


def _find_sensor_speed(
    smears: list[Smear | None], along: np.ndarray, seconds: float
) -> float | None:
    """Return the legs' median speed along the face if most of them move, or else None."""
    shown = [one for one in smears if one and (one.is_moving or one.is_precise)]
    moving = [one for one in shown if one.is_moving]
    if len(moving) <= len(shown) / 2:
        return None
    return float(np.median([abs(one.shift @ along) for one in moving])) / seconds


def _place_support(
    support: Support, one: FittedSupport, pose: np.ndarray, sheet: Sheet
) -> tuple[Support, np.ndarray | None, SupportOutline | None]:
    """Return the support with its position, its head and its outline, moved by a (4, 4) pose."""
    if one.pair is None:
        return support, None, None
    position = {
        name: one.posture.project_position(axis, absolute=True) - Measurement(-shift, 0)
        for name, axis, shift in zip("xyz", pose[:3, :3], pose[:3, 3], strict=True)
    }
    support = replace(support, figures=support.figures | position)
    outline = _outline_parts(one, pose, one.sheet or sheet)
    return support, transform_points(one.pair.top, pose), outline


def _outline_parts(one: FittedSupport, pose: np.ndarray, sheet: Sheet) -> SupportOutline:
    assert one.pair is not None
    ends = [(leg_foot(leg), leg_top(leg)) for leg in (*one.pair.legs, *one.pair.rear)]
    legs = transform_points(ends, pose)
    if one.canopy is None:
        return SupportOutline(legs, sheet.leg_diameter_m, None, np.zeros(3))
    plate, thickness = one.canopy, sheet.canopy_thickness_m
    middle = np.array([plate.span.mean(), 0.0, 0.0])
    middle[2] = thickness / 2 - plate.plane.above(middle[None])[0]
    scan_from_canopy = np.eye(4)
    scan_from_canopy[:3, :3] = axes_from_z(plate.normal, plate.frame.axes[0]).T
    scan_from_canopy[:3, 3] = plate.frame.to_parent(middle)
    size = np.array([np.ptp(plate.span), sheet.canopy_width_m, thickness])
    return SupportOutline(legs, sheet.leg_diameter_m, pose @ scan_from_canopy, size)
