import csv
import json

import numpy as np
import pytest
from plyfile import PlyData

import pointwright as pw
from pointwright.segment.scan_check import PROFILE_KEY, ScanProfile
from pointwright.supports.points import CANOPY, LEG, OTHER, SHIELD
from pointwright.supports.sheet import Sheet, read_settings
from pointwright.supports.simulation import layout
from pointwright.supports.simulation.design import SupportDesign
from pointwright.supports.survey import POSTURE_COLUMNS


def values(survey, *columns, part="value"):
    return np.array([[getattr(s.figures[name], part) for name in columns] for s in survey.supports])


def table(folder):
    with (folder / "supports.csv").open() as stream:
        return list(csv.DictReader(stream))


def assert_accurate(survey, face):
    errors = values(survey, *POSTURE_COLUMNS) - face.true(*POSTURE_COLUMNS)
    rms = np.sqrt((errors**2).mean(axis=0))
    assert np.linalg.norm(rms[:3]) < 0.02
    assert (rms[3:] < [0.025, 0.3, 0.3, 0.5, 0.5]).all()
    assert (np.abs(errors) <= 2 * values(survey, *POSTURE_COLUMNS, part="sd")).mean() >= 0.9
    assert [" ".join(s.faults) for s in survey.supports] == [row["faults"] for row in face.truth]


@pytest.fixture(scope="module")
def surveyed(sound, tmp_path_factory):
    out = tmp_path_factory.mktemp("survey")
    return sound.measure(out=out), out


def test_every_fault_is_found_on_a_stepped_dipping_face_and_no_other(faulty):
    survey = faulty.measure()
    assert_accurate(survey, faulty)
    assert survey.verdict == "fail"
    assert {support.advanced for support in survey.supports} == {True, False}


def test_four_legs_are_measured_at_the_front_pair(simulated):
    face = simulated(legs=4, size="22/46", supports=4, points=9000)
    assert_accurate(face.measure(), face)


def test_the_shipped_models_labels_are_good_enough(simulated):
    pytest.importorskip("torch")
    face = simulated(supports=4, faults=["pitch"], points=15_000)
    assert_accurate(pw.measure(pw.PointCloud(face.cloud.xyz), face.sheet), face)


def test_the_models_notice_is_among_the_notes(sound):
    model = pw.load_model("supports")
    profile = dict.fromkeys(ScanProfile._fields, (0.001, 1, 100)) | {"unevenness": (0.1, 0.1, 0.1)}
    model.spec = model.spec.model_copy(update={"training": {PROFILE_KEY: profile}})
    survey = pw.measure(sound.cloud, sound.sheet, model=model)
    assert any("unlike" in note for note in survey.notes)


def test_one_label_in_twenty_may_be_wrong(sound):
    rng, labels = np.random.default_rng(0), sound.cloud.labels
    labels = np.where(rng.random(len(labels)) < 0.05, rng.integers(4, size=len(labels)), labels)
    assert_accurate(sound.measure(pw.PointCloud(sound.cloud.xyz, {"label": labels})), sound)


def test_a_conveyor_over_the_floor_does_not_raise_it(sound):
    heads = sound.true("x", "y", "z")
    survey = sound.measure()
    canopy, shield = (sound.cloud.xyz[sound.cloud.labels == part] for part in (CANOPY, SHIELD))
    left = (heads[-1] - heads[0]) / np.linalg.norm(heads[-1] - heads[0])
    forward = np.cross(left, [0, 0, 1])
    forward *= np.sign((canopy.mean(axis=0) - shield.mean(axis=0)) @ forward)
    ahead = (sound.cloud.xyz - heads.mean(axis=0)) @ forward
    covered = sound.cloud.xyz + np.outer((ahead > 0.3) & (sound.cloud.labels == OTHER), [0, 0, 0.2])
    again = sound.measure(pw.PointCloud(covered, {"label": sound.cloud.labels}))
    assert values(again, "height_m") == pytest.approx(values(survey, "height_m"), abs=0.025)


def test_heading_map_coordinates_and_units_change_no_figure(sound, surveyed):
    cos, sin = np.cos(2.2), np.sin(2.2)
    turn, shift = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]), [612_000, 4_380_000, -350]
    moved = pw.PointCloud(1000 * (sound.cloud.xyz @ turn + shift), {"label": sound.cloud.labels})
    survey, before = sound.measure(moved, units="mm"), surveyed[0]
    expected = values(before, *"xyz") @ turn + shift
    assert values(survey, *"xyz") / 1000 == pytest.approx(expected, abs=0.008, rel=0)
    angles = POSTURE_COLUMNS[4:]
    assert values(survey, *angles) == pytest.approx(values(before, *angles), abs=0.3)


@pytest.mark.usefixtures("simulated")
def test_one_sweep_gives_what_it_shows_within_its_uncertainty(tmp_path):
    [made] = pw.simulate_face(
        tmp_path,
        seed=7,
        supports=8,
        size="20/40",
        legs=2,
        faults=[],
        mount="upright",
        beams="os0-32",
        points=100,
    )
    survey = pw.measure(tmp_path / "frame.ply", tmp_path / "support.yaml", use_labels=True)
    true = np.loadtxt(tmp_path / "truth.csv", delimiter=",", skiprows=1, usecols=(1, 2, 3))
    places = values(survey, *"xyz") + made.frame_origin
    given = np.isfinite(places[:, 0])
    errors = np.linalg.norm(places[given, None] - true, axis=2).min(axis=1)
    assert given.sum() >= 2
    assert (errors < 3 * np.linalg.norm(values(survey, *"xyz", part="sd")[given], axis=1)).all()
    assert not survey.numbers("fail")


def test_a_hidden_support_is_empty_and_unknown_and_shifts_no_number(sound, tmp_path):
    scan = sound.only(np.abs(sound.places - 2) > 0.5)
    survey = sound.measure(scan, tmp_path, first_number=41, reverse=True)
    assert [support.number for support in survey.supports] == [41, 42, 43, 44, 45]
    assert values(survey, "x")[-1] == pytest.approx(sound.true("x")[0], abs=0.02)
    hidden = table(tmp_path)[3]
    assert hidden["status"] == survey.verdict == "unknown"
    assert {hidden[name] for name in POSTURE_COLUMNS} == {""}
    assert "spacing" in survey.supports[4].unknown


def test_an_end_support_whose_legs_are_hidden_keeps_its_number(sound):
    survey = sound.measure(sound.only((sound.places > 1.5) | (sound.cloud.labels != LEG)))
    assert survey.numbers("unknown")[0] == 1
    assert values(survey, "x")[1:] == pytest.approx(sound.true("x")[1:], abs=0.02)


def test_one_leg_is_enough_to_place_a_support(sound):
    hidden = (sound.cloud.labels == LEG) & (sound.places > 3) & (sound.places < 3.5)
    place = values(sound.measure(sound.only(~hidden)), *"xyz")[2]
    assert place == pytest.approx(sound.true(*"xyz")[2], abs=0.04)


@pytest.mark.parametrize(
    ("part", "column", "status"),
    [
        (OTHER, "height_m", "unknown"),
        (CANOPY, "x", "unknown"),
        (SHIELD, "shield_angle_deg", "pass"),
    ],
)
def test_a_part_that_is_not_seen_blocks_a_pass_if_it_has_a_limit(
    sound, tmp_path, part, column, status
):
    sound.measure(sound.only(sound.cloud.labels != part), tmp_path)
    assert {(row[column], row["status"]) for row in table(tmp_path)} == {("", status)}


def test_a_glimpse_of_two_supports_legs_is_unknown_rather_than_paired(sound, tmp_path):
    survey = sound.measure(sound.only(np.abs(sound.places - 2.5) < 0.45), tmp_path)
    assert survey.verdict == "unknown"
    assert np.isnan(values(survey, *POSTURE_COLUMNS)).all()


def test_missing_and_extra_supports_are_reported(sound):
    fewer, more = sound.measure(expect=7), sound.measure(expect=4)
    assert (fewer.numbers("unknown"), fewer.verdict, more.verdict) == ([6, 7], "unknown", "unknown")
    assert "2 of the 7" in fewer.notes[0]
    assert "1 more" in more.notes[0]


def test_the_files_hold_the_truths_columns_the_scan_and_a_mesh_on_it(sound, surveyed):
    out = surveyed[1]
    assert list(table(out)[0])[:10] == list(sound.truth[0])
    assert all(float(row[f"{name}_sd"]) > 0 for row in table(out) for name in POSTURE_COLUMNS)
    labelled = pw.read(out / "labelled.laz")
    assert np.array_equal(labelled.xyz, sound.cloud.xyz)
    assert np.array_equal(labelled.labels, sound.cloud.labels)
    mesh = PlyData.read(out / "fitted.ply")
    corners = np.column_stack([mesh["vertex"][axis] for axis in "xyz"])
    assert np.vstack(mesh["face"]["vertex_indices"]).max() == len(corners) - 1
    third = corners[mesh["vertex"]["scalar_support"] == 3]
    assert np.linalg.norm(third.mean(axis=0)[:2] - sound.true("x", "y")[2]) < 0.7


def test_rows_without_a_position_are_passed_over(sound, tmp_path):
    xyz = sound.cloud.xyz.copy()
    xyz[:100], xyz[100:200] = np.nan, 0
    assert_accurate(
        sound.measure(pw.PointCloud(xyz, {"label": sound.cloud.labels}), tmp_path), sound
    )
    assert len(pw.read(tmp_path / "labelled.laz")) == len(xyz) - 100


def test_the_exit_status_follows_the_mines_own_limits(run, sound, tmp_path):
    command = ["measure", sound.folder / "face.laz", "--support", sound.sheet, "--use-labels"]
    code, stdout, _ = run(*command, "--out", tmp_path, "--json")
    assert (code, json.loads(stdout)["verdict"]) == (0, "pass")
    (tmp_path / "mine.yaml").write_text("height_range_m: [1.0, 1.5]\n")
    limits = "--limits", tmp_path / "mine.yaml"
    code, stdout, _ = run(*command, "--out", tmp_path, *limits, "--overwrite")
    assert code == 3
    assert "support 1, height" in stdout


def test_since_reports_the_support_that_moved_and_only_that(sound, surveyed, tmp_path):
    rows = table(surveyed[1])
    left = np.diff(sound.true(*"xyz")[[0, -1]], axis=0)[0]
    left /= np.linalg.norm(left)
    for axis, metres in zip("xyz", 0.1 * left, strict=True):
        rows[2][axis] = str(float(rows[2][axis]) - metres)
    with (tmp_path / "supports.csv").open("w", encoding="utf-8-sig") as stream:
        # As a spreadsheet saves it on the Continent.
        writer = csv.DictWriter(stream, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows({k: cell.replace(".", ",") for k, cell in row.items()} for row in rows)
    survey = sound.measure(since=tmp_path, out=tmp_path / "later")
    assert values(survey, "moved_left_mm")[:, 0] == pytest.approx([0, 0, 100, 0, 0], abs=2)
    assert "support 3: 100 mm to the left" in (tmp_path / "later/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "remedy"), [({"first_number": 2}, "number 1;"), ({"reverse": True}, "reverse=True")]
)
def test_since_refuses_another_numbering(sound, surveyed, options, remedy):
    with pytest.raises(pw.DataError, match=remedy):
        sound.measure(since=surveyed[1], **options)


def test_since_in_other_coordinates_finds_that_no_support_has_moved(sound, surveyed):
    moved = pw.PointCloud(sound.cloud.xyz + 5000, {"label": sound.cloud.labels})
    survey = sound.measure(moved, since=surveyed[1])
    assert (survey.comparison.motion.kind, survey.comparison.moved) == ("frame", {})
    assert np.abs(values(survey, "moved_forward_mm")).max() < 2
    assert np.abs(values(survey, "canopy_pitch_change_deg")).max() < 0.1


def test_the_earlier_survey_and_corrected_labels_are_never_overwritten(sound, surveyed):
    out = surveyed[1]
    with pytest.raises(pw.UsageError, match="overwrite"):
        sound.measure(out=out, since=out)
    with pytest.raises(pw.UsageError, match="overwrite"):
        sound.measure(out / "labelled.laz", out)


def test_a_scan_without_supports_exits_1_and_writes_nothing(run, sound, tmp_path):
    pw.write(sound.only(sound.cloud.labels == OTHER), tmp_path / "gate.ply")
    arguments = ["--support", sound.sheet, "--use-labels", "--out", tmp_path / "out"]
    code, _, stderr = run("measure", tmp_path / "gate.ply", *arguments)
    assert (code, len(stderr.splitlines())) == (1, 1)
    assert "no supports" in stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("factor", "unit"), [(1000, "mm"), (100, "cm"), (1 / 0.3048, "ft")])
def test_a_scan_in_other_units_is_caught_with_the_remedy(sound, factor, unit):
    with pytest.raises(pw.DataError, match=f"units='{unit}'"):
        pw.measure(pw.PointCloud(sound.cloud.xyz * factor), sound.sheet)


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("centre_distance_m", lambda metres: metres + 0.3),
        ("leg_spacing_m", lambda metres: metres + 0.2),
        ("leg_diameter_m", lambda metres: metres * 1.25),
        ("legs", lambda _: 4),
        ("height_range_m", lambda _: (1.2, 2.6)),
    ],
)
def test_a_scan_that_contradicts_the_sheet_names_the_value(sound, name, wrong):
    sheet = read_settings(sound.sheet, Sheet)
    sheet = sheet.model_copy(update={name: wrong(getattr(sheet, name))})
    with pytest.raises(pw.DataError, match=f"contradicts the sheet: {name} "):
        pw.measure(sound.cloud, sheet, use_labels=True)


def test_supports_that_all_lean_together_are_not_taken_for_a_dipping_seam(simulated, monkeypatch):
    upright = layout.transform_from_euler
    monkeypatch.setattr(
        layout, "transform_from_euler", lambda **angles: upright(**angles | {"roll": 6.5})
    )
    survey = simulated(seed=9, supports=4).measure()
    assert values(survey, "lean_deg")[:, 0] == pytest.approx([6.5] * 4, abs=0.7)
    assert all("lean" in support.faults for support in survey.supports)


def test_canopies_that_all_tip_up_do_not_outvote_the_floor(simulated, monkeypatch):
    level = SupportDesign.pose_joints
    monkeypatch.setattr(
        SupportDesign, "pose_joints", lambda self, height, _: level(self, height, 10)
    )
    survey = simulated(seed=7, supports=4, legs=None, size=None, detail=None, beams=None).measure()
    assert all("pitch" in support.faults for support in survey.supports)


def test_a_canopy_that_shows_only_its_front_is_placed_by_the_others_relief(simulated):
    face = simulated(points=20_000)
    true = face.true(*POSTURE_COLUMNS)[2]
    along = np.diff(face.true("x", "y", "z")[[0, -1]], axis=0)[0]
    ahead = (face.cloud.xyz - true[:3]) @ np.cross(along, (0, 0, 1)) / np.linalg.norm(along)
    hidden = (face.cloud.labels == CANOPY) & (abs(face.places - 3) < 0.55) & (ahead < 0.8)
    survey = face.measure(face.only(~hidden))
    errors = abs(values(survey, *POSTURE_COLUMNS)[2] - true)
    assert (errors <= 3 * values(survey, *POSTURE_COLUMNS, part="sd")[2]).all()
    assert errors[2] < 0.03


def test_a_place_that_cannot_be_written_is_refused_before_the_scan_is_read(sound):
    with pytest.raises(pw.FileError, match="cannot write"):
        pw.measure("missing.laz", sound.sheet, sound.sheet / "survey")


def test_since_refuses_a_long_text_that_is_no_table(sound, tmp_path):
    (tmp_path / "notes.txt").write_bytes(b"a" * 200_000)
    with pytest.raises(pw.FileError, match="not a table of supports"):
        sound.measure(since=tmp_path / "notes.txt")


def test_a_scan_with_y_up_is_reported_in_its_own_axes(sound, surveyed, tmp_path):
    def y_up(xyz):
        return xyz[:, [0, 2, 1]] * (1, 1, -1)

    def vertices(folder):
        return pw.read(folder / "fitted.ply").xyz

    scan = pw.PointCloud(y_up(sound.cloud.xyz), {"label": sound.cloud.labels})
    survey, (before, folder) = sound.measure(scan, tmp_path, up="y"), surveyed
    assert values(survey, *"xyz") == pytest.approx(y_up(values(before, *"xyz")))
    assert vertices(tmp_path) == pytest.approx(y_up(vertices(folder)))
    again = sound.measure(scan, up="y", since=tmp_path)
    assert values(again, "moved_forward_mm", "moved_up_mm") == pytest.approx(0, abs=0.2)


def test_withheld_points_steer_nothing_and_are_counted(sound, surveyed):
    xyz, labels = sound.cloud.xyz, sound.cloud.labels
    fields = {"label": np.tile(labels, 2), "withheld": np.repeat([0, 1], len(xyz))}
    survey = sound.measure(pw.PointCloud(np.vstack([xyz, xyz - 0.1]), fields))
    assert np.array_equal(values(survey, *POSTURE_COLUMNS), values(surveyed[0], *POSTURE_COLUMNS))
    assert f"{len(xyz):,}" in survey.notes[-1]


def test_a_survey_is_replaced_only_on_request_and_as_a_set(sound, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    (tmp_path / "supports.csv").write_text("old")
    with pytest.raises(pw.FileError, match="overwrite=True"):
        sound.measure(out=tmp_path)
    monkeypatch.setattr("pointwright.api.measure.write_face_page", interrupt)
    with pytest.raises(KeyboardInterrupt):
        sound.measure(out=tmp_path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("option", ["topic", "poses", "frame", "columns"])
def test_an_option_that_does_not_apply_is_refused(sound, option):
    with pytest.raises(pw.UsageError, match=f"`{option}=` is for"):
        sound.measure(**{option: "x,y,z"})
