import numpy as np
import pytest

import pointwright as pw

GROUND, HOUSE, TREE, WIRE = 2, 6, 5, 14


def build_village(seed):
    """Return level ground with flat roofs, round crowns and a wire, and its true `truth` field."""
    rng = np.random.default_rng(seed)
    xyz = rng.uniform(0, 40, (7000, 3)) * (1, 1, 0.001)
    truth = np.full(len(xyz), GROUND)
    for corner in np.array([(3, 3), (24, 4)]) + rng.uniform(0, 2, (2, 2)):
        is_roof = ((xyz[:, :2] > corner) & (xyz[:, :2] < corner + 10)).all(axis=1)
        xyz[is_roof, 2] += 6
        truth[is_roof] = HOUSE
    crowns = [rng.normal((x, 33, 7), 1.8, (300, 3)) for x in (7, 20, 33)]
    wire = np.linspace((0, 21, 11), (40, 23, 11), 120) + rng.normal(0, 0.02, (120, 3))
    truth = np.concatenate([truth, np.full(900, TREE), np.full(120, WIRE)])
    return pw.PointCloud(np.concatenate([xyz, *crowns, wire]) + 500, {"truth": truth})


@pytest.fixture(scope="session")
def village():
    return build_village(0)


@pytest.fixture(scope="session")
def other_village():
    return build_village(1)
