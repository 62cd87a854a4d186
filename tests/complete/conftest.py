import numpy as np
import pytest
import trimesh

import pointwright as pw
from pointwright.geometry.transforms import rotation_about_z
from pointwright.simulate.rays import RayCaster


def _carton(size=(0.3, 0.2, 0.15), at=(1.5, 0.2, -0.6), heading=0.6):
    mesh = trimesh.creation.box(size)
    mesh.vertices = mesh.vertices @ rotation_about_z(heading).T + at
    return mesh


def _scan(*meshes, rays=60):
    """What a sensor at the origin sees of the meshes, with 1 mm of noise."""
    mesh, rng = trimesh.util.concatenate(meshes), np.random.default_rng(0)
    slopes = mesh.vertices[:, 1:] / mesh.vertices[:, :1]
    y, z = np.meshgrid(*np.linspace(slopes.min(axis=0), slopes.max(axis=0), rays).T)
    directions = np.column_stack([np.ones(y.size), y.ravel(), z.ravel()])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    ranges = RayCaster(mesh.vertices, mesh.faces).cast(np.zeros(3), directions).ranges
    hit = np.isfinite(ranges)
    return directions[hit] * (ranges[hit] + rng.normal(0, 0.001, hit.sum()))[:, None]


@pytest.fixture(scope="session")
def carton():
    """Makes a carton's mesh."""
    return _carton


@pytest.fixture(scope="session")
def scan():
    return _scan


@pytest.fixture(scope="session")
def seen():
    return _scan(_carton())


@pytest.fixture(scope="session")
def truth():
    return np.array(trimesh.sample.sample_surface(_carton(), 16384, seed=0)[0])


@pytest.fixture(scope="session")
def model():
    return pw.load_model("objects")


@pytest.fixture
def pairs(tmp_path, seen, truth):
    """A folder with one pair."""
    pw.write(pw.PointCloud(seen), tmp_path / "pairs" / "partial" / "carton.ply")
    pw.write(pw.PointCloud(truth), tmp_path / "pairs" / "complete" / "carton.ply")
    return tmp_path / "pairs"
