"""PDAL and PCL read what is written. Each test runs only where its program is on the path."""

import json
import shutil
import subprocess

import numpy as np
import plyfile
import pyproj
import pytest

import pointwright as pw

needs_pdal = pytest.mark.skipif(not shutil.which("pdal"), reason="PDAL is not installed")
needs_pcl = pytest.mark.skipif(not shutil.which("pcl_voxel_grid"), reason="PCL is not installed")
XYZ = np.random.default_rng(0).uniform(-50, 50, (40, 3))


def run_program(*words):
    return subprocess.run(words, capture_output=True, check=True, encoding="utf-8").stdout


@needs_pdal
@pytest.mark.parametrize("suffix", [".laz", ".ply", ".pcd", ".e57"])
def test_pdal_reads_the_points(tmp_path, suffix):
    fields = {"intensity": np.arange(40, dtype=np.uint16)}
    cloud = pw.PointCloud(XYZ, fields, crs="EPSG:32633", metadata={"comments": ["A survey"]})
    pw.write(cloud, tmp_path / f"a{suffix}")
    run_program("pdal", "translate", tmp_path / f"a{suffix}", tmp_path / "b.csv")
    table = np.genfromtxt(tmp_path / "b.csv", delimiter=",", names=True)
    np.testing.assert_allclose(np.transpose([table[name] for name in "XYZ"]), XYZ, atol=1e-3)
    # PDAL stretches the intensity of E57 from its limits to 16 bits.
    gain = 65535 / 39 if suffix == ".e57" else 1
    np.testing.assert_allclose(table["Intensity"] / gain, range(40), atol=1e-3)


@needs_pdal
def test_pdal_finds_the_same_projection_after_an_upgrade(make_las, geotiff_records, tmp_path):
    keys = {1024: 1, 2048: 4152, 3072: 32767, 3074: 32767, 3075: 8, 3076: 9002}
    keys |= {3078: 43.0, 3079: 45.5, 3084: -120.5, 3085: 41.75, 3086: 1312335.958, 3087: 0.0}
    source = make_las(vlrs=geotiff_records(keys))
    cloud = pw.read(source)
    cloud.fields["classification"][0] = 64
    pw.write(cloud, tmp_path / "out.laz")
    places = []
    for path in (source, tmp_path / "out.laz"):
        metadata = json.loads(run_program("pdal", "info", "--metadata", path))["metadata"]
        places.append(pyproj.Proj(metadata["spatialreference"])(-123, 44))
    assert places[1] == pytest.approx(places[0], abs=1e-3)


@needs_pcl
def test_pcl_reads_the_coordinates_of_a_cloud_of_doubles(tmp_path):
    pw.write(pw.PointCloud(XYZ, crs="EPSG:32633"), tmp_path / "a.pcd")
    # The filter takes x, y and z as float32, as PCL's point types do.
    run_program("pcl_voxel_grid", tmp_path / "a.pcd", tmp_path / "b.pcd", "-leaf", "0.2,0.2,0.2")
    run_program("pcl_pcd2ply", tmp_path / "b.pcd", tmp_path / "c.ply")
    vertices = plyfile.PlyData.read(tmp_path / "c.ply")["vertex"]
    np.testing.assert_allclose(np.sort(vertices["x"]), np.sort(XYZ[:, 0]), atol=1e-3)
