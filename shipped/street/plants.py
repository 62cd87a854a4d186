"""Trees, bushes and hedges. Foliage is single leaves, or lumpy shells that rays enter."""

import numpy as np
from numpy.random import Generator

from pointwright.complete.training.generated import draw_log_uniform
from pointwright.geometry.mesh import Mesh, ellipsoid, join_meshes, loft, tube
from pointwright.geometry.transforms import normalise
from shipped.street.scene import Label, Parts, Surface, repeat_mesh

_LUMP, _FINE_LUMP = (ellipsoid((0, 0, 0), (1, 1, 1), sides) for sides in (6, 14))


def _roughen(mesh: Mesh, amount: float, rng: Generator) -> Mesh:
    return mesh._replace(vertices=mesh.vertices + rng.uniform(-amount, amount, mesh.vertices.shape))


def _scatter_leaves(centres: np.ndarray, spread: float, each: int, rng: Generator) -> Mesh:
    """Return `each` small triangles around each of the (K, 3) centres."""
    places = centres.repeat(each, axis=0) + rng.normal(0, spread, (len(centres) * each, 3))
    size = rng.uniform(0.06, 0.13) + spread / 8
    corners = places[:, None] + rng.uniform(-size, size, (len(places), 3, 3))
    return Mesh.from_triangles(corners, np.arange(3 * len(places), dtype=np.int32).reshape(-1, 3))


def _draw_foliage(label: Label, rng: Generator) -> Surface:
    opacity, depth = rng.uniform(0.3, 0.95), draw_log_uniform(0.04, 0.3, rng)
    return Surface(label, rng.uniform(0.18, 0.5), opacity, depth, loss=rng.uniform(0, 0.1))


def make_tree(rng: Generator) -> Parts:
    """Return a broad-leaved tree or a conifer, with its trunk and main branches."""
    height = draw_log_uniform(3.5, 18, rng)
    is_conifer = rng.random() < 0.2
    clear = rng.uniform(0.3, 2) if is_conifer else min(rng.uniform(1.3, 4), 0.5 * height)
    radius = min(height * rng.uniform(0.18, 0.3 if is_conifer else 0.45), 6)
    girth = max(height * rng.uniform(0.012, 0.03), 0.06)
    levels = np.array([-0.5, 0.1, 0.4 * clear, clear, 0.8 * height])
    axis = np.column_stack([rng.normal(0, 0.06, (5, 2)).cumsum(axis=0), levels])
    wood = [_roughen(tube(axis, girth * np.array([1.6, 1.2, 1, 0.95, 0.25])), 0.12 * girth, rng)]
    count = int(10 + 9 * radius)
    directions = normalise(rng.normal(size=(count, 3)))
    if is_conifer:
        up = rng.random(count) ** 1.5
        clumps = normalise(directions * (1, 1, 0)) * radius * (1 - up[:, None]) * 0.8
        clumps[:, 2] = clear + 0.4 + up * (height - clear)
    else:
        reach = (height - clear) / 2
        clumps = directions * rng.uniform(0.5, 1, (count, 1)) * (radius, radius, reach)
        clumps[:, 2] += clear + reach
        for tip in clumps[:5]:
            bend = (axis[3] + tip) / 2 + rng.normal(0, 0.2, 3)
            wood.append(tube([axis[3], bend, tip], girth * np.array([0.6, 0.35, 0.1]), 5))
    leaves, size = _draw_foliage(Label.CROWN, rng), 0.35 + 0.17 * radius
    if rng.random() < 0.5:
        crown = _scatter_leaves(clumps, size / 2, int(rng.uniform(15, 70)), rng)
        leaves = leaves._replace(opacity=0.9, depth=0.04)
    else:
        lumps = repeat_mesh(_LUMP, clumps, size * rng.uniform(0.5, 1.3, (count, 3)) * (1, 1, 0.7))
        crown = _roughen(lumps, size / 4, rng)
        leaves = leaves._replace(opacity=rng.uniform(0.1, 0.6), depth=rng.uniform(0.15, 0.4))
    bark = Surface(Label.TRUNK, rng.uniform(0.15, 0.45), depth=0.012)
    return [(join_meshes(wood), bark), (crown, leaves)]


def make_bush(rng: Generator, size: float = 1.0) -> Parts:
    """Return a wild or a clipped bush, whose radius is about `size` metres."""
    radii = size * rng.uniform(0.7, 1.3, 3) * (1, 1, rng.uniform(0.6, 1.5))
    foliage = _draw_foliage(Label.BUSH, rng)
    middle = np.array([0, 0, radii[2] * rng.uniform(0.3, 0.9)])
    if rng.random() < 0.25:
        ball = _roughen(repeat_mesh(_FINE_LUMP, middle[None], radii), 0.07 * size, rng)
        return [(ball, foliage._replace(opacity=0.95, depth=rng.uniform(0.03, 0.12)))]
    clumps = middle + normalise(rng.normal(size=(14, 3))) * radii * rng.uniform(0.3, 0.9, (14, 1))
    lumps = repeat_mesh(_LUMP, clumps, size * rng.uniform(0.25, 0.6, (14, 3)))
    leaves = _scatter_leaves(clumps, 0.25 * size, int(rng.uniform(5, 40) * size) + 1, rng)
    return [(_roughen(lumps, 0.12 * size, rng), foliage), (leaves, foliage._replace(depth=0.03))]


def make_ground_cover(rng: Generator) -> Parts:
    """Return a bed of low shrubs, ivy or tall weeds."""
    count, height = rng.integers(8, 40), rng.uniform(0.2, 0.7)
    places = rng.uniform(-1, 1, (count, 3)) * (rng.uniform(1, 3), rng.uniform(0.4, 1.2), 0)
    sizes = rng.uniform(0.5, 1.3, (count, 3)) * (0.55, 0.55, height)
    return [
        (_roughen(repeat_mesh(_LUMP, places, sizes), 0.08, rng), _draw_foliage(Label.BUSH, rng))
    ]


def make_hedge(length: float, rng: Generator) -> Parts:
    """Return a hedge that runs from the origin along x, on the side of positive y."""
    height, width = rng.triangular(0.4, 1.6, 3), rng.uniform(0.5, 1.4)
    wildness = draw_log_uniform(0.015, 0.2, rng)
    x = np.linspace(0, length, int(length / 0.4) + 2)[:, None]
    across = np.array([0.12, 0.02, 0, 0.02, 0.18, 0.5, 0.85, 1, 0.9])
    up = np.array([0, 0.25, 0.55, 0.85, 0.98, 1, 0.98, 0.7, 0])
    waves = 1 + wildness * np.sin(x * rng.uniform(0.8, 5, 2) + rng.uniform(0, 6, 2))
    y, z = width * (0.5 + (across - 0.5) * waves[:, :1]), height * up * waves[:, 1:]
    y = y + max(rng.uniform(-2, 2), 0) * (x / length) ** 6  # Some hedges turn a corner.
    shell = _roughen(loft(np.stack(np.broadcast_arrays(x, y, z), axis=2)), wildness, rng)
    opacity, depth = rng.uniform(0.7, 1), draw_log_uniform(0.02, 0.2, rng)
    foliage = _draw_foliage(Label.BUSH, rng)._replace(opacity=opacity, depth=depth)
    if wildness < 0.05:
        return [(shell, foliage)]
    return [(shell, foliage), (_scatter_leaves(shell.vertices, wildness, 2, rng), foliage)]
