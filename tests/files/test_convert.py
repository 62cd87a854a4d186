import subprocess
import sys

import laspy
import pytest

import pointwright as pw
from pointwright.io import npy, reading

FORK = """
import multiprocessing, sys
import pointwright as pw

def copy(path):
    pw.write(pw.read(path), path + ".csv")
    return pw.read(path + ".csv").xyz.sum()

copy(sys.argv[1])
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(copy, sys.argv[1:]).get(60))
"""


@pytest.fixture
def source(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,z,label\n1,2,3,4\n5,6,7,8\n")
    return tmp_path / "a.csv"


@pytest.mark.parametrize(("target", "existing"), [("b.ply", "b.ply"), ("b.bin", "b.label")])
def test_a_file_is_replaced_only_with_overwrite(run, source, tmp_path, target, existing):
    (tmp_path / existing).write_text("old")
    refused = run("convert", source, tmp_path / target)
    assert (refused.code, "--overwrite" in refused.stderr) == (1, True)
    assert (tmp_path / existing).read_text() == "old"
    assert run("convert", source, tmp_path / target, "--overwrite").code == 0
    assert pw.read(tmp_path / target).labels.tolist() == [4, 8]


@pytest.mark.parametrize("whole_points", [1, 100])
def test_crs_is_stated_and_moves_no_point(source, tmp_path, monkeypatch, whole_points):
    monkeypatch.setattr(reading, "WHOLE_POINTS", whole_points)
    pw.convert(source, tmp_path / "b.las", crs="EPSG:2154")
    pw.convert(tmp_path / "b.las", tmp_path / "c.las", crs="EPSG:32633")
    las = laspy.read(tmp_path / "c.las")
    assert (las.header.parse_crs().to_epsg(), list(las.x)) == (32633, [1, 5])
    pw.convert(tmp_path / "c.las", tmp_path / "d.las", crs="none")
    assert pw.read(tmp_path / "d.las").crs is None
    with pytest.raises(pw.UsageError, match="`crs=`"):
        pw.convert(source, tmp_path / "e.las", crs="nonsense")


def test_info_refuses_options_that_a_model_cannot_use(run):
    assert run("info", "aerial", "--columns", "x,y,z").code == 2


def test_a_rust_panic_is_reported_as_a_damaged_file(tmp_path, monkeypatch):
    def panic(*_):
        raise type("PanicException", (BaseException,), {})("index out of bounds")

    monkeypatch.setattr(npy, "read", panic)
    (tmp_path / "a.npy").write_text("bytes")
    with pytest.raises(pw.FileError, match=r"damaged.*index out of bounds"):
        pw.read(tmp_path / "a.npy")


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_worker_reads_and_writes_text(source):
    done = subprocess.run([sys.executable, "-c", FORK, source], capture_output=True, check=True)
    assert float(done.stdout) == 24
