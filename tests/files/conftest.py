import struct

import laspy
import numpy as np
import pytest

from pointwright.segment.prediction import apply_prediction


@pytest.fixture
def make_las(tmp_path):
    """Writes, with laspy alone, a file with random bytes in every field but the class."""

    def make(name="in.las", point_format=3, count=50, extra=(), vlrs=(), evlrs=()):
        header = laspy.LasHeader(point_format=point_format)
        header.scales, header.offsets = np.array([0.01, 0.002, 0.25]), np.array([5e5, 6e6, -7.0])
        header.add_extra_dims(list(extra))
        header.vlrs.extend(vlrs)
        content = np.random.default_rng(0).bytes(count * header.point_format.size)
        array = np.frombuffer(content, header.point_format.dtype()).copy()
        las = laspy.LasData(header, laspy.PackedPointRecord(array, header.point_format))
        las.classification = np.resize(np.uint8([1, 2, 6]), count)
        las.withheld = np.zeros(count, np.uint8)
        las.evlrs = laspy.vlrs.vlrlist.VLRList(evlrs)
        las.write(tmp_path / name)
        return tmp_path / name

    return make


@pytest.fixture
def predicted():
    """Gives every point of a cloud one class."""

    def predict(cloud, label):
        labels, confidence = np.full(len(cloud), label), np.full(len(cloud), 0.75)
        return apply_prediction(cloud, labels, confidence)

    return predict


@pytest.fixture
def geotiff_records():
    """Makes the records for GeoTIFF keys, of which those with a float go among the doubles."""

    def make(keys):
        entries, doubles = [1, 1, 0, len(keys)], []
        for key, value in sorted(keys.items()):
            is_double = isinstance(value, float)
            entries += [key, 34736, 1, len(doubles)] if is_double else [key, 0, 1, value]
            if is_double:
                doubles.append(value)
        return [
            laspy.VLR("LASF_Projection", 34735, "", struct.pack(f"<{len(entries)}H", *entries)),
            laspy.VLR("LASF_Projection", 34736, "", struct.pack(f"<{len(doubles)}d", *doubles)),
        ]

    return make
