import struct

import laspy
import numpy as np
import pytest

import pointwright as pw
from pointwright.io.units import metres_per_unit

FOOT, US_FOOT = 0.3048, 1200 / 3937


def cloud_in(crs):
    return pw.PointCloud(np.eye(3), crs=crs)


def geotiff(keys):
    entries = [number for key, value in keys.items() for number in (key, 0, 1, value)]
    content = struct.pack(f"<{4 + len(entries)}H", 1, 1, 0, len(keys), *entries)
    return laspy.VLR("LASF_Projection", 34735, "", content)


@pytest.mark.parametrize(
    ("crs", "units", "expected"),
    [
        (None, None, [1] * 3),
        (None, "mm", [0.001] * 3),
        (None, "us-ft", [US_FOOT] * 3),
        ("EPSG:2154", "ft", [1] * 3),
        ("EPSG:2994", None, [FOOT] * 3),
        ("EPSG:26910+6360", None, [1, 1, US_FOOT]),
        ("NONSENSE[]", "cm", [0.01] * 3),
    ],
)
def test_units_come_from_the_crs_and_then_from_the_option(crs, units, expected):
    assert metres_per_unit(cloud_in(crs), units) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({1024: 1, 3072: 2994}, [FOOT] * 3),
        ({1024: 1, 3072: 2994, 4099: 9001}, [FOOT, FOOT, 1]),
        ({1024: 1, 3072: 26910, 4096: 6360}, [1, 1, US_FOOT]),
        ({1024: 1, 3072: 26910, 4096: 5703, 4099: 9003}, [1, 1, US_FOOT]),
        ({1024: 1, 3072: 26910, 3076: 9002}, [FOOT] * 3),
        ({1024: 1, 2048: 4269, 3072: 32767, 3076: 9003}, [US_FOOT] * 3),
        ({1024: 1, 2048: 4269, 3072: 32767, 3076: 9002, 4099: 9001}, [FOOT, FOOT, 1]),
        ({1024: 1, 2048: 4269, 3072: 32767}, [1] * 3),
    ],
)
def test_geotiff_keys_give_each_axis_its_unit_also_after_ply(make_las, tmp_path, keys, expected):
    source = make_las(vlrs=[geotiff(keys)])
    pw.convert(source, tmp_path / "a.ply")
    for path in (source, tmp_path / "a.ply"):
        assert metres_per_unit(pw.read(path), None) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("keys", [{1024: 2, 2048: 4326}, {1024: 2}, {2048: 4269, 4099: 9001}])
def test_degrees_are_refused_with_the_remedy(make_las, keys):
    with pytest.raises(pw.DataError, match=r"in\.las.*degrees.*reproject"):
        metres_per_unit(pw.read(make_las(vlrs=[geotiff(keys)])), None)


def test_unknown_units_are_refused():
    with pytest.raises(pw.UsageError, match="us-ft"):
        metres_per_unit(cloud_in(None), "yard")
    with pytest.raises(pw.DataError, match="--units"):
        metres_per_unit(cloud_in("NONSENSE[]"), None)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("laspy/autzen_trim.laz", [FOOT] * 3),
        ("laspy/1_4_w_evlr.laz", [US_FOOT] * 3),
        ("laspy/simple.copc.laz", [1, 1, US_FOOT]),
        ("PDAL/warsaw_small.las", [1] * 3),
    ],
)
def test_real_files_give_their_units(data, name, expected):
    assert metres_per_unit(pw.read(data / "formats/las" / name), None) == pytest.approx(expected)
