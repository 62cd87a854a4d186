"""Computing a support's position, height and angles from its fitted parts.

The errors are propagated by Monte Carlo. In each array of samples, row 0 holds the fit itself and
the other rows hold random draws from the fit's covariance.
"""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.cylinders import Cylinder
from pointwright.geometry.transforms import normalise
from pointwright.supports.legs import axis_variance
from pointwright.supports.measurement import Measurement
from pointwright.supports.pairing import LegPair, measure_leg_spacing
from pointwright.supports.plates import Plate, sample_fit
from pointwright.supports.seam import Seam
from pointwright.supports.sheet import Sheet

_SAMPLES = 400  # Gives each standard deviation to about 4%.

# Allowances for errors that the residuals of a fit cannot show.
_POSITION_SD_M = np.array([0.003, 0.002, 0.002])  # Ahead, to the left and up.
_PLATE_SD_DEG = 0.04
_SINGLE_LEG_YAW_SD_RAD = np.radians(1.5)  # One leg cannot show how far its support is turned.
_LEG_BIAS_FACTOR = 1.5  # Times noise² / radius: range noise shifts the axis of a curved surface.
_SIDEWAYS_BIAS_DIVISOR = 3  # The sensor passes in front, so less of that shift is sideways.
_TILT_BIAS_SHARE = 0.8  # Of that shift, by which the two ends of a leg may differ.
_HEADING_SD_DEG = 0.25
_SPARSE_LEG_POINTS = 130  # So few may misplace a leg by 1 degree of heading, and half by 4.
_SPACING_TOLERANCE_M = 0.025
_PART_LENGTH_M = 1.5  # Over which an error of the scan itself turns a part.
_ROCKING_WIDTHS = 0.08  # A leaning base has sunk on one side or lifted on the other.

# A measurement with a larger deviation says too little, and is left empty.
_MAX_POSITION_SD_M = 0.06
_MAX_HEIGHT_SD_M = 0.09
_MAX_ANGLE_SD_DEG = 1.5


class Posture(NamedTuple):
    """How one support stands, in metres and degrees. What the scan does not show is empty."""

    position: np.ndarray | None = None
    """Where the line midway between the legs meets the canopy's main underside."""
    covariance: np.ndarray = np.full((3, 3), np.nan)
    shared_covariance: np.ndarray = np.zeros((3, 3))
    """Of the error that is the same for all supports of a scan, and so cancels between them."""
    height: Measurement = Measurement()
    canopy_pitch: Measurement = Measurement()
    canopy_roll: Measurement = Measurement()
    leg_angle: Measurement = Measurement()
    shield_angle: Measurement = Measurement()
    pitch: Measurement = Measurement()
    """The canopy's pitch against the seam."""
    lean: Measurement = Measurement()
    """The canopy's roll against the seam."""
    left: np.ndarray | None = None
    """The unit direction from its right leg to its left leg, if both show."""
    heading_sd: float = np.nan

    def measure_heading(self, frame: np.ndarray) -> Measurement:
        """Return by how many degrees the support is turned to the left of a (3, 3) frame."""
        if self.left is None:
            return Measurement()
        ahead, along, _ = frame @ self.left
        return Measurement(np.degrees(np.arctan2(-ahead, along)), self.heading_sd)

    def add_uncertainty(self, metres: float) -> "Posture":
        """Return the posture with one more error, by which the scan may misplace any part."""
        degrees = np.degrees(metres / _PART_LENGTH_M)
        return self._replace(
            covariance=self.covariance + metres**2 * np.eye(3),
            height=self.height.add_uncertainty(metres),
            canopy_pitch=self.canopy_pitch.add_uncertainty(degrees),
            canopy_roll=self.canopy_roll.add_uncertainty(degrees),
            leg_angle=self.leg_angle.add_uncertainty(degrees),
            shield_angle=self.shield_angle.add_uncertainty(degrees),
            pitch=self.pitch.add_uncertainty(degrees),
            lean=self.lean.add_uncertainty(degrees),
            heading_sd=np.hypot(self.heading_sd, degrees),
        )

    def project_position(self, direction: np.ndarray, absolute: bool = False) -> Measurement:
        """Return the position's coordinate along a unit direction.

        Its deviation includes the shared error only if `absolute`. Leave that out to compare
        supports of one scan.
        """
        if self.position is None:
            return Measurement()
        covariance = self.covariance + self.shared_covariance if absolute else self.covariance
        variance = float(direction @ covariance @ direction)
        return Measurement(self.position @ direction, variance**0.5)


def compute_posture(
    pair: LegPair, canopy: Plate | None, shield: Plate | None, seam: Seam, sheet: Sheet
) -> Posture:
    """Return the posture of a support. Without a canopy, it has only the leg and shield angles."""
    rng = np.random.default_rng(0)
    middle, axis, left = _sample_midline(pair, sheet, rng)
    leg = pair.legs[0]
    bias = np.hypot(_POSITION_SD_M[0], _LEG_BIAS_FACTOR * leg.noise**2 / np.median(leg.radii))
    tilt_bias = np.degrees(_TILT_BIAS_SHARE * bias / leg.length)
    leg_angle = _summarise_angle(np.arccos(axis[:, 2]), tilt_bias)
    shield_angle = Measurement()
    if shield:
        _, shield_normals = shield.sample(rng, _SAMPLES)
        shield_angle = _summarise_angle(np.arccos(np.abs(shield_normals[:, 2])))
    posture = Posture(leg_angle=leg_angle, shield_angle=shield_angle)
    if len(pair.legs) == 2:
        # Legs that are not as far apart as the sheet says show that one is badly fitted.
        spacing_error = abs(measure_leg_spacing(*pair.legs)[0] - sheet.leg_spacing_m)
        misfit = max(spacing_error - _SPACING_TOLERANCE_M, 0)
        turns = np.cross(left[0], left) @ seam.normal
        sparse_sd = (_SPARSE_LEG_POINTS / min(one.inliers.sum() for one in pair.legs)) ** 2
        misfit_sd = np.degrees(misfit / sheet.leg_spacing_m)
        errors = [np.degrees(turns.std()), _HEADING_SD_DEG, sparse_sd, misfit_sd]
        heading_sd = float(np.linalg.norm(errors))
        posture = posture._replace(left=left[0].copy(), heading_sd=heading_sd)
    if canopy is None:
        return posture

    on_canopy, up = canopy.sample(rng, _SAMPLES)
    forward = normalise(np.cross(left, up))
    left = np.cross(up, forward)
    seam_pitch_sd, seam_roll_sd = np.degrees(seam.tilt_sd)
    posture = posture._replace(
        canopy_pitch=_summarise_angle(np.arcsin(forward[:, 2])),
        canopy_roll=_summarise_angle(np.arcsin(left[:, 2])),
        pitch=_summarise_angle(np.arcsin(forward @ seam.normal)).add_uncertainty(seam_pitch_sd),
        lean=_summarise_angle(np.arcsin(left @ seam.normal)).add_uncertainty(seam_roll_sd),
    )

    positions = middle + axis * (_dot_rows(on_canopy - middle, up) / _dot_rows(axis, up))[:, None]
    axes = canopy.frame.axes
    covariance = np.cov(positions.T) + axes.T @ np.diag(_POSITION_SD_M**2) @ axes
    if np.trace(covariance) > _MAX_POSITION_SD_M**2:
        return posture
    shared_sd = [bias, bias / _SIDEWAYS_BIAS_DIVISOR, 0]
    return posture._replace(
        position=positions[0],
        covariance=covariance,
        shared_covariance=axes.T @ np.diag(np.square(shared_sd)) @ axes,
        height=_measure_height(positions, up, left, seam, sheet),
    )


def _dot_rows(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first * second).sum(axis=1)


def _summarise_angle(samples: np.ndarray, allowance: float = _PLATE_SD_DEG) -> Measurement:
    """Return an angle in degrees from its samples in radians, with an allowance in degrees."""
    scatter = np.degrees(np.sqrt(np.mean((samples - samples[0]) ** 2)))
    angle = Measurement(np.degrees(samples[0]), np.hypot(scatter, allowance))
    return angle.drop_if_uncertain(_MAX_ANGLE_SD_DEG)


def _sample_midline(
    pair: LegPair, sheet: Sheet, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return samples of the line midway between the legs: a point, its axis, and its left."""
    centres, axes = zip(*(_sample_leg_axis(leg, rng) for leg in pair.legs), strict=True)
    weights = [1 / axis_variance(leg) for leg in pair.legs]
    axis = normalise(np.average(axes, axis=0, weights=weights))
    if len(pair.legs) == 1:
        yaw = sample_fit(np.zeros(1), np.array([[_SINGLE_LEG_YAW_SD_RAD**2]]), rng, _SAMPLES)
        left = normalise(pair.left + yaw * np.cross(pair.left, pair.axis))
        side = np.sign((pair.top - pair.legs[0].centre) @ pair.left)
        return centres[0] + side * sheet.leg_spacing_m / 2 * left, axis, left

    # Where the two axes differ by more than their errors explain, either may be the wrong one.
    twist = pair.legs[0].axis - pair.legs[1].axis
    explained = 2 * sum(1 / weight for weight in weights)
    unexplained_share = max(1 - explained / (twist @ twist + 1e-12), 0)
    twist_covariance = unexplained_share * np.outer(twist, twist) / 4
    axis = normalise(axis + sample_fit(np.zeros(3), twist_covariance, rng, _SAMPLES))
    # The legs are parallel, so each is carried up from its own centre along the common axis.
    right_top, left_top = (
        centre + axis * ((pair.top - leg.centre) @ leg.axis)
        for leg, centre in zip(pair.legs, centres, strict=True)
    )
    across = left_top - right_top
    left = normalise(across - _dot_rows(across, axis)[:, None] * axis)
    return (right_top + left_top) / 2, axis, left


def _sample_leg_axis(leg: Cylinder, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return samples of a leg's centre and of its direction."""
    errors = sample_fit(np.zeros(4), leg.covariance, rng, _SAMPLES)
    across = leg.frame[:2]
    return leg.centre + errors[:, :2] @ across, normalise(leg.axis + errors[:, 2:] @ across)


def _measure_height(
    positions: np.ndarray, up: np.ndarray, left: np.ndarray, seam: Seam, sheet: Sheet
) -> Measurement:
    """Return the distance from the base's underside to the canopy's top, square to the base.

    The base is taken to follow the seam towards the coal, and to roll with the canopy.
    """
    lean = left[0] @ seam.normal
    base_normal = normalise(seam.normal - lean * left[0])
    heights = (positions - seam.base) @ seam.normal / (base_normal @ seam.normal)
    heights += sheet.canopy_thickness_m / (up @ base_normal)
    rocking = _ROCKING_WIDTHS * sheet.canopy_width_m * lean
    sd = float(np.linalg.norm([heights.std(), seam.base_sd, rocking]))
    return Measurement(heights[0], sd).drop_if_uncertain(_MAX_HEIGHT_SD_M)
