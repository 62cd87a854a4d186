import struct
import subprocess
import sys

import laspy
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


@pytest.mark.parametrize("suffix", [".ply", ".pcd"])
@pytest.mark.parametrize("stated", [0, 3, 199])
def test_a_header_that_counts_too_few_is_refused_with_both_counts(tmp_path, suffix, stated):
    path = write_scan(tmp_path / f"a{suffix}")
    path.write_bytes(path.read_bytes().replace(b" 200\n", b" %d\n" % stated))
    with pytest.raises(pw.FileError, match=f"says {stated} points, and it holds 200"):
        pw.read(path)


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
@pytest.mark.parametrize("point_format", [3, 6])
@pytest.mark.parametrize("stated", [0, 3, 49])
def test_las_that_counts_too_few_is_refused_with_both_counts(make_las, name, point_format, stated):
    path = make_las(name, point_format)
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, 107 if point_format == 3 else 247, stated)
    path.write_bytes(content)
    with pytest.raises(pw.FileError, match=f"says {stated} points, and it holds 50"):
        pw.read(path)


@pytest.mark.parametrize("suffix", [".las", ".ply", ".pcd"])
def test_padding_after_the_points_is_no_damage(tmp_path, suffix):
    path = write_scan(tmp_path / f"a{suffix}")
    path.write_bytes(path.read_bytes() + bytes(4000) + b"\n")
    assert len(pw.read(path)) == 200


@pytest.mark.parametrize("point_format", [3, 7])
def test_wrong_sizes_in_laz_give_one_line_and_no_panic(make_las, capfd, point_format):
    path = make_las("a.laz", point_format)
    content = path.read_bytes()
    with laspy.open(path) as reader:
        points_at = reader.header.offset_to_point_data
    chunk_size_at = content.index(b"laszip encoded") + 64
    (table_at,) = struct.unpack_from("<q", content, points_at)
    for at, wrong in [
        (chunk_size_at, b"\x50\xff\xff\xff"),
        (chunk_size_at, b"\0\0\0\0"),
        (chunk_size_at + 24, b"\x07"),
        (table_at + 4, b"\xff\xff\xff\x7f"),
        (table_at + 8, bytes(len(content) - table_at - 8)),
        (table_at + 8, b"\xfe\xfe\xfe"),
        (table_at + 8, b"\xff" * 4),
        (points_at + 8, b"\xff" * 200),
    ]:
        path.write_bytes(content[:at] + wrong + content[at + len(wrong) :])
        with pytest.raises(pw.FileError, match=r"a\.laz"):
            pw.read(path)
    assert not capfd.readouterr().err
