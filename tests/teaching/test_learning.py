"""What a session learns from marks, and the model that it saves."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import pointwright as pw
from pointwright.learn.pruning.channel_graph import check_channel_graph, list_layers
from pointwright.tasks import read_model_source
from pointwright.teaching import grid, kernel, learner

NAMES = {2: "earth", 6: "house", 5: "tree", 14: "cable"}


def click(session, truth, ids, count, scan=0):
    rng = np.random.default_rng(0)
    for label in ids:
        for row in rng.choice(np.flatnonzero(truth == label), count):
            session.mark(row, NAMES[label], scan)


def compute_iou(labelled, session, truth, label):
    found = labelled.labels == session.class_ids[NAMES[label]]
    return np.sum(found & (truth == label)) / np.sum(found | (truth == label))


def compute_worst_iou(labelled, session, cloud):
    return min(compute_iou(labelled, session, cloud.fields["truth"], label) for label in NAMES)


@pytest.fixture(scope="module")
def taught(village, tmp_path_factory):
    """A session with four clicks on each class, and the files that it saved."""
    folder = tmp_path_factory.mktemp("taught")
    pw.write(village, folder / "village.ply")
    session = pw.teach(folder / "village.ply", marks=folder / "mine.marks")
    click(session, village.fields["truth"], NAMES, 4)
    return session, session.save(folder / "mine.safetensors", labelled=folder / "labelled")


def test_a_few_clicks_label_the_scan_and_the_saved_model_labels_another(
    taught, village, other_village
):
    session, saved = taught
    assert compute_worst_iou(session.predict(), session, village) > 0.9
    assert np.array_equal(pw.read(saved.scans[0]).labels, session.predict().labels)
    model = pw.load_model(saved.model)
    assert (
        dict(zip(model.classes.names, model.classes.written_ids, strict=True)) == session.class_ids
    )
    assert compute_worst_iou(model.segment(other_village), session, other_village) > 0.85


def test_only_files_that_these_marks_saved_are_replaced_without_overwrite(taught, tmp_path):
    session, saved = taught
    again = pw.teach(session.marks_path.parent, marks=session.marks_path)
    assert again.paths == session.paths
    again.check_outputs(saved.model, labelled=saved.scans[0].parent)
    (tmp_path / "other.safetensors").touch()
    with pytest.raises(pw.FileError, match="exists"):
        again.save(tmp_path / "other.safetensors")
    for model, labelled in [(session.marks_path, None), (saved.model, session.paths[0])]:
        with pytest.raises(pw.UsageError, match="overwrite the input"):
            again.save(model, labelled=labelled, overwrite=True)


def test_pruning_can_follow_every_channel_of_a_taught_model(taught):
    model = pw.load_model(taught[1].model)
    network, spec = read_model_source(model).build_network().eval(), model.spec
    groups = {one[0].name: one[0] for layer in list_layers(network) for one in layer.outputs if one}
    assert "readout" in groups

    def build(counts):
        narrow = spec.model_copy(update={"network": spec.network.with_channels(counts)})
        return narrow.build_network()

    check_channel_graph(network, list(groups.values()), build)


def test_a_class_is_added_to_a_model_which_keeps_its_own(village, tmp_path):
    truth, session = village.fields["truth"], pw.teach(village, "aerial")
    before = pw.load_model("aerial").segment(village)
    is_old = (truth != 14) & (before.confidence > 0.7)
    assert np.mean(session.predict().labels[is_old] == before.labels[is_old]) > 0.999
    click(session, truth, [14], 6)
    model = pw.load_model(session.save(tmp_path / "more.safetensors").model)
    assert model.classes.names == (*pw.info("aerial").classes, "cable")
    for labelled in (session.predict(), model.segment(village)):
        assert compute_iou(labelled, session, truth, 14) > 0.9
        assert np.mean(labelled.labels[is_old] == before.labels[is_old]) > 0.995


def test_marks_on_one_scan_teach_another_whatever_its_tiles(village, other_village, monkeypatch):
    monkeypatch.setattr(grid, "TILE_VOXELS", 4000)
    shifts = np.repeat([(0, 0, 0), (70, 0, 0), (140, 0, 0)], len(other_village), axis=0)
    row = other_village.take(np.tile(np.arange(len(other_village)), 3))
    row.xyz += shifts
    session = pw.teach([row, village], "aerial")
    for name in session.model_classes:
        session.remove_class(name)
    click(session, village.fields["truth"], NAMES, 6, scan=1)
    assert compute_worst_iou(session.predict(0), session, row) > 0.85
    rows = np.array([9000, 3, 20_000, 3])
    assert np.array_equal(session.classify(rows).indices, session.classify().indices[rows])


def test_a_mark_keeps_its_class_and_a_careless_lasso_does_not_drown_a_click(village):
    truth, session = village.fields["truth"], pw.teach(village)
    session.mark((truth == 2) | ((truth == 6) & (village.xyz[:, 0] < 505.5)), "earth")
    click(session, truth, [5, 14], 3)
    for middle in [(509, 509, 506), (530, 510, 506)]:
        session.mark(cdist([middle], village.xyz).argmin(), "house")
    labelled, (rows, indices) = session.predict(), session.get_marks()
    assert np.array_equal(labelled.labels[rows], np.array([*session.class_ids.values()])[indices])
    assert (labelled.confidence[rows] == 1).all()
    assert min(compute_iou(labelled, session, truth, label) for label in (6, 5, 14)) > 0.8


def test_quality_counts_only_strokes_that_were_predicted_before_they_were_learnt(village):
    truth, session = village.fields["truth"], pw.teach(village)
    click(session, truth, NAMES, 3)
    assert session.estimate_quality() == (0, 0, None)
    shown, marked = session.classify().indices, session.get_marks()[0]
    session.mark(marked[truth[marked] == 2][0], "earth")
    rows = np.setdiff1d(np.flatnonzero(shown == 0), marked)
    for row in rows[:9]:
        session.mark(row, "earth")
    for row in rows[9:12]:
        session.mark(row, "tree")
    assert session.estimate_quality() == (12, 9, 0.75)


def test_the_least_sure_place_is_on_what_has_no_mark(village):
    truth, session = village.fields["truth"], pw.teach(village)
    assert session.find_unsure() == []
    click(session, truth, [2, 6], 6)
    places = session.find_unsure(3)
    assert len({place.row for place in places}) == 3
    assert truth[places[0].row] in (5, 14)


def test_rows_without_a_position_and_las_noise_get_no_class(village, tmp_path):
    classes = np.where(np.arange(len(village)) == 1, 7, 26)
    pw.write(pw.PointCloud(village.xyz, {"label": classes}), tmp_path / "a.laz")
    cloud = pw.read(tmp_path / "a.laz")
    cloud.xyz[2], classes[2] = np.nan, 26
    session = pw.teach(cloud)
    with pytest.raises(pw.DataError, match="mark a point"):
        session.predict()
    with pytest.raises(pw.DataError, match="without a position"):
        session.mark(2, "a")
    session.mark(5, "a")
    labelled = session.predict()
    assert labelled.labels[:4].tolist() == [64, 7, 0, 64]
    assert np.array_equal(labelled.field("original_label"), classes)
    with pytest.raises(pw.DataError, match="two classes"):
        session.save(tmp_path / "a.safetensors")

    # A starting model leaves a class that it does not know, until a point of it is marked.
    session = pw.teach(cloud, "aerial")
    assert set(session.predict().labels) == {7, 26}
    session.mark(5, "ground")
    assert 26 not in session.predict().labels


@pytest.mark.parametrize(("scale", "backbone"), [(1, "aerial"), (0.01, "general")])
def test_the_backbone_and_its_voxels_suit_the_scan(village, scale, backbone):
    session = pw.teach(pw.PointCloud(village.xyz * scale))
    assert session.backbone == backbone
    assert 0.3 < session.voxel / scale < 1.3


def test_the_regression_is_that_of_a_gaussian_process():
    rng = np.random.default_rng(0)
    vectors = rng.normal(0, 0.1, (70, kernel.VECTOR_WIDTH)).astype(np.float32)
    far, near = np.split(vectors, [kernel.GLOBAL_WIDTH], axis=1)
    gram = (1 + cdist(far, far) / 4) ** -4 + 0.25 * (1 + cdist(near, near) / 4) ** -4
    wanted, noise = rng.normal(size=(40, 3)), rng.uniform(0.01, 0.2, 40)
    expected = gram[:, :40] @ np.linalg.solve(gram[:40, :40] + np.diag(noise), wanted)
    weights = learner._regress(vectors[:40], vectors[:40], wanted, noise)
    scores = kernel.sum_kernels(vectors, vectors[:40], weights)
    np.testing.assert_allclose(scores.T, expected, atol=2e-3)
