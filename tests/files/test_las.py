import multiprocessing
import struct
import sys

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


@pytest.mark.parametrize("whole_points", [1, 100])
def test_no_return_rows_that_las_cannot_reach_are_left_out_with_a_notice(
    tmp_path, monkeypatch, caplog, whole_points
):
    monkeypatch.setattr("pointwright.io.reading.WHOLE_POINTS", whole_points)
    monkeypatch.setattr("pointwright.io.reading.CHUNK_POINTS", 2)
    xyz = np.array([[0, 0, 0], [0, 0, 0], [5e5, 6e6, 1], [0, 0, 0], [5e5 + 1, 6e6 + 0.25, 2]])
    pw.write(pw.PointCloud(xyz, {"intensity": np.arange(5, dtype=np.uint8)}), tmp_path / "in.ply")
    assert pw.convert(tmp_path / "in.ply", tmp_path / "out.laz").points == 2
    result = laspy.read(tmp_path / "out.laz")
    assert (result.xyz.tolist(), result.intensity.tolist()) == (xyz[[2, 4]].tolist(), [2, 4])
    assert caplog.text.count("3 row(s) without a return") == 1


@pytest.mark.parametrize(("value", "reason"), [(np.nan, "not finite"), (1e9, "too far")])
def test_coordinates_that_las_cannot_hold_are_refused(tmp_path, value, reason):
    with pytest.raises(pw.DataError, match=reason):
        pw.write(pw.PointCloud([[0, 0, 1], [value, 1, 1]]), tmp_path / "out.las")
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


def test_coordinates_reprojected_in_memory_stay_apart(tmp_path):
    xyz = np.random.default_rng(0).integers(20_000, size=(1000, 3)) / 100 + [5e5, 6e6, 0]
    pw.write(pw.PointCloud(xyz, crs="EPSG:32631"), tmp_path / "a.las")
    cloud = pw.read(tmp_path / "a.las")
    to_degrees = pyproj.Transformer.from_crs(32631, 4326, always_xy=True)
    cloud.xyz[:, 0], cloud.xyz[:, 1] = to_degrees.transform(*cloud.xyz.T[:2])
    cloud.crs = "EPSG:4326"
    pw.write(cloud, tmp_path / "b.las")
    before, after = laspy.read(tmp_path / "a.las"), laspy.read(tmp_path / "b.las")
    np.testing.assert_allclose(after.xyz, cloud.xyz, rtol=0, atol=1e-9)
    assert np.array_equal(after.Z, before.Z)
    assert len(after.header.vlrs.get_by_id("LASF_Projection")) == 1
    assert after.header.parse_crs().to_epsg() == 4326


def test_one_edited_coordinate_is_not_rounded_to_the_sources_grid(tmp_path):
    pw.write(pw.PointCloud(np.arange(60_000).reshape(-1, 3) / 1000), tmp_path / "a.las")
    cloud = pw.read(tmp_path / "a.las")
    cloud.xyz[-1, 1] += 0.0004
    pw.write(cloud, tmp_path / "b.las")
    np.testing.assert_allclose(laspy.read(tmp_path / "b.las").xyz, cloud.xyz, rtol=0, atol=1e-7)


@pytest.mark.parametrize("far", [3.3, 41.7, 4321.5, 35_123.5, 412_345.6])
def test_a_no_return_row_comes_back_as_exact_zeros(tmp_path, far):
    pw.write(pw.PointCloud([[0, 0, 0], [far + 1e-5, far, 1]]), tmp_path / "a.las")
    assert not pw.read(tmp_path / "a.las").xyz[0].any()


@pytest.mark.parametrize("name", ["intensity", "red"])
@pytest.mark.parametrize("edit", [[0, 0, 0], [7, 13107, 65535]])
def test_a_likeness_edited_elsewhere_is_not_overridden(tmp_path, name, edit):
    exact = np.float32([0, 0.2, 0.4])
    fields = dict.fromkeys(["intensity", "red", "green", "blue"], exact)
    pw.write(pw.PointCloud(np.eye(3), fields), tmp_path / "a.las")
    las = laspy.read(tmp_path / "a.las")
    las[name] = edit
    las.write(tmp_path / "b.las")
    cloud = pw.read(tmp_path / "b.las")
    assert (cloud.intensity if name == "intensity" else cloud.colour[:, 0]).tolist() == edit
    assert np.array_equal(cloud.fields[f"previous_{name}"], exact)


@pytest.mark.parametrize("edit", [[5, 6, 7], [0.5, 0.25, 0.125]])
@pytest.mark.parametrize("suffix", [".las", ".ply"])
def test_intensity_edited_in_memory_is_what_is_written(tmp_path, edit, suffix):
    pw.write(pw.PointCloud(np.eye(3), {"intensity": np.float32([0, 0.2, 1])}), tmp_path / "a.las")
    cloud = pw.read(tmp_path / "a.las")
    cloud.fields["intensity"] = np.array(edit)
    pw.write(cloud, tmp_path / f"b{suffix}")
    assert pw.read(tmp_path / f"b{suffix}").intensity.tolist() == edit


def test_a_file_with_exact_fields_is_copied_byte_for_byte(tmp_path):
    fields = {"intensity": np.float32([0, 0.2, 1]), "height": [1.5, 2, 3]}
    pw.write(pw.PointCloud(np.eye(3), fields), tmp_path / "a.las")
    pw.convert(tmp_path / "a.las", tmp_path / "b.las")
    assert (tmp_path / "b.las").read_bytes() == (tmp_path / "a.las").read_bytes()


@pytest.mark.parametrize("scaling", [{}, {"scales": [0.5], "offsets": [0]}])
def test_no_data_is_read_as_nan_and_written_back(tmp_path, scaling):
    las = laspy.create(point_format=6)
    las.add_extra_dim(ExtraBytesParams("reflectance", "i2", no_data=[-32768], **scaling))
    las.points = laspy.ScaleAwarePointRecord.zeros(3, header=las.header)
    las.points.array["reflectance"] = [-6, -32768, 8]
    las.write(tmp_path / "a.las")
    expected = np.array([-6, np.nan, 8]) * scaling.get("scales", 1)
    np.testing.assert_array_equal(pw.read(tmp_path / "a.las").intensity, expected)
    pw.convert(tmp_path / "a.las", tmp_path / "b.las")
    assert laspy.read(tmp_path / "b.las").points.array.tobytes() == las.points.array.tobytes()


@pytest.mark.parametrize("user_id", [b"mak\x8br", "maké".encode()])
def test_a_user_id_that_is_not_ascii_is_read_and_kept(make_las, tmp_path, user_id):
    own = [laspy.VLR("maker", 7, "", b"content")]
    source = make_las(point_format=6, vlrs=own, evlrs=own, extra=[ExtraBytesParams("hohe", "u1")])
    source.write_bytes(source.read_bytes().replace(b"maker", user_id).replace(b"hohe", b"h\xf6he"))
    assert "h?he" in pw.read(source).fields
    pw.convert(source, tmp_path / "out.laz")
    assert (tmp_path / "out.laz").read_bytes().count(user_id + b"\0") == 2
    assert len(pw.read(tmp_path / "out.laz")) == 50


@pytest.mark.parametrize("kind", laspy.header.GpsTimeType)
@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".csv", ".e57"])
def test_the_kind_of_gps_time_survives_other_formats(tmp_path, kind, suffix):
    las = laspy.create(point_format=6)
    las.header.global_encoding.gps_time_type = kind
    las.xyz = np.eye(3)
    has_comments = suffix in (".ply", ".pcd")
    las.gps_time = np.arange(3) + (3e8 if kind and not has_comments else 4e5)
    las.write(tmp_path / "a.las")
    pw.convert(tmp_path / "a.las", tmp_path / f"b{suffix}")
    pw.convert(tmp_path / f"b{suffix}", tmp_path / "c.las")
    assert laspy.read(tmp_path / "c.las").header.global_encoding.gps_time_type == kind


def test_an_upgrade_turns_class_12_into_the_overlap_flag(make_las, tmp_path):
    cloud = pw.read(make_las(count=3))
    cloud.fields["classification"] = np.uint8([64, 12, 2])
    pw.write(cloud, tmp_path / "out.las")
    after = laspy.read(tmp_path / "out.las")
    assert (list(after.classification), list(after.overlap)) == ([64, 1, 2], [0, 1, 0])


@pytest.mark.parametrize(("flags", "point_format"), [([0, 1, 0], 7), ([0, 0, 0], 3)])
def test_a_set_overlap_flag_upgrades_the_format(make_las, tmp_path, flags, point_format):
    cloud = pw.read(make_las(count=3, vlrs=create_geotiff_projection_vlrs(UTM)))
    cloud.fields["overlap"] = np.uint8(flags)
    pw.write(cloud, tmp_path / "out.las")
    after = laspy.read(tmp_path / "out.las")
    assert (after.point_format.id, after.point_format.num_extra_bytes) == (point_format, 0)
    assert list(getattr(after, "overlap", [0, 0, 0])) == flags
    assert after.header.parse_crs().to_epsg() == 32631


def test_too_many_fields_are_refused_in_one_line(tmp_path):
    pw.write(pw.PointCloud(np.eye(3), {"v": np.ones((3, 341))}), tmp_path / "a.laz")
    with pytest.raises(pw.DataError, match=r"341 extra fields.*342"):
        pw.write(pw.PointCloud(np.eye(3), {"v": np.ones((3, 342))}), tmp_path / "b.laz")
    assert [path.name for path in tmp_path.iterdir()] == ["a.laz"]


@pytest.mark.parametrize(("bit", "code"), [(0, 32631), (16, 2227)])
def test_the_wkt_bit_chooses_between_wkt_and_geotiff_keys(make_las, tmp_path, bit, code):
    wkt = laspy.vlrs.known.WktCoordinateSystemVlr(pyproj.CRS(2227).to_wkt())
    source = make_las(vlrs=[wkt, *create_geotiff_projection_vlrs(UTM)])
    content = bytearray(source.read_bytes())
    content[6] = bit
    source.write_bytes(content)
    cloud = pw.read(source)
    assert pyproj.CRS(cloud.crs).to_epsg() == code
    cloud.fields["classification"][0] = 64
    pw.write(cloud, tmp_path / "out.las")
    assert laspy.read(tmp_path / "out.las").header.parse_crs().to_epsg() == code


# The keys that spell out each EPSG CRS, and a longitude and latitude in it.
SPELLED_OUT = {
    2994: (
        {2050: 6152, 3075: 8, 3076: 9002, 3078: 43.0, 3079: 45.5, 3084: -120.5, 3085: 41.75}
        | {3086: 1312335.958},
        (-123, 44),
    ),
    27700: (
        {2056: 7001, 3075: 1, 3076: 9001, 3080: -2.0, 3081: 49.0, 3082: 4e5, 3083: -1e5}
        | {3092: 0.9996012717},
        (-1, 52),
    ),
    5070: (
        {2057: 6378137.0, 2059: 298.257222101, 3075: 11, 3076: 9001, 3078: 29.5, 3079: 45.5}
        | {3080: -96.0, 3081: 23.0},
        (-100, 40),
    ),
    32633: ({2048: 4326, 3074: 16033, 3076: 9001}, (14, 50)),
}


@pytest.mark.parametrize("code", SPELLED_OUT)
def test_a_spelled_out_projection_survives_an_upgrade(make_las, geotiff_records, tmp_path, code):
    keys, place = SPELLED_OUT[code]
    cloud = pw.read(make_las(vlrs=geotiff_records({1024: 1, 3072: 32767, 4099: 9003} | keys)))
    cloud.fields["classification"][0] = 64
    pw.write(cloud, tmp_path / "out.las")
    horizontal, vertical = laspy.read(tmp_path / "out.las").header.parse_crs().sub_crs_list
    assert pyproj.Proj(horizontal)(*place) == pytest.approx(pyproj.Proj(code)(*place), abs=1e-3)
    assert vertical.axis_info[0].unit_name == "US survey foot"


def test_a_projection_that_is_not_understood_stays_in_its_keys(
    make_las, geotiff_records, tmp_path, caplog
):
    keys = geotiff_records({1024: 1, 2048: 4326, 3072: 32767, 3075: 2, 3076: 9002})
    cloud = pw.read(make_las(vlrs=keys))
    cloud.fields["classification"][0] = 64
    pw.write(cloud, tmp_path / "out.las")
    assert records(laspy.read(tmp_path / "out.las").vlrs) == records(keys)
    assert "GeoTIFF keys" in caplog.text


@pytest.mark.parametrize("point_format", [3, 6])
@pytest.mark.parametrize("count", [0, 1, 50_000, 50_001])
def test_laz_is_read_whatever_its_last_chunk_holds(tmp_path, point_format, count):
    las = laspy.create(point_format=point_format)
    las.X = np.arange(count)
    las.write(tmp_path / "a.laz")
    assert np.array_equal(pw.read(tmp_path / "a.laz").xyz, las.xyz)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_reads_and_writes_laz(tmp_path):
    pw.write(pw.PointCloud(np.arange(360_000).reshape(-1, 3)), tmp_path / "a.laz")
    expected = pw.read(tmp_path / "a.laz").xyz
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply_async(pw.convert, (tmp_path / "a.laz", tmp_path / "b.laz")).get(60)
    assert np.array_equal(laspy.read(tmp_path / "b.laz").xyz, expected)


def test_waveforms_inside_las_1_4_stay_where_the_header_points(make_las, predicted, tmp_path):
    samples = laspy.VLR("LASF_Spec", 65535, "", b"samples")
    cloud = pw.read(make_las(point_format=9, evlrs=[laspy.VLR("maker", 7, "", b"x"), samples]))
    cloud.las_header.global_encoding.waveform_data_packets_internal = True
    pw.write(predicted(cloud, 2), tmp_path / "out.las")
    header = laspy.read(tmp_path / "out.las").header
    content = (tmp_path / "out.las").read_bytes()
    assert header.global_encoding.waveform_data_packets_internal
    assert content[header.start_of_waveform_data_packet_record + 60 :] == b"samples"
