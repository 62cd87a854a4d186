import numpy as np
import pytest

from pointwright.report.face_text import format_ranges
from pointwright.supports.measurement import Measurement
from pointwright.supports.survey import Support, Survey


@pytest.mark.parametrize(
    ("value", "status"),
    [
        (0, "pass"),
        (-39, "pass"),
        (45, "unknown"),
        (-55, "unknown"),
        (61, "fail"),
        (np.nan, "unknown"),
    ],
)
def test_a_value_must_clear_a_limit_by_twice_its_deviation(value, status):
    assert Measurement(value, 5).check_range(-50, 50) == status


def test_runs_of_numbers_are_shortened():
    assert format_ranges([1, 2, 3, 5, 7, 8]) == "1 to 3, 5, 7, 8"


def test_a_survey_prints_in_one_line_however_many_supports_it_has():
    height = Measurement(3.141592, 0.012345)
    sound = [Support(n, "pass", [], [], False, {"height_m": height}) for n in range(1, 150)]
    leaning = Support(150, "fail", ["lean"], [], False, {"height_m": height})
    survey = Survey("face.laz", "ZY9000/20/40", "fail", [], {}, [*sound, leaning])
    assert repr(survey) == (
        "Survey(scan='face.laz', verdict='fail', supports: 149 pass, 1 fail, 0 unknown)"
    )
    assert repr(leaning) == "Support(number=150, status='fail', faults=['lean'], unknown=[])"
    assert repr(height) == "Measurement(value=3.1416, sd=0.0123)"
