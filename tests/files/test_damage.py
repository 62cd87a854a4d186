import numpy as np
import pytest

import pointwright as pw

SUFFIXES = [".las", ".laz", ".ply", ".npy", ".npz", ".bin"]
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
