"""Surveys of made-up faces, whose supports stand exactly where a test puts them."""

import numpy as np

from pointwright.geometry.transforms import rotation_about_z, transform_from_euler
from pointwright.io.units import Coordinates
from pointwright.supports.dates import parse_date
from pointwright.supports.history import StoredSurvey
from pointwright.supports.measurement import Measurement
from pointwright.supports.movement import compare_surveys
from pointwright.supports.points import ScanTransform
from pointwright.supports.sheet import Sheet
from pointwright.supports.survey import POSTURE_COLUMNS, CheckedFace, Support, Survey

SHEET = Sheet(
    name="ZY8400/20/40",
    legs=2,
    centre_distance_m=1.75,
    height_range_m=(2.0, 4.0),
    canopy_length_m=3.89,
    canopy_width_m=1.7,
    canopy_thickness_m=0.49,
    side_plate_height_m=0.51,
    leg_diameter_m=0.42,
    leg_spacing_m=0.83,
)
# The columns of a face's state: its place in the seam's own axes, its height and its angles.
AHEAD, LEFT, UP, HEIGHT, PITCH = range(5)
NOISE = np.array([0.005, 0.004, 0.004, 0.02, 0.1, 0.12, 0.2, 0.2])
SCATTER = np.array([0.012, 0.012, 0.012, 0.02, 0.7, 0.6, 0.6, 0.8])
SEAM = transform_from_euler(yaw=40, pitch=8, roll=-12)[:3, :3]


def set_supports(count, rng):
    """The (N, 8) state of a face whose supports have just been set."""
    state = np.array([0, 0, 3, 3.3, 0, 0, 15, 35]) + SCATTER * rng.normal(size=(count, 8))
    state[:, LEFT] += SHEET.centre_distance_m * np.arange(count)
    return state


def scan(state, rng, *, turn=0.0, shift=(0, 0, 0), numbers=None, date="2026-03-14T06:00"):
    """A noisy survey of a state, in coordinates that are turned by degrees and then shifted."""
    rotation = rotation_about_z(np.radians(turn)) @ SEAM
    values = state + NOISE * rng.normal(size=state.shape)
    values[:, :3] = values[:, :3] @ rotation.T + shift
    supports = [
        Support(
            number,
            "pass",
            [],
            [],
            None,
            dict(zip(POSTURE_COLUMNS, map(Measurement, row, NOISE), strict=True)),
        )
        for number, row in zip(numbers or range(1, len(state) + 1), values, strict=True)
    ]
    survey = Survey("face.laz", SHEET.name, "pass", [], {}, supports, date=parse_date(date))
    return CheckedFace(survey, [], rotation.T, None, 1)


def compare(earlier, later):
    """The later survey, with its comparison."""
    supports = {one.number: one for one in earlier.survey.supports}
    history = [StoredSurvey("monday", earlier.survey.date, supports)]
    transform = ScanTransform(np.zeros(3), np.ones(3), Coordinates())
    return compare_surveys(later, history, SHEET, transform, [])[0].survey
