"""What a prediction changes in a scan, and which points steer it."""

import json

import laspy
import numpy as np
import pytest

import pointwright as pw
from pointwright.io import reading
from pointwright.segment import streaming
from pointwright.segment.classes import Classes
from pointwright.segment.model import SegmentModel


@pytest.fixture(scope="module")
def aerial():
    return pw.load_model("aerial")


@pytest.fixture(params=["in memory", "streamed"])
def either_way(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(reading, "WHOLE_POINTS", 1000)
        monkeypatch.setattr(reading, "CHUNK_POINTS", 1500)
        monkeypatch.setattr(streaming, "BLOCK_POINTS", 20_000)


@pytest.fixture
def tile(yard):
    return yard(3, side=20.0, ids=(2, 6, 5), density=4)


def with_ids(model, ids):
    """The same network, which writes other ids."""
    classes = Classes(names=model.classes.names, ids=tuple((label,) for label in ids))
    return SegmentModel(model.spec.model_copy(update={"classes": classes}), model.predictor)


def with_low_points(tile, label, withheld, count=50):
    """The tile, followed by bright points far below it and beside it."""
    low = np.random.default_rng(0).uniform((3, 3, -40), (30, 30, -20), (count, 3)).round(3)
    fields = {
        "intensity": np.append(tile.intensity, np.full(count, 900, np.float32)),
        "label": np.append(tile.labels, np.full(count, label)),
        "withheld": np.append(np.zeros(len(tile), "u1"), np.full(count, withheld, "u1")),
    }
    return pw.PointCloud(np.vstack([tile.xyz, low]), fields)


def correct(source, target, rows):
    """Write a copy in which these rows have another class, and return its labels."""
    cloud = pw.read(source)
    labels = cloud.fields[cloud.label_name]
    labels[rows] = np.where(labels[rows] == 6, 5, 6)
    pw.write(cloud, target)
    return labels


@pytest.mark.parametrize(("label", "withheld"), [(2, 1), (7, 0), (18, 0)])
def test_withheld_points_and_noise_steer_no_label_or_score(
    aerial, tile, tmp_path, either_way, label, withheld
):
    pw.write(tile, tmp_path / "clean.las")
    pw.write(with_low_points(tile, label, withheld), tmp_path / "noisy.las")
    clean = aerial.segment(pw.read(tmp_path / "clean.las"))
    for relabel_all in (False, True):
        out = tmp_path / f"{relabel_all}.las"
        done = pw.segment_files(tmp_path / "noisy.las", aerial, out, relabel_all=relabel_all)
        result = pw.read(out)
        assert np.array_equal(result.labels[:-50], clean.labels)
        assert np.allclose(result.confidence[:-50], clean.confidence, atol=1e-4)
        assert done.files[0].kept_class == (0 if relabel_all else 50)
        assert (result.confidence[-50:] > 0).tolist() == [relabel_all] * 50
    scores = pw.evaluate_segment(tmp_path / "noisy.las", aerial).scores
    assert np.array_equal(scores.confusion, aerial.score(pw.read(tmp_path / "clean.las")).confusion)
    assert scores.not_scored == {"withheld_or_noise": 50, "no_position": 0, "other_ids": 0}


def test_withheld_points_of_another_format_get_labels_but_steer_none(aerial, tile):
    result = aerial.segment(with_low_points(tile, 2, withheld=1))
    assert np.array_equal(result.confidence[:-50], aerial.segment(tile).confidence)
    assert (result.confidence > 0).all()


def test_ids_that_the_model_knows_are_neither_noise_nor_overlap(aerial, yard, tmp_path):
    model = with_ids(aerial, [7, 18, 12, *range(40, 40 + len(aerial.classes) - 3)])
    pw.write(yard(3, side=10.0, ids=(7, 18, 12), density=4), tmp_path / "a.las")
    scan = pw.read(tmp_path / "a.las")
    result = model.segment(scan)
    assert (result.confidence > 0).all()
    assert not result.fields["overlap"].any()
    assert model.score(scan).points == len(scan)


@pytest.mark.parametrize("point_format", [1, 6])
def test_overlap_points_are_labelled_and_flagged(aerial, tile, tmp_path, either_way, point_format):
    las = laspy.create(point_format=point_format)
    las.xyz, las.classification = tile.xyz, np.where(np.arange(len(tile)) < 100, 12, 1)
    las.write(tmp_path / "a.las")
    pw.segment_files(tmp_path / "a.las", aerial, tmp_path / "b.las")
    result = laspy.read(tmp_path / "b.las")
    assert set(np.unique(result.classification)) <= set(aerial.classes.written_ids)
    assert np.flatnonzero(result["overlap"]).tolist() == list(range(100))


def test_the_summary_counts_each_row_once(run, tile, tmp_path):
    scan = with_low_points(tile, 9, withheld=0)
    scan.xyz[:7] = 0
    pw.write(scan, tmp_path / "a.las")
    command = ["segment", tmp_path / "a.las", "--model", "aerial", "--out", tmp_path / "b.las"]
    summary = run(*command).stdout
    assert all(words in summary for words in ("50 kept", "7 had no position", "metres assumed"))
    (file,) = json.loads(run(*command, "--overwrite", "--units", "m", "--json").stdout)["files"]
    assert (file["kept_class"], file["no_position"], file["metres_assumed"]) == (50, 7, False)
    assert sum(file["classes"].values()) == len(scan) - 57


def test_a_scan_with_nothing_to_label_is_refused(aerial, yard, tmp_path):
    pw.write(yard(3, side=10.0, ids=(40, 50, 70)), tmp_path / "own.las")
    pw.write(pw.PointCloud(np.zeros((9, 3))), tmp_path / "void.ply")
    for name, words in (
        ("own.las", "`relabel_all=True`"),
        ("void.ply", "no point with a position"),
    ):
        with pytest.raises(pw.DataError, match=words):
            pw.segment_files(tmp_path / name, aerial, tmp_path / "out.ply")
    assert not (tmp_path / "out.ply").exists()


@pytest.mark.parametrize("suffixes", [("las", "las"), ("ply", "las"), ("csv", "pcd")])
@pytest.mark.parametrize("labelled", [True, False])
def test_corrections_outlast_later_runs_and_no_prediction_becomes_the_truth(
    aerial, tile, tmp_path, either_way, suffixes, labelled
):
    first, later = (lambda name, end=end: tmp_path / f"{name}.{end}" for end in suffixes)
    other = with_ids(aerial, aerial.classes.written_ids[::-1])
    pw.write(tile if labelled else pw.PointCloud(tile.xyz), first("raw"))
    pw.segment_files(first("raw"), aerial, first("one"))
    early = correct(first("one"), first("corrected"), slice(0, 10))
    pw.segment_files(first("corrected"), other, later("two"))
    assert np.array_equal(pw.read(later("two")).fields["previous_label"], early)
    late = correct(later("two"), later("corrected_again"), slice(-10, None))
    pw.segment_files(later("corrected_again"), aerial, later("three"))
    result = pw.read(later("three"))
    assert np.array_equal(result.fields["previous_label"], np.append(early[:-10], late[-10:]))
    original = result.fields.get("original_label", np.zeros(len(tile)))
    assert np.array_equal(original, tile.labels if labelled else np.zeros(len(tile)))


def test_a_second_run_without_corrections_adds_no_field(aerial, tile, tmp_path, either_way):
    pw.write(pw.PointCloud(tile.xyz), tmp_path / "0.ply")
    for number in (0, 1):
        pw.segment_files(tmp_path / f"{number}.ply", aerial, tmp_path / f"{number + 1}.ply")
    assert list(pw.read(tmp_path / "2.ply").fields) == ["label", "confidence"]
    with pytest.raises(pw.DataError, match="no true labels"):
        pw.evaluate_segment(tmp_path / "2.ply", aerial)


@pytest.mark.parametrize(("least", "kept_as"), [(0, "original_label"), (0.5, "previous_label")])
def test_labels_beside_a_scanners_own_confidence_are_not_lost(aerial, tile, least, kept_as):
    tile.fields["confidence"] = np.linspace(least, 1, len(tile), dtype=np.float32)
    fields = aerial.segment(tile).fields
    assert np.array_equal(fields[kept_as], tile.labels)
    assert np.array_equal(fields["original_confidence"], tile.confidence)


def test_a_result_shares_no_array_with_its_input(aerial, tile, tmp_path):
    pw.write(tile, tmp_path / "a.las")
    scan = pw.read(tmp_path / "a.las")
    for result in (aerial.segment(scan), scan.take(slice(None))):
        for new in [result.xyz, *result.fields.values()]:
            assert not any(np.shares_memory(new, old) for old in [scan.xyz, *scan.fields.values()])


def test_a_scan_with_y_up_gets_the_same_labels_in_its_own_axes(aerial, tile, either_way):
    x, y, z = tile.xyz.T
    turned = pw.PointCloud(np.column_stack([x, z, -y]), tile.fields, crs="EPSG:4326")
    result = aerial.segment(turned, up="y", crs="none")
    assert np.array_equal(result.labels, aerial.segment(tile).labels)
    assert np.array_equal(result.xyz, turned.xyz)
    assert result.crs == turned.crs
    scores = aerial.score(turned, up="y", crs="none")
    assert np.array_equal(scores.confusion, aerial.score(tile).confusion)


def test_millimetres_are_refused_wherever_a_scan_is_read(aerial, tile, tmp_path):
    path = tmp_path / "mm.ply"
    pw.write(pw.PointCloud(tile.xyz * 1000, tile.fields), path)
    with pytest.raises(pw.DataError, match='`units="mm"`'):
        pw.segment_files(path, aerial, tmp_path / "out.ply")
    with pytest.raises(pw.DataError, match='`units="mm"`'):
        pw.evaluate_segment(path, aerial)
    with pytest.raises(pw.DataError, match='`units="mm"`'):
        pw.train_segment(path, tmp_path / "m", epochs=1)
