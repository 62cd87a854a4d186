import numpy as np
import pytest

import pointwright as pw
from tests.sensor.bags import Bag, table
from tests.sensor.world import FURNITURE, pose, turn

pytest.importorskip("kiss_icp")

TUNNEL = np.array([[-60, -2, -1.2], [60, 2.0, 1.8]])
LEGS = np.array(
    [
        [[x, 1, -1.2], [x + 0.35, 1.35, 1.8]]
        for k in range(-8, 9)
        for x in (1.75 * k, 1.75 * k + 0.8)
    ]
)


def test_without_motion_a_map_comes_from_the_sweeps_even_if_one_is_partial(tmp_path):
    bag, truth = Bag(), []
    for number in range(6):
        made = turn(number, 32, 256, share=0.6 if number == 3 else 1, boxes=FURNITURE)
        bag.cloud(made.start, table(made.xyz, time=made.offsets))
        truth.append(made.truth)
    out, poses = tmp_path / "map.ply", tmp_path / "poses.txt"
    done = pw.prepare(bag.write(tmp_path / "a.mcap"), out, frame="map", poses_out=poses)
    assert (done.motion, done.deskewed) == ("icp", 6)
    assert np.abs(np.loadtxt(poses)[:6, 1:4] - pose(np.arange(6) / 10)[:, :3, 3]).max() < 0.02
    assert np.linalg.norm(pw.read(out).xyz - np.vstack(truth), axis=1).mean() < 0.03


@pytest.mark.parametrize(
    ("boxes", "speed", "reason"),
    [
        (LEGS, 1, "the scene repeats"),
        (LEGS, 17.5, "the scene repeats"),
        (LEGS[:0], 1, "nothing in the scene fixes the motion"),
    ],
    ids=["legs", "one support a sweep", "bare"],
)
def test_odometry_in_a_tunnel_is_refused(tmp_path, run, boxes, speed, reason):
    bag = Bag().sweeps(3, beams=32, columns=512, room=TUNNEL, boxes=boxes, speed=speed, turning=0)
    outcome = run("prepare", bag.write(tmp_path / "a.mcap"), "--out", tmp_path / "map.ply")
    assert outcome.code == 1
    assert reason in outcome.stderr
    assert not (tmp_path / "map.ply").exists()
