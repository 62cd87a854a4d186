"""Random meshes of things that robots pick up, for training. They have z up and no unit."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from pointwright.geometry.mesh import Mesh, join_meshes

_RING_CORNERS = 32


def draw_log_uniform(low: float, high: float, rng: Generator) -> float:
    """Return a random number from `low` to `high` whose logarithm is uniformly distributed."""
    return low * (high / low) ** rng.random()


def revolve_profile(profile: ArrayLike, squareness: float = 2.0) -> Mesh:
    """Return the surface of revolution of (radius, z) rows.

    Its cross-section is a circle for a `squareness` of 2, and a rounded square for more.
    """
    radii, heights = np.asarray(profile, float).T
    angles = np.arange(_RING_CORNERS) * 2 * np.pi / _RING_CORNERS
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    ring = np.sign(ring) * np.abs(ring).round(12) ** (2 / squareness)
    flat = (radii[:, None, None] * ring).reshape(-1, 2)
    here = np.arange((len(radii) - 1) * _RING_CORNERS)
    beside = here - here % _RING_CORNERS + (here + 1) % _RING_CORNERS
    faces = [
        [here, beside, beside + _RING_CORNERS],
        [here, beside + _RING_CORNERS, here + _RING_CORNERS],
    ]
    return Mesh.from_triangles(
        np.column_stack([flat, heights.repeat(_RING_CORNERS)]), np.hstack(faces).T
    )


def place_mesh(
    mesh: Mesh, size: ArrayLike = 1.0, at: ArrayLike = 0.0, angles: ArrayLike = (0, 0, 0)
) -> Mesh:
    """Return the mesh scaled, then rotated by degrees about x, y and z, then moved."""
    from scipy.spatial.transform import Rotation  # Slow to load; `complete` does not need it.

    rotated = Rotation.from_euler("xyz", angles, degrees=True).apply(mesh.vertices * size)
    return mesh._replace(vertices=rotated + at)


def make_superellipsoid(upright: float, level: float) -> Mesh:
    """Return a solid from -1 to 1: (2, 2) gives a ball, (40, 2) a drum, (40, 40) a cube."""
    angles = np.linspace(-np.pi / 2, np.pi / 2, 17)
    profile = np.column_stack([np.cos(angles), np.sin(angles)]).round(12)
    return revolve_profile(np.sign(profile) * np.abs(profile) ** (2 / upright), level)


def _draw_solid(rng: Generator) -> Mesh:
    """Return a ball, a cylinder, a cube or something between them, from -1 to 1."""
    kinds = [(2, 2), (3, 2), (30, 2), (4, 4), (30, 5), (30, 30)]
    return make_superellipsoid(*kinds[rng.integers(len(kinds))])


def _make_rod(start: ArrayLike, end: ArrayLike, radius: float, rng: Generator) -> Mesh:
    """Return a rod between two points, with a random cross-section and random ends."""
    from scipy.spatial.transform import Rotation  # Slow to load; `complete` does not need it.

    along = np.subtract(end, start)
    rotation = Rotation.align_vectors([along], [[0, 0, 1]])[0]
    rod = make_superellipsoid(rng.choice([3, 6, 30]), rng.choice([2, 2, 5]))
    size = [radius, radius * rng.uniform(0.7, 1.3), np.linalg.norm(along) / 2 + radius / 2]
    return rod._replace(vertices=rotation.apply(rod.vertices * size) + np.add(start, end) / 2)


def make_carton(rng: Generator) -> Mesh:
    """Return a box with rounded edges."""
    edges = draw_log_uniform(10, 100, rng)
    corners = edges if rng.random() < 0.75 else draw_log_uniform(4, 12, rng)
    return place_mesh(
        make_superellipsoid(edges, corners),
        [1, draw_log_uniform(0.22, 1, rng), draw_log_uniform(0.15, 2, rng)],
    )


def make_drum(rng: Generator) -> Mesh:
    """Return a can or a drum, with a lip and sometimes ribs."""
    height, lip, rib = draw_log_uniform(0.5, 4, rng), rng.uniform(0, 0.1), rng.choice([0, 0, 0.04])
    top = rng.choice([1, 1, rng.uniform(0.8, 1.2)])
    wall = [(1 + (top - 1) * k / 12 + (0 if k % 4 else rib), height * k / 12) for k in range(13)]
    lid = [(0.94 * top, height), (0.92 * top, height - lip), (0, height - lip)]
    can = revolve_profile([(0, lip / 2), (0.92, lip / 2), *wall, *lid], rng.choice([2, 2, 2, 5]))
    return place_mesh(can, [1, rng.choice([1, 1, 1, rng.uniform(0.5, 0.9)]), 1])


def make_bottle(rng: Generator) -> Mesh:
    """Return a bottle with a round or a flattened body."""
    height, neck = draw_log_uniform(2, 7, rng), rng.uniform(0.2, 0.7)
    shoulder = rng.uniform(0.45, 0.8)
    z = np.linspace(0, 1, 24)
    blend = ((z - shoulder) / rng.uniform(0.08, 0.95 - shoulder)).clip(0, 1)
    blend = blend * blend * (3 - 2 * blend)
    body = 1 + rng.uniform(0, 0.1) * np.sin(z * rng.uniform(3, 12) + rng.uniform(0, 6))
    wall = np.column_stack([body * (1 - blend) + neck * blend, 0.1 + z * height])
    mesh = revolve_profile([(0, 0), (0.85, 0), *wall, (0, 0.1 + height)], rng.choice([2, 2, 3, 5]))
    flat = rng.choice([1, rng.uniform(0.45, 0.8)])
    mesh.vertices[:, 1] *= np.interp(mesh.vertices[:, 2], wall[:, 1], flat + (1 - flat) * blend)
    return mesh


def make_vessel(rng: Generator) -> Mesh:
    """Return a plate, a bowl, a cup, a pot or an open crate, sometimes with a handle."""
    height, foot, wall = (
        draw_log_uniform(0.2, 2.8, rng),
        rng.uniform(0.4, 1),
        draw_log_uniform(0.025, 0.1, rng),
    )
    z = np.linspace(0, 1, 9) ** 1.5
    radii = foot + (1 - foot) * (1 - (1 - z) ** rng.uniform(1, 3))
    outer = np.column_stack([radii, z * height])
    inner = np.column_stack([radii - wall, wall + z * (height - wall)])[::-1]
    squareness = rng.choice([2, 2, 2, 2, 6, 30])
    body = revolve_profile([(0, 0), *outer, *inner, (0, wall)], squareness)
    if squareness > 2:
        return place_mesh(body, [1, rng.uniform(0.55, 1), 1])
    if rng.random() < 0.65:
        return body
    if height > 1.3:
        bends = [(radii[6], 0, 0.8), (1.55, 0, 0.75), (1.5, 0, 0.35), (radii[3], 0, 0.25)]
        path = np.array(bends) * [1, 1, height]
        return join_meshes([body, *(_make_rod(path[k], path[k + 1], 0.1, rng) for k in range(3))])
    tip = (rng.uniform(1.6, 2.8), 0, height + rng.uniform(0, 0.4))
    handle = _make_rod((1, 0, 0.85 * height), tip, rng.uniform(0.07, 0.13), rng)
    return join_meshes([body, handle])


def make_ring(rng: Generator) -> Mesh:
    """Return a ring or a short tube, such as a roll of tape."""
    bore, height = rng.uniform(0.4, 0.9), draw_log_uniform(0.2, 2, rng)
    return revolve_profile([(bore, 0), (1, 0), (1, height), (bore, height), (bore, 0)])


def make_lump(rng: Generator) -> Mesh:
    """Return a deformed ball, such as a fruit, a stone or a bag."""
    ball = make_superellipsoid(*rng.choice([2, 2, 2.5, 3.5], 2))
    waves = np.sin(ball.vertices @ rng.normal(0, 1.5, (3, 4)) + rng.uniform(0, 6, 4))
    vertices = ball.vertices * (1 + waves @ rng.normal(0, 0.04, (4, 1)))
    vertices[:, :2] *= 1 + rng.uniform(-0.4, 0.4) * vertices[:, 2:]
    size = [1, rng.uniform(0.8, 1), draw_log_uniform(0.7, 2, rng)]
    return place_mesh(ball._replace(vertices=vertices), size, angles=(0, rng.choice([0, 90]), 0))


def make_pallet(rng: Generator) -> Mesh:
    """Return a pallet of boards, half of the time with a load."""
    cube, width, boards = make_superellipsoid(60, 60), rng.uniform(0.65, 1), rng.integers(4, 8)
    board = width / boards * rng.uniform(0.6, 0.95)
    across = np.linspace(board - width, width - board, boards)
    parts = [place_mesh(cube, [1, board, 0.02], [0, y, 0.22]) for y in across]
    parts += [place_mesh(cube, [0.08, width, 0.09], [x, 0, 0.12]) for x in (-0.92, 0, 0.92)]
    parts += [place_mesh(cube, [1, board, 0.02], [0, y, 0.02]) for y in (across[0], 0, across[-1])]
    if rng.random() < 0.5:
        load = rng.uniform([0.5, 0.5 * width, 0.2], [1, width, 0.9])
        parts.append(place_mesh(cube, load, [0, 0, 0.23 + load[2]]))
    return join_meshes(parts)


def make_tool(rng: Generator) -> Mesh:
    """Return a handle with a head across it, lying down or standing."""
    grip = draw_log_uniform(0.06, 0.3, rng)
    parts = [_make_rod((-1, 0, 0), (1, 0, 0), grip * rng.uniform(0.5, 1), rng)]
    parts.append(_make_rod((-1, 0, 0), (rng.uniform(-0.4, 0.4), 0, 0), grip, rng))
    for end in (1, -1)[: rng.integers(1, 3)]:
        size = grip * np.array(
            [
                draw_log_uniform(1, 2, rng),
                draw_log_uniform(0.6, 1.6, rng),
                draw_log_uniform(1.5, 4, rng),
            ]
        )
        at, slant = (end, rng.uniform(-0.5, 0.5) * size[2], 0), rng.normal(0, 10)
        parts.append(place_mesh(_draw_solid(rng), size, at, (90, 0, slant)))
    return place_mesh(join_meshes(parts), angles=(0, -90 if rng.random() < 0.15 else 0, 0))


def make_figure(rng: Generator) -> Mesh:
    """Return a body with pairs of legs, wings or wheels, such as a toy or a piece of furniture."""
    size = np.array([1, draw_log_uniform(0.25, 0.8, rng), draw_log_uniform(0.25, 0.8, rng)])
    parts = [place_mesh(_draw_solid(rng), size)]
    if rng.random() < 0.7:
        drop, radius = size[2] + rng.uniform(0.15, 0.8), rng.uniform(0.07, 0.18)
        for x, y in 0.62 * size[:2] * [(1, 1), (1, -1), (-1, 1), (-1, -1)]:
            parts.append(_make_rod((x, y, 0), (x + rng.normal(0, 0.08), y, -drop), radius, rng))
    for _ in range(rng.integers(1, 4)):
        at = size * rng.uniform([-1.2, 0.5, -0.3], [1.2, 1.3, 1.1]) * [1, rng.integers(2), 1]
        part = place_mesh(
            _draw_solid(rng), [draw_log_uniform(0.08, 0.55, rng) for _ in range(3)], at
        )
        parts += [part, place_mesh(part, [1, -1, 1])] if at[1] else [part]
    return join_meshes(parts)


def make_stack(rng: Generator) -> Mesh:
    """Return two to four solids on top of or beside each other."""
    parts, at = [], np.zeros(3)
    for _ in range(rng.integers(2, 5)):
        size = np.array([draw_log_uniform(0.25, 1, rng) for _ in range(3)])
        angles = (0, 0, rng.choice([0, 0, rng.uniform(0, 90)]))
        parts.append(place_mesh(_draw_solid(rng), size, at + size * [0, 0, 1], angles))
        at = at + size * ([rng.normal(0, 0.3), 0, 1.9] if rng.random() < 0.6 else [1, 0.3, 0])
    return join_meshes(parts)


SHAPE_PERCENTAGES: dict[Callable[[Generator], Mesh], int] = {
    make_carton: 20,
    make_drum: 8,
    make_bottle: 10,
    make_vessel: 15,
    make_ring: 4,
    make_lump: 6,
    make_pallet: 3,
    make_tool: 11,
    make_figure: 13,
    make_stack: 10,
}
"""How many of a hundred generated shapes each function makes."""
