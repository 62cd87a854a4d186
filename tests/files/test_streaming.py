import logging

import laspy
import numpy as np
import pytest

import pointwright as pw
from pointwright.io import reading
from pointwright.io.text import reading as text_reading

SUFFIXES = [".las", ".laz", ".ply", ".pcd", ".e57", ".npy", ".npz", ".bin", ".csv", ".pts"]


def in_parts(monkeypatch):
    monkeypatch.setattr(reading, "WHOLE_POINTS", 100)
    monkeypatch.setattr(reading, "CHUNK_POINTS", 70)
    monkeypatch.setattr(text_reading, "BLOCK_BYTES", 5000)


def surprising(seed):
    """Each field is plain but for one row, which changes how a format must store it."""
    rng = np.random.default_rng(seed)

    def but_one(usual, odd):
        values = np.array(np.broadcast_to(usual, 300), np.result_type(usual, odd))
        values[rng.integers(300)] = odd
        return values

    xyz = rng.integers(1, 999, (300, 3)) / 8
    xyz[rng.integers(300), 1] += 1e-5
    fields = {
        "intensity": but_one(np.arange(300.0), 7.5),
        "label": but_one(0, rng.choice([0, 9, 300])),
        "class": but_one(np.arange(300) % 3, 40),
        "stamp": but_one(np.arange(300), 2**40),
        "height": but_one(1.0, np.nan),
        **{name: but_one(np.arange(300) % 256 * 257, 999) for name in ("red", "green", "blue")},
    }
    return pw.PointCloud(xyz, fields)


def assert_same(one, other):
    assert np.array_equal(one.xyz, other.xyz)
    assert {n: v.dtype for n, v in one.fields.items()} == {
        n: v.dtype for n, v in other.fields.items()
    }
    np.testing.assert_equal(one.fields, other.fields)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("source", "target"), [*((s, ".ply") for s in SUFFIXES), *((".npz", s) for s in SUFFIXES)]
)
def test_parts_give_the_file_and_notices_that_the_whole_does(
    tmp_path, monkeypatch, caplog, source, target, seed
):
    path = tmp_path / f"a{source}"
    pw.write(surprising(seed), path)
    caplog.set_level(logging.INFO)
    described, notices = [], []
    for name in ("whole", "parts"):
        described.append(pw.info(path))
        caplog.clear()
        assert pw.convert(path, tmp_path / f"{name}{target}").points == 300
        notices.append(caplog.messages)
        in_parts(monkeypatch)
    assert_same(pw.read(tmp_path / f"parts{target}"), pw.read(tmp_path / f"whole{target}"))
    assert described[0] == described[1]
    assert notices[0] == notices[1]
    assert not list(tmp_path.glob(".*"))


def test_a_scratch_folder_that_cannot_be_used_is_named(tmp_path, monkeypatch):
    pw.write(surprising(0), tmp_path / "a.npz")
    in_parts(monkeypatch)
    with pytest.raises(pw.FileError, match=r"nowhere.*--scratch"):
        pw.convert(tmp_path / "a.npz", tmp_path / "a.ply", scratch=tmp_path / "nowhere")


def test_one_row_that_float32_would_move_gives_doubles_in_a_streamed_pcd(tmp_path, monkeypatch):
    xyz = np.column_stack([np.arange(300) + 1e6, np.zeros((300, 2))])
    xyz[10, 0] += 1e-5
    xyz[200, 0] += 0.03
    pw.write(pw.PointCloud(xyz), tmp_path / "a.npz")
    in_parts(monkeypatch)
    pw.convert(tmp_path / "a.npz", tmp_path / "a.pcd")
    assert np.array_equal(pw.read(tmp_path / "a.pcd").xyz, xyz)


def test_an_edit_in_one_part_makes_exact_intensity_stale_in_all(tmp_path, monkeypatch):
    pw.write(pw.PointCloud(np.ones((300, 3)), {"intensity": np.full(300, 0.2)}), tmp_path / "a.las")
    las = laspy.read(tmp_path / "a.las")
    las.intensity[250] = 5
    las.write(tmp_path / "a.las")
    in_parts(monkeypatch)
    pw.convert(tmp_path / "a.las", tmp_path / "a.npz")
    assert np.array_equal(pw.read(tmp_path / "a.npz").intensity, las.intensity)
