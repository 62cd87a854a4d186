import numpy as np
import pytest

import pointwright as pw

POINTS = np.float32([[1, 2, 3, 0.5], [4, 5, 6, 0.25]])
LABELS = np.uint32([7 << 16 | 252, 40])


@pytest.fixture(params=[("velodyne/0.bin", "labels/0.label"), ("a/0.bin", "a/0.label")])
def layout(request, tmp_path):
    for name, content in zip(request.param, (POINTS, LABELS), strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        content.tofile(tmp_path / name)
    return request.param


def test_class_and_instance_are_read_and_written_back(layout, tmp_path):
    cloud = pw.read(tmp_path / layout[0])
    assert (cloud.labels.tolist(), cloud.fields["instance"].tolist()) == ([252, 40], [7, 0])
    pw.write(cloud, tmp_path / "out" / layout[0])
    for name in layout:
        assert (tmp_path / "out" / name).read_bytes() == (tmp_path / name).read_bytes()


def test_labels_are_found_from_inside_the_scans_folder(layout, tmp_path, monkeypatch):
    monkeypatch.chdir((tmp_path / layout[0]).parent)
    assert pw.read("0.bin").labels.tolist() == [252, 40]


def test_labels_of_another_length_are_refused(layout, tmp_path):
    LABELS[:1].tofile(tmp_path / layout[1])
    with pytest.raises(pw.FileError, match=r"1 labels.*2 points"):
        pw.read(tmp_path / layout[0])


def test_an_inputs_labels_are_not_overwritten(layout, tmp_path):
    with pytest.raises(pw.UsageError, match=r"0\.label"):
        pw.convert(tmp_path / layout[0], (tmp_path / layout[1]).with_suffix(".BIN"))


def test_old_labels_are_not_left_beside_a_new_scan(layout, tmp_path):
    with pytest.raises(pw.FileError, match="would be read as its labels"):
        pw.write(pw.PointCloud(np.ones((2, 3))), tmp_path / layout[0])


def test_nuscenes_has_five_floats_even_where_four_would_fit(tmp_path):
    rows = np.arange(20, dtype=np.float32).reshape(4, 5)
    rows.tofile(tmp_path / "a.pcd.bin")
    cloud = pw.read(tmp_path / "a.pcd.bin")
    assert np.array_equal(np.column_stack([cloud.xyz, cloud.intensity, cloud.fields["ring"]]), rows)
    pw.write(cloud, tmp_path / "b.pcd.bin")
    assert (tmp_path / "b.pcd.bin").read_bytes() == rows.tobytes()


@pytest.mark.parametrize(("x", "label"), [(5648298.096, 1), (1, 70_000), (1, -1)])
def test_values_that_kitti_would_change_are_refused(tmp_path, x, label):
    with pytest.raises(pw.DataError):
        pw.write(pw.PointCloud([[x, 0, 0]], {"label": [label]}), tmp_path / "a.bin")
    assert not list(tmp_path.iterdir())


def test_a_real_frame_keeps_labels_and_intensity_through_laz(data, tmp_path):
    source = next((data / "street/train/00/velodyne").glob("*.bin"))
    pw.convert(source, tmp_path / "a.laz")
    pw.convert(tmp_path / "a.laz", tmp_path / "a.bin")
    before, after = (np.fromfile(p, "f4").reshape(-1, 4) for p in (source, tmp_path / "a.bin"))
    assert np.allclose(after, before, rtol=0, atol=1e-6)
    labels = source.parent.parent / "labels" / f"{source.stem}.label"
    assert (tmp_path / "a.label").read_bytes() == labels.read_bytes()


@pytest.mark.parametrize("width", [3, 5, 6])
def test_rows_of_another_width_are_refused_until_their_columns_are_named(tmp_path, width):
    rows = np.random.default_rng(0).uniform(-1, 1, (400, 6)) * [10, 10, 0.2, 9, 9, 9]
    rows = (rows + np.array([0, 0, -1.8, 100, 20, 50]))[:, :width].astype(np.float32)
    rows.tofile(tmp_path / "a.bin")
    with pytest.raises(pw.DataError, match=f"{width} floats a point.*`columns="):
        pw.read(tmp_path / "a.bin")
    cloud = pw.read(tmp_path / "a.bin", columns=["y", "x", "z", "a", "_", "b"][:width])
    assert np.array_equal(cloud.xyz, rows[:, [1, 0, 2]])
    assert list(cloud.fields) == {3: [], 5: ["a"], 6: ["a", "b"]}[width]


@pytest.mark.parametrize("folder", ["street", "formats"])
def test_every_real_frame_has_the_usual_width(data, folder):
    paths = list((data / folder).rglob("*.bin"))
    assert paths
    for path in paths:
        assert len(pw.read(path)) > 0
