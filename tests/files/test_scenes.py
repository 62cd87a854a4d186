import numpy as np
import pytest

import pointwright as pw
from pointwright.io import find_scans, reading

XYZ = np.arange(18, dtype=np.float32).reshape(6, 3)


@pytest.fixture
def scene(tmp_path):
    folder = tmp_path / "scenes/a"
    folder.mkdir(parents=True)
    np.save(folder / "coord.npy", XYZ)
    np.save(folder / "color.npy", np.asfortranarray(XYZ.astype(np.uint8)))
    np.save(folder / "segment.npy", np.int16([[2], [2], [6], [-1], [6], [6]]))
    return folder


def test_a_folder_of_arrays_is_one_scan(scene):
    assert find_scans(scene.parent) == [scene]
    found = pw.info(scene)
    assert (found.format, found.points, found.labels) == ("scene folder", 6, {-1: 1, 2: 2, 6: 3})


def test_a_large_scene_is_read_in_parts(scene, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "WHOLE_POINTS", 4)
    monkeypatch.setattr(reading, "CHUNK_POINTS", 4)
    pw.convert(scene, tmp_path / "a.npz")
    cloud = pw.read(tmp_path / "a.npz")
    assert np.array_equal(cloud.xyz, XYZ)
    assert np.array_equal(cloud.colour, XYZ)


def test_labels_of_another_length_are_refused(scene):
    np.save(scene / "segment.npy", np.zeros(5))
    with pytest.raises(pw.FileError, match=r"segment\.npy has 5 rows"):
        pw.read(scene)


def test_a_scenes_arrays_are_not_overwritten(scene):
    with pytest.raises(pw.UsageError, match="overwrite the input"):
        pw.convert(scene, scene / "color.npy", overwrite=True)
