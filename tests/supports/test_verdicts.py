"""The verdicts on faces in production, against what was planted in them."""

import pytest

import pointwright as pw
from benchmarks.verdicts import find_wrong_verdicts, match_supports, read_truth

WORKING_FACES = [
    "advancing",
    "bow",
    "doubled",
    "fixed",
    "lagging",
    "lowered",
    "skewed",
    "transition",
]


def list_wrong(survey, folder):
    rows = zip(survey.supports, match_supports(survey, read_truth(folder)), strict=True)
    return [(row.number, what) for row, true in rows for what in find_wrong_verdicts(row, true)]


@pytest.fixture
def working(simulated):
    return lambda *situations: simulated(
        supports=10, situations=situations, stepped=None, faults=None
    )


@pytest.mark.parametrize("name", WORKING_FACES)
def test_no_verdict_is_wrong_on_another_simulators_working_faces(data, name):
    folder = data / "working_faces" / name
    survey = pw.measure(folder / "face.laz", folder / "support.yaml")
    assert list_wrong(survey, folder) == []
    planted = set().union(*(true.faults for true in read_truth(folder).supports))
    assert set().union(*(row.faults for row in survey.supports)) == planted


@pytest.mark.parametrize(
    ("situation", "check"),
    [
        ("lagging", "straightness"),
        ("lowered", "contact"),
        ("skewed", "skew"),
        ("missing", "missing"),
    ],
)
def test_a_planted_fault_fails_its_own_check(working, situation, check):
    face = working(situation)
    survey = face.measure()
    assert list_wrong(survey, face.folder) == []
    assert any(check in row.faults for row in survey.supports)


def test_without_a_floor_canopies_that_pitch_alike_neither_pass_nor_hang(working):
    face = working("pitched", "no-floor")
    survey = face.measure()
    assert list_wrong(survey, face.folder) == []
    assert all("pitch" in row.unknown + row.faults for row in survey.supports)
    assert not any("contact" in row.faults for row in survey.supports)


def test_gate_ends_are_unknown_until_they_are_left_out(working):
    face = working("gate-ends")
    gates = [n for n, true in enumerate(read_truth(face.folder).supports, 1) if true.is_gate]
    others = [row for row in face.measure().supports if row.state == "other type"]
    assert [(row.number, row.status) for row in others] == [(n, "unknown") for n in gates]
    survey = face.measure(skip=gates)
    assert [row.number for row in survey.supports] == [n for n in range(1, 11) if n not in gates]
