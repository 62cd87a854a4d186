"""Each option of `prepare` is obeyed or refused, and earlier results are kept."""

import inspect

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import pointwright as pw
from pointwright.io.options import ReadOptions
from pointwright.sensor.motion.pose_files import read_poses
from pointwright.sensor.outputs import iter_upright_clouds
from tests.sensor.bags import Bag, table
from tests.sensor.world import EPOCH, off_the_walls, pose, turn

TIMES = np.arange(3) / 10
POSES = pose(TIMES, tilt=0.2)
TURNS = Rotation.from_matrix(POSES[:, :3, :3]).as_quat()
COLUMNS = {
    "t": EPOCH + TIMES,
    "us": (EPOCH + TIMES) * 1e6,
    "ns": (EPOCH + TIMES) * 1e9,
    "whole": np.full(3, EPOCH),
    "part": TIMES * 1e9,
    "n": np.arange(3),
    "word": ["map"] * 3,
    **dict(zip("xyz", POSES[:, :3, 3].T, strict=True)),
    **dict(zip("ijkw", TURNS.T, strict=True)),
    **{f"{row}{column}": POSES[:, row, column] for row in range(3) for column in range(3)},
}


def write_table(path, heading, order):
    rows = zip(*(COLUMNS[name] for name in order.split()), strict=True)
    gap = "," if "," in heading else " "
    path.write_text("\n".join([heading, *(gap.join(map(str, row)) for row in rows)]))
    return path


@pytest.mark.parametrize(
    ("heading", "order"),
    [
        ("time,x,y,z,orientation.w,orientation.x,orientation.y,orientation.z", "t x y z w i j k"),
        ("# Format: qw qx qy qz tz ty tx timestamp (s)", "w i j k z y x t"),
        ("# a run of the robot in the big room", "t x y z i j k w"),
        ("stamp x y z x y z w", "t x y z i j k w"),
        ("gps,Northing,Easting,Height,Quat W,Quat X,Quat Y,Quat Z", "t y x z w i j k"),
        ("sec,nsec,x_m,y_m,z_m,qx,qy,qz,qw", "whole part x y z i j k w"),
        ("frame,x,y,z,qx,qy,qz,qw", "n x y z i j k w"),
        ("timestamp,px,py,pz,w,qx,qy,qz", "us x y z w i j k"),
        (
            "#timestamp [ns], p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], "
            "q_RS_y [], q_RS_z [], v_RS_R_x [m s^-1], v_RS_R_y [m s^-1], v_RS_R_z [m s^-1], more",
            "ns x y z w i j k n n n n",
        ),
        (
            "%time,field.header.seq,field.header.stamp,field.header.frame_id,"
            + ",".join(f"field.pose.position.{axis}" for axis in "xyz")
            + "".join(f",field.pose.orientation.{axis}" for axis in "xyzw"),
            "n n ns word x y z i j k w",
        ),
        ("time,x,y,z,qr,qi,qj,qk", "t x y z w i j k"),
        ("time\tpos x\tpos y\tpos z\tquat w\tquat x\tquat y\tquat z", "t x y z w i j k"),
        ("tx ty tz r11 r12 r13 r21 r22 r23 r31 r32 r33", "x y z 00 01 02 10 11 12 20 21 22"),
    ],
)
def test_a_pose_file_is_read_by_its_headings(tmp_path, heading, order):
    found = read_poses(write_table(tmp_path / "p.csv", heading, order), lambda: EPOCH + TIMES)
    assert np.abs(found.interpolate(EPOCH + TIMES) - POSES).max() < 1e-5


@pytest.mark.parametrize(
    ("heading", "message"),
    [
        ("time,x,y,z,q0,q1,q2,q3", "cannot tell the poses"),
        ("time,x,y,z,e0,e1,e2,e3", "cannot tell the poses"),
        ("time,x,y,z,w,x,y,z", "cannot tell the poses"),
        ("time,lat,lon,alt,qw,qx,qy,qz", "cannot tell the poses"),
        ("time,x [mm],y [mm],z [mm],qw,qx,qy,qz", "give it in metres"),
    ],
)
def test_headings_that_leave_the_poses_in_doubt_are_refused(tmp_path, heading, message):
    with pytest.raises(pw.DataError, match=message):
        read_poses(write_table(tmp_path / "p.csv", heading, "t x y z w i j k"), None)


@pytest.fixture
def sequence(tmp_path):
    """A KITTI sequence without times, whose scans each end in a row of no return."""
    for number, placed in enumerate(POSES):
        xyz = (turn(number, beams=2).truth - placed[:3, 3]) @ placed[:3, :3]
        scan = pw.PointCloud(np.vstack([xyz, np.zeros(3)]).astype("f4"))
        pw.write(scan, tmp_path / "run" / "velodyne" / f"{number:06}.bin")
    np.savetxt(tmp_path / "run" / "poses.txt", POSES[:, :3].reshape(-1, 12))
    return tmp_path / "run"


def test_a_sequence_is_placed_by_poses_and_frame_without_its_no_returns(sequence, tmp_path):
    timed = write_table(tmp_path / "p.txt", "", "t x y z i j k w")
    for poses in (sequence / "poses.txt", timed):
        done = pw.prepare(sequence, tmp_path / poses.stem, poses=poses, frame="map")
        assert (done.points, done.no_returns) == (3 * 256, 3)
        assert max(off_the_walls(pw.read(file).xyz) for file in done.files) < 1e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"poses": "poses.txt"}, "`poses=` would change nothing"),
        ({"poses": "icp"}, "`poses=` would change nothing"),
        ({"poses": "tf"}, "tf does not reach the sensor"),
        ({"poses": "poses.txt", "frame": "base_link"}, "nothing fixes it to the frame"),
        ({"frame": "base_link"}, "no transform from 'lidar' to 'base_link'"),
        ({"metadata": "poses.txt"}, "`metadata=` is for Ouster and Velodyne"),
        ({"time_offset": 0.1}, "no times for `time_offset=`"),
    ],
)
def test_an_option_that_would_have_no_effect_is_refused(sequence, monkeypatch, options, message):
    monkeypatch.chdir(sequence)
    with pytest.raises(pw.PointwrightError, match=message):
        next(pw.read_sweeps(sequence, **options))


def test_a_time_offset_shifts_the_sweeps_against_a_kitti_file(tmp_path):
    bag, motion = Bag(), {"turning": 0}
    for made in (turn(number, beams=2, **motion) for number in range(3)):
        bag.cloud(made.start + 0.1, table(made.xyz, time=made.offsets))
    np.savetxt(tmp_path / "p.txt", pose(TIMES + 0.1, **motion)[:, :3].reshape(-1, 12))
    options = {"poses": tmp_path / "p.txt", "frame": "map", "time_offset": -0.1}
    clouds = pw.read_sweeps(bag.write(tmp_path / "a.mcap"), **options)
    assert [off_the_walls(cloud.xyz) < 1e-3 for cloud in clouds] == [True] * 3


def test_read_sweeps_has_the_keywords_of_prepare_except_those_for_writing():
    expected = dict(inspect.signature(pw.prepare).parameters)
    for name in ("out", "poses_out", "overwrite"):
        del expected[name]
    assert dict(inspect.signature(pw.read_sweeps).parameters) == expected


@pytest.mark.parametrize("earlier", ["map.bin", "out/000007.ply", "poses.txt"])
def test_earlier_results_are_refused_before_the_recording_is_read(tmp_path, run, earlier):
    (tmp_path / "out").mkdir()
    (tmp_path / earlier).write_text("mine")
    path, out = tmp_path / "a.mcap", tmp_path / ("out" if "/" in earlier else "map.bin")
    arguments = "prepare", path, "--out", out, "--poses-out", tmp_path / "poses.txt"
    outcome = run(*arguments)
    assert (outcome.code, "--overwrite" in outcome.stderr) == (1, True)
    assert (tmp_path / earlier).read_text() == "mine"
    if earlier != "poses.txt":
        with pytest.raises(pw.FileError, match="overwrite=True"):
            next(iter_upright_clouds(path, out, ReadOptions()))
    Bag().sweeps(2, beams=2).moving(0, 0.2).write(path)
    assert run(*arguments, "--overwrite").code == 0
