import json

import numpy as np
import pytest

import pointwright as pw
from pointwright.io import reading
from pointwright.segment import files, streaming
from pointwright.segment.streaming import is_within_block, list_blocks, partition_rows, split_blocks


@pytest.fixture
def stream(monkeypatch):
    """Makes scans of a few thousand points count as large."""

    def shrink():
        monkeypatch.setattr(reading, "WHOLE_POINTS", 5000)
        monkeypatch.setattr(reading, "CHUNK_POINTS", 9000)
        monkeypatch.setattr(streaming, "BLOCK_POINTS", 20_000)

    return shrink


@pytest.mark.parametrize("seed", range(4))
def test_blocks_hold_each_point_once_and_few_each(seed):
    cells = np.floor(np.random.default_rng(seed).standard_cauchy((5000, 2)) * 50)
    cut = split_blocks(cells, 400)
    groups = list(partition_rows(cut, cells.T, np.arange(5000)))
    assert sorted(np.concatenate(groups)) == list(range(5000))
    assert max(map(len, groups)) <= 400
    for block, rows in zip(list_blocks(cut), groups, strict=True):
        assert np.array_equal(np.flatnonzero(is_within_block(cells, block, 0)), rows)


def test_a_streamed_file_gets_the_labels_of_the_whole_scan(model, yard, stream, tmp_path):
    scan = yard(11, side=50.0)
    scan.xyz[[5, 9000]] = [(np.nan, 1, 1), (0, 0, 0)]
    # A part that took the scale of intensity from itself would be misled.
    scan.fields["intensity"][-9000:] *= 0.2
    pw.write(scan, tmp_path / "a.ply")
    whole, scores = model.segment(scan), model.score(scan)
    stream()
    done = pw.segment_files(tmp_path / "a.ply", model, tmp_path / "b.ply", tile_voxels=20_000)
    result = pw.read(tmp_path / "b.ply")
    np.testing.assert_array_equal(result.xyz, scan.xyz)
    np.testing.assert_array_equal(result.fields["original_label"], scan.labels)
    assert (result.labels == whole.labels).mean() > 0.999
    assert np.abs(result.confidence - whole.confidence).mean() < 0.001
    assert result.labels[[5, 9000]].tolist() == [0, 0]
    assert done.files[0].classes["wall"] == (result.labels == 12).sum()
    assert np.array_equal(model.segment(scan, tile_voxels=20_000).confidence, result.confidence)
    streamed = pw.evaluate_segment(tmp_path / "a.ply", model).scores
    assert streamed.points == scores.points
    assert streamed.miou == pytest.approx(scores.miou, abs=0.2)


def test_a_streamed_scan_is_checked_as_a_whole_one_is(model, yard, stream):
    scan = yard(11)
    stream()
    with pytest.raises(pw.DataError, match='`units="mm"`'):
        model.segment(pw.PointCloud(scan.xyz * 1000, scan.fields), tile_voxels=10**7)


def test_streamed_las_keeps_a_class_that_only_a_late_part_has(model, yard, stream, tmp_path):
    scan = yard(10, ids=(1, 1, 1))
    scan.fields["label"][-1] = 200
    pw.write(scan, tmp_path / "a.laz")
    stream()
    pw.segment_files(tmp_path / "a.laz", model, tmp_path / "b.laz")
    result = pw.read(tmp_path / "b.laz")
    assert (result.labels[:-1] == yard(10).labels[:-1]).mean() > 0.95
    assert (result.labels[-1], result.confidence[-1]) == (200, 0)


def test_points_far_astray_spoil_no_streamed_label(model, yard, stream):
    scan, strays = yard(10), [(1e9, 0, 0), (-3e38, 3e38, 1), (1e300, -1e308, 5), (20, 20, 9000)]
    intensity = np.append(scan.intensity, [np.nan, np.inf, 1, 1])
    stream()
    result = model.segment(pw.PointCloud(np.vstack([scan.xyz, strays]), {"intensity": intensity}))
    assert (result.labels[:-4] == scan.labels).mean() > 0.95
    assert (result.confidence > 0).all()
    with pytest.raises(pw.DataError, match="has no intensity"):
        model.segment(pw.PointCloud(scan.xyz))
    assert not model.segment(pw.PointCloud(np.zeros((6000, 3)))).labels.any()


def test_an_interrupted_folder_goes_on_where_it_stopped(
    run, model_path, yard, tmp_path, monkeypatch
):
    for name in "abcd":
        pw.write(yard(10, side=10.0), tmp_path / f"in/{name}.ply")
    written = []

    def write(scan, path):
        written.append(path.stem)
        if written.count("d") in (1, 2) and path.stem == "d":
            raise KeyboardInterrupt
        pw.write(scan, path)

    monkeypatch.setattr(files, "write", write)
    command = ["segment", tmp_path / "in", "--model", model_path, "--out", tmp_path / "out"]
    assert run(*command, "--units", "cm").code == 130
    assert run(*command).code == 130
    pw.write(yard(11, side=10.0), tmp_path / "in/b.ply")
    done = run(*command, "--json")
    assert "".join(written) == "abcd" + "abcd" + "bd"
    assert [file["points"] for file in json.loads(done.stdout)["files"]] == [3800] * 4
    assert sorted(path.stem for path in (tmp_path / "out").iterdir()) == list("abcd")
