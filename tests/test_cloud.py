import laspy
import numpy as np
import pytest

from pointwright import DataError, PointCloud


def cloud_with(las=False, label_field=None, **fields):
    count = len(next(iter(fields.values()), [0, 0, 0]))
    header = laspy.LasHeader() if las else None
    return PointCloud(np.ones((count, 3)), fields, las_header=header, label_field=label_field)


@pytest.mark.parametrize("name", ["label", "class", "Classification", "scalar_Label", "SEM_CLASS"])
def test_labels_are_found_under_their_usual_names(name):
    assert cloud_with(**{name: [4, 12, 14]}).labels.tolist() == [4, 12, 14]


@pytest.mark.parametrize("name", ["Intensity", "scalar_intensity", "reflectance", "remission"])
def test_intensity_is_found_under_its_usual_names(name):
    assert cloud_with(**{name: [0.5, 2]}).intensity.tolist() == [0.5, 2]


def test_returns_and_colour_are_found_in_any_spelling():
    cloud = cloud_with(ReturnNumber=[1], scalar_Number_Of_Returns=[2], R=[7], G=[8], B=[9])
    assert [values.tolist() for values in cloud.returns] == [[1], [2]]
    assert cloud.colour.tolist() == [[7, 8, 9]]


def test_absent_fields_are_none():
    cloud = cloud_with()
    found = [cloud.labels, cloud.intensity, cloud.colour, cloud.returns, cloud.confidence]
    assert found == [None] * 5
    assert not cloud.is_labelled


def test_float_labels_become_integers_and_nan_becomes_minus_one():
    labels = cloud_with(label=np.float32([3, np.nan])).labels
    assert (labels.tolist(), labels.dtype) == ([3, -1], np.int64)


@pytest.mark.parametrize("value", [0.5, np.inf])
def test_a_value_that_is_no_id_is_refused(value):
    with pytest.raises(DataError, match="not a label id"):
        _ = cloud_with(label=[1, value]).labels


def test_a_missing_label_field_lists_the_fields():
    with pytest.raises(DataError, match=r"no field 'truth'.*label, kind"):
        _ = cloud_with(label_field="truth", label=[1], kind=[2]).labels


def test_the_field_named_as_labels_is_not_also_the_intensity():
    cloud = cloud_with(label_field="intensity", intensity=[3.0])
    assert (cloud.labels.tolist(), cloud.intensity) == ([3], None)


def test_a_blank_classification_yields_to_a_label_field():
    assert cloud_with(las=True, classification=[1, 1], label=[5, 6]).labels.tolist() == [5, 6]
    assert cloud_with(las=True, classification=[2, 1], label=[5, 6]).labels.tolist() == [2, 1]


@pytest.mark.parametrize(("classes", "labelled"), [([0, 0], 0), ([1, 1], 0), ([0, 1], 1), ([2], 1)])
def test_only_a_las_file_can_be_blank(classes, labelled):
    assert cloud_with(las=True, classification=classes).is_labelled == labelled
    assert cloud_with(label=classes).is_labelled


def test_a_copy_has_the_metadata_and_can_change_its_own():
    cloud = PointCloud(np.ones((3, 3)), metadata={"comments": ["a"]})
    cloud.take(np.array([0])).metadata["other"] = 1
    cloud.copy().metadata["comments"].append("b")
    assert cloud.take(slice(2)).metadata == {"comments": ["a"]}


def test_arrays_of_the_wrong_shape_are_refused():
    with pytest.raises(DataError, match="N x 3"):
        PointCloud(np.zeros((4, 2)))
    with pytest.raises(DataError, match="'label'"):
        PointCloud(np.zeros((4, 3)), {"label": [1]})
