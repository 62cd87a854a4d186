"""The true labels of a sample's points, from a field of the scan or from another scan."""

from collections.abc import Iterable

import numpy as np

from pointwright.cloud import PointCloud, labelled_by
from pointwright.errors import DataError
from pointwright.fields import ORIGINAL_LABEL, is_blank
from pointwright.report.framing import bulk
from pointwright.report.sample import Sample, same_rows


def own_truth(cloud: PointCloud, field: str | None) -> np.ndarray | None:
    """By default the labels that the scan had before `segment`, if it had any."""
    if field is not None:
        if cloud.field(field) is None:
            raise DataError(f"{cloud.name} has no field '{field}'; `pointwright info` lists them")
        return labelled_by(cloud, field).labels
    earlier = labelled_by(cloud, ORIGINAL_LABEL)
    try:
        labels = earlier.labels
    except DataError:  # There is no such field, or it holds no ids.
        return None
    if labels is None or is_blank(labels) or earlier.label_name == cloud.label_name:
        return None
    return labels


def truth_in(parts: Iterable[PointCloud], sample: Sample) -> np.ndarray | None:
    """From a scan of the same points in the same order, which is checked."""
    cloud = same_rows(parts, sample)
    if not cloud.is_labelled:
        raise DataError(f"{cloud.name} has no labels; --truth-field names their field")
    if not are_same_points(sample.cloud.xyz, cloud.xyz):
        raise DataError(
            f"{cloud.name} does not hold the points of {sample.cloud.name} in the same order"
        )
    return cloud.labels


def are_same_points(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two (N, 3) arrays hold the same points in the same order."""
    # Another format may have rounded the coordinates, and another program may have shifted them.
    spread = np.ptp(bulk(np.nan_to_num(second - first)), axis=0).max()
    return bool(spread <= 0.05 * np.ptp(bulk(first), axis=0).max())
