"""Small simulated files, under the names that the manual's examples use."""

import shutil
from pathlib import Path

import numpy as np
import trimesh

import pointwright as pw
from pointwright.complete.evaluation.clutter import simulate_clutter
from pointwright.geometry.mesh import box
from pointwright.learn.model_file import locate_model
from pointwright.sensor.bag_writer import write_bag
from pointwright.simulate.depth_camera import DepthCamera
from pointwright.simulate.rays import RayCaster

# The sheet in docs/measuring.md is this face's.
FACE = {"seed": 1, "supports": 4, "legs": 2, "size": "20/40", "mount": "tilted", "dust": 0}
RESULTS = ("labelled.laz", "mine.safetensors", "whole.ply")
"""Files that some pages make, and that others start from."""
SPEED = 8
"""Metres a second, so that a bag has few sweeps."""


def write_inputs():
    """Fill the current folder."""
    _write_tiles()
    _write_face()
    _write_objects()


def _write_tiles():
    names = "tile survey scans/north scans/south test/west tiles/a tiles/b"
    for seed, name in enumerate(names.split()):
        pw.write(_tile(np.random.default_rng(seed)), f"{name}.laz")
    pw.segment_files("tile.laz", "aerial", "labelled.laz")
    shutil.copy(locate_model("aerial"), "mine.safetensors")
    classes = "other: [1]\nground: [2]\nvegetation: [5, 3, 4]\nbuilding: [6]\n"
    Path("classes.yaml").write_text(classes, "utf-8")
    Path("pegs.csv").write_text("1,200.5,100.5,9,peg\n2,201.5,102.5,9,nail\n", "utf-8")


def _tile(rng):
    """Level ground, a flat roof and a tree."""
    xyz = rng.uniform((0, 0, 0), (24, 24, 0.05), (6000, 3))
    roof = (np.abs(xyz[:, :2] - 7) < 4.5).all(axis=1)
    tree = (np.hypot(*(xyz[:, :2] - 18).T) < 4) & (rng.random(len(xyz)) < 0.8)
    xyz[:, 2] += 6 * roof + rng.uniform(3, 9, len(xyz)) * tree
    fields = {"label": 2 + 4 * roof + 3 * tree, "intensity": rng.integers(1, 999, len(xyz))}
    return pw.PointCloud(xyz + np.array([6e5, 6.5e6, 80]), fields, crs="EPSG:2154")


def _write_face():
    pw.simulate_face("simulated", points=9000, faults=[], bag=True, speed=SPEED, **FACE)
    for source, names in {
        "face.laz": "face.laz tuesday.laz corrected.laz corrected/a.laz",
        "frame.ply": "held-out/b.ply sweep.ply",
        "support.yaml": "sheet.yaml",
        "run.mcap": "run.mcap",
    }.items():
        for name in map(Path, names.split()):
            name.parent.mkdir(exist_ok=True)
            shutil.copy(Path("simulated", source), name)
    shutil.rmtree("simulated")


def _write_objects():
    carton = _box((0.3, 0.2, 0.15), (1.5, 0.2, -0.7))
    for name in ["carton", "before", "views/a", "views/b", "pairs/partial/carton"]:
        pw.write(_view(carton, 50), f"{name}.ply")
    pw.write(pw.PointCloud(_surface(carton)), "pairs/complete/carton.ply")
    pw.complete_files("carton.ply", "objects", "whole.ply")
    for folder, heights in {"meshes": (15, 20, 25, 30, 40), "other-meshes": (10,)}.items():
        Path(folder).mkdir()
        for height in heights:
            _box((0.3, 0.2, height / 100), (0, 0, 0)).export(f"{folder}/{height}.ply")

    things = [box((0, 0.12), (0, 0.06), (0, 0.09)), box((0, 0.16), (0, 0.1), (0, 0.05))]
    camera = DepthCamera(width=320, height=240, view_deg=45)
    scene = simulate_clutter(things, np.random.default_rng(0), 2, camera=camera)
    pw.write(scene.cloud, "camera.pcd")

    table = _view(carton + _box((1, 1, 0.02), (1.5, 0.2, -0.785)), 150)
    pw.write(table, "table.ply")
    still = np.stack([np.eye(4)] * 2)
    sweeps = [
        (pw.PointCloud(table.xyz, {"time": np.linspace(*span, len(table))}), span, still)
        for span in np.array([[0, 0.1], [0.1, 0.2]])
    ]
    write_bag(Path("table.mcap"), sweeps)


def _box(size, centre):
    return trimesh.creation.box(size).apply_translation(centre)


def _surface(mesh):
    return np.array(trimesh.sample.sample_surface(mesh, 16384, seed=0)[0])


def _view(mesh, rays):
    """What a sensor at the origin sees of the mesh, with this many rays to a side."""
    slopes = mesh.vertices[:, 1:] / mesh.vertices[:, :1]
    y, z = np.meshgrid(*np.linspace(slopes.min(axis=0), slopes.max(axis=0), rays).T)
    directions = np.column_stack([np.ones(y.size), y.ravel(), z.ravel()])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    ranges = RayCaster(mesh.vertices, mesh.faces).cast(np.zeros(3), directions).ranges
    return pw.PointCloud((directions * ranges[:, None])[np.isfinite(ranges)])
