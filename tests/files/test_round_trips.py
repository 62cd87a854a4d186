import csv
import json
import re

import laspy
import numpy as np
import plyfile
import pyproj
import pytest

import pointwright as pw
from pointwright.extras import is_installed

COORDINATE = re.compile(
    r"(cartesian)?[xyz](1 .m.)?|spherical(Range|Azimuth|Elevation)|unnamed[012]", re.I
)
TYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "u8", "f4", "f8", "?"]


@pytest.mark.parametrize(
    "suffix",
    [
        ".las",
        ".laz",
        ".ply",
        ".npy",
        ".npz",
        ".PLY",
        ".pcd",
        ".e57",
        ".csv",
        ".xyz",
        ".asc",
        ".pts",
    ],
)
@pytest.mark.parametrize("count", [0, 1, 3, 15, 500])
def test_map_coordinates_and_fields_of_every_type_come_back(tmp_path, suffix, count):
    rng = np.random.default_rng(count)
    xyz = rng.uniform(0, 100, (count, 3)) + np.array([5e5, 6e6, 1500])
    fields = {f"f{i}": rng.uniform(0, 127, count).astype(kind) for i, kind in enumerate(TYPES)}
    labels = rng.choice([4, 12, 14], count)
    pw.write(pw.PointCloud(xyz, {**fields, "label": labels}), tmp_path / f"a{suffix}")
    back = pw.read(tmp_path / f"a{suffix}")
    assert np.allclose(back.xyz, xyz, rtol=0, atol=1e-7 if suffix.startswith(".la") else 0)
    assert np.array_equal(back.labels, labels)
    for name, values in fields.items():
        assert np.array_equal(back.fields[name], values)


@pytest.mark.parametrize("suffix", [".ply", ".npy", ".npz", ".bin", ".pcd", ".e57"])
def test_float32_rows_come_back_bit_for_bit_with_nan_in_place(tmp_path, suffix):
    xyz = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
    xyz[3], xyz[5, 0] = np.nan, np.inf
    pw.write(pw.PointCloud(xyz), tmp_path / f"a{suffix}")
    back = pw.read(tmp_path / f"a{suffix}")
    assert back.single_precision
    assert back.xyz.astype(np.float32).tobytes() == xyz.tobytes()


def test_a_float32_cloud_that_was_moved_is_written_as_double(tmp_path):
    cloud = pw.PointCloud(np.float32([[0.1, 0.2, 0.3]]))
    cloud.xyz += 1e6
    pw.write(cloud, tmp_path / "a.ply")
    assert plyfile.PlyData.read(tmp_path / "a.ply")["vertex"]["x"][0] == cloud.xyz[0, 0]


def test_the_crs_survives_ply_pcd_e57_and_npz_into_las(tmp_path):
    wkt = pyproj.CRS.from_epsg(2154).to_wkt(pretty=True)
    pw.write(pw.PointCloud(np.eye(3), crs=wkt), tmp_path / "a.ply")
    pw.convert(tmp_path / "a.ply", tmp_path / "a.pcd")
    pw.convert(tmp_path / "a.pcd", tmp_path / "a.e57")
    pw.convert(tmp_path / "a.e57", tmp_path / "a.npz")
    pw.convert(tmp_path / "a.npz", tmp_path / "a.las")
    assert pw.read(tmp_path / "a.las").crs == wkt
    assert laspy.read(tmp_path / "a.las").header.parse_crs().to_epsg() == 2154


def test_a_prediction_takes_the_output_formats_name(make_las, predicted, tmp_path):
    cloud = pw.read(make_las(count=3))
    cloud.xyz = np.eye(3)
    pw.write(predicted(cloud, 9), tmp_path / "a.ply")
    vertices = plyfile.PlyData.read(tmp_path / "a.ply")["vertex"]
    assert vertices["label"].tolist() == [9, 9, 9]
    assert "classification" not in vertices
    pw.write(predicted(pw.read(tmp_path / "a.ply"), 5), tmp_path / "b.las")
    las = laspy.read(tmp_path / "b.las")
    assert las.classification.tolist() == [5, 5, 5]
    assert las.original_label.tolist() == [1, 2, 6]


@pytest.mark.parametrize(
    ("suffix", "lost"),
    [(".ply", ["note", "stamp"]), (".las", ["note"]), (".bin", ["note", "stamp", "CRS"])],
)
def test_what_a_format_cannot_hold_is_named(tmp_path, caplog, suffix, lost):
    fields = {"note": ["a"], "stamp": [2**60 + 1]}
    pw.write(pw.PointCloud([[1, 2, 3]], fields, crs="EPSG:2154"), tmp_path / f"a{suffix}")
    assert [name for name in ("note", "stamp", "CRS") if name in caplog.text] == lost


@pytest.mark.parametrize("suffix", [".ply", ".las", ".npy", ".npz", ".pcd", ".e57", ".csv", ".txt"])
def test_awkward_field_names_and_vectors_lose_no_values(tmp_path, suffix):
    names = ["x", "X", "xyz", "file", "a b", "a_b", "höhe", "n" * 40, "n" * 41]
    fields = {name: [100.5 + index] for index, name in enumerate(names)}
    pw.write(pw.PointCloud([[1, 2, 3]], {**fields, "v": [[7.5, 8.5]]}), tmp_path / f"a{suffix}")
    back = pw.read(tmp_path / f"a{suffix}")
    values = {value for field in back.fields.values() for value in field.ravel().tolist()}
    assert back.xyz.tolist() == [[1, 2, 3]]
    assert values >= {7.5, 8.5, *(value for (value,) in fields.values())}


def real_files(data, *kinds):
    with (data / "formats/expected.tsv").open() as table:
        rows = [r for r in csv.DictReader(table, delimiter="\t") if r["file"].startswith(kinds)]
    assert rows
    return [row for row in rows if "laszip" not in row["reader"] or is_installed("laszip")]


def test_other_programs_files_give_the_counts_bounds_and_fields_expected(data):
    for row in real_files(data, ""):
        found = pw.info(data / "formats" / row["file"])
        assert (found.points, found.finite_points) == (
            int(row["points"]),
            int(row["finite_points"]),
        )
        listed = [name for name in json.loads(row["fields"]) if not COORDINATE.fullmatch(name)]
        if any(name.startswith("unnamed") for name in listed):
            assert len(found.fields) == len(listed), row["file"]
        else:
            assert list(found.fields) == listed, row["file"]
        for end in ("min", "max") if found.points else ():
            assert found.bounds[end] == pytest.approx(
                json.loads(row[f"xyz_{end}"]), rel=1e-12, abs=1e-9
            )


def test_other_programs_las_files_keep_their_points_and_crs(data, predicted, tmp_path):
    for row in real_files(data, "las/"):
        source = data / "formats" / row["file"]
        cloud = pw.read(source)
        pw.write(predicted(cloud, 2), tmp_path / "out.laz")
        backend = laspy.LazBackend.Laszip if "laszip" in row["reader"] else laspy.LazBackend.Lazrs
        before, after = laspy.read(source, laz_backend=backend), laspy.read(tmp_path / "out.laz")
        for name in set(before.point_format.dimension_names) - {"classification"}:
            np.testing.assert_array_equal(after[name], before[name], err_msg=row["file"])
        assert pw.read(tmp_path / "out.laz").crs == cloud.crs


def test_other_programs_files_convert_to_each_format(data, tmp_path):
    for row in real_files(data, ""):
        if int(row["points"]) > 20_000:
            continue
        cloud = pw.read(data / "formats" / row["file"])
        for suffix in (".las", ".ply", ".npy", ".npz", ".pcd", ".e57", ".csv"):
            expected = cloud.xyz
            if suffix == ".e57" and cloud.crs:
                crs = pyproj.CRS(cloud.crs)
                if crs.is_geographic:
                    with pytest.raises(pw.DataError, match="degrees"):
                        pw.write(cloud, tmp_path / "out.e57")
                    continue
                expected = expected * [crs.axis_info[i].unit_conversion_factor for i in (0, 1, -1)]
            pw.write(cloud, tmp_path / f"out{suffix}")
            back = pw.read(tmp_path / f"out{suffix}")
            if suffix == ".pcd" and back.single_precision:
                expected = expected.astype(np.float32)
                assert (np.linalg.norm(expected - cloud.xyz, axis=1) < 1e-3).all()
            assert np.allclose(back.xyz, expected, rtol=0, atol=1e-6), (row["file"], suffix)
            if cloud.is_labelled:
                assert np.array_equal(back.labels, cloud.labels)
