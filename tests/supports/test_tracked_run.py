import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import pointwright as pw
from pointwright.sensor import thinning
from pointwright.simulate.imu import Imu
from pointwright.supports.simulation.motion import draw_travel


def test_a_face_is_measured_from_a_bag_without_poses(tmp_path, monkeypatch):
    pytest.importorskip("embreex")
    monkeypatch.setattr(thinning, "_FEWEST_POINTS", 0)
    run = {"bag": True, "poses": False, "motion": "rail", "speed": 2.5}
    sensor = {"mount": "tilted", "beams": "os0-32", "points": 100}
    pw.simulate_face(tmp_path, seed=2, supports=5, faults="spacing", **run, **sensor)
    assert "/tf" not in [topic.name for topic in pw.info(tmp_path / "run.mcap").topics]
    survey = pw.measure(tmp_path / "run.mcap", tmp_path / "support.yaml", use_labels=True)
    truth = json.loads((tmp_path / "truth.json").read_text())["supports"]
    for found, true in zip(survey.supports[1:], truth[1:], strict=True):
        assert found.figures["spacing_mm"].value == pytest.approx(true["spacing_mm"], abs=20)
        assert ("spacing" in found.faults) == ("spacing" in true["faults"])
    assert any("chosen at random" in note for note in survey.notes)


@pytest.mark.parametrize("motion", ["rail", "shearer", "walker"])
def test_uneven_travel_goes_from_end_to_end_with_stops(motion):
    travel = draw_travel(motion, -40, 40, 0.5, np.random.default_rng(1))
    y = travel.position(np.arange(0, travel.seconds + 1, 0.1))
    assert y[[0, -1]] == pytest.approx([-40, 40])
    assert (np.abs(np.diff(y))[20:-20] < 1e-9).any()
    assert (np.diff(y).min() < -0.01) == (motion == "walker")


def test_a_simulated_imu_feels_a_circle():
    def circle(times):
        poses = np.tile(np.eye(4), (len(times), 1, 1))
        poses[:, :3, :3] = Rotation.from_rotvec(np.outer(times, [0, 0, 0.5])).as_matrix()
        poses[:, :3, 3] = 4 * poses[:, :3, 0]
        return poses

    imu = Imu(np.eye(4), 200, 0.01, np.full(6, 1e-3), np.zeros(6), np.ones(6))
    rows = imu.read(circle, 0, 10, np.random.default_rng(0))
    assert rows[:, 0] == pytest.approx(np.arange(2000) / 200 + 0.01)
    assert rows[:, 1:].mean(axis=0) == pytest.approx([-1, 0, 9.807, 0, 0, 0.5], abs=2e-3)
    assert rows[:, 1:].std(axis=0) == pytest.approx(1e-3 * np.sqrt(200), rel=0.1)
