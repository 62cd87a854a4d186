import struct

import laspy
import numpy as np
import pyproj
import pytest
from laspy import ExtraBytesParams
from laspy.vlrs.geotiff import create_geotiff_projection_vlrs

import pointwright as pw

UTM = pyproj.CRS.from_epsg(32631)


def records(vlrs):
    return sorted((r.user_id, r.record_id, r.record_data_bytes()) for r in vlrs or [])


@pytest.mark.parametrize("point_format", range(11))
@pytest.mark.parametrize("name", ["out.las", "out.laz"])
def test_las_to_las_keeps_every_byte_of_every_point(make_las, tmp_path, point_format, name):
    source = make_las(point_format=point_format)
    pw.convert(source, tmp_path / name)
    before, after = laspy.read(source), laspy.read(tmp_path / name)
    assert after.points.array.tobytes() == before.points.array.tobytes()
    assert after.header.version == before.header.version
    assert np.array_equal(after.header.scales, before.header.scales)
    assert np.array_equal(after.header.offsets, before.header.offsets)


@pytest.mark.parametrize("point_format", [6, 9])
def test_a_prediction_keeps_records_and_described_extra_bytes(
    make_las, predicted, tmp_path, point_format
):
    extra = [
        ExtraBytesParams("height", "i2", "Above ground", scales=[0.01], offsets=[5], no_data=[-9]),
        ExtraBytesParams("normal", "3i4"),
    ]
    private, late = laspy.VLR("maker", 7, "", b"early"), laspy.VLR("maker", 8, "", b"late")
    wkt = laspy.vlrs.known.WktCoordinateSystemVlr(UTM.to_wkt())
    source = make_las(point_format=point_format, extra=extra, vlrs=[private, wkt], evlrs=[late])
    cloud = pw.read(source)
    pw.write(predicted(cloud, 9), tmp_path / "out.laz")

    before, after = laspy.read(source), laspy.read(tmp_path / "out.laz")
    assert np.array_equal(cloud.fields["height"], before.height)
    for name in set(before.points.array.dtype.names) - {"classification"}:
        assert after.points.array[name].tobytes() == before.points.array[name].tobytes()
    assert set(after.classification) == {9}
    assert np.array_equal(after.original_label, before.classification)
    assert set(after.confidence) == {0.75}
    (*_, described), *others = records(before.vlrs)[1:]
    assert records(after.vlrs)[1][2].startswith(described)
    assert records(after.vlrs)[2:] == others
    assert records(after.vlrs)[0] == records([wkt])[0]
    assert records(after.evlrs) == records([late])


@pytest.mark.parametrize("size", [1, 2, 5, 13])
def test_undescribed_extra_bytes_survive_two_predictions(make_las, predicted, tmp_path, size):
    source = make_las(extra=[ExtraBytesParams(f"byte{i}", "u1") for i in range(size)])
    source.write_bytes(source.read_bytes().replace(b"LASF_Spec", b"somebody_"))
    pw.write(predicted(pw.read(source), 9), tmp_path / "first.laz")
    pw.write(predicted(pw.read(tmp_path / "first.laz"), 5), tmp_path / "second.laz")
    before, after = laspy.read(source), laspy.read(tmp_path / "second.laz")
    assert np.array_equal(after.ExtraBytes, before.ExtraBytes)
    assert np.array_equal(after.original_label, before.classification)
    assert set(after.classification) == {5}


def test_accents_in_the_header_do_not_stop_a_write(make_las, tmp_path):
    titled = [laspy.VLR("maker", 7, "Releve", b"content")]
    source = make_las(point_format=6, vlrs=titled, evlrs=titled)
    source.write_bytes(source.read_bytes().replace(b"Releve", "Relevé".encode("latin-1")))
    pw.convert(source, tmp_path / "out.laz")
    after = laspy.read(tmp_path / "out.laz")
    assert after.vlrs[0].description == "Relevé".encode("latin-1")
    assert records(after.evlrs) == records(titled)


def test_geotiff_keys_come_through_unchanged(make_las, predicted, tmp_path):
    source = make_las(vlrs=create_geotiff_projection_vlrs(UTM))
    pw.write(predicted(pw.read(source), 9), tmp_path / "out.las")
    before, after = (laspy.read(path).header for path in (source, tmp_path / "out.las"))
    assert records(after.vlrs.get_by_id("LASF_Projection")) == records(before.vlrs)
    assert (after.version, after.point_format.id) == ("1.2", 3)


@pytest.mark.parametrize("point_format", range(6))
def test_class_64_upgrades_to_las_1_4_and_says_so(
    make_las, predicted, tmp_path, caplog, point_format
):
    source = make_las(point_format=point_format, vlrs=create_geotiff_projection_vlrs(UTM))
    pw.write(predicted(pw.read(source), 64), tmp_path / "out.las")
    before, after = laspy.read(source), laspy.read(tmp_path / "out.las")
    assert "upgraded to LAS 1.4" in caplog.text
    assert after.header.version == "1.4"
    assert set(after.classification) == {64}
    for name in set(before.point_format.dimension_names) - {"classification", "scan_angle_rank"}:
        np.testing.assert_array_equal(after[name], before[name])
    assert np.allclose(after.scan_angle * 0.006, before.scan_angle_rank, atol=0.003)
    assert set(records(before.vlrs)) < set(records(after.vlrs))
    assert after.header.global_encoding.wkt
    assert after.header.parse_crs().to_epsg() == 32631


def test_ids_above_255_go_to_an_extra_field(make_las, predicted, tmp_path, caplog):
    pw.write(predicted(pw.read(make_las()), 259), tmp_path / "out.las")
    assert "0 to 255" in caplog.text
    assert set(laspy.read(tmp_path / "out.las").label) == {259}
    assert set(pw.read(tmp_path / "out.las").labels) == {259}


def test_float_intensity_is_kept_exactly_and_shown_in_16_bits(tmp_path, caplog):
    intensity = np.float32([0, 0.2, 1])
    pw.write(pw.PointCloud(np.eye(3), {"intensity": intensity}), tmp_path / "out.las")
    assert "exact_intensity" in caplog.text
    assert laspy.read(tmp_path / "out.las").intensity.tolist() == [0, 13107, 65535]
    assert np.array_equal(pw.read(tmp_path / "out.las").intensity, intensity)


@pytest.mark.parametrize(("value", "reason"), [(np.nan, "not finite"), (1e9, "too far")])
def test_coordinates_that_las_cannot_hold_are_refused(tmp_path, value, reason):
    with pytest.raises(pw.DataError, match=reason):
        pw.write(pw.PointCloud([[0, 0, 0], [value, 1, 1]]), tmp_path / "out.las")
    assert not list(tmp_path.iterdir())


def test_moved_points_and_a_new_crs_are_written(make_las, tmp_path):
    cloud = pw.read(make_las(count=1, vlrs=create_geotiff_projection_vlrs(UTM)))
    cloud.xyz += 1e8
    cloud.crs = "EPSG:2154"
    pw.write(cloud, tmp_path / "out.las")
    after = laspy.read(tmp_path / "out.las")
    assert np.allclose(after.xyz, cloud.xyz, rtol=0, atol=1e-6)
    assert after.header.parse_crs().to_epsg() == 2154


def test_writing_leaves_the_clouds_header_alone(make_las, predicted, tmp_path):
    cloud = pw.read(make_las(extra=[ExtraBytesParams("a", "u1")]))
    pw.write(cloud, tmp_path / "before.las")
    pw.write(predicted(cloud, 64), tmp_path / "labelled.laz")
    pw.write(cloud, tmp_path / "after.las")
    assert (tmp_path / "after.las").read_bytes() == (tmp_path / "before.las").read_bytes()


@pytest.mark.parametrize("name", ["in.las", "in.laz"])
@pytest.mark.parametrize(
    ("offset", "claim"),
    [(96, 2**32 - 1), (100, 2**32 - 1), (243, 2**32 - 1), (247, 2**32 - 1), (247, 60)],
    ids=["start of points", "records", "extended records", "many points", "a few more points"],
)
def test_a_header_that_claims_too_much_is_refused(make_las, name, offset, claim):
    path = make_las(name, point_format=6)
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, offset, claim)
    path.write_bytes(content)
    with pytest.raises(pw.FileError, match="cut off"):
        pw.read(path)


def test_several_extra_bytes_records_survive_a_prediction(data, predicted, tmp_path):
    source = data / "aerial/train/Semis_2021_0919_6424_LA93_IGN69.laz"
    cloud = pw.read(source)
    pw.write(predicted(cloud, 2), tmp_path / "out.las")
    before, after = laspy.read(source), laspy.read(tmp_path / "out.las")
    for name in ("X", "Deviation", "ExtraBytes"):
        assert np.array_equal(after[name], before[name])
    assert set(after.confidence) == {0.75}
    fields = pw.read(tmp_path / "out.las").fields
    assert np.array_equal(fields["original_confidence"], cloud.fields["confidence"])
    assert np.array_equal(fields["Normal"], cloud.fields["Normal"])
