import numpy as np
import pytest

from pointwright.report.face_text import format_ranges
from pointwright.supports.checks import fit_lines
from pointwright.supports.measurement import Measurement
from pointwright.supports.survey import Support, Survey


def offsets(ahead, slope=0.01):
    along = 1.75 * np.arange(len(ahead))
    return fit_lines(along, ahead + slope * along + 3, np.full(len(ahead), 0.004), (0.6, 0.9))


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


@pytest.mark.parametrize("seed", range(20))
def test_each_support_is_judged_against_its_own_line(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(10, 200)
    advanced = np.arange(count) < rng.integers(3, count - 3)
    true = rng.uniform(-0.015, 0.015, count)
    true[rng.integers(count)] = rng.choice([-1, 1]) * rng.uniform(0.1, 0.2)
    lines = offsets(true + advanced * rng.uniform(0.6, 0.9), rng.uniform(-0.02, 0.02))
    assert lines.offsets == pytest.approx(true, abs=0.02)
    assert np.array_equal(lines.line, advanced)


@pytest.mark.parametrize(
    ("ahead", "out_by"), [(0.75, 0), (-0.75, 0), (0.3, 0.3), (1.05, 0.15), (1.6, 1.6)]
)
def test_one_support_may_stand_a_whole_advance_apart_but_no_other_distance(ahead, out_by):
    lone = np.arange(9) == 4
    assert offsets(ahead * lone).offsets == pytest.approx(out_by * lone, abs=0.002)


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
