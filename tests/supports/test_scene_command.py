import csv
import json
import shutil

import numpy as np
import pytest
import yaml

import pointwright as pw
from pointwright.segment.classes import read_classes

SMALL = ("--supports", 3, "--points", 1500, "--detail", 0.2)


def simulate(run, out, *options):
    return run("simulate", "face", "--out", out, *SMALL, *options)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_face_is_written_as_it_was_asked_for(run, tmp_path):
    asked = "--legs", 4, "--size", "22/45", "--faults", "Pitch", "--mount", "tilted", "--json"
    (made,) = json.loads(simulate(run, tmp_path, *asked).stdout)
    assert (made["faults"], made["mount"]) == ({"2": "pitch"}, "tilted")
    sheet = yaml.safe_load((tmp_path / "support.yaml").read_text())
    assert (sheet["legs"], sheet["height_range_m"]) == (4, [2.2, 4.5])
    assert sheet["name"].startswith("ZZ")
    rows = list(csv.DictReader((tmp_path / "truth.csv").read_text().splitlines()))
    assert [row["faults"] for row in rows] == ["", "pitch", ""]
    assert read_classes(tmp_path / "classes.yaml").names == ("leg", "canopy", "shield", "other")

    scan = pw.read(tmp_path / "face.laz")
    assert len(scan) == made["points"]
    assert set(scan.labels) == set(pw.read(tmp_path / "frame.ply").labels) == {0, 1, 2, 3}
    head = [float(rows[1][axis]) for axis in "xyz"]
    assert np.linalg.norm(scan.xyz[scan.labels == 1] - head, axis=1).min() < 0.5


def test_the_files_have_the_keys_and_columns_of_other_faces(run, data, tmp_path):
    simulate(run, tmp_path)

    def layout(folder):
        return (
            list(yaml.safe_load((folder / "support.yaml").read_text())),
            (folder / "truth.csv").read_text().splitlines()[0],
            list(pw.read(folder / "frame.ply").fields),
        )

    assert layout(tmp_path) == layout(data / "faces" / "a")


def test_each_of_several_faces_is_the_one_that_its_seed_gives_alone(run, tmp_path):
    simulate(run, tmp_path / "many", "--faces", 2, "--seed", 7)
    simulate(run, tmp_path / "one", "--seed", 8)
    first, second = (contents(tmp_path / "many" / name) for name in ("face-0007", "face-0008"))
    assert second == contents(tmp_path / "one") != first
    assert (tmp_path / "many" / "classes.yaml").read_bytes() == first["classes.yaml"]


def test_a_planted_fault_leaves_the_other_supports_where_they_were(run, tmp_path):
    def truth(faults):
        assert simulate(run, tmp_path, "--faults", faults, "--overwrite").code == 0
        return (tmp_path / "truth.csv").read_text().splitlines()

    changed = [a != b for a, b in zip(truth("none"), truth("straightness"), strict=True)]
    assert changed == [False, False, True, False]


def test_an_earlier_simulation_is_replaced_only_when_asked_and_only_whole(
    run, tmp_path, monkeypatch
):
    simulate(run, tmp_path)
    before = contents(tmp_path)
    again = simulate(run, tmp_path, "--seed", 1)
    assert (again.code, "--overwrite" in again.stderr) == (1, True)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("pointwright.supports.simulation.files.write", interrupt)
    assert simulate(run, tmp_path, "--seed", 1, "--overwrite").code == 130
    assert contents(tmp_path) == before


def test_a_new_face_is_not_written_beside_the_bag_of_an_earlier_one(run, tmp_path):
    simulate(run, tmp_path)
    (tmp_path / "run.mcap").write_text("an earlier run")
    before, outcome = contents(tmp_path), simulate(run, tmp_path, "--seed", 1, "--overwrite")
    assert (outcome.code, "run.mcap" in outcome.stderr, "--bag" in outcome.stderr) == (
        2,
        True,
        True,
    )
    assert contents(tmp_path) == before


def test_a_bag_holds_the_sweeps_of_the_run(tmp_path):
    from mcap.reader import make_reader

    options = {"supports": 1, "points": 1000, "speed": 4, "beams": "vlp-16"}
    pw.simulate_face(tmp_path, bag=True, **options)
    with (tmp_path / "run.mcap").open("rb") as stream:
        clouds = list(make_reader(stream).iter_messages("/points"))
    sweeps = list(pw.simulate_sweeps(**options))
    assert len(clouds) == len(sweeps) == 3
    for (_, _, message), sweep in zip(clouds, sweeps, strict=True):
        assert sweep.cloud.xyz[-1].astype("<f4").tobytes() in message.data


@pytest.mark.parametrize("with_classes", [False, True])
def test_a_mines_own_scan_is_never_replaced(run, tmp_path, with_classes):
    own = tmp_path / "own"
    own.mkdir()
    (own / "face.laz").write_text("a survey")
    if with_classes:
        simulate(run, tmp_path / "simulated")
        shutil.copy(tmp_path / "simulated" / "classes.yaml", own)
    before, outcome = contents(own), simulate(run, own)
    assert outcome.code == 2
    assert "face.laz" in outcome.stderr
    assert contents(own) == before


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (("--supports", 0), "--supports"),
        (("--supports", 2000, "--points", 100_000), "lower --points"),
        (("--legs", 3), "--legs"),
        (("--size", "2/4"), "decimetres"),
        (("--size", "40/20"), "--size"),
        (("--faults", "tilt"), "straightness, spacing"),
        (("--faults", "lean,pitch"), "5 supports"),
        (("--stepped",), "6 supports"),
        (("--noise", 20), "--noise"),
        (("--dip", "nan"), "--dip"),
        (("--mount", "roof"), "upright"),
        (("--beams", "missing.json"), "--beams"),
        (("--seed", -1), "--seed"),
        (("--faces", 0), "--faces"),
        (("--speed", 2), "needs --bag"),
        (("--bag", "--speed", 0.01, "--supports", 16), "raise --speed"),
    ],
)
def test_a_wrong_option_is_named_and_nothing_is_written(run, tmp_path, options, named):
    outcome = simulate(run, tmp_path / "out", *options)
    assert outcome.code == 2
    assert named in outcome.stderr
    assert not (tmp_path / "out").exists()
