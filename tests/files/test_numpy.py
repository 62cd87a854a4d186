import numpy as np
import pytest

import pointwright as pw


@pytest.mark.parametrize(
    ("width", "names"), [(3, []), (4, ["intensity"]), (5, ["column_3", "column_4"])]
)
def test_a_matrix_gives_coordinates_then_fields(tmp_path, width, names):
    matrix = np.arange(6.0 * width).reshape(6, width)
    np.save(tmp_path / "a.npy", np.asfortranarray(matrix))
    cloud = pw.read(tmp_path / "a.npy")
    assert list(cloud.fields) == names
    assert np.array_equal(np.column_stack([cloud.xyz, *cloud.fields.values()]), matrix)


def test_an_archive_gives_its_arrays_with_one_row_for_each_point(tmp_path, caplog):
    np.savez_compressed(
        tmp_path / "a.npz", points=np.eye(3), labels=[[4], [5], [6]], pose=np.eye(4)
    )
    cloud = pw.read(tmp_path / "a.npz")
    assert np.array_equal(cloud.xyz, np.eye(3))
    assert cloud.labels.tolist() == [4, 5, 6]
    assert "pose" in caplog.text


@pytest.mark.parametrize("shape", [(9,), (9, 2), (3, 100), (2, 5, 3)])
def test_an_array_without_one_row_for_each_point_is_refused(tmp_path, shape):
    np.save(tmp_path / "a.npy", np.zeros(shape))
    with pytest.raises(pw.FileError, match=r"(row|column) for each point"):
        pw.read(tmp_path / "a.npy")


@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.npz", np.savez)])
def test_pickled_objects_are_refused(tmp_path, name, save):
    save(tmp_path / name, np.ones((2, 3), object))
    with pytest.raises(pw.FileError, match="Python objects"):
        pw.read(tmp_path / name)
