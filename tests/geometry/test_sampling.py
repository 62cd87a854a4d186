import subprocess
import sys

import numpy as np

from pointwright.geometry import sampling


def test_uniform_samples_run_from_first_to_last():
    assert sampling.uniform_subsample(np.arange(9), 4).tolist() == [0, 2, 5, 8]
    assert sampling.uniform_indices(9, 4).tolist() == [0, 3, 5, 8]
    assert sampling.uniform_indices(2, 4).tolist() == [0, 1]


def test_a_random_subsample_keeps_the_order_and_repeats_no_row():
    rows = sampling.random_subsample(np.arange(1000), 100)
    assert len(rows) == 100
    assert (np.diff(rows) > 0).all()
    assert np.array_equal(rows, sampling.random_subsample(np.arange(1000), 100))


def test_voxel_downsample_keeps_the_first_point_of_each_voxel():
    points = np.random.default_rng(0).normal(0, 1, (2000, 3))
    first = {tuple(np.floor(point / 0.5)): tuple(point) for point in points[::-1]}
    kept = sampling.voxel_downsample(points, 0.5)
    assert sorted(map(tuple, kept)) == sorted(first.values())


def test_sampling_transforms_and_planes_load_neither_numba_nor_scipy():
    code = (
        "import sys; from pointwright.geometry import mesh, planes, sampling, transforms; "
        "assert not {'numba', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
