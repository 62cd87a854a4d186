import struct

import laspy
import numpy as np
import pytest
from pyproj import Geod, Transformer

import pointwright as pw
from pointwright.io.chunked import find_extreme_rows
from pointwright.io.units import UP_AXES, Coordinates

FOOT, US_FOOT = 0.3048, 1200 / 3937


def cloud_in(crs):
    return pw.PointCloud(np.eye(3), crs=crs)


def metres_per_unit(cloud, units=None):
    return Coordinates(units).metres_per_unit(cloud)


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
    with pytest.raises(pw.DataError, match="`units=`"):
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


def square_at(crs, lon, lat):
    x, y = Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform(lon, lat)
    return pw.PointCloud(np.random.default_rng(0).normal((x, y, 0), 30, (50, 3)), crs=crs)


@pytest.mark.parametrize(
    ("crs", "lon", "lat"), [("EPSG:3857", 10, 60), ("EPSG:3395", 170, -45), ("EPSG:3413", 0, 88)]
)
def test_a_projections_scale_gives_lengths_on_the_ground(crs, lon, lat):
    cloud = square_at(crs, lon, lat)
    ends = cloud.xyz[:2]
    lons, lats = Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(*ends.T[:2])
    metres = metres_per_unit(cloud)
    length = np.linalg.norm(((ends[1] - ends[0]) * metres)[:2])
    assert length == pytest.approx(Geod(ellps="WGS84").line_length(lons, lats), rel=1e-3)
    assert metres[2] == 1


@pytest.mark.parametrize("first", [None, 0, np.nan])
def test_a_large_scans_summary_gives_the_same_scale(first):
    cloud = square_at("EPSG:3857", 10, 60)
    if first is not None:
        cloud.xyz[0] = first
    metres = metres_per_unit(cloud)
    assert metres == pytest.approx([0.5, 0.5, 1], rel=0.01)
    assert metres_per_unit(cloud.take(find_extreme_rows(cloud))).tolist() == metres.tolist()


@pytest.mark.parametrize("place", [(770e3, 6277e3, 0), (10, 10, 0), (2e6, 8e6, 0)])
def test_a_national_grid_is_exactly_metres_also_far_outside_its_area(place):
    assert metres_per_unit(pw.PointCloud([place], crs="EPSG:2154")).tolist() == [1, 1, 1]


@pytest.mark.parametrize("up", UP_AXES)
def test_the_up_axis_becomes_z_without_a_mirror(up):
    coordinates, xyz = Coordinates(up=up), np.random.default_rng(0).normal(size=(5, 3))
    upwards = np.eye(3)["xyz".index(up[-1])] * (-1 if up[0] == "-" else 1)
    assert coordinates.to_z_up(upwards).tolist() == [0, 0, 1]
    assert np.linalg.det(coordinates.rotation) == 1
    assert np.array_equal(coordinates.from_z_up(coordinates.to_z_up(xyz)), xyz)


def test_a_given_crs_overrules_the_files():
    wrong = cloud_in("EPSG:4326")
    assert Coordinates(crs="EPSG:2994").metres_per_unit(wrong) == pytest.approx([FOOT] * 3)
    assert Coordinates("mm", crs="none").metres_per_unit(wrong).tolist() == [0.001] * 3


def test_units_that_the_files_crs_overrules_are_named(caplog):
    metres_per_unit(cloud_in("EPSG:2154"), "ft")
    assert '`crs="none"`' in caplog.text


@pytest.mark.parametrize(
    "options",
    [{"up": "w"}, {"crs": "EPSG:0"}, {"crs": "EPSG:4326"}, {"crs": "EPSG:2154", "units": "ft"}],
)
def test_wrong_coordinate_options_are_refused(options):
    with pytest.raises(pw.UsageError, match=f"`{next(iter(options))}="):
        Coordinates(**options)
