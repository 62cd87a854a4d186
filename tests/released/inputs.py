"""The small inputs of the stored files and of the commands whose JSON keys are held still."""

import os
from pathlib import Path

import numpy as np

import pointwright as pw

FILES = Path(__file__).parent / "files"
FACE = {"seed": 1, "supports": 4, "legs": 2, "size": "20/40", "mount": "tilted", "dust": 0}
# A checkpoint knows its scans by their sizes and times.
_MODIFIED_NS = 1_700_000_000 * 10**9


def make_yard(seed, count=12_000):
    """Return a table of ground (2), a roof (6) and a tree (5), with intensity and colour."""
    rng = np.random.default_rng(seed)
    xyz = rng.uniform((0, 0, 0), (24, 24, 0.05), (count, 3))
    roof = (np.abs(xyz[:, :2] - 7) < 4.5).all(axis=1)
    tree = (np.hypot(*(xyz[:, :2] - 18).T) < 4) & (rng.random(count) < 0.8)
    xyz[:, 2] += 6 * roof + rng.uniform(3, 9, count) * tree
    columns = dict(zip("xyz", xyz.T + 10, strict=True))
    columns["label"] = (2 + 4 * roof + 3 * tree).astype(np.uint8)
    columns["intensity"] = (rng.integers(1, 600, count) + 300 * roof).astype(np.uint16)
    for channel in ("red", "green", "blue"):
        columns[channel] = rng.integers(0, 256, count, np.uint8)
    return np.rec.fromarrays(list(columns.values()), names=list(columns))


def make_box(seed):
    """Return the part of a box that faces the origin, and its whole surface."""
    rng = np.random.default_rng(seed)
    size, centre = rng.uniform(0.1, 0.3, 3), np.array([1.5, 0.4, -0.7])
    normals = np.vstack([np.eye(3), -np.eye(3)])[rng.integers(6, size=16_384)]
    whole = np.where(normals, normals, rng.uniform(-1, 1, normals.shape)) * size / 2 + centre
    return whole[(normals * whole).sum(axis=1) < 0][:1500], whole


def write_training_data():
    """Write `yard.npy`, `other.npy` and `pairs/` into the current folder."""
    np.save("yard.npy", make_yard(0))
    np.save("other.npy", make_yard(2, 3000))
    os.utime("yard.npy", ns=(_MODIFIED_NS, _MODIFIED_NS))
    for seed, name in enumerate("abcde"):
        for folder, xyz in zip(("partial", "complete"), make_box(seed), strict=True):
            Path("pairs", folder).mkdir(parents=True, exist_ok=True)
            np.save(f"pairs/{folder}/{name}.npy", xyz)


def write_face():
    """Write a simulated face into `face/`."""
    pw.simulate_face("face", points=9000, faults=[], bag=True, speed=8, **FACE)


def predict(path):
    """Return a sample of what a model makes of an unseen yard or box."""
    model = pw.load_model(path)
    if hasattr(model, "segment"):
        table = make_yard(1, 3000)
        fields = {name: table[name] for name in table.dtype.names[4:]}
        labelled = model.segment(pw.PointCloud(np.column_stack([table[a] for a in "xyz"]), fields))
        return np.column_stack([labelled.labels, labelled.confidence])[::15]
    return model.complete(pw.PointCloud(make_box(9)[0])).xyz[::100]


def train(task, out, **options):
    """Make the short run that left the stored checkpoint of a task."""
    start = FILES / f"{task}-1.safetensors"
    if task == "segment":
        return pw.train_segment("yard.npy", out, init=start, epochs=1, batch=2, **options)
    return pw.train_complete("pairs", out, init=start, epochs=1, batch=1, **options)
