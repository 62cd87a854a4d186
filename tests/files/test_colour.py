import laspy
import numpy as np
import plyfile
import pytest

import pointwright as pw
from pointwright.io.colour import guess_full_scale

RGB = ["red", "green", "blue"]
BYTES = np.uint8([[0, 128, 255], [1, 2, 3], [200, 100, 50]])


def coloured(colour, names=RGB):
    return pw.PointCloud(np.eye(3), dict(zip(names, colour.T, strict=True)))


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".e57", ".csv", ".pts", ".npz"])
def test_8_bits_become_16_in_las_and_8_again_in_ply(tmp_path, suffix):
    pw.write(coloured(BYTES, "RGB"), tmp_path / f"a{suffix}")
    pw.convert(tmp_path / f"a{suffix}", tmp_path / "b.las")
    pw.convert(tmp_path / "b.las", tmp_path / "c.ply")
    las, ply = laspy.read(tmp_path / "b.las"), plyfile.PlyData.read(tmp_path / "c.ply")["vertex"]
    assert np.array_equal([las[name] for name in RGB], BYTES.T.astype(int) * 257)
    assert np.array_equal([ply[name] for name in RGB], BYTES.T)
    assert ply["red"].dtype == np.uint8


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".e57", ".csv", ".las"])
def test_16_bits_come_back_whole(tmp_path, suffix):
    words = BYTES.astype(np.uint16) * 256 + 7
    pw.write(coloured(words), tmp_path / f"a{suffix}")
    assert np.array_equal(pw.read(tmp_path / f"a{suffix}").colour, words)
    if suffix == ".ply":
        assert np.array_equal(
            plyfile.PlyData.read(tmp_path / "a.ply")["vertex"]["red"], BYTES[:, 0]
        )


def test_8_bits_in_a_las_file_do_not_turn_black(make_las, tmp_path):
    cloud = pw.read(make_las(count=3))
    cloud.fields |= dict(zip(RGB, BYTES.T.astype(np.uint16), strict=True))
    for name in ("a.ply", "a.las"):
        pw.write(cloud, tmp_path / name)
        assert np.array_equal(pw.read(tmp_path / name).colour, BYTES)


def test_a_channel_that_holds_the_labels_is_no_colour(tmp_path):
    pw.write(coloured(BYTES), tmp_path / "a.ply")
    cloud = pw.read(tmp_path / "a.ply", label_field="blue")
    assert (cloud.colour, cloud.labels.tolist()) == (None, [255, 3, 50])


@pytest.mark.parametrize("suffix", [".ply", ".pcd"])
def test_colour_edited_elsewhere_is_not_overridden_by_exact_red(tmp_path, suffix):
    words, path = BYTES.astype(np.uint16) * 256 + 7, tmp_path / f"a{suffix}"
    pw.write(coloured(words), path)
    old, new = bytes([200, 100, 50]), bytes([9, 100, 50])
    order = 1 if suffix == ".ply" else -1
    path.write_bytes(path.read_bytes().replace(old[::order], new[::order]))
    assert pw.read(path).colour.tolist() == [*words[:2].tolist(), [9 * 257, 100 * 257, 50 * 257]]


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".las"])
def test_a_stale_exact_field_in_memory_does_not_override_the_colour(tmp_path, suffix):
    words = BYTES.astype(np.uint16) * 256 + 7
    cloud = coloured(words)
    cloud.fields |= {f"exact_{name}": np.uint16([1, 2, 3]) for name in RGB}
    pw.write(cloud, tmp_path / f"a{suffix}")
    assert np.array_equal(pw.read(tmp_path / f"a{suffix}").colour, words)


@pytest.mark.parametrize(
    ("peak", "scale"), [(0, 1), (1, 1), (1.5, 255), (255, 255), (256, 65535), (70_000, 70_000)]
)
def test_the_full_scale_is_the_smallest_usual_one_that_covers_the_peak(peak, scale):
    assert guess_full_scale(peak) == scale
