import os
import sys

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import pointwright as pw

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
