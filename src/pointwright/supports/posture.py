"""From the fitted parts of one support to its figures."""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.cylinders import Cylinder
from pointwright.geometry.fits import unit
from pointwright.supports.figures import Figure
from pointwright.supports.pairing import Stand
from pointwright.supports.plates import Plate, likely
from pointwright.supports.seam import Seam
from pointwright.supports.sheet import Sheet

_DRAWS = 400
_YAW_SD = np.radians(1.5)
"""How far a support may be turned from the face's direction, where one leg cannot tell."""

# What a fit's own scatter cannot show, such as the bias that range noise gives a curved surface.
_PLACE_SD = np.array([0.003, 0.002, 0.002])
_PLATE_SD = 0.04
# Past these, a figure says too little to be given.
_VAGUEST_METRES = 0.06
_VAGUEST_DEGREES = 1.5


class Posture(NamedTuple):
    """Each figure is empty where the scan does not show it."""

    place: np.ndarray | None = None
    """Where the line midway between the legs meets the canopy's main underside."""
    covariance: np.ndarray = np.full((3, 3), np.nan)
    shared_covariance: np.ndarray = np.zeros((3, 3))
    """Of the error that all supports of a scan have alike, which cancels between them."""
    height: Figure = Figure()
    canopy_pitch: Figure = Figure()
    canopy_roll: Figure = Figure()
    leg_angle: Figure = Figure()
    shield_angle: Figure = Figure()
    pitch: Figure = Figure()
    """Against the seam, as is the lean."""
    lean: Figure = Figure()

    def along(self, direction: np.ndarray, absolute: bool = False) -> Figure:
        """How far the place lies along a unit direction; unless `absolute`, to compare supports."""
        if self.place is None:
            return Figure()
        covariance = self.covariance + absolute * self.shared_covariance
        return Figure(
            float(self.place @ direction), float(direction @ covariance @ direction) ** 0.5
        )


def posture_of(
    stand: Stand, canopy: Plate | None, shield: Plate | None, seam: Seam, sheet: Sheet
) -> Posture:
    """Each figure is worked out for the fits, and for many draws from their errors."""
    rng = np.random.default_rng(0)
    middle, axis, left = _leg_draws(stand, sheet, rng)
    leg = stand.legs[0]
    bias = np.hypot(_PLACE_SD[0], 1.5 * leg.noise**2 / np.median(leg.radii))
    leg_angle = _angle(np.arccos(axis[:, 2]), np.degrees(0.8 * bias / leg.length))
    shield_angle = Figure()
    if shield:
        shield_angle = _angle(np.arccos(np.abs(shield.draws(rng, _DRAWS)[1][:, 2])), _PLATE_SD)
    seam_sd = np.degrees(seam.tilt_sd)
    if canopy is None:
        return Posture(leg_angle=leg_angle, shield_angle=shield_angle)

    on_canopy, up = canopy.draws(rng, _DRAWS)
    forward = unit(np.cross(left, up))
    left = np.cross(up, forward)
    place = middle + axis * (_dot(on_canopy - middle, up) / _dot(axis, up))[:, None]
    frame = canopy.pose.frame
    covariance = np.cov(place.T) + frame.T @ np.diag(_PLACE_SD**2) @ frame
    posture = Posture(
        canopy_pitch=_angle(np.arcsin(forward[:, 2]), _PLATE_SD),
        canopy_roll=_angle(np.arcsin(left[:, 2]), _PLATE_SD),
        leg_angle=leg_angle,
        shield_angle=shield_angle,
        pitch=_angle(np.arcsin(forward @ seam.normal), _PLATE_SD, seam_sd[0]),
        lean=_angle(np.arcsin(left @ seam.normal), _PLATE_SD, seam_sd[1]),
    )
    if np.trace(covariance) > _VAGUEST_METRES**2:
        return posture
    height = _height(place, up, left, seam, sheet)
    shared = frame.T @ np.diag(np.square([bias, bias / 3, 0])) @ frame
    return posture._replace(
        place=place[0], covariance=covariance, shared_covariance=shared, height=height
    )


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first * second).sum(axis=1)


def _angle(draws: np.ndarray, unseen_sd: float, reference_sd: float = 0.0) -> Figure:
    """In degrees, from draws in radians."""
    sd = float(np.hypot(np.degrees(np.sqrt(np.mean((draws - draws[0]) ** 2))), unseen_sd))
    figure = Figure(float(np.degrees(draws[0])), sd).unless_over(_VAGUEST_DEGREES)
    return figure - Figure(0, reference_sd)


def _leg_draws(
    stand: Stand, sheet: Sheet, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points and directions of the line midway between the legs, and directions across them."""
    tops, axes = zip(*(_axis_draws(leg, stand.top, rng) for leg in stand.legs), strict=True)
    weights = [1 / np.trace(leg.covariance[2:, 2:]) for leg in stand.legs]
    axis = unit(np.average(axes, axis=0, weights=weights))
    if len(tops) == 2:
        # Where the two disagree by more than they should, either may be the wrong one.
        twist = stand.legs[0].axis - stand.legs[1].axis
        excess = max(1 - 2 * sum(1 / weight for weight in weights) / (twist @ twist + 1e-12), 0)
        axis = unit(axis + likely(np.zeros(3), excess * np.outer(twist, twist) / 4, rng, _DRAWS))
        # The legs are parallel, so the better seen one steadies the other about its own middle.
        tops = tuple(
            centres + axis * ((stand.top - leg.centre) @ leg.axis)
            for leg, centres in zip(stand.legs, tops, strict=True)
        )
        across = tops[1] - tops[0]
        return (tops[0] + tops[1]) / 2, axis, unit(across - _dot(across, axis)[:, None] * axis)
    yaw = likely(np.zeros(1), np.array([[_YAW_SD**2]]), rng, _DRAWS)
    left = unit(stand.left + yaw * np.cross(stand.left, stand.axis))
    side = np.sign((stand.top - stand.legs[0].centre) @ stand.left)
    return tops[0] + side * sheet.leg_spacing_m / 2 * left, axis, left


def _axis_draws(
    leg: Cylinder, top: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    errors = likely(np.zeros(4), leg.covariance, rng, _DRAWS)
    across = leg.frame[:2]
    return leg.centre + errors[:, :2] @ across, unit(leg.axis + errors[:, 2:] @ across)


def _height(
    place: np.ndarray, up: np.ndarray, left: np.ndarray, seam: Seam, sheet: Sheet
) -> Figure:
    """Square to the base, which lies along the seam but rolls with the canopy."""
    lean = left[0] @ seam.normal
    square = unit(seam.normal - lean * left[0])
    heights = (place - seam.base) @ seam.normal / (square @ seam.normal)
    heights += sheet.canopy_thickness_m / (up @ square)
    # A leaning base has either sunk on one side or lifted on the other.
    rocking = 0.08 * sheet.canopy_width_m * lean
    sd = np.linalg.norm([heights.std(), seam.base_sd, rocking])
    return Figure(float(heights[0]), float(sd)).unless_over(1.5 * _VAGUEST_METRES)
