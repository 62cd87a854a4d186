"""Closed meshes of exact shapes, and the files that `complete` writes, as trimesh reads them."""

import sys

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

import pointwright as pw
from pointwright.complete.mesh_files import write_meshes
from pointwright.geometry.reconstruction import reconstruct_surface
from pointwright.io.units import Coordinates, record_units

CUP = [(0, 0), (0.04, 0), (0.04, 0.1), (0.035, 0.1), (0.035, 0.005), (0, 0.005)]
SOLIDS = {
    "box": trimesh.creation.box((0.2, 0.1, 0.06)),
    "ring": trimesh.creation.torus(0.06, 0.02),
    "cup": trimesh.creation.revolve(CUP, sections=48),
}


def sample(solid, count=16384):
    xyz, faces = trimesh.sample.sample_surface(solid, count, seed=0)
    return np.array(xyz), np.array(solid.face_normals[faces])


def rebuild(xyz, normals=None):
    vertices, faces, _ = reconstruct_surface(xyz, normals)
    mesh = trimesh.Trimesh(vertices, faces)
    assert mesh.is_volume  # Watertight, and wound outward throughout.
    return mesh


@pytest.mark.parametrize(
    ("name", "has_normals", "tolerance"),
    [("box", True, 0.03), ("box", False, 0.03), ("ring", True, 0.03), ("cup", True, 0.15)],
)
def test_a_solid_keeps_its_volume_its_holes_and_its_surface(name, has_normals, tolerance):
    solid = SOLIDS[name]
    xyz, normals = sample(solid)
    mesh = rebuild(xyz, normals if has_normals else None)
    assert mesh.volume == pytest.approx(solid.volume, rel=tolerance)
    assert mesh.euler_number == solid.euler_number
    assert KDTree(sample(solid, 100_000)[0]).query(mesh.vertices)[0].max() < 0.003


def test_a_gap_in_the_points_is_closed():
    xyz, normals = sample(SOLIDS["box"])
    kept = np.linalg.norm(xyz - (0, 0, 0.03), axis=1) > 0.015
    assert rebuild(xyz[kept], normals[kept]).volume == pytest.approx(0.0012, rel=0.04)


@pytest.mark.parametrize("sides", [(1, 0.5, 0), (1, 0, 0)])
def test_points_in_a_plane_or_on_a_line_still_give_a_closed_mesh(sides):
    mesh = rebuild(np.random.default_rng(0).random((2000, 3)) * sides)
    np.testing.assert_allclose(mesh.extents, sides, atol=0.06)


def two_boxes(offset, metres=1.0):
    """A completed cloud, whose second object is unreliable and lies 0.5 m along x."""
    xyz, normals = sample(SOLIDS["box"], 3000)
    fields = dict(zip(("nx", "ny", "nz"), np.tile(normals, (2, 1)).T, strict=True))
    fields |= {"object_id": np.repeat([1, 2], 3000), "reliable": np.repeat([1, 0], 3000)}
    return pw.PointCloud(np.vstack([xyz, np.add(xyz, (0.5, 0, 0))]) / metres + offset, fields)


@pytest.mark.parametrize("offset", [(1, 2, 3), (6e5, 6.5e6, 80)])
@pytest.mark.parametrize("suffix", [".stl", ".obj", ".glb", ".gltf"])
def test_a_file_holds_each_object_closed_and_in_its_place(tmp_path, suffix, offset):
    write_meshes(two_boxes(offset), path := tmp_path / f"objects{suffix}")
    assert list(tmp_path.iterdir()) == [path]
    whole = trimesh.load_mesh(path)
    x, y, z = offset
    centre = np.array((x, z, -y) if suffix.startswith(".gl") else offset)  # glTF has y up.
    whole = trimesh.Trimesh(whole.vertices - centre, whole.faces)
    parts = sorted(whole.split(), key=lambda part: part.centroid[0])
    assert [part.is_volume for part in parts] == [True, True]
    assert [part.volume for part in parts] == pytest.approx([0.0012] * 2, rel=0.06)
    np.testing.assert_allclose([p.center_mass for p in parts], [(0, 0, 0), (0.5, 0, 0)], atol=0.002)
    assert (b"object_2_unreliable" in path.read_bytes()) == (suffix != ".stl")


def test_obj_keeps_the_scans_millimetres_and_gltf_is_in_metres(tmp_path):
    cloud, coordinates = two_boxes((0, 0, 0), metres=0.001), Coordinates(units="mm", up="y")
    record_units(cloud, coordinates)
    for name, per_metre in (("a.obj", 1000), ("a.glb", 1)):
        write_meshes(cloud, tmp_path / name, coordinates)
        extents = trimesh.load_mesh(tmp_path / name).extents / per_metre
        np.testing.assert_allclose(extents, (0.7, 0.1, 0.06), atol=0.005)


def test_the_command_makes_a_cartons_mesh_from_one_view(run, tmp_path, seen, carton):
    pw.write(pw.PointCloud(seen), scan := tmp_path / "carton.ply")
    assert run("complete", scan, "--model", "objects", "--out", tmp_path / "a.stl").code == 0
    mesh = trimesh.load_mesh(tmp_path / "a.stl")
    assert mesh.is_volume
    assert mesh.volume == pytest.approx(carton().volume, rel=0.1)
    np.testing.assert_allclose(mesh.center_mass, carton().center_mass, atol=0.01)
    code, _, stderr = run("complete", scan, "--model", "objects", "--out", tmp_path / "a.stl")
    assert (code, "--overwrite" in stderr) == (1, True)
    code, _, stderr = run("complete", tmp_path, "--model", "objects", "--out", tmp_path / "b.stl")
    assert (code, "only one scan" in stderr) == (2, True)


def test_without_the_extra_one_line_says_what_to_install(run, tmp_path, seen, monkeypatch):
    pw.write(pw.PointCloud(seen), scan := tmp_path / "carton.ply")
    monkeypatch.setitem(sys.modules, "skimage", None)
    code, _, stderr = run("complete", scan, "--model", "objects", "--out", tmp_path / "a.obj")
    assert (code, len(stderr.splitlines())) == (1, 1)
    assert 'needs the extra `surfaces`; run: pip install "scikit-image' in stderr
    assert list(tmp_path.iterdir()) == [scan]
