"""The situations of a working face, against the rules that define them."""

import json

import numpy as np
import pytest
import yaml
from scipy.spatial import cKDTree

import pointwright as pw
from pointwright.geometry.transforms import transform_points
from pointwright.simulate.rays import RayCaster
from pointwright.supports.sheet import Sheet, read_settings
from pointwright.supports.simulation.design import draw_design
from pointwright.supports.simulation.face import draw_face
from pointwright.supports.simulation.files import simulate_scan
from pointwright.supports.simulation.layout import draw_supports
from pointwright.supports.simulation.materials import ROCK
from pointwright.supports.simulation.options import SITUATIONS, FaceOptions
from pointwright.supports.simulation.plan import choose_situations

pytest.importorskip("embreex")
BARE = {"detail": 0, "dust": 0, "noise": 0, "faults": [], "points": 1500, "mount": "tilted"}


def test_a_mix_holds_what_it_names_and_each_fault_is_clear():
    seen = set()
    for seed in range(60):
        rng = np.random.default_rng(seed)
        options = FaceOptions(situations="mixed", supports=(None, None, 3, 12, 40)[seed % 5])
        situations = choose_situations(options, rng)
        supports = draw_supports(draw_design(options, rng), options, rng, situations)
        seen.update(situations)
        assert options.supports in (None, len(supports))
        held = {word for one in supports for word in [one.state, *one.fault.split()]}
        signs = {"lowered": "contact", "skewed": "skew", "gate-ends": "gate"}
        for name in ("advancing", "lagging", "ahead", "missing", *signs):
            assert (signs.get(name, name) in held) == (name in situations)
        for one in (one for one in supports if one.state != "missing"):
            canopy, faults = one.seam_from_canopy, one.fault.split()
            off_line = abs(canopy[0, 3] + one.set_back - one.advance - one.bow)
            skew = abs(np.degrees(np.arctan2(canopy[1, 0], canopy[0, 0])) - one.heading)
            assert off_line > 0.09 if "straightness" in faults else off_line < 0.025
            assert skew > 6 or "bow" in situations if "skew" in faults else skew < 4.5
            assert one.state not in ("lagging", "ahead") or 0.45 < off_line < 1.05
        runs = np.unique([round(one.advance, 6) for one in supports if one.state != "advancing"])
        assert all(0.5 <= web <= 1 for web in np.diff(runs))
    assert seen == set(SITUATIONS)


@pytest.mark.parametrize("roof", ["", "flat-roof"])
def test_only_a_lowered_canopy_hangs_under_the_roof(roof):
    options = FaceOptions(situations=f"lowered {roof}", supports=6, **BARE)
    face = draw_face(options, np.random.default_rng(3))
    rock = RayCaster(face.mesh.vertices, face.mesh.faces[face.mesh.materials == ROCK])
    top = [(x, 0, face.design.thickness - 0.1) for x in np.linspace(0, face.design.tip, 9)]
    for one in face.supports:
        ranges = rock.cast(transform_points(top, one.seam_from_canopy), np.eye(3)[[2] * 9]).ranges
        assert (ranges.min() - 0.1 > 0.15) == (one.fault == "contact")


def test_a_reposed_support_tips_and_all_else_stays():
    face = draw_face(FaceOptions(supports=3, dip=0, cross_dip=0), np.random.default_rng(1))
    tipped = face.repose(2, pitch=-10)
    change = tipped.truth[1].canopy_pitch_deg - face.truth[1].canopy_pitch_deg
    assert change == pytest.approx(-10, abs=0.1)
    moved = face.mesh.vertices[(tipped.mesh.vertices != face.mesh.vertices).any(axis=1)]
    assert abs(np.median(moved[:, 1])) < 0.3
    assert tipped.truth[::2] == face.truth[::2]


@pytest.mark.parametrize("kind", ["doubled", "drift", "thin", "no-floor", "fixed"])
def test_a_defect_changes_the_scan_as_the_truth_says_and_not_the_face(kind):
    sound_scanner, sound, _ = simulate_scan(5, FaceOptions(supports=8, **BARE))
    scanner, scan, truth = simulate_scan(5, FaceOptions(supports=8, situations=kind, **BARE))
    assert scanner.face.truth == sound_scanner.face.truth
    seam_from_map = np.linalg.inv(scanner.face.map_from_seam)
    xyz, sound_xyz = (transform_points(one.xyz, seam_from_map) for one in (scan, sound))
    legs = [one["leg_points"] for one in truth["supports"]]
    if kind == "no-floor":
        assert xyz[:, 2].min() > 0.2 > 0.05 > sound_xyz[:, 2].min()
    elif kind == "fixed":
        assert max(legs) > 10 * min(legs)
    else:
        (defect,) = truth["defects"]
        along = sound_xyz[:, 1] - scanner.face.roadway.positions[0]
        within = ((along > defect["start_m"]) & (along < defect["end_m"])).sum()
        if kind == "thin":
            assert 0.9 * within < len(sound) - len(scan) < within + 50
        elif kind == "doubled":
            again, offset = xyz[len(sound) :], np.array(defect["offset_mm"]) / 1000
            surface = cKDTree(sound_xyz)
            assert surface.query(again - offset)[0].mean() < surface.query(again)[0].mean()
        else:
            assert len(scan) == len(sound)
            errors = np.linalg.norm(xyz - sound_xyz, axis=1)
            assert 1000 * errors.max() == pytest.approx(np.linalg.norm(defect["offset_mm"]), abs=3)


def test_the_files_describe_gate_ends_and_a_missing_support(run, tmp_path):
    options = "--out", tmp_path, "--points", 300, "--detail", 0, "--overwrite"
    assert run("simulate", "face", "--situations", "gate-ends,missing", *options).code == 0
    truth = json.loads((tmp_path / "truth.json").read_text())["supports"]
    sheet = read_settings(tmp_path / "support-types.yaml", Sheet)
    line = yaml.safe_load((tmp_path / "support.yaml").read_text())
    rows = (tmp_path / "truth.csv").read_text().splitlines()[1:]
    for one, row in zip(truth, rows, strict=True):
        is_longer = sheet.for_number(one["support"]).canopy_length_m > line["canopy_length_m"]
        assert is_longer == (one["type"] == "gate")
        assert row.endswith(",nan,missing") == (one["state"] == "missing")
    assert run("simulate", "face", "--supports", 2, *options).code == 0
    assert not (tmp_path / "support-types.yaml").exists()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"situations": "flooded"}, "runs, advancing"),
        ({"situations": "lagging", "supports": 5}, "7 supports"),
        ({"situations": "runs", "stepped": False}, "stepped"),
        ({"situations": ["fixed", "drift"]}, "fixed cannot"),
    ],
)
def test_situations_that_cannot_be_are_refused(tmp_path, options, named):
    with pytest.raises(pw.UsageError, match=named):
        pw.simulate_face(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
