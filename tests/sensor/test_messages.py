import numpy as np
import pytest

import pointwright as pw
from tests.sensor.bags import Bag, table
from tests.sensor.world import EPOCH

XYZ = np.random.default_rng(0).normal(0, 5, (24, 3)).astype(np.float32)


def only_sweep(bag, tmp_path):
    (cloud,) = pw.read_sweeps(bag.write(tmp_path / "a.mcap"))
    return cloud


@pytest.mark.parametrize("order", ["<", ">"], ids=["little-endian", "big-endian"])
@pytest.mark.parametrize("height", [1, 3, 8])
@pytest.mark.parametrize(("step", "row_padding"), [(31, 0), (48, 0), (31, 5)])
def test_any_layout_gives_the_same_points(tmp_path, order, height, step, row_padding):
    names, formats = ["z", "x", "y", "ring", "normal"], ["f8", "f4", "f4", "u2", "3f4"]
    layout = {"names": names, "formats": [order + kind for kind in formats], "itemsize": step}
    points = np.zeros(len(XYZ), {**layout, "offsets": [0, 9, 13, 17, 19]})
    points["x"], points["y"], points["z"] = XYZ.T
    points["ring"], points["normal"] = np.arange(24) + 300, -XYZ
    cloud = only_sweep(Bag().cloud(0, points, height=height, row_padding=row_padding), tmp_path)
    assert np.array_equal(cloud.xyz, XYZ)
    assert np.array_equal(cloud.fields["ring"], np.arange(24) + 300)
    assert np.array_equal(cloud.fields["normal"], -XYZ)


def test_no_returns_are_removed_and_the_stamp_is_kept(tmp_path):
    xyz = np.vstack([[0, 0, 0], XYZ, [np.nan, 1, 1], [np.inf, 0, 0]])
    cloud = only_sweep(Bag().cloud(0.25, table(xyz)), tmp_path)
    assert np.array_equal(cloud.xyz, XYZ)
    assert (cloud.fields["time"] == EPOCH + 0.25).all()


def test_packed_colour_is_unpacked(tmp_path):
    packed = np.full(len(XYZ), 0x102030, np.uint32).view(np.float32)
    assert (
        only_sweep(Bag().cloud(0, table(XYZ, rgb=packed)), tmp_path).colour == [16, 32, 48]
    ).all()


def test_an_empty_sweep_does_not_stop_the_rest(tmp_path):
    bag = Bag().cloud(-0.1, table(np.zeros((1, 3)))).sweeps(2).moving(-0.1, 0.2)
    done = pw.prepare(bag.write(tmp_path / "a.mcap"), tmp_path / "map.ply", voxel=0.01, dust=True)
    assert (done.sweeps, done.deskewed) == (3, 2)


def test_a_cloud_that_claims_too_much_is_refused(tmp_path):
    bag = Bag()
    fields = [bag.make("sensor_msgs/PointField", a, 4 * i, 7, 1) for i, a in enumerate("xyz")]
    body = 2**31, 2**31, fields, False, 12, 12, np.zeros(24, np.uint8), True
    bag.add("/points", 0, bag.make("sensor_msgs/PointCloud2", bag.header(0, "lidar"), *body))
    with pytest.raises(pw.DataError, match="more than its data holds"):
        only_sweep(bag, tmp_path)


@pytest.mark.parametrize("ros", [1, 2])
@pytest.mark.parametrize("frame", ["livox", "livox_frame", "l"])
@pytest.mark.parametrize("timebase", [int(EPOCH) * 10**9, 5 * 10**9])
def test_livox_messages_give_points_with_times(tmp_path, ros, frame, timebase):
    bag = Bag(ros)
    points = [
        bag.make(
            "livox_ros_driver2/CustomPoint", row * 4_000_000, *map(float, xyz), row, 16, row % 4
        )
        for row, xyz in enumerate(XYZ)
    ]
    body = timebase, len(points), 0, np.zeros(3, np.uint8), points
    bag.add("/livox", 0, bag.make("livox_ros_driver2/CustomMsg", bag.header(0, frame), *body))
    cloud = only_sweep(bag, tmp_path)
    assert np.array_equal(cloud.xyz, XYZ)
    assert np.array_equal(cloud.intensity, np.arange(24))
    assert np.array_equal(cloud.fields["line"], np.arange(24) % 4)
    assert np.allclose(cloud.fields["time"] - EPOCH, np.arange(24) * 0.004, atol=1e-6)


def with_header_fields(data, height=1, big_endian=False, row_step=0):
    """Return a bag of one message for XYZ, whose layout is stated as given."""
    bag = Bag()
    fields = [bag.make("sensor_msgs/PointField", a, 4 * i, 7, 1) for i, a in enumerate("xyz")]
    body = height, 24 // height, fields, big_endian, 12, row_step, data.view("u1").ravel(), True
    return bag.add("/points", 0, bag.make("sensor_msgs/PointCloud2", bag.header(0, "l"), *body))


@pytest.mark.parametrize(("padding", "row_step"), [(0, 288), (0, 6), (0, 192), (2, 320)])
def test_a_wrong_row_step_yields_to_the_size_of_the_data(tmp_path, padding, row_step):
    data = np.pad(XYZ.reshape(4, -1), [(0, 0), (0, padding)])
    bag = with_header_fields(data, height=4, row_step=row_step)
    assert np.array_equal(only_sweep(bag, tmp_path).xyz, XYZ)


@pytest.mark.parametrize(("stored", "flag"), [("<f4", True), (">f4", False)])
def test_a_wrong_byte_order_is_refused_by_the_name_of_its_flag(tmp_path, stored, flag):
    with pytest.raises(pw.DataError, match="is_bigendian"):
        only_sweep(with_header_fields(XYZ.astype(stored), big_endian=flag), tmp_path)
