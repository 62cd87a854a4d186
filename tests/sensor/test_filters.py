import numpy as np
import pytest
from scipy.spatial.distance import cdist

import pointwright as pw
from pointwright.geometry.voxels import VoxelSet
from pointwright.sensor.filters import (
    find_dust,
    find_ground,
    find_radius_outliers,
    find_statistical_outliers,
)
from tests.sensor.bags import Bag
from tests.sensor.world import FURNITURE, ROOM, turn

MADE = turn(1)
RANGES, INTENSITY = np.linalg.norm(MADE.xyz, axis=1), np.arange(len(MADE.xyz))


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ([], INTENSITY >= 0),
        (["--min-range", 4, "--max-range", 7], (RANGES >= 4) & (RANGES <= 7)),
        (["--min-intensity", 10, "--max-intensity", 180], (INTENSITY >= 10) & (INTENSITY <= 180)),
        (["--box", 1, -99, -99, 99, 99, 99], MADE.truth[:, 0] >= 1),
        (["--exclude-box", 1, -99, -99, 99, 99, 99], MADE.xyz[:, 0] < 1),
        (["--remove-ground"], MADE.truth[:, 2] > ROOM[0, 2] + 0.15),
        (["--radius-outliers", 0.4, 2], np.sort(cdist(MADE.truth, MADE.truth))[:, 2] <= 0.4),
    ],
)
def test_a_filter_keeps_just_what_it_says(tmp_path, run, options, kept):
    path = Bag().sweeps(2).moving(0, 0.2).write(tmp_path / "a.mcap")
    assert run("prepare", path, "--frame", "map", "--out", tmp_path / "out", *options).code == 0
    found = pw.read(tmp_path / "out" / "000001.ply").intensity
    assert len(np.setxor1d(found, INTENSITY[kept])) <= 8 * (options == ["--remove-ground"])


@pytest.mark.parametrize(
    "options",
    [
        ["--voxel", 0],
        ["--voxel", "nan"],
        ["--min-range", 5, "--max-range", 1],
        ["--box", 1, 1, 1, 0, 0, 0],
        ["--radius-outliers", 1, 0],
        ["--statistical-outliers", 10**6, 2],
    ],
)
def test_senseless_limits_are_wrong_usage(tmp_path, run, options):
    assert run("prepare", tmp_path / "a.mcap", "--out", tmp_path / "out", *options).code == 2


@pytest.mark.parametrize("seed", range(3))
def test_outliers_match_their_definitions(seed):
    xyz = np.random.default_rng(seed).standard_t(3, (300, 3))
    distances = np.sort(cdist(xyz, xyz))
    spacing = distances[:, 1:9].mean(axis=1)
    assert np.array_equal(
        find_statistical_outliers(xyz, 8, 1), spacing > spacing.mean() + spacing.std()
    )
    assert np.array_equal(find_radius_outliers(xyz, 0.7, 3), (distances <= 0.7).sum(axis=1) < 4)


def test_dust_goes_and_a_wall_as_weak_stays():
    rng, made = np.random.default_rng(0), turn(0, 32, 512, boxes=FURNITURE)
    ranges = np.linalg.norm(made.xyz, axis=1)
    coal, plume = made.truth[:, 1] > 0, (made.xyz[:, 0] > 2) & (rng.random(len(ranges)) < 0.2)
    sensed = np.where(plume, rng.uniform(0.8, 2.5, len(ranges)), rng.normal(ranges, 0.02))
    intensity = np.where(coal | plume, rng.uniform(2, 12, len(ranges)), 90)
    intensity[plume] *= 0.9
    removed = find_dust(made.xyz * (sensed / ranges)[:, None], intensity)
    assert removed[plume].mean() > 0.85
    assert removed[coal & ~plume].mean() < 0.02


def test_sloping_ground_is_found_under_a_larger_roof():
    rng = np.random.default_rng(0)
    xyz = rng.uniform(-10, 10, (3000, 3))
    xyz[:, 2] = 0.2 * xyz[:, 0] + np.where(np.arange(3000) < 1200, 0, 3) + rng.normal(0, 0.02, 3000)
    assert np.array_equal(find_ground(xyz), np.arange(3000) < 1200)


@pytest.mark.parametrize("shift", [0, 6_800_000])
def test_thinning_keeps_the_first_point_of_each_voxel_across_sweeps(shift):
    xyz, voxels = np.random.default_rng(0).normal(shift, 1, (20_000, 3)), VoxelSet(0.25)
    kept = np.concatenate([voxels.add(part) for part in np.split(xyz, [0, 10, 500, 9000])])
    firsts = np.unique(np.floor(xyz * 4), axis=0, return_index=True)[1]
    assert np.array_equal(np.flatnonzero(kept), np.sort(firsts))
