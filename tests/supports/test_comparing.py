"""Comparing surveys of made-up faces, whose true motion is known, and reading stored surveys."""

import csv
import os
import re
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

import pointwright as pw
from pointwright.report.change_text import summarise_changes
from pointwright.supports.dates import date_scan, date_to_seconds, parse_date
from pointwright.supports.history import find_tables, read_history, select_earlier
from pointwright.supports.measurement import Measurement
from pointwright.supports.table import read_table, write_table
from tests.released.inputs import FILES
from tests.supports.surveys import AHEAD, HEIGHT, LEFT, PITCH, UP, compare, scan, set_supports

FRAMES = {
    "the same": {},
    "300 m off": {"shift": (230, 193, -42)},  # Nearly straight towards the coal.
    "turned": {"turn": 137, "shift": (-40, 7, 2)},
    "half turned": {"turn": 180},
    "a national grid": {"turn": -0.4, "shift": (700_000, 6_600_000, -500)},
}


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def say(survey):
    return {line.title: line.text for line in summarise_changes(survey)}


def column(survey, name):
    return np.array([one.figures[name].value for one in survey.supports])


def change(face, numbers, **fields):
    supports = [replace(s, **fields) if s.number in numbers else s for s in face.survey.supports]
    return face._replace(survey=replace(face.survey, supports=supports))


@pytest.mark.parametrize("frame", FRAMES)
def test_only_the_support_that_moved_is_listed_in_any_coordinates(frame, rng):
    state = set_supports(12, rng)
    earlier = scan(state, rng)
    state[3, AHEAD] += 0.12
    survey = compare(earlier, scan(state, rng, **FRAMES[frame]))
    assert survey.comparison.moved == {"moved_forward_mm": [4]}
    assert survey.comparison.motion.kind == ("still" if frame == "the same" else "frame")
    assert survey.comparison.motion.turn_deg % 360 == pytest.approx(
        FRAMES[frame].get("turn", 0) % 360, abs=0.1
    )
    assert column(survey, "moved_forward_mm") == pytest.approx(120 * np.eye(12)[3], abs=25)
    assert ("hides any advance" in say(survey)["Whole face"]) == (frame != "the same")


def test_an_advance_is_stated_once_with_the_support_that_stayed(rng):
    before, after = set_supports(30, rng), set_supports(30, rng)
    after[:, AHEAD] += 0.8
    after[6] = before[6]
    after[20, PITCH] += 9
    survey = compare(scan(before, rng), scan(after, rng))
    assert say(survey)["Whole face"].startswith("advanced 0.8 m, if both scans share")
    assert say(survey)["Moved"].startswith("support 7 did not advance; ")
    assert survey.comparison.moved["moved_forward_mm"] == [7]
    assert 21 in survey.comparison.moved["canopy_pitch_change_deg"]
    assert sum(map(len, survey.comparison.moved.values())) <= 4


@pytest.mark.parametrize(
    ("count", "frame", "words"),
    [
        (5, "the same", "supports 1 to 5 advanced 0.8"),
        (6, "the same", "supports 1 to 6 advanced 0.8"),
        (8, "the same", "supports 9 to 12 did not advance"),
        (5, "turned", "m more than the rest"),
        (8, "turned", "m less than the rest"),
    ],
)
def test_a_face_that_is_half_advanced_is_not_taken_for_a_turned_one(count, frame, words, rng):
    state = set_supports(12, rng)
    earlier = scan(state, rng)
    state[:count, AHEAD] += 0.8
    survey = compare(earlier, scan(state, rng, **FRAMES[frame]))
    forward = column(survey, "moved_forward_mm")
    assert forward - forward[-1] == pytest.approx(800 * (np.arange(12) < count), abs=40)
    assert words in say(survey)["Moved"]


def test_drift_along_a_long_face_is_stated_once_and_moves_no_support(rng):
    state = set_supports(150, rng)
    earlier = scan(state, rng)
    state[:, AHEAD] += 0.4 * np.sin(np.linspace(0, 4, 150))
    state[:, UP] += 0.003 * state[:, LEFT]
    state[:, LEFT] *= 1.002
    state[99, AHEAD] -= 0.1
    survey = compare(earlier, scan(state, rng, turn=20))
    assert survey.comparison.moved == {"moved_forward_mm": [100]}
    assert survey.comparison.motion.stretch_percent == pytest.approx(0.2, abs=0.02)
    assert "may be drift" in say(survey)["Whole face"]


def test_a_roof_that_has_come_down_on_every_support_is_not_taken_out_in_silence(rng):
    state = set_supports(12, rng)
    earlier = scan(state, rng)
    state[:, [UP, HEIGHT]] -= 0.2
    survey = compare(earlier, scan(state, rng))
    assert survey.comparison.motion.up_m == pytest.approx(-0.2, abs=0.01)
    assert survey.comparison.common_changes == pytest.approx({"height_change_mm": -200}, abs=25)
    assert say(survey)["Moved"] == "none beyond that"
    assert "mm down" in say(survey)["Whole face"]


def test_a_snake_on_a_long_face_is_not_taken_for_drift(rng):
    state = set_supports(150, rng)
    earlier, advance = scan(state, rng), np.interp(range(150), (60, 80), (0, 0.8))
    state[:, AHEAD] += advance
    survey = compare(earlier, scan(state, rng))
    assert column(survey, "moved_forward_mm") == pytest.approx(1000 * (advance - 0.8), abs=30)
    assert say(survey)["Whole face"] == "advanced 0.8 m, if both scans share their coordinates"
    assert "back" not in say(survey)["Moved"]


def test_a_roof_that_sags_over_part_of_the_face_is_not_taken_for_drift(rng):
    state = set_supports(90, rng)
    earlier, sag = scan(state, rng), 0.2 * np.exp(-(((np.arange(90) - 40) / 8) ** 2))
    state[:, UP] -= sag
    survey = compare(earlier, scan(state, rng))
    assert column(survey, "moved_up_mm") == pytest.approx(-1000 * sag, abs=25)
    assert say(survey)["Whole face"] == "has not advanced"


def test_supports_that_stayed_as_they_were_are_not_said_to_have_changed(rng):
    state = set_supports(12, rng)
    earlier = scan(state, rng)
    state[:8, UP] -= 0.4
    state[:9, PITCH] += 9
    lowered, level = say(compare(earlier, scan(state, rng)))["Moved"].split("; ")
    assert re.fullmatch(r"supports 1 to 8: canopy (39|40)\d mm down", lowered)
    assert level == "supports 10 to 12: canopy pitch unchanged"


def test_an_advance_is_stated_with_its_creep_along_the_face(rng):
    before, after = set_supports(30, rng), set_supports(30, rng)
    after[:, [AHEAD, LEFT]] += 1.6, 0.4
    text = say(compare(scan(before, rng), scan(after, rng)))["Whole face"]
    assert re.match(r"advanced 1.6 m, (39|40)\d mm to the left, if", text)


def test_it_says_so_when_nothing_has_changed(rng):
    state = set_supports(12, rng)
    assert say(compare(scan(state, rng), scan(state, rng, date="2026-03-15"))) == {
        "This survey": "face.laz, 15 Mar 2026 (as given)",
        "Compared with": "monday, 14 Mar 2026, 06:00 (as given)",
        "New faults": "none",
        "Cleared": "none",
        "Whole face": "has not advanced",
        "Moved": "none",
    }


@pytest.mark.parametrize(("count", "scale"), [(12, 1 / 0.3048), (3, 1)])
def test_positions_that_cannot_be_compared_are_not_called_unmoved(count, scale, rng):
    state = set_supports(count, rng)
    earlier = scan(state * [*[scale] * 3, *[1] * 5], rng)
    survey = compare(earlier, scan(state, rng, turn=30))
    assert survey.comparison.motion is None
    assert np.isnan(column(survey, "moved_forward_mm")).all()
    assert say(survey)["Moved"].startswith("not known")
    assert say(survey)["Not compared"] == f"position of supports 1 to {count}"


def test_a_support_that_a_bad_scan_has_blurred_is_not_called_unmoved(rng):
    state = set_supports(8, rng)
    earlier, later = scan(state, rng), scan(state, rng)
    figures = later.survey.supports[4].figures
    blurred = {name: figure.add_uncertainty(60 * figure.sd) for name, figure in figures.items()}
    survey = compare(earlier, change(later, [5], figures=blurred))
    assert say(survey)["Moved"] == "none, of those compared"
    assert say(survey)["Not compared"] == "everything of support 5"


def test_a_fault_is_new_or_cleared_only_if_both_surveys_checked_it(rng):
    state = set_supports(9, rng)
    earlier = scan(state[:8], rng)
    earlier = change(change(earlier, [1, 3, 5, 6], faults=["height"]), [4], unknown=["height"])
    later = scan(state[1:], rng, numbers=range(2, 10))
    later = change(change(later, [2, 3, 4, 9], faults=["height"]), [6], unknown=["height"])
    later = change(change(later, [7], faults=["skew"]), [8], faults=["missing"])
    found = compare(earlier, later).comparison
    assert found.new == {"height": [2], "missing": [8]}
    assert found.persisting == {"height": [3]}
    assert found.maybe_new == {"height": [4, 9], "skew": [7]}  # The earlier one has no skew.
    assert found.cleared == {"height": [5]}
    assert found.maybe_cleared == {"height": [1, 6]}
    assert (found.only_earlier, found.not_compared["moved_forward_mm"]) == ([1], [9])


def test_a_check_that_was_not_made_neither_clears_a_fault_nor_makes_one_new(tmp_path, rng):
    state = set_supports(6, rng)
    earlier = change(change(scan(state, rng), [1], faults=["height"]), [2], not_checked=["height"])
    later = change(change(scan(state, rng), [2], faults=["height"]), [1], not_checked=["height"])
    write_table(earlier.survey.supports, tmp_path / "a.csv")
    stored = list(read_table(tmp_path / "a.csv")[0].values())
    said = say(compare(earlier._replace(survey=replace(earlier.survey, supports=stored)), later))
    assert said["New faults"] == said["Cleared"] == "none known"
    assert said["Faults now, not checked then"] == "height of support 2"
    assert said["Faults then, not checked now"] == "height of support 1"


@pytest.mark.parametrize("frame", ["the same", "turned"])
@pytest.mark.parametrize(
    ("numbers", "remedy"), [(range(3, 15), "have number 1;"), (range(12, 0, -1), "reverse=True")]
)
def test_another_numbering_is_refused_in_any_coordinates(frame, numbers, remedy, rng):
    state = set_supports(12, rng)
    earlier, later = (numbers, None) if "reverse" in remedy else (None, numbers)
    with pytest.raises(pw.DataError, match=remedy):
        compare(scan(state, rng, numbers=earlier), scan(state, rng, numbers=later, **FRAMES[frame]))


def test_numbers_that_slipped_during_an_advance_are_refused(rng):
    after = set_supports(12, rng)
    after[:, AHEAD] += 0.8
    with pytest.raises(pw.DataError, match="have number 1;"):
        compare(scan(set_supports(12, rng), rng), scan(after, rng, numbers=range(2, 14)))


def store(folder, name, date, rng):
    (path := folder / name / "supports.csv").parent.mkdir()
    write_table(scan(set_supports(4, rng), rng).survey.supports, path, parse_date(date))
    return path


def test_a_folder_of_surveys_is_ordered_by_date_without_the_new_one_or_later_ones(tmp_path, rng):
    for name, day in {"wed": 11, "mon": 9, "tue": 10, "thu": 12, "fri": 13}.items():
        store(tmp_path, name, f"2026-03-{day:02}", rng)
    store(tmp_path, "old 2026-03-01", None, rng)
    (tmp_path / "tonnes.csv").write_text("shift,tonnes\n1,900\n")
    notices = []
    history = read_history(find_tables(tmp_path, tmp_path / "thu"), notices)
    earlier = select_earlier(history, parse_date("2026-03-12"), notices)
    assert [one.name for one in earlier] == ["old 2026-03-01", "mon", "tue", "wed"]
    assert [notice.split()[-1] for notice in notices] == ["tonnes.csv.", "1."]


def test_a_table_of_an_earlier_release_opens_and_is_dated_by_its_file():
    (stored,) = read_history(find_tables(FILES, None), [])
    assert (stored.date.source, list(stored.supports)) == ("table", [1, 2, 3, 4])
    assert stored.supports[4].unknown == ["height"]
    assert stored.supports[2].figures["spacing_mm"].value == 10.9


def test_an_earlier_release_did_not_check_a_face_with_two_lines_as_we_do(tmp_path):
    text = (FILES / "supports.csv").read_text("utf-8")
    (tmp_path / "a.csv").write_text(text.replace(",no,", ",yes,", 3))
    assert read_table(tmp_path / "a.csv")[0][4].not_checked == ["straightness"]
    assert read_table(FILES / "supports.csv")[0][4].not_checked == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_table_that_a_spreadsheet_has_saved_again_reads_the_same(encoding, tmp_path, rng):
    path = store(tmp_path, "a", "2026-03-14T22:30", rng)
    header, *rows = csv.reader(path.read_text("utf-8").splitlines())
    with (tmp_path / "b.csv").open("w", encoding=encoding, newline="") as stream:
        csv.writer(stream, delimiter=";").writerows(
            [
                ["Streb Süd"],
                [*map(str.title, header), "Bemerkung"],
                *([*(cell.replace(".", ",") for cell in row), "geprüft"] for row in rows[::-1]),
                [],
                ["Geprüft von M."],
            ]
        )
    (clean, date), (saved, saved_date) = read_table(path), read_table(tmp_path / "b.csv")
    assert saved_date == date == parse_date("2026-03-14T22:30")
    assert [repr(saved[n].figures) for n in clean] == [repr(s.figures) for s in clean.values()]


def test_rounding_widens_the_deviation_and_lost_columns_pass_no_check(tmp_path):
    header = (
        "support,x,y,z,height_m,canopy_pitch_deg,canopy_roll_deg,leg_angle_deg,shield_angle_deg"
    )
    text = f"{header},scanned_unix_s,date_source\n1,5.1,2,3,3,1,1,1,1,1.77E+09,given\n"
    (tmp_path / "a.csv").write_text(text)
    supports, date = read_table(tmp_path / "a.csv")
    assert supports[1].figures["x"] == Measurement(5.1, 0.1 / 12**0.5)
    assert "height" in supports[1].unknown
    assert date is None
    (tmp_path / "a.csv").write_text(text.replace("3,3,1", "3,37.205,1"))
    with pytest.raises(pw.FileError, match=r"line 2: height_m .* thousands separator"):
        read_table(tmp_path / "a.csv")


def test_a_scan_is_dated_by_the_best_evidence(tmp_path):
    def date(name, **fields):
        pw.write(pw.PointCloud(np.eye(3), fields), tmp_path / name)
        os.utime(tmp_path / name, (noon, noon))
        found = date_scan(pw.read(tmp_path / name), [tmp_path / name], tmp_path / "out")
        return found.source, date_to_seconds(found)

    noon = datetime(2020, 5, 17, 12, tzinfo=UTC).timestamp()
    gps = noon - datetime(1980, 1, 6, tzinfo=UTC).timestamp() + 18 - 1e9
    assert date("20190101.laz", gps_time=np.full(3, gps - 60)) == ("points", noon - 60)
    assert date("a.ply", time=np.full(3, noon - 5)) == ("points", noon - 5)
    assert date("east_2019-02-03_0630.ply") == ("name", datetime(2019, 2, 3, 6, 30).timestamp())
    assert date("20191399.ply", time=np.arange(3.0)) == ("file", noon)
    assert date_scan(pw.PointCloud(np.eye(3)), [], None) is None
    with pytest.raises(pw.UsageError, match="such as 2026-03-14"):
        parse_date("03/04/2026")
