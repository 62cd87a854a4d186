import numpy as np
import pytest
import torch

import pointwright as pw
from pointwright.segment.classes import Classes
from pointwright.segment.classes_files import ClassesFiles, read_label_maps
from pointwright.segment.metrics import Scores
from pointwright.segment.training.recipes import RECIPES
from pointwright.segment.training.task import compute_segment_loss

MODEL = Classes.from_id_lists({"ground": [2], "tree": [5], "roof": [6]})


def lay_out(folder, files):
    """Write each text as the classes.yaml of a folder, and return a scan's path in each folder."""
    for name, text in files.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        if text is not None:
            (folder / name / "classes.yaml").write_text(text, encoding="utf-8")
    return [folder / name / "scan.ply" for name in files]


def test_the_nearest_file_within_the_data_gives_the_ids(tmp_path):
    lay_out(tmp_path, {".": "roof: [1]"})
    data = tmp_path / "data"
    files = {"a": "ground: [1]", "a/b": None, "a/c": "tree: [1]\nroof: [1, 6]", "d": None}
    scans = lay_out(data, files)
    maps = read_label_maps(scans, data, MODEL, None)
    found = [maps[scan].indices(np.array([1, 2, 6])).tolist() for scan in scans]
    assert found == [[0, -1, -1], [0, -1, -1], [3, -1, 2], [-1, 0, 2]]
    assert all(one.sets == ((1, 2),) for one in maps.values())


@pytest.mark.parametrize("text", ["ground: [5]\ntree: [2]", "names: [cat, dog]"])
def test_the_given_file_replaces_the_one_at_the_top(tmp_path, text):
    scans = lay_out(tmp_path, {".": text})
    given = tmp_path / "mine.yaml"
    given.write_text("ground: [2]\ntree: [5]", encoding="utf-8")
    (found,) = read_label_maps(scans, tmp_path, MODEL, given).values()
    assert found.index_of_id == {2: 0, 5: 1}


def test_a_file_with_other_names_is_used_by_nothing_or_refused(tmp_path):
    scans = lay_out(tmp_path, {"a": "ground: [2]\noak: [5]", "b": "ground: [1]\noak: [2]"})
    (found,) = read_label_maps(scans[:1], tmp_path, MODEL, None).values()
    assert found.index_of_id == {2: 0, 5: 1, 6: 2}
    with pytest.raises(pw.DataError, match="remove oak"):
        read_label_maps(scans, tmp_path, MODEL, None)


def test_the_classes_are_the_union_of_the_folders_and_each_has_its_own_id(tmp_path):
    files = {
        "a": "ground: [2, 8]\ntree: [1]\nwire: [1]",
        "b": "tree: [8, 4]\nroof: [2]\nground: [9]",
    }
    scans = lay_out(tmp_path, files)
    found = ClassesFiles.find(scans, [tmp_path], None).list_classes(scans, MODEL)
    assert found.id_lists == {"ground": (2, 9), "tree": (8, 4), "wire": (64,), "roof": (6,)}


def test_a_scan_without_a_file_among_folders_that_differ_is_refused(tmp_path):
    scans = lay_out(tmp_path, {"a": "ground: [1]", "b": "ground: [2]", "c": None})
    with pytest.raises(pw.DataError, match="none says what the ids of"):
        ClassesFiles.find(scans, [tmp_path], None).select_for_training(scans, tmp_path)


def test_a_shared_id_counts_only_against_the_classes_outside_its_set():
    truth, predicted = np.array([0, 1, 3, 3, 3]), np.array([0, 1, 0, 1, 2])
    scores = Scores.pool(2 * [Scores.from_indices(MODEL.names, truth, predicted, ((1, 2),))])
    np.testing.assert_array_equal(scores.iou, [50, 100, np.nan])
    assert (scores.points, scores.shared_points) == (4, 6)


def test_the_loss_of_a_shared_id_is_that_of_its_summed_probability():
    probabilities = torch.tensor([[0.5, 0.3, 0.2], [0.1, 0.6, 0.3], [0.2, 0.2, 0.6]])
    sets, weights = torch.tensor([[False, True, True]]), torch.tensor([1.0, 1, 1, 3])
    targets = torch.tensor([0, 3, -1])
    loss = compute_segment_loss(probabilities.log(), targets, weights, RECIPES["default"], sets)
    assert loss.item() == pytest.approx(-(np.log(0.5) + 3 * np.log(0.9)) / 4 + 1 - 0.5 / 1.1)
