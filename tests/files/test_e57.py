import os
import sys

import laspy
import numpy as np
import pyproj
import pytest
from scipy.spatial.transform import Rotation

import pointwright as pw
from pointwright.io import reading
from pointwright.io.units import Coordinates, record_units

pye57 = pytest.importorskip("pye57")
AXES = ["cartesianX", "cartesianY", "cartesianZ"]


def test_posed_scans_are_joined_without_their_invalid_rows(tmp_path):
    rng = np.random.default_rng(0)
    xyz, turn = rng.normal(size=(50, 3)).astype(np.float32), Rotation.random(random_state=0)
    points, state = dict(zip(AXES, xyz.T, strict=True)), np.int8(np.arange(50) < 5)
    with pye57.E57(str(tmp_path / "a.e57"), "w") as file:
        file.write_scan_raw(points | {"intensity": np.arange(50.0)})
        file.write_scan_raw(
            points | {"cartesianInvalidState": state},
            rotation=np.roll(turn.as_quat(), 1),
            translation=np.array([5e5, 6e6, 7]),
        )
    cloud = pw.read(tmp_path / "a.e57")
    expected = np.vstack([xyz, turn.apply(xyz[5:].astype(float)) + np.array([5e5, 6e6, 7])])
    np.testing.assert_allclose(cloud.xyz, expected, rtol=0, atol=1e-8)
    np.testing.assert_array_equal(cloud.intensity, [*range(50), *[np.nan] * 45])


def test_pye57_reads_what_is_written(tmp_path):
    xyz = np.random.default_rng(0).normal(size=(70_000, 3)) + 5e6
    fields = {"intensity": np.float32(xyz[:, 0] % 1), "rgb": np.uint8(xyz * 99 % 256)}
    pw.write(pw.PointCloud(xyz, fields | {"label": np.ones(len(xyz), int)}), tmp_path / "a.e57")
    with pye57.E57(str(tmp_path / "a.e57")) as file:
        found = file.read_scan(0, intensity=True, colors=True, ignore_missing_fields=True)
        assert file.get_header(0).xMaximum == xyz[:, 0].max()
    assert np.array_equal(np.column_stack([found[name] for name in AXES]), xyz)
    assert np.array_equal(found["intensity"], fields["intensity"])
    assert np.array_equal(found["colorGreen"], fields["rgb"][:, 1])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have only Unicode names")
def test_a_name_that_is_not_utf_8_is_read_and_written(tmp_path):
    path = tmp_path / os.fsdecode(b"st\xe9.e57")
    pw.write(pw.PointCloud(np.eye(3), name=str(path)), path)
    np.testing.assert_array_equal(pw.read(path).xyz, np.eye(3))


def write_e57(path, scans, images=()):
    """Writes, with libE57 alone, scans that are each a header and a dictionary of columns."""
    e57 = pye57.libe57

    def structure(entries):
        node, kinds = e57.StructureNode(file), {str: e57.StringNode, float: e57.FloatNode}
        for name, value in entries.items():
            if isinstance(value, dict):
                node.set(name, structure(value))
            else:
                node.set(name, kinds[type(value)](file, value) if type(value) in kinds else value)
        return node

    with pye57.E57(str(path), "w") as writer:
        file = writer.image_file
        for header, columns in scans:
            arrays = {name: np.array(values, "d") for name, values in columns.items()}
            prototype = {
                name: e57.IntegerNode(file, 0, 0, 255)
                if np.array(values).dtype.kind == "i"
                else 0.0
                for name, values in columns.items()
            }
            points = e57.CompressedVectorNode(
                file, structure(prototype), e57.VectorNode(file, True)
            )
            writer.data3d.append(structure(header | {"points": points}))
            buffers = e57.VectorSourceDestBuffer()
            for name, array in arrays.items():
                buffers.append(e57.SourceDestBuffer(file, name, array, len(array), True, True))
            rows = points.writer(buffers)
            rows.write(len(array))
            rows.close()
        for content in images:
            blob = e57.BlobNode(file, len(content))
            writer.root["images2D"].append(
                structure({"pinholeRepresentation": {"jpegImage": blob}})
            )
            blob.write(bytearray(content), 0, len(content))
    return path


def axes(xyz):
    return dict(zip(AXES, np.array(xyz, float).T, strict=True))


def posed(name, x):
    rotation = {"w": 0.5, "x": 0.5, "y": 0.5, "z": 0.5}
    return {
        "name": name,
        "pose": {"rotation": rotation, "translation": {"x": x, "y": 6e6, "z": 7.0}},
    }


def test_returns_count_from_1_outside_e57_and_from_0_in_it(tmp_path):
    returns = {"returnIndex": [0, 1, 0], "returnCount": [2, 2, 1]}
    pw.convert(write_e57(tmp_path / "a.e57", [({}, axes(np.eye(3)) | returns)]), tmp_path / "b.las")
    las = laspy.read(tmp_path / "b.las")
    assert (list(las.return_number), list(las.number_of_returns)) == ([1, 2, 1], [2, 2, 1])
    pw.convert(tmp_path / "b.las", tmp_path / "c.e57")
    with pye57.E57(str(tmp_path / "c.e57")) as file:
        prototype = pye57.libe57.StructureNode(file.data3d[0]["points"].prototype())
        assert (prototype["returnIndex"].maximum(), prototype["returnCount"].maximum()) == (1, 2)
    assert [v.tolist() for v in pw.read(tmp_path / "c.e57").returns] == [[1, 2, 1], [2, 2, 1]]


@pytest.mark.parametrize(
    ("limits", "values", "expected"),
    [
        ((0.0, 2047.0), [1023.5, 2047, 0], [0.5, 1, np.nan]),
        ((-2048.0, 2048.0), [0.0, 2048, 0], [0.5, 1, np.nan]),
        ((0.0, 0.9), [0.5, 0.9, 0], [0.5, 0.9, np.nan]),
    ],
)
def test_scans_on_different_intensity_scales_are_made_alike(tmp_path, limits, values, expected):
    scans = [
        (
            {"intensityLimits": {"intensityMinimum": low, "intensityMaximum": high}},
            axes(np.eye(3)) | {"intensity": own, "isIntensityInvalid": [0, 0, 1]},
        )
        for (low, high), own in [((0.0, 1.0), [0.5, 1, 0]), (limits, values)]
    ]
    pw.convert(write_e57(tmp_path / "a.e57", scans), tmp_path / "b.e57")
    for name in ("a.e57", "b.e57"):
        np.testing.assert_array_equal(
            pw.read(tmp_path / name).intensity, [0.5, 1, np.nan, *expected]
        )


def test_a_no_return_row_is_not_moved_by_the_pose(tmp_path):
    spherical = {
        "sphericalRange": [0.0, 2],
        "sphericalAzimuth": [1.0, 0],
        "sphericalElevation": [1.0, 0],
    }
    scans = [(posed("a", 5e5), axes([[0, 0, 0], [2, 0, 0]])), (posed("b", 5e5), spherical)]
    pw.convert(write_e57(tmp_path / "a.e57", scans), tmp_path / "b.e57")
    for name in ("a.e57", "b.e57"):
        assert pw.read(tmp_path / name).xyz.tolist() == [[0, 0, 0], [5e5, 6e6 + 2, 7]] * 2


@pytest.mark.parametrize("streamed", [False, True])
def test_scans_keep_their_names_poses_and_images(tmp_path, monkeypatch, predicted, streamed):
    own = [np.random.default_rng(n).normal(size=(n, 3)) for n in (150, 90)]
    scans = [(posed("north", 5e5), axes(own[0])), (posed("süd", 4e5), axes(own[1]))]
    source = write_e57(tmp_path / "a.e57", scans, [b"a picture"])
    if streamed:
        monkeypatch.setattr(reading, "WHOLE_POINTS", 100)
        monkeypatch.setattr(reading, "CHUNK_POINTS", 70)
        pw.convert(source, tmp_path / "b.e57")
    else:
        pw.write(predicted(pw.read(source), 4), tmp_path / "b.e57")
    with pye57.E57(str(tmp_path / "b.e57")) as file:
        headers = [file.get_header(number) for number in range(file.scan_count)]
        assert [(h["name"].value(), h.translation[0]) for h in headers] == [
            ("north", 5e5),
            ("süd", 4e5),
        ]
        for number, xyz in enumerate(own):
            found = file.read_scan_raw(number, ignore_unsupported_fields=True)
            np.testing.assert_allclose(np.transpose([found[n] for n in AXES]), xyz, atol=1e-8)
        image = file.root["images2D"][0]["pinholeRepresentation"]["jpegImage"]
        assert bytes(image.read_buffer()) == b"a picture"
    assert np.array_equal(pw.read(tmp_path / "b.e57").xyz, pw.read(source).xyz)


@pytest.mark.parametrize("rows", [slice(4), slice(None, None, -1)])
def test_selected_rows_are_written_as_one_scan_with_a_notice(tmp_path, caplog, rows):
    scans = [(posed("a", 5e5), axes(np.eye(3))), (posed("b", 4e5), axes(np.eye(3)))]
    cloud = pw.read(write_e57(tmp_path / "a.e57", scans)).take(rows)
    pw.write(cloud, tmp_path / "b.e57")
    assert np.array_equal(pw.read(tmp_path / "b.e57").xyz, cloud.xyz)
    assert "one scan" in caplog.text


@pytest.mark.parametrize(
    ("crs", "height_unit"), [("EPSG:2227", 1200 / 3937), ("EPSG:2227+5703", 1)]
)
def test_feet_are_written_as_metres_with_a_crs_that_says_so(tmp_path, crs, height_unit):
    xyz = np.eye(3) + np.array([6e6, 2e6, 100])
    pw.write(pw.PointCloud(xyz, crs=crs), tmp_path / "a.e57")
    back = pw.read(tmp_path / "a.e57")
    np.testing.assert_allclose(back.xyz, xyz * [1200 / 3937, 1200 / 3937, height_unit], rtol=1e-12)
    assert {axis.unit_name for axis in pyproj.CRS(back.crs).axis_info} == {"metre"}
    place = pyproj.Proj(back.crs)(*back.xyz[0, :2], inverse=True)
    assert place == pytest.approx(pyproj.Proj(2227)(*xyz[0, :2], inverse=True), abs=1e-9)


@pytest.mark.parametrize(
    ("own", "given"),
    [(None, {"units": "ft"}), (None, {"crs": "EPSG:2994"}), ("EPSG:4326", {"crs": "EPSG:2994"})],
)
def test_units_that_the_user_gave_are_converted_too(tmp_path, own, given):
    cloud = pw.PointCloud(np.eye(3), crs=own)
    record_units(cloud, Coordinates(**given))
    pw.write(cloud, tmp_path / "a.e57")
    back = pw.read(tmp_path / "a.e57")
    assert (back.xyz.tolist(), back.crs) == ((np.eye(3) * 0.3048).tolist(), None)


def test_degrees_are_refused(tmp_path):
    with pytest.raises(pw.DataError, match="degrees"):
        pw.write(pw.PointCloud(np.eye(3), crs="EPSG:4326"), tmp_path / "a.e57")


def test_the_stations_of_a_ptx_file_become_scans(tmp_path):
    head = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"
    (tmp_path / "a.ptx").write_text("".join(f"1\n{n}\n{head}" + "1 2 3 0.5\n" * n for n in (3, 2)))
    pw.convert(tmp_path / "a.ptx", tmp_path / "b.e57")
    with pye57.E57(str(tmp_path / "b.e57")) as file:
        assert [file.get_header(n).point_count for n in range(file.scan_count)] == [3, 2]
