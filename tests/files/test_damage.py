import subprocess
import sys

import numpy as np
import pytest

import pointwright as pw
from pointwright.io import find_scans

SUFFIXES = [".las", ".laz", ".ply", ".npy", ".npz", ".bin", ".pcd", ".e57"]
DAMAGE = {
    "empty": lambda content: b"",
    "cut in the header": lambda content: content[:21],
    "cut in the points": lambda content: content[: len(content) * 3 // 4 | 1],
    "text": lambda content: b"1.25 2.50 3.750\n" * 64,
    "noise": lambda content: np.random.default_rng(0).bytes(1024),
}


def write_scan(path):
    xyz = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
    pw.write(pw.PointCloud(xyz), path)
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_gets_one_line_and_exit_1(run, tmp_path, suffix, damage):
    path = write_scan(tmp_path / f"a{suffix}")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    code, stdout, stderr = run("info", path)
    assert (code, stdout, stderr.count("\n")) == (1, "", 1)
    assert str(path) in stderr


@pytest.mark.parametrize("suffix", [suffix for suffix in SUFFIXES if suffix != ".bin"])
def test_a_file_cut_anywhere_is_refused(tmp_path, suffix):
    path = write_scan(tmp_path / f"a{suffix}")
    content = path.read_bytes()
    for length in np.random.default_rng(0).integers(1, len(content) - 30, 40):
        path.write_bytes(content[:length])
        with pytest.raises(pw.FileError):
            pw.read(path)


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".npy", ".npz", ".csv", ".pts", ".xyz"])
@pytest.mark.filterwarnings("ignore:Reading `.npy`")
def test_any_mutation_gives_a_cloud_or_one_of_our_errors(tmp_path, suffix):
    """What a parser trips over is reported as damage, so a slip of ours must not hide there."""
    rng, path = np.random.default_rng(0), tmp_path / f"a{suffix}"
    colour = dict.fromkeys(["red", "green", "blue"], np.arange(6, dtype=np.uint8))
    pw.write(pw.PointCloud(rng.normal(size=(6, 3)).round(2), colour), path)
    content, outcomes = path.read_bytes(), set()
    junk = [b"", b" ", b"\n", b"\r", b",", b";", b"\t", b'"', b"#", b"-", b"\0", b"\xff", b"9" * 25]
    for _ in range(150):
        mutated = bytearray(content)
        for at in rng.integers(len(content), size=rng.integers(1, 4)):
            mutated[at : at + rng.integers(3)] = junk[rng.integers(len(junk))]
        path.write_bytes(mutated)
        try:
            outcomes.add(len(pw.read(path)) <= 9)
        except pw.PointwrightError as error:
            outcomes.add("\n" not in str(error) and str(path) in str(error))
            slips = (IndexError, AttributeError, MemoryError, StopIteration, NameError)
            assert not isinstance(error.__cause__, slips), bytes(mutated)  # noqa: PT017
    assert outcomes == {True}


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".csv"])
def test_a_full_disk_leaves_the_old_file_and_nothing_else(tmp_path, suffix):
    resource = pytest.importorskip("resource")
    path = write_scan(tmp_path / f"a{suffix}")
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    larger = pw.PointCloud(np.random.default_rng(0).normal(size=(20_000, 3)))
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(pw.FileError, match="cannot write"):
            pw.write(larger, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


def test_a_kill_while_writing_leaves_no_output_and_the_next_run_tidies_up(tmp_path):
    source, target = write_scan(tmp_path / "a.npy"), tmp_path / "b.ply"
    before = source.read_bytes()
    program = (
        "import os, sys, pointwright as pw; from pointwright.io import records; "
        "records.write_rows = lambda stream, _: (stream.flush(), os._exit(9)); "
        "pw.convert(*sys.argv[1:])"
    )
    assert subprocess.run([sys.executable, "-c", program, source, target]).returncode == 9
    assert (find_scans(tmp_path), source.read_bytes()) == ([source], before)
    pw.convert(source, target)
    assert sorted(tmp_path.iterdir()) == [source, target]
