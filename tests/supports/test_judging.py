"""Defects that are put into a sound scan by hand are named where they lie, and blame no support."""

import numpy as np
import pytest

import pointwright as pw
from pointwright.supports.judging.scan import judge_scan
from pointwright.supports.sheet import Sheet, read_settings


@pytest.fixture(scope="module")
def face(simulated):
    return simulated(supports=10, points=5000, detail=0.9, dust=0.8, noise=0.02)


def along(face):
    heads = face.true("x", "y", "z")
    return (heads[-1] - heads[0]) / np.linalg.norm(heads[-1] - heads[0])


def measure(face, xyz, kept=slice(None), **options):
    return face.measure(pw.PointCloud(xyz[kept], {"label": face.cloud.labels[kept]}), **options)


def judge(face, xyz):
    sheet = read_settings(face.sheet, Sheet)
    return judge_scan(xyz - face.cloud.xyz.mean(axis=0), face.cloud.labels, sheet)


def double(face, offset, low=3.5, high=7.5):
    """Moves every other point of a stretch, as if it were of a second pass."""
    is_second = (np.arange(len(face.cloud)) % 2 == 0) & (face.places > low) & (face.places < high)
    return face.cloud.xyz + np.outer(is_second, offset)


def test_a_sound_scan_with_dust_hoses_and_ribs_has_no_defect(face):
    survey = face.measure()
    assert survey.scan_defects == []
    assert not any("thin" in note for note in survey.notes)


def test_a_doubled_stretch_is_named_by_the_mines_numbers_and_fails_no_support(face):
    survey = measure(face, double(face, 0.17 * along(face)), first_number=101, reverse=True)
    (defect,) = survey.scan_defects
    assert (defect.kind, defect.note) == ("doubled", survey.notes[0])
    assert defect.first in (103, 104)
    assert defect.last in (107, 108)
    assert 1.5 < defect.start_m < 5.3 < 10 < defect.end_m < 14
    assert defect.size_mm == pytest.approx(170, rel=0.4)
    assert survey.numbers("fail") == []
    assert set(survey.numbers("unknown")) >= {104, 105, 106, 107}


@pytest.mark.parametrize("direction", ["across", "up"])
def test_a_scan_that_is_doubled_from_end_to_end_is_found_too(face, direction):
    offset = 0.2 * (np.cross(along(face), [0, 0, 1]) if direction == "across" else np.eye(3)[2])
    quality = judge(face, double(face, offset, -99, 99))
    heads = face.true("x", "y", "z") - face.cloud.xyz.mean(axis=0)
    assert all(quality.kinds_at(head) == {"doubled"} for head in heads[1:-1])
    assert quality.error_at(heads[5]) == pytest.approx(0.2, rel=0.4)


def test_spacing_that_runs_off_is_drift_and_no_fault(face):
    slip = np.interp(face.places, (4, 8), (0, 0.45))
    survey = measure(face, face.cloud.xyz + np.outer(slip, along(face)))
    (defect,) = survey.scan_defects
    assert defect.kind == "drift"
    assert defect.first <= 4 < 8 <= defect.last
    assert defect.size_mm == pytest.approx(450, abs=100)
    assert "bow" in defect.note
    assert survey.numbers("fail") == []


def test_a_slip_of_half_a_centre_distance_shifts_no_number_and_shows_no_other_type(face):
    slip = np.interp(face.places, (2.5, 7.5), (0, -0.9))
    survey = measure(face, face.cloud.xyz + np.outer(slip, along(face)))
    (defect,) = survey.scan_defects
    assert (defect.kind, defect.size_mm) == ("drift", pytest.approx(900, abs=100))
    assert (len(survey.supports), survey.numbers("fail")) == (10, [])
    assert "other type" not in {one.state for one in survey.supports}
    last = [survey.supports[-1].figures[axis].value for axis in "xyz"]
    assert last == pytest.approx(face.true(*"xyz")[-1] - 0.9 * along(face), abs=0.03)


def test_supports_beyond_a_thin_end_are_noted_by_the_mines_numbers(face):
    kept = (face.places > 4.5) | (np.arange(len(face.cloud)) % 100 == 0)
    survey = measure(face, face.cloud.xyz, kept, reverse=True)
    assert [note.split(",")[0] for note in survey.notes if "More supports" in note] == [
        "More supports seem to stand after number 6"
    ]


def test_thin_cover_is_named_and_is_no_missing_support(face):
    is_thin = (face.places > 3.5) & (face.places < 6.5)
    survey = measure(face, face.cloud.xyz, ~is_thin | (np.arange(len(is_thin)) % 50 == 0))
    assert [(one.kind, one.first, one.last) for one in survey.scan_defects] == [("thin", 4, 6)]
    assert (len(survey.supports), survey.numbers("fail")) == (10, [])


def test_faults_of_the_supports_are_no_defect_of_the_scan(faulty):
    assert faulty.measure().scan_defects == []
