import json

import numpy as np
import pytest

import pointwright as pw
from tests.sensor.bags import Bag, table
from tests.sensor.world import EPOCH, off_the_walls, pose, turn

END = 0.099
# The header's delay after the sweep's start, the field, and its values from the offsets and start.
CONVENTIONS = {
    "nanoseconds from the start": (0, "t", lambda o, s: np.rint(o * 1e9).astype("u4")),
    "seconds from the start": (0, "time", lambda o, s: o.astype("f4")),
    "milliseconds from the start": (0, "time", lambda o, s: (o * 1e3).astype("f4")),
    "from -0.099 to 0": (END, "time", lambda o, s: (o - END).astype("f4")),
    "nanoseconds to the end": (END, "t", lambda o, s: np.rint((o - END) * 1e9).astype("i4")),
    "absolute seconds": (0, "timestamp", lambda o, s: s + o),
    "absolute, stamped at the end": (END, "time_stamp", lambda o, s: s + o),
    "absolute nanoseconds": (0, "timestamp", lambda o, s: (s + o) * 1e9),
    "absolute whole nanoseconds": (END, "t", lambda o, s: ((s + o) * 1e9).astype("u8")),
    "on the sensor's own clock": (0, "timestamp", lambda o, s: s + o + 12345),
}


def recorded(convention, count, epoch=EPOCH):
    delay, field, values = CONVENTIONS[convention]
    bag = Bag(epoch=epoch).moving(0, count / 10)
    for made in map(turn, range(count)):
        times = values(made.offsets, epoch + made.start)
        bag.cloud(made.start + delay, table(made.xyz, **{field: times}))
    return bag


@pytest.mark.parametrize("convention", CONVENTIONS)
@pytest.mark.parametrize(("count", "epoch"), [(1, EPOCH), (3, EPOCH), (3, 0.0)])
def test_every_way_of_writing_times_gives_the_same_cloud(tmp_path, convention, count, epoch):
    path = recorded(convention, count, epoch).write(tmp_path / "a.mcap")
    pw.prepare(path, tmp_path / "out")
    in_map = list(pw.read_sweeps(path, frame="map"))
    for number in range(count):
        made, cloud = turn(number), pw.read(tmp_path / "out" / f"{number:06}.ply")
        start = pose(made.start)[0]
        assert np.abs(in_map[number].xyz - made.truth).max() < 1e-4
        assert np.abs(cloud.xyz - (made.truth - start[:3, 3]) @ start[:3, :3]).max() < 1e-4
        assert np.abs(cloud.fields["time"] - epoch - made.start - made.offsets).max() < 1e-6


@pytest.mark.parametrize("step", [0.01, 0.1])
def test_at_1_m_and_0_6_rad_a_second_no_point_is_2_mm_off_the_wall(tmp_path, run, step):
    path = Bag().sweeps(5, columns=1024).moving(0, 0.5, step=step).write(tmp_path / "a.mcap")
    for name, more in (("map.laz", []), ("skewed.ply", ["--no-deskew"])):
        assert run("prepare", path, "--frame", "map", "--out", tmp_path / name, *more).code == 0
    assert len(pw.read(tmp_path / "map.laz")) == 5 * 8 * 1024
    assert off_the_walls(pw.read(tmp_path / "map.laz").xyz) < 0.002
    assert off_the_walls(pw.read(tmp_path / "skewed.ply").xyz) > 0.1


@pytest.mark.parametrize("share", [0.4, 0.02])
def test_a_partial_sweep_is_not_stretched_to_a_full_period(tmp_path, share):
    path = Bag().sweeps(3, share=share).moving(0, 0.3).write(tmp_path / "a.mcap")
    for number, cloud in zip(range(3), pw.read_sweeps(path, frame="map"), strict=True):
        assert np.abs(cloud.xyz - turn(number, share=share).truth).max() < 1e-4


def test_an_offset_mends_a_header_at_the_end_with_times_from_the_start(tmp_path):
    bag, made = Bag().moving(0, 0.2), turn(0)
    path = bag.cloud(0.1, table(made.xyz, time=made.offsets)).write(tmp_path / "a.mcap")
    (cloud,) = pw.read_sweeps(path, frame="map", time_offset=-0.1)
    assert np.abs(cloud.xyz - made.truth).max() < 1e-4


@pytest.mark.parametrize(
    ("scale", "moves", "reason"),
    [
        (None, True, "the points have no times"),
        (0, True, "the field 'time' does not tell the points' times apart"),
        (10, True, "the field 'time' does not fit the sweeps' rate"),
        (1, False, "there is no motion"),
    ],
)
def test_it_says_why_deskewing_is_off(tmp_path, run, scale, moves, reason):
    bag = Bag().moving(0, 2) if moves else Bag()
    for made in map(turn, range(2)):
        fields = {} if scale is None else {"time": made.offsets * scale}
        bag.cloud(made.start, table(made.xyz, **fields))
    outcome = run("prepare", bag.write(tmp_path / "a.mcap"), "--out", tmp_path / "out")
    assert f"Deskewing is off: {reason}" in outcome.stderr
    assert np.array_equal(pw.read(tmp_path / "out" / "000000.ply").xyz, turn(0).xyz.astype("f4"))


def test_turning_deskewing_off_is_counted_without_a_notice(tmp_path):
    path = Bag().sweeps(2, beams=2).moving(0, 0.3).write(tmp_path / "a.mcap")
    done = pw.prepare(path, tmp_path / "out", deskew=False)
    assert (done.deskewed, done.not_deskewed, done.notices) == (0, {"it was turned off": 2}, [])


def test_the_command_s_json_names_the_missing_motion_by_its_flag(tmp_path, run):
    path = Bag().sweeps(1, beams=2).write(tmp_path / "a.mcap")
    found = json.loads(run("prepare", path, "--out", tmp_path / "out", "--json").stdout)
    assert found["not_deskewed"] == {"there is no motion from tf, odometry or --poses": 1}
