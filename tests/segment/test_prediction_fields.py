import numpy as np
import pytest

from pointwright.io.chunked import ChunkedCloud
from pointwright.segment.classes import Classes
from pointwright.segment.keeping import KeptRows
from pointwright.segment.label_options import LabelOptions
from pointwright.segment.prediction import apply_prediction, store_predictions
from tests.test_cloud import cloud_with


def predict(cloud, labels):
    return apply_prediction(cloud, np.array(labels), np.full(len(labels), 0.5))


def predict_buildings(cloud, **options):
    scan, classes = ChunkedCloud(cloud), Classes.from_ids([1, 2, 6])
    kept = KeptRows(scan, scan, classes.known_ids, LabelOptions(**options))
    prediction = np.full(len(cloud), 2), np.full(len(cloud), 0.5)
    return store_predictions(scan, [prediction], classes, kept)[0].summary


def test_the_blank_classes_of_an_input_are_no_truth_for_its_result():
    result = predict(cloud_with(las=True, classification=[1, 1]), [2, 6])
    result.label_field = "original_label"
    assert not result.is_labelled


def test_a_prediction_keeps_the_labels_and_leaves_its_input_alone():
    cloud = cloud_with(scalar_Label=[4.0, 12.0])
    first = predict(cloud, [1, 2])
    second = predict(first, [6, 300])
    assert list(cloud.fields) == ["scalar_Label"]
    assert first.labels.tolist() == [1, 2]
    assert {name: values.tolist() for name, values in second.fields.items()} == {
        "original_label": [4, 12],
        "label": [6, 300],
        "confidence": [0.5, 0.5],
    }
    assert second.confidence.dtype == np.float32


def test_a_prediction_loses_no_field_whose_name_it_takes():
    cloud = cloud_with(label_field="kind", kind=[7, 8], label=[3, 4], confidence=[0.1, 0.2])
    fields = predict(cloud, [1, 2]).fields
    kept = [values.tolist() for values in fields.values()]
    assert fields["original_label"].tolist() == [7, 8]
    assert fields["original_confidence"].tolist() == [0.1, 0.2]
    assert [3, 4] in kept


def test_withheld_points_and_unknown_classes_keep_their_class_in_las():
    cloud = cloud_with(las=True, classification=[0, 1, 2, 9, 2], withheld=[0, 0, 0, 0, 1])
    result = predict_buildings(cloud)
    assert result.fields["classification"].tolist() == [6, 6, 6, 9, 2]
    assert result.confidence.tolist() == [0.5, 0.5, 0.5, 0, 0]
    assert predict_buildings(cloud, relabel_all=True).labels.tolist() == [6] * 5
    assert predict_buildings(cloud_with(label=[9])).labels.tolist() == [6]


@pytest.mark.parametrize("ids", [[0, 255], [256, 0], [-1, 128], [-129, 5], [70_000, 1]])
def test_no_predicted_id_wraps(ids):
    assert predict(cloud_with(label=[0, 0]), ids).labels.tolist() == ids
