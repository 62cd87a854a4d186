import json

import numpy as np
import pytest

from pointwright.errors import FileError, UsageError
from pointwright.geometry.mesh import centred_box
from pointwright.simulate.lidar import BEAM_LAYOUTS, DUST, Dust, Lidar, load_beams
from pointwright.simulate.rays import RayCaster

ROOM = centred_box((0, 0, 0), (20, 20, 20))
CLEAR = Dust(np.zeros((0, 3)), np.zeros(0), np.zeros(0))
AHEAD = np.tile([1.0, 0, 0], (20_000, 1))
TABLE = {"beam_altitude_angles": [10, -10], "beam_azimuth_angles": [0, 90]}
REAL_TABLES = {
    "os0-32": "OS-0-32-U1_v2.2.0",
    "os1-32-gradient": "OS-1-32-G_v2.1.1",
    "os1-128": "OS-1-128_v2.3.0",
}


def fire(directions=AHEAD, dust=CLEAR, reflectivity=0.5, **settings):
    lidar = Lidar(RayCaster(*ROOM[:2]), np.full(12, reflectivity), dust, **settings)
    return lidar.cast_rays(np.zeros(3), directions, np.random.default_rng(0))


def test_a_perfect_sensor_finds_the_walls_of_a_room():
    directions = BEAM_LAYOUTS["os0-32"].directions
    found = fire(directions)
    np.testing.assert_allclose(found.ranges, 10 / np.abs(directions).max(axis=1), atol=1e-4)


def test_noise_and_dropouts_are_as_large_as_asked():
    found = fire(noise=0.02, dropouts=0.25)
    assert found.ranges.std() == pytest.approx(0.02, rel=0.03)
    assert len(found.rays) == pytest.approx(15_000, rel=0.02)


def test_dark_surfaces_fade_out_before_bright_ones():
    dark, bright = (fire(reflectivity=share, min_strength=2e-4) for share in (0.02, 0.6))
    assert len(dark.rays) < 0.5 * len(AHEAD) < 0.9 * len(AHEAD) < len(bright.rays)


def test_a_plume_stops_rays_by_beers_law_with_shorter_weaker_returns():
    found = fire(dust=Dust(np.array([[4, 0.5, 0]]), np.array([0.5]), np.array([1.0])))
    dusty = found.triangles == DUST
    assert dusty.mean() == pytest.approx(1 - np.exp(-np.exp(-0.5)), abs=0.01)
    assert found.ranges[dusty].mean() == pytest.approx(4, abs=0.02)
    assert found.intensity[dusty].max() < found.intensity[~dusty].min()


@pytest.mark.parametrize("x", [-4, 11.9])
def test_a_plume_behind_the_sensor_or_the_wall_is_not_seen(x):
    found = fire(dust=Dust(np.array([[x, 0, 0]]), np.array([0.3]), np.array([5.0])))
    np.testing.assert_allclose(found.ranges, 10, atol=1e-4)


def test_thousands_of_scenes_may_be_open_at_once():
    scenes = [RayCaster(*ROOM[:2]) for _ in range(1100)]
    assert scenes[-1].cast(np.zeros(3), AHEAD[:1]).ranges == pytest.approx(10)


@pytest.mark.parametrize("name", REAL_TABLES)
def test_the_layouts_match_real_sensors(data, name):
    real = load_beams(data / "recordings" / "ouster_pcap" / f"{REAL_TABLES[name]}_1024x10.json")
    misfits = BEAM_LAYOUTS[name].elevations - real.elevations
    assert abs(misfits.mean()) < 0.6  # Each unit's whole fan is tilted a little.
    assert misfits.std() < 0.1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "metadata",
    [
        {**TABLE, "lidar_mode": "512x20"},
        {"beam_intrinsics": TABLE, "config_params": {"lidar_mode": "512x20"}},
    ],
)
def test_metadata_of_old_and_new_firmware_gives_the_rays(tmp_path, metadata, encoding):
    (tmp_path / "meta.json").write_text(json.dumps(metadata), encoding=encoding)
    directions = load_beams(tmp_path / "meta.json").directions
    level, up = np.cos(np.radians(10)), np.sin(np.radians(10))
    assert len(directions) == 1024
    expected = [(level, 0, up), (0, -level, -up), (0, -level, up)]
    np.testing.assert_allclose(directions[[0, 1, 256]], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("{}", "beam_altitude_angles"),
        ("[1", "not Ouster metadata"),
        ("[1]", "not Ouster metadata"),
        (json.dumps({**TABLE, "beam_azimuth_angles": [0]}), "for each beam"),
        (json.dumps({**TABLE, "beam_azimuth_angles": [0, None]}), "between -90 and 90"),
        (json.dumps({**TABLE, "lidar_mode": "999999999x10"}), "rays"),
    ],
)
def test_a_wrong_table_is_refused_with_the_cause(tmp_path, text, reason):
    (tmp_path / "meta.json").write_text(text)
    with pytest.raises(FileError, match=reason):
        load_beams(tmp_path / "meta.json")


def test_an_unknown_layout_lists_the_known_ones():
    with pytest.raises(UsageError, match="os1-32"):
        load_beams("os9")
