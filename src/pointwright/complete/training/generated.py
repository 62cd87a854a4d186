"""Generated shapes of things that robots pick up, with z up and at any scale."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from pointwright.complete.meshes import Mesh

AROUND = 32


def between(low: float, high: float, rng: Generator) -> float:
    """A size, with each doubling as likely as any other."""
    return low * (high / low) ** rng.random()


def lathe(profile: ArrayLike, squareness: float = 2.0) -> Mesh:
    """Turn (radius, z) rows about z, along a circle or, for more than 2, a rounded square."""
    radii, heights = np.asarray(profile, float).T
    angles = np.arange(AROUND) * 2 * np.pi / AROUND
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    ring = np.sign(ring) * np.abs(ring).round(12) ** (2 / squareness)
    flat = (radii[:, None, None] * ring).reshape(-1, 2)
    here = np.arange((len(radii) - 1) * AROUND)
    beside = here - here % AROUND + (here + 1) % AROUND
    faces = [[here, beside, beside + AROUND], [here, beside + AROUND, here + AROUND]]
    return Mesh(np.column_stack([flat, heights.repeat(AROUND)]), np.hstack(faces).T)


def placed(
    mesh: Mesh, size: ArrayLike = 1.0, at: ArrayLike = 0.0, turn: ArrayLike = (0, 0, 0)
) -> Mesh:
    """Scale, then turn by degrees about x, y and z, then move."""
    turned = Rotation.from_euler("xyz", turn, degrees=True).apply(mesh.vertices * size)
    return Mesh(turned + at, mesh.faces)


def union(*parts: Mesh) -> Mesh:
    starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    faces = [part.faces + start for part, start in zip(parts, starts, strict=False)]
    return Mesh(np.vstack([part.vertices for part in parts]), np.vstack(faces))


def solid(upright: float, level: float) -> Mesh:
    """A superellipsoid from -1 to 1: (2, 2) is a ball, (40, 2) a drum and (40, 40) a cube."""
    angles = np.linspace(-np.pi / 2, np.pi / 2, 17)
    profile = np.column_stack([np.cos(angles), np.sin(angles)]).round(12)
    return lathe(np.sign(profile) * np.abs(profile) ** (2 / upright), level)


def any_solid(rng: Generator) -> Mesh:
    kinds = [(2, 2), (3, 2), (30, 2), (4, 4), (30, 5), (30, 30)]
    return solid(*kinds[rng.integers(len(kinds))])


def limb(start: ArrayLike, end: ArrayLike, radius: float, rng: Generator) -> Mesh:
    along = np.subtract(end, start)
    turn = Rotation.align_vectors([along], [[0, 0, 1]])[0]
    rod = solid(rng.choice([3, 6, 30]), rng.choice([2, 2, 5]))
    size = [radius, radius * rng.uniform(0.7, 1.3), np.linalg.norm(along) / 2 + radius / 2]
    return Mesh(turn.apply(rod.vertices * size) + np.add(start, end) / 2, rod.faces)


def carton(rng: Generator) -> Mesh:
    edges = between(10, 100, rng)
    corners = edges if rng.random() < 0.75 else between(4, 12, rng)
    return placed(solid(edges, corners), [1, between(0.22, 1, rng), between(0.15, 2, rng)])


def drum(rng: Generator) -> Mesh:
    height, lip, rib = between(0.5, 4, rng), rng.uniform(0, 0.1), rng.choice([0, 0, 0.04])
    top = rng.choice([1, 1, rng.uniform(0.8, 1.2)])
    wall = [(1 + (top - 1) * k / 12 + rib * (k % 4 == 0), height * k / 12) for k in range(13)]
    lid = [(0.94 * top, height), (0.92 * top, height - lip), (0, height - lip)]
    can = lathe([(0, lip / 2), (0.92, lip / 2), *wall, *lid], rng.choice([2, 2, 2, 5]))
    return placed(can, [1, rng.choice([1, 1, 1, rng.uniform(0.5, 0.9)]), 1])


def bottle(rng: Generator) -> Mesh:
    height, neck = between(2, 7, rng), rng.uniform(0.2, 0.7)
    shoulder = rng.uniform(0.45, 0.8)
    z = np.linspace(0, 1, 24)
    blend = ((z - shoulder) / rng.uniform(0.08, 0.95 - shoulder)).clip(0, 1)
    blend = blend * blend * (3 - 2 * blend)
    body = 1 + rng.uniform(0, 0.1) * np.sin(z * rng.uniform(3, 12) + rng.uniform(0, 6))
    wall = np.column_stack([body * (1 - blend) + neck * blend, 0.1 + z * height])
    mesh = lathe([(0, 0), (0.85, 0), *wall, (0, 0.1 + height)], rng.choice([2, 2, 3, 5]))
    flat = rng.choice([1, rng.uniform(0.45, 0.8)])
    mesh.vertices[:, 1] *= np.interp(mesh.vertices[:, 2], wall[:, 1], flat + (1 - flat) * blend)
    return mesh


def vessel(rng: Generator) -> Mesh:
    """Plates, bowls, cups, pots and open crates, some with a handle."""
    height, foot, wall = between(0.2, 2.8, rng), rng.uniform(0.4, 1), between(0.025, 0.1, rng)
    z = np.linspace(0, 1, 9) ** 1.5
    radii = foot + (1 - foot) * (1 - (1 - z) ** rng.uniform(1, 3))
    outer = np.column_stack([radii, z * height])
    inner = np.column_stack([radii - wall, wall + z * (height - wall)])[::-1]
    squareness = rng.choice([2, 2, 2, 2, 6, 30])
    body = lathe([(0, 0), *outer, *inner, (0, wall)], squareness)
    if squareness > 2:
        return placed(body, [1, rng.uniform(0.55, 1), 1])
    if rng.random() < 0.65:
        return body
    if height > 1.3:
        bends = [(radii[6], 0, 0.8), (1.55, 0, 0.75), (1.5, 0, 0.35), (radii[3], 0, 0.25)]
        path = np.array(bends) * [1, 1, height]
        return union(body, *(limb(path[k], path[k + 1], 0.1, rng) for k in range(3)))
    tip = (rng.uniform(1.6, 2.8), 0, height + rng.uniform(0, 0.4))
    return union(body, limb((1, 0, 0.85 * height), tip, rng.uniform(0.07, 0.13), rng))


def ring(rng: Generator) -> Mesh:
    bore, height = rng.uniform(0.4, 0.9), between(0.2, 2, rng)
    return lathe([(bore, 0), (1, 0), (1, height), (bore, height), (bore, 0)])


def lump(rng: Generator) -> Mesh:
    """Fruit, stones and bags."""
    ball = solid(*rng.choice([2, 2, 2.5, 3.5], 2))
    waves = np.sin(ball.vertices @ rng.normal(0, 1.5, (3, 4)) + rng.uniform(0, 6, 4))
    vertices = ball.vertices * (1 + waves @ rng.normal(0, 0.04, (4, 1)))
    vertices[:, :2] *= 1 + rng.uniform(-0.4, 0.4) * vertices[:, 2:]
    size = [1, rng.uniform(0.8, 1), between(0.7, 2, rng)]
    return placed(Mesh(vertices, ball.faces), size, turn=(0, rng.choice([0, 90]), 0))


def pallet(rng: Generator) -> Mesh:
    cube, width, boards = solid(60, 60), rng.uniform(0.65, 1), rng.integers(4, 8)
    board = width / boards * rng.uniform(0.6, 0.95)
    across = np.linspace(board - width, width - board, boards)
    parts = [placed(cube, [1, board, 0.02], [0, y, 0.22]) for y in across]
    parts += [placed(cube, [0.08, width, 0.09], [x, 0, 0.12]) for x in (-0.92, 0, 0.92)]
    parts += [placed(cube, [1, board, 0.02], [0, y, 0.02]) for y in (across[0], 0, across[-1])]
    if rng.random() < 0.5:
        load = rng.uniform([0.5, 0.5 * width, 0.2], [1, width, 0.9])
        parts.append(placed(cube, load, [0, 0, 0.23 + load[2]]))
    return union(*parts)


def tool(rng: Generator) -> Mesh:
    """A handle with a head across it, lying down or standing."""
    grip = between(0.06, 0.3, rng)
    parts = [limb((-1, 0, 0), (1, 0, 0), grip * rng.uniform(0.5, 1), rng)]
    parts.append(limb((-1, 0, 0), (rng.uniform(-0.4, 0.4), 0, 0), grip, rng))
    for end in (1, -1)[: rng.integers(1, 3)]:
        size = grip * np.array([between(1, 2, rng), between(0.6, 1.6, rng), between(1.5, 4, rng)])
        at, slant = (end, rng.uniform(-0.5, 0.5) * size[2], 0), rng.normal(0, 10)
        parts.append(placed(any_solid(rng), size, at, (90, 0, slant)))
    return placed(union(*parts), turn=(0, -90 * (rng.random() < 0.15), 0))


def figure(rng: Generator) -> Mesh:
    """A body with pairs of legs, wings or wheels, as toys, machines and furniture have."""
    size = np.array([1, between(0.25, 0.8, rng), between(0.25, 0.8, rng)])
    parts = [placed(any_solid(rng), size)]
    if rng.random() < 0.7:
        drop, radius = size[2] + rng.uniform(0.15, 0.8), rng.uniform(0.07, 0.18)
        for x, y in 0.62 * size[:2] * [(1, 1), (1, -1), (-1, 1), (-1, -1)]:
            parts.append(limb((x, y, 0), (x + rng.normal(0, 0.08), y, -drop), radius, rng))
    for _ in range(rng.integers(1, 4)):
        at = size * rng.uniform([-1.2, 0.5, -0.3], [1.2, 1.3, 1.1]) * [1, rng.integers(2), 1]
        part = placed(any_solid(rng), [between(0.08, 0.55, rng) for _ in range(3)], at)
        parts += [part, placed(part, [1, -1, 1])] if at[1] else [part]
    return union(*parts)


def stack(rng: Generator) -> Mesh:
    """Solids on and beside each other."""
    parts, at = [], np.zeros(3)
    for _ in range(rng.integers(2, 5)):
        size = np.array([between(0.25, 1, rng) for _ in range(3)])
        turn = (0, 0, rng.choice([0, 0, rng.uniform(0, 90)]))
        parts.append(placed(any_solid(rng), size, at + size * [0, 0, 1], turn))
        at = at + size * ([rng.normal(0, 0.3), 0, 1.9] if rng.random() < 0.6 else [1, 0.3, 0])
    return union(*parts)


SHAPE_PERCENTAGES: dict[Callable[[Generator], Mesh], int] = {
    carton: 20, drum: 8, bottle: 10, vessel: 15, ring: 4, lump: 6, pallet: 3, tool: 11,
    figure: 13, stack: 10,
}  # fmt: skip
"""Of a hundred shapes."""
