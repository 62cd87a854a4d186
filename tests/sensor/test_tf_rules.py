"""tf2's rules, namespaces, and trees that do not reach the sensor."""

import numpy as np
import pytest

import pointwright as pw
from tests.sensor.bags import Bag
from tests.sensor.test_motion import MOUNT, TIMES, map_of, mounted, vehicle
from tests.sensor.world import off_the_walls, pose

ASIDE = np.eye(4)
ASIDE[1, 3] = 20


def test_the_latest_static_transform_stands_even_under_another_parent(tmp_path):
    bag = Bag().sweeps(3).tf(0, "base_link", "lidar", ASIDE, "/tf_static")
    bag.tf(0.1, "base_link", "mast", MOUNT, "/tf_static")
    bag.tf(0.2, "mast", "lidar", np.eye(4), "/tf_static")
    for time in TIMES:
        bag.tf(time, "map", "base_link", vehicle(time))
    assert off_the_walls(map_of(bag.write(tmp_path / "a.mcap"))[1]) < 1e-3


def test_a_frame_that_changes_its_parent_is_followed_through_both(tmp_path):
    bag = Bag().sweeps(3).tf(0, "map", "odom", ASIDE, "/tf_static")
    for time in TIMES:
        parent, way = ("odom", np.linalg.inv(ASIDE)) if time < 0.15 else ("map", np.eye(4))
        bag.tf(time, parent, "lidar", way @ pose(time)[0])
    done, xyz = map_of(bag.write(tmp_path / "a.mcap"))
    assert (done.frame, done.deskewed) == ("map", 3)
    assert off_the_walls(xyz) < 1e-3


def test_two_parents_that_disagree_at_the_same_time_are_refused(tmp_path):
    bag = Bag().sweeps(3).tf(0, "map", "odom", ASIDE, "/tf_static")
    bag.moving(0, 0.3).moving(0, 0.3, parent="odom")
    with pytest.raises(pw.DataError, match=r"'lidar' several parents \(map, odom\)"):
        map_of(bag.write(tmp_path / "a.mcap"))


@pytest.mark.parametrize("other", ["/two", ""])
@pytest.mark.parametrize("source", ["tf", "odometry"])
def test_a_cloud_takes_the_motion_of_its_own_namespace(tmp_path, other, source):
    bag = Bag().sweeps(3, "/one/lidar/points")
    for namespace, mount, way in (("/one", MOUNT, np.eye(4)), (other, ASIDE, ASIDE)):
        bag.tf(0, "base_link", "lidar", mount, f"{namespace}/tf_static")
        for time in TIMES:
            if source == "tf":
                bag.tf(time, "map", "base_link", way @ vehicle(time), f"{namespace}/tf")
            else:
                bag.odometry(time, way @ vehicle(time), topic=f"{namespace}/odom")
    assert off_the_walls(map_of(bag.write(tmp_path / "a.mcap"))[1]) < 1e-3


def test_tf_in_another_namespace_is_used_unless_two_robots_share_its_frames(tmp_path, run):
    bag = Bag().sweeps(3)
    for time in TIMES:
        bag.tf(time, "map", "lidar", pose(time)[0], "/one/tf")
    assert off_the_walls(map_of(bag.write(tmp_path / "a.mcap"))[1]) < 1e-3
    path = bag.tf(0, "map", "lidar", ASIDE, "/two/tf").write(tmp_path / "b.mcap")
    with pytest.raises(pw.DataError, match="another robot's"):
        map_of(path)
    assert "tf of /two\n  map\n    lidar (1 poses)" in run("info", path).stdout


@pytest.mark.parametrize("source", ["tf", "odometry"])
def test_motion_that_does_not_reach_the_sensor_is_refused_with_the_missing_link(tmp_path, source):
    bag = mounted()
    for time in TIMES:
        if source == "tf":
            bag.tf(time, "odom", "chassis", vehicle(time))
        else:
            bag.odometry(time, vehicle(time), "chassis")
    with pytest.raises(pw.DataError, match=r"from 'base_link' to 'odom' or its frames \(chassis"):
        map_of(bag.write(tmp_path / "a.mcap"))
    assert not (tmp_path / "map.ply").exists()


def test_an_osf_is_placed_by_the_poses_that_it_holds(tmp_path):
    core = pytest.importorskip("ouster.sdk.core")
    from ouster.sdk.osf import Writer

    info = core.SensorInfo.from_default(core.LidarMode._512x10)
    info.sensor_to_body = MOUNT
    writer, expected = Writer(str(tmp_path / "a.osf"), info), []
    for number in range(2):
        frame, times = core.LidarFrame(info), (number + np.arange(info.w) / info.w) / 10
        frame.frame_id, frame.status[:], frame.packet_timestamp[:] = number, 1, 10**9 + number
        frame.timestamp[:], frame.body_to_world[:] = (100 + times) * 1e9, pose(times)
        frame.field("RANGE")[7] = 5000
        writer.save(0, frame)
        expected.append(core.dewarp(core.XYZLut(info, True)(frame), frame.body_to_world)[7])
    writer.close()
    done, xyz = map_of(tmp_path / "a.osf")
    assert (done.frame, done.deskewed) == ("map", 2)
    assert np.abs(xyz - np.vstack(expected)).max() < 1e-3
