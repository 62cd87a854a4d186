import numpy as np
import pytest

import pointwright as pw


def make_yard(seed, side=24.0, ids=(4, 12, 14), density=25):
    """Ground, walls and bushes, with these ids in that order."""
    rng = np.random.default_rng(seed)
    ground = rng.uniform(0, 1, (int(density * side**2), 3)) * (side, side, 0.03)
    parts = [(ground, ids[0])]
    for _ in range(max(1, int(side**2 / 150))):
        wall = rng.uniform(0, 1, (700, 3)) * rng.permutation([(6, 0.03, 4), (0.03, 6, 4)])[0]
        parts.append((wall + np.array([*rng.uniform(0, side - 6, 2), 0.3]), ids[1]))
        bush = rng.normal(0, 0.7, (600, 3)) + np.array([*rng.uniform(2, side - 2, 2), 3])
        parts.append((bush, ids[2]))
    xyz = np.concatenate([points for points, _ in parts])
    labels = np.concatenate([np.full(len(points), label, np.int32) for points, label in parts])
    order = rng.permutation(len(xyz))
    fields = {"intensity": rng.random(len(xyz), np.float32), "label": labels[order]}
    return pw.PointCloud(xyz[order].round(3) + 10, fields)


@pytest.fixture(scope="session")
def yard():
    return make_yard


@pytest.fixture(scope="session")
def yards(tmp_path_factory):
    """Three labelled scans, of which one has no bushes."""
    folder = tmp_path_factory.mktemp("yards")
    for seed in range(2):
        pw.write(make_yard(seed), folder / f"{seed}.ply")
    pw.write(make_yard(2, ids=(4, 12, 99)), folder / "2.ply")
    (folder / "classes.yaml").write_text("ground: [4]\nwall: [12, 13]\nbush: [14]\ncar: [20]\n")
    return folder


@pytest.fixture(scope="session")
def model_path(yards, tmp_path_factory):
    out = tmp_path_factory.mktemp("model") / "yard.safetensors"
    return pw.train_segment(yards, out, classes=yards / "classes.yaml", epochs=12).model


@pytest.fixture(scope="session")
def model(model_path):
    return pw.load_model(model_path)
