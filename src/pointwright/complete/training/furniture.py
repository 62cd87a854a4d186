"""Random meshes of furniture, for training. They are in metres, with z up."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from pointwright.complete.training.generated import (
    draw_log_uniform,
    make_superellipsoid,
    place_mesh,
    revolve_profile,
)
from pointwright.geometry.mesh import Mesh, centred_box, ellipsoid, join_meshes, tube, unit_circle

_CORNERS = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1)])


def _make_slab(centre: ArrayLike, size: ArrayLike, edges: float = 40, lean: float = 0) -> Mesh:
    """Return a board, or for few `edges` a cushion, that leans back by `lean` degrees."""
    solid = make_superellipsoid(edges, edges) if edges < 30 else centred_box((0, 0, 0), (2, 2, 2))
    return place_mesh(solid, np.divide(size, 2), centre, (0, -lean, 0))


def _make_bar(start: ArrayLike, end: ArrayLike, radius: float, square: bool) -> Mesh:
    if square and np.count_nonzero(np.subtract(end, start)) == 1:
        return centred_box(np.add(start, end) / 2, np.abs(np.subtract(end, start)) + 2 * radius)
    return tube(np.array([start, end]), radius, 8)


def _make_legs(half: np.ndarray, height: float, radius: float, rng: Generator) -> list[Mesh]:
    """Return four legs under the corners of a rectangle, sometimes splayed or joined by rails."""
    square = rng.random() < 0.55
    tops = np.column_stack([_CORNERS * (half - radius), np.full(4, height - radius)])
    splay = rng.choice([0, 0, rng.uniform(0.03, 0.2)]) * height
    feet = np.column_stack([tops[:, :2] + _CORNERS * splay, np.full(4, radius)])
    bars = [_make_bar(foot, top, radius, square) for foot, top in zip(feet, tops, strict=True)]
    if rng.random() < 0.35:
        joints = feet + rng.choice([0, rng.uniform(0.2, 0.6)]) * (tops - feet)
        sides = [(0, 1, 2, 3), (0, 2), (1, 3)][rng.integers(3)]
        bars += [_make_bar(joints[n - 1], joints[n], 0.7 * radius, square) for n in sides]
    return bars


def _make_pedestal(height: float, spread: float, wheels: bool, rng: Generator) -> list[Mesh]:
    """Return a column on a disc, or on a star of feet with or without castors."""
    parts = [tube([(0, 0, 0.03 + 0.05 * wheels), (0, 0, height)], rng.uniform(0.022, 0.05), 10)]
    if not wheels and rng.random() < 0.5:
        return [*parts, revolve_profile([(0, 0), (spread, 0), (spread, 0.015), (0, 0.06)])]
    hub, ends = rng.uniform(0.05, 0.16), unit_circle(5 if wheels else rng.integers(3, 5)) * spread
    for x, y in ends:
        parts.append(tube([(0, 0, hub + 0.04 * wheels), (x, y, 0.02 + 0.06 * wheels)], 0.022, 6))
        parts += [ellipsoid((x, y, 0.03), (0.03, 0.03, 0.03))] if wheels else []
    return [place_mesh(join_meshes(parts), angles=(0, 0, rng.uniform(0, 72)))]


def make_table(rng: Generator) -> Mesh:
    """Return a table, a desk, a bench or a stool."""
    length, height = (
        draw_log_uniform(0.35, 2, rng),
        rng.choice([0.45, 0.74, 0.74]) * rng.uniform(0.9, 1.1),
    )
    width = min(length, rng.uniform(0.35, 1)) if rng.random() < 0.7 else min(length, 1.2)
    half, thickness = np.array([length, width]) / 2, rng.uniform(0.018, 0.06)
    is_round, under = rng.random() < (0.5 if length == width else 0.08), height - thickness
    top = make_superellipsoid(60, 2 if is_round else rng.choice([10, 60, 60]))
    parts = [place_mesh(top, [*half, thickness / 2], (0, 0, under + thickness / 2))]
    frame, chance = half * (0.62 if is_round else rng.uniform(0.8, 1)), rng.random()
    if chance < (0.55 if is_round else 0.3 * (length < 1.1)):
        return join_meshes(
            parts + _make_pedestal(under, half.min() * rng.uniform(0.6, 0.9), False, rng)
        )
    if chance > 0.82 and not is_round:
        for x in (-frame[0], frame[0]):
            depth = rng.choice([0.03, 0.03, 0.28 * length])
            parts.append(
                centred_box(
                    (x - np.sign(x) * depth / 2, 0, under / 2), (depth, 2 * frame[1], under)
                )
            )
        return join_meshes(parts)
    parts += _make_legs(frame, under, draw_log_uniform(0.012, 0.04, rng), rng)
    if rng.random() < 0.4:
        apron = rng.uniform(0.05, 0.13)
        parts.append(centred_box((0, 0, under - apron / 2), (*(2 * frame - 0.01), apron)))
    if rng.random() < 0.15:
        parts.append(centred_box((0, 0, rng.uniform(0.2, 0.5) * height), (*(2 * frame), 0.02)))
    return join_meshes(parts)


def make_chair(rng: Generator) -> Mesh:
    """Return a chair that faces along x, on legs or on a swivel, with or without arms."""
    depth, width, level = rng.uniform([0.38, 0.38, 0.4], [0.54, 0.56, 0.52])
    swivels, half = rng.random() < 0.3, np.array([depth, width]) / 2
    padded = swivels or rng.random() < 0.4
    thickness, edges = (
        (rng.uniform(0.05, 0.1), rng.uniform(3, 8)) if padded else (0.028, rng.choice([6, 40]))
    )
    seat = _make_slab((0, 0, level - thickness / 2), (depth, width, thickness), edges)
    radius, under = draw_log_uniform(0.011, 0.026, rng), level - thickness / 2
    if swivels:
        base = _make_pedestal(under, rng.uniform(0.26, 0.35), True, rng)
    else:
        base = _make_legs(half * (0.92 if padded else 1), under, radius, rng)
    rise, lean = rng.uniform(0.32, 0.7 if padded else 0.55), rng.uniform(2, 20)
    start = rng.choice([0, rng.uniform(0.15, 0.35), rng.uniform(0.4, 0.8) * (not swivels)]) * rise
    breadth = width * rng.uniform(0.88, 1.02)
    panel = place_mesh(
        make_superellipsoid(min(edges, 12), 4),
        (0.4 * thickness, breadth / 2, (rise - start) / 2),
        (0, 0, (rise + start) / 2),
    )
    panel.vertices[:, 0] += rng.uniform(0, 1.2) * (panel.vertices[:, 1] ** 2 - half[1] ** 2)
    posts = (
        [0] if swivels else np.linspace(-1, 1, rng.choice([2, 2, 2, 3, 5, 7])) * (half[1] - radius)
    )
    back = [panel, *(_make_bar((0, y, -0.02), (0, y, 0.85 * rise), radius, False) for y in posts)]
    parts = [
        seat,
        *base,
        place_mesh(join_meshes(back), at=(radius - half[0], 0, under), angles=(0, -lean, 0)),
    ]
    if rng.random() < (0.65 if swivels else 0.3):
        top, front, pad = (
            level + rng.uniform(0.17, 0.25),
            rng.uniform(0, 0.9) * half[0],
            rng.uniform(0.03, 0.08),
        )
        for y in (-half[1] - 0.01, half[1] + 0.01):
            parts.append(_make_bar((front, y, under), (front, y, top), radius, False))
            rear = front - 0.2 if swivels else -half[0] - 0.04
            parts.append(
                _make_slab(((rear + front) / 2 + 0.03, y, top), (front - rear + 0.06, pad, 0.03), 6)
            )
    return join_meshes(parts)


def make_sofa(rng: Generator) -> Mesh:
    """Return an armchair or a sofa that faces along x."""
    seats, edges = rng.choice([1, 1, 2, 3]), draw_log_uniform(4, 16, rng)
    depth, level, height, back = rng.uniform([0.7, 0.38, 0.65, 0.14], [1, 0.48, 1.05, 0.3])
    inner, arm, gap = (
        seats * rng.uniform(0.5, 0.7),
        rng.uniform(0.07, 0.26),
        rng.choice([0, 0.05, 0.16]),
    )
    frame = level - 0.12 - gap
    parts = [
        _make_slab((0, 0, gap + frame / 2), (depth, inner + arm, frame), 16),
        _make_slab(
            ((back - depth) / 2, 0, (height + gap) / 2),
            (back, inner + rng.choice([1, 2]) * arm, height - gap),
            edges,
            rng.uniform(0, 12),
        ),
    ]
    has_pillows = rng.random() < 0.5
    for y in (np.arange(seats) - (seats - 1) / 2) * inner / seats:
        parts.append(
            _make_slab((back / 2, y, level - 0.08), (depth - back, inner / seats, 0.17), edges)
        )
        pillow = _make_slab(
            (back - depth / 2 + 0.03, y, level + 0.22), (0.2, inner / seats, 0.46), 4, 14
        )
        parts += [pillow] if has_pillows else []
    if rng.random() < 0.88:
        top = min(level + rng.uniform(0.1, 0.28), height)
        for y in np.array([-1, 1]) * (inner + arm) / 2:
            parts.append(_make_slab((0, y, (top + gap) / 2), (depth, arm, top - gap), edges))
    if gap:
        parts += _make_legs(np.array([depth, inner + arm]) / 2 - 0.02, gap + 0.03, 0.025, rng)
    return join_meshes(parts)


def make_bin(rng: Generator) -> Mesh:
    """Return a waste bin, open or with a lid, and sometimes on wheels."""
    height, foot, squareness = rng.uniform(1.8, 4), rng.uniform(0.7, 1), rng.choice([2, 2, 5, 12])
    lip, lid = rng.choice([0, 0.07]), rng.choice([0, 0.05, rng.uniform(0.1, 0.7)])
    wall = [(0, 0), (foot, 0), (1, height - 0.15), (1 + lip, height - 0.14), (1 + lip, height)]
    if lid:
        wall += [
            (np.cos(a) * (1 + lip), height + lid * np.sin(a))
            for a in np.linspace(0.3, np.pi / 2, 5)
        ]
    else:
        wall += [(0.95, height), (foot - 0.05, 0.05), (0, 0.05)]
    parts = [revolve_profile(wall, squareness)]
    if squareness > 2 and lid and rng.random() < 0.6:
        parts += [tube([(-foot, y, 0.35), (-foot, 1.2 * y, 0.35)], 0.36, 12) for y in (-foot, foot)]
        parts.append(tube([(-1.2, -0.8, height - 0.1), (-1.2, 0.8, height - 0.1)], 0.08))
    width = 1 if squareness == 2 else rng.uniform(0.65, 1)
    return place_mesh(join_meshes(parts), rng.uniform(0.13, 0.32) * np.array([1, width, 1]))


def make_cabinet(rng: Generator) -> Mesh:
    """Return a cabinet, or open shelves."""
    depth, width, height = rng.uniform([0.25, 0.4, 0.5], [0.6, 1.4, 1.9])
    if rng.random() < 0.5:
        gap = rng.choice([0, 0.1])
        feet = _make_legs(np.array([depth, width]) / 2, gap + 0.02, 0.02, rng) if gap else []
        return join_meshes([centred_box((0, 0, gap + height / 2), (depth, width, height)), *feet])
    levels = np.linspace(0.04, height, int(height / rng.uniform(0.3, 0.45)) + 1)
    parts = [centred_box((0, 0, z), (depth, width, 0.025)) for z in levels]
    parts += [
        centred_box((0, y, height / 2), (depth, 0.025, height)) for y in (-width / 2, width / 2)
    ]
    return join_meshes([*parts, centred_box((-depth / 2, 0, height / 2), (0.015, width, height))])


FURNITURE_PERCENTAGES: dict[Callable[[Generator], Mesh], int] = {
    make_chair: 38,
    make_table: 27,
    make_sofa: 18,
    make_bin: 11,
    make_cabinet: 6,
}
"""How many of a hundred pieces of furniture each function makes."""
