"""Simulated tables of scanned and generated things, seen by many kinds of depth camera."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator

from pointwright.complete.evaluation.clutter import ClutterScene, simulate_clutter
from pointwright.complete.meshes import find_meshes, read_mesh
from pointwright.complete.training import generated
from pointwright.complete.training.generated import draw_log_uniform, revolve_profile
from pointwright.geometry.mesh import Mesh, centred_box, join_meshes, tube
from pointwright.simulate.depth_camera import DepthCamera
from pointwright.simulate.piles import Body
from shipped.objects.meshes import HELD_OUT

_SIZES_M = (0.08, 0.36)  # The diagonals that scanned meshes are scaled into.
_GENERATED_COUNT = 500
_USUAL_SHARE = 0.55


def _make_box(rng: Generator) -> Mesh:
    sides = [1, rng.uniform(0.35, 0.9), draw_log_uniform(0.12, 0.55, rng)]
    return centred_box((0, 0, 0), rng.permutation(sides))


def _make_can(rng: Generator) -> Mesh:
    height = draw_log_uniform(0.5, 5.5, rng)
    return revolve_profile([(0, 0), (1, 0), (1, height), (0, height)])


def _make_mug(rng: Generator) -> Mesh:
    height, foot, wall = rng.uniform(1.6, 3), rng.uniform(0.65, 1), rng.uniform(0.05, 0.12)
    cup = revolve_profile(
        [(0, 0), (foot, 0), (1, height), (1 - wall, height), (foot - wall, 0.15), (0, 0.15)]
    )
    angles = np.linspace(-np.pi / 2, np.pi / 2, 7)
    reach, middle = rng.uniform(0.55, 0.85), (1 + foot) / 2 - wall
    path = [(middle + reach * np.cos(a), 0, height * (0.53 + 0.3 * np.sin(a))) for a in angles]
    return join_meshes([cup, tube(path, rng.uniform(0.09, 0.16))]) if rng.random() < 0.7 else cup


# Each maker, with its share of the generated shapes and the range of its diagonal in metres.
_MAKERS: dict[Callable[[Generator], Mesh], tuple[float, float, float]] = {
    _make_box: (0.28, 0.1, 0.38),
    generated.make_carton: (0.16, 0.1, 0.34),
    _make_can: (0.1, 0.11, 0.28),
    generated.make_drum: (0.1, 0.11, 0.28),
    _make_mug: (0.11, 0.13, 0.2),
    generated.make_vessel: (0.14, 0.15, 0.3),
    generated.make_bottle: (0.07, 0.14, 0.3),
    generated.make_lump: (0.04, 0.09, 0.22),
}


def make_generated_bodies(rng: Generator, count: int = _GENERATED_COUNT) -> list[Body]:
    """Return boxes, cans, mugs, bowls, bottles and lumps of the sizes that they have at home."""
    makers, shares = list(_MAKERS), [share for share, _, _ in _MAKERS.values()]
    bodies = []
    for make in (makers[i] for i in rng.choice(len(makers), count, p=shares)):
        size = rng.uniform(*_MAKERS[make][1:])
        bodies.append(Body(_resize(make(rng), size, size)))
    return bodies


def read_scanned_bodies(folders: Sequence[Path], held_out: bool) -> list[Body]:
    """Return the meshes that the `objects` model is validated on, or those that it learns from."""
    paths = [path for folder in folders for path in find_meshes(folder)]
    chosen = [path for path in paths if (path.stem in HELD_OUT) == held_out]
    return [Body(_resize(read_mesh(path), *_SIZES_M)) for path in chosen]


def _resize(mesh: Mesh, least: float, most: float) -> Mesh:
    size = np.linalg.norm(np.ptp(mesh.vertices, axis=0))
    return mesh._replace(vertices=mesh.vertices * np.clip(size, least, most) / size)


def draw_scene(scanned: list[Body], made: list[Body], rng: Generator) -> ClutterScene:
    """Return a table of up to 18 things, mostly touching, seen by a random camera.

    Over half of the cameras are about as near and as fine as a robot's usually is. The others may
    also be far, wide, coarse or noisy, and look from nearly level or from straight above.
    """
    count = rng.integers(1, 4) if rng.random() < 0.2 else rng.integers(4, 19)
    share = rng.choice([0, 0.15, 0.4, 0.9])
    pools = [scanned if rng.random() < share else made for _ in range(count)]
    bodies = [pool[rng.integers(len(pool))] for pool in pools]
    is_usual = rng.random() < _USUAL_SHARE
    width = 640 if is_usual else rng.choice([320, 424, 640, 640])
    camera = DepthCamera(
        width=width,
        height=width * 3 // 4,
        view_deg=rng.uniform(50, 72 if is_usual else 90),
        baseline=rng.choice([-1, 1]) * rng.uniform(0.02, 0.09),
        step=rng.choice([0, 0.001, 0.0029, 0.0029]),
        noise=draw_log_uniform(0.0003, 0.002 if is_usual else 0.0035, rng),
        raggedness=rng.uniform(0.2, 1.4),
        blur=rng.integers(5),
        max_incidence_deg=rng.uniform(72, 87),
        dropouts=draw_log_uniform(0.0005, 0.03, rng),
        flying=rng.choice([0, 0, rng.uniform(0, 0.6)]),
    )
    places = ((25, 65), (0.6, 1.15)) if is_usual else ((15, 89), (0.45, 1.8))
    touching, stacked = rng.uniform(0.3, 0.7), rng.uniform(0, 0.3)
    return simulate_clutter(bodies, rng, count, touching, stacked, camera, *places)
