import json
import subprocess
import sys

import numpy as np
import pytest

import pointwright as pw
from pointwright.cli.output import print_json
from pointwright.extras import require_extra


@pytest.fixture
def scan(tmp_path):
    xyz = [[0, 0, 1], [1, 2, 3], [np.nan, 0, 0], [4, 1, 2]]
    pw.write(pw.PointCloud(xyz, {"class": [4, 4, 12, 14]}), tmp_path / "[red] $a_$.ply")
    return tmp_path / "[red] $a_$.ply"


def test_info_gives_counts_bounds_and_a_histogram(run, scan):
    found = json.loads(run("info", scan, "--json").stdout)
    assert (found["points"], found["finite_points"]) == (4, 3)
    assert found["bounds"] == {"min": [0, 0, 1], "max": [4, 2, 3]}
    assert found["labels"] == {"4": 2, "12": 1, "14": 1}
    text = run("info", scan).stdout
    assert str(scan) in text
    assert ["4", "2", "50.0%"] in [line.split() for line in text.splitlines()]


def test_convert_prints_its_result_and_its_notices_apart(run, tmp_path):
    pw.write(pw.PointCloud(np.eye(3), {"ring": [1, 2, 3]}), tmp_path / "a.ply")
    code, stdout, stderr = run("convert", tmp_path / "a.ply", tmp_path / "new/a.bin", "--json")
    assert (code, json.loads(stdout)["points"]) == (0, 3)
    assert stderr == "Left out, because KITTI's .bin cannot hold them: ring.\n"


def test_wrong_usage_exits_2_and_a_failure_exits_1(run, scan):
    before = scan.read_bytes()
    assert run("convert", scan, scan).code == 2
    assert run("convert", scan, scan.with_suffix(".doc")).code == 2
    assert run("view", scan, "--out", scan.with_suffix(".doc")).code == 2
    assert run("info").code == 2
    assert run("info", scan.with_name("missing.ply")).code == 1
    assert run("info", scan.parent).code == 1
    assert run("info", scan, "--label-field", "missing").code == 1
    assert scan.read_bytes() == before


def test_ctrl_c_ends_without_a_traceback(run, scan, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("pointwright.api.files.describe_scan", interrupt)
    code, _, stderr = run("info", scan)
    assert (code, stderr.strip()) == (130, "")


def test_json_has_null_for_what_is_not_finite(capsys):
    print_json({np.int64(1): np.array([np.nan, np.inf, 2])})
    assert json.loads(capsys.readouterr().out) == {"1": [None, None, 2]}


def test_version_is_printed(run):
    assert run("--version")[:2] == (0, f"pointwright {pw.__version__}\n")


def list_loaded_modules(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "pointwright", *arguments]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.split("|")[-1].strip() for line in report.splitlines()}
    assert "typer" in loaded
    return loaded


def test_help_loads_nothing_heavy():
    loaded = list_loaded_modules("--help")
    assert not loaded & {"torch", "numba", "numpy", "matplotlib", "laspy", "pyproj", "pydantic"}


def test_info_on_las_loads_no_other_formats_library(tmp_path):
    pw.write(pw.PointCloud(np.eye(3)), tmp_path / "a.laz")
    assert not list_loaded_modules("info", tmp_path / "a.laz") & {
        "polars",
        "pypcd4",
        "pye57",
        "numba",
        "distributed",
    }


def test_a_recording_is_not_taken_for_a_scan(run, tmp_path):
    (tmp_path / "a.bag").touch()
    code, _, stderr = run("convert", tmp_path / "a.bag", tmp_path / "a.ply")
    assert (code, "pointwright prepare" in stderr) == (1, True)


def test_without_torch_doctor_works_and_gives_the_install_command(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert json.loads(run("doctor", "--json").stdout)["extras"]["torch"] is None
    assert 'pip install "torch>=' in run("doctor").stdout
    with pytest.raises(pw.PointwrightError, match='pip install "torch>='):
        require_extra("torch")


def test_view_names_its_picture(run, scan):
    picture = scan.with_suffix(".png")
    assert run("view", scan, "--out", picture) == (0, f"Wrote {picture}\n", "")
    assert picture.read_bytes().startswith(b"\x89PNG")
