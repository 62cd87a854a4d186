"""Buildings, fences, poles and other fixtures of a street."""

import numpy as np
from numpy.random import Generator

from pointwright.geometry.mesh import box, centred_box, extrude_profile, join_meshes, tube
from shipped.aerial.grid import draw_option
from shipped.street.scene import Label, Parts, Surface, make_boxes, move_parts, repeat_mesh

_FOUNDATION_M = 3.0  # Walls reach below the ground, so that they stand on any slope.
_FENCES = {"wall": 3, "pickets": 3, "boards": 2, "mesh": 2, "railings": 2}


def _make_facade(length: float, height: float, wall: Surface, rng: Generator) -> Parts:
    """Return a wall along x with recessed windows, which faces towards negative y."""
    bays, storey = int(length / rng.uniform(2.2, 4.5)), rng.uniform(2.7, 3.3)
    if not bays or height < 3 or rng.random() < 0.2:
        return [(box((0, length), (0, 0.3), (-_FOUNDATION_M, height)), wall)]
    bay, is_shop = length / bays, rng.random() < 0.15
    pier = bay * (rng.uniform(0.1, 0.3) if is_shop else rng.uniform(0.4, 0.75))
    sill = rng.uniform(0.1, 0.5) if is_shop else rng.uniform(0.9, 1.9)
    opening = rng.uniform(1.9, 2.4) if is_shop else rng.uniform(1.1, 1.6)
    starts = np.arange(bays) * bay
    lintels = np.arange(sill + opening, height, storey)
    bands = np.minimum(storey - opening, height - lintels)
    sizes = np.column_stack(np.broadcast_arrays(length, 0.3, bands))
    plinth = rng.choice([0, 0.04])
    masonry = [
        make_boxes([*starts, *(starts + bay - pier / 2)], 0, 0, (pier / 2, 0.3, height)),
        make_boxes(0, 0.001, lintels, sizes),
    ]
    recess = rng.uniform(0.08, 0.25)
    frames = make_boxes(starts + bay / 2, recess - 0.03, 0, (0.1, 0.05, height))
    pane = box((0.1, length - 0.1), (recess, recess + 0.01), (0, height))
    if rng.random() < 0.3:  # Blinds are down.
        glass = wall._replace(reflectivity=rng.uniform(0.1, 0.6))
    else:
        glass = Surface(Label.BUILDING, 0.1, depth=rng.uniform(0, 0.5), loss=rng.uniform(0.5, 1))
    base = box((0, length), (-plinth, 0.3), (-_FOUNDATION_M, sill))
    parts = [
        (join_meshes([*masonry, frames]), wall),
        (base, wall._replace(reflectivity=wall.reflectivity * rng.uniform(0.6, 1.1))),
        (pane, glass),
    ]
    x, trim = rng.uniform(0, length - 1), wall._replace(reflectivity=rng.uniform(0.08, 0.5))
    if rng.random() < 0.5:  # A door with steps and a porch roof.
        porch = make_boxes(x, -rng.uniform(0.4, 1), [-0.1, 2.4], (1.5, 1, rng.uniform(0.15, 0.5)))
        parts.append((join_meshes([porch, box((x, x + 1), (-0.05, 0), (0, 2.2))]), trim))
    if rng.random() < 0.3 and height > 5:
        floors = np.arange(storey, height - 2, storey)
        parts.append((make_boxes(x, -1.2, floors, (rng.uniform(2, 4), 1.2, 1.1)), trim))
    if rng.random() < 0.5:
        parts.append((tube([(0.2, -0.08, 0), (0.2, -0.08, height)], 0.05, 5), trim))
    return parts


def make_building(length: float, depth: float, height: float, rng: Generator) -> Parts:
    """Return a building with a corner at the origin, and a flat or a pitched roof."""
    wall = Surface(Label.BUILDING, rng.uniform(0.12, 0.65), depth=rng.uniform(0, 0.14) ** 2)
    corners = [(0, 0, 0), (length, 0, 0), (length, depth, 0), (0, depth, 0)]
    parts = []
    for turn, corner in enumerate(corners):
        facade = _make_facade(depth if turn % 2 else length, height, wall, rng)
        parts += move_parts(facade, corner, turn * np.pi / 2)
    eaves, is_turned = rng.uniform(0.05, 0.6), rng.random() < 0.5
    span, ridge = (depth, length) if is_turned else (length, depth)
    rise = 0 if rng.random() < 0.35 else min(span * rng.uniform(0.2, 0.5), 5)
    tops = height + np.array([0, rise, 0])
    x = [-eaves, span / 2, span + eaves]
    roof = extrude_profile(x, tops, tops + 0.2, (-eaves, ridge + eaves))
    gables = extrude_profile([0, span / 2, span], height - 0.01, tops, (0, ridge))
    top = [(roof, Surface(Label.BUILDING, rng.uniform(0.08, 0.35))), (gables, wall)]
    return parts + (move_parts(top, (length, 0, 0), np.pi / 2) if is_turned else top)


def make_fence(length: float, rng: Generator) -> Parts:
    """Return a fence or a garden wall that runs from the origin along x."""
    kind, height = draw_option(rng, _FENCES), rng.uniform(0.7, 1.9)
    surface = Surface(Label.FENCE, rng.uniform(0.08, 0.5))
    ends, panel = np.linspace(0, length, int(length / 2.3) + 2, retstep=True)
    if kind == "wall":
        size = panel, rng.uniform(0.15, 0.35), rng.triangular(0.25, 0.6, 2) + 0.5
        return [(make_boxes(ends[:-1], 0, -0.5, size), surface)]
    post = rng.uniform(0.04, 0.1) if rng.random() < 0.75 else 0.3
    meshes = [
        make_boxes(ends, -post / 3, -0.3, (post, post, height + 0.35)),
        make_boxes(ends[:-1], 0.02, [0.25 * height, 0.88 * height], (panel, 0.03, 0.05)),
    ]
    if rng.random() < 0.5:
        meshes.append(make_boxes(ends[:-1], -0.08, -0.3, (panel, 0.2, rng.uniform(0.4, 0.85))))
    if kind == "pickets":
        pitch = rng.uniform(0.1, 0.17)
        meshes.append(make_boxes(np.arange(0, length, pitch), 0, 0.08, (0.6 * pitch, 0.02, height)))
        return [(join_meshes(meshes), surface)]
    opacity = {"boards": 1.0, "mesh": rng.uniform(0.05, 0.25), "railings": rng.uniform(0.15, 0.4)}
    sheet = make_boxes(ends[:-1], 0, 0.05, (panel, 0.015, height))
    return [(join_meshes(meshes), surface), (sheet, surface._replace(opacity=opacity[kind]))]


def make_guard_rail(length: float, rng: Generator) -> Parts:
    """Return a steel crash barrier that runs from the origin along x."""
    ends, panel = np.linspace(0, length, int(length / 2.5) + 2, retstep=True)
    rail = make_boxes(ends[:-1], 0, rng.uniform(0.4, 0.5), (panel, 0.08, 0.3))
    posts = make_boxes(ends, 0.08, -0.3, (0.06, 0.1, 1))
    return [(join_meshes([rail, posts]), Surface(Label.FENCE, rng.uniform(0.1, 0.4), depth=0.015))]


def make_pole(rng: Generator) -> Parts:
    """Return a street lamp, a sign, a traffic light or a bollard. Arms reach to negative y."""
    kind = draw_option(rng, {"lamp": 4, "sign": 4, "signal": 0.7, "bollard": 1.2})
    heights = {"lamp": (4, 10), "sign": (2.2, 3.6), "signal": (3, 6), "bollard": (0.8, 1.2)}
    height = rng.uniform(*heights[kind])
    radius = rng.uniform(0.03, 0.05) if kind == "sign" else rng.uniform(0.05, 0.12)
    metal = Surface(Label.POLE, rng.uniform(0.06, 0.45))
    top = np.array([*rng.normal(0, 0.008 * height, 2), height])
    parts = [(tube([(0, 0, -0.3), top], [radius, 0.75 * radius]), metal)]
    if kind == "lamp":
        tip = top - (0, rng.uniform(0, 2), -0.3)
        arm = [tube([top, tip], 0.04, 5), centred_box(tip, (0.3, 0.6, 0.18))]
        parts.append((join_meshes(arm), metal))
    elif kind == "signal":
        parts.append((centred_box((0.2, 0, 2.7), (0.3, 0.3, 0.95)), Surface(Label.SIGN, 0.1)))
    elif kind == "sign":
        for level in range(rng.integers(1, 3)):
            middle, size = top - (0, 0, 0.25 + 0.65 * level), rng.uniform(0.25, 0.45)
            face = tube(np.add(middle, [(0.05, 0, 0), (0.06, 0, 0)]), size, rng.choice([3, 4, 10]))
            back = face._replace(vertices=face.vertices - (0.012, 0, 0))
            parts.append((face, Surface(Label.SIGN, rng.uniform(1, 2.5))))
            parts.append((back, Surface(Label.SIGN, metal.reflectivity)))
    return parts


def make_power_line(length: float, rng: Generator) -> Parts:
    """Return wooden poles along x, with wires that sag between them."""
    height, (x, span) = (
        rng.uniform(6, 10),
        np.linspace(0, length, int(length / 30) + 2, retstep=True),
    )
    pole = tube([(0, 0, -0.5), (0, 0, height)], [0.15, 0.1])
    places = np.column_stack([x, np.zeros((len(x), 2))])
    along = np.linspace(0, length, 8 * (len(x) - 1) + 1)
    z = height - 0.2 - rng.uniform(0.2, 1) * np.abs(np.sin(np.pi * along / span))
    wire = tube(np.column_stack([along, np.zeros_like(z), z]), 0.025, 3)
    wires = repeat_mesh(wire, np.array([(0, -0.6, 0), (0, 0.6, 0), (0, 0, -1)]))
    arms = make_boxes(x, -0.7, height - 0.3, (0.1, 1.4, 0.1))
    return [
        (
            join_meshes([repeat_mesh(pole, places), arms]),
            Surface(Label.POLE, rng.uniform(0.1, 0.4)),
        ),
        (wires, Surface(Label.WIRE, 0.1, opacity=0.6)),
    ]


def make_clutter(rng: Generator) -> Parts:
    """Return a bin, a cabinet, a bench or a cone."""
    kind = draw_option(rng, {"bin": 3, "cabinet": 2, "drum": 1, "bench": 1, "cone": 0.5})
    if kind == "bin":
        mesh = make_boxes(0.7 * np.arange(rng.integers(1, 4)), 0, 0.03, (0.56, 0.68, 1.03))
    elif kind == "cabinet":
        mesh = make_boxes(0, 0, 0, rng.uniform((0.4, 0.3, 0.6), (1.8, 0.8, 1.6)))
    elif kind == "drum":
        mesh = tube([(0, 0, 0), (0, 0, rng.uniform(0.5, 1.2))], rng.uniform(0.2, 0.45), 10)
    elif kind == "bench":
        boards = [box((0, 1.8), (0, 0.45), (0.4, 0.46)), box((0, 1.8), (0.45, 0.5), (0.55, 0.85))]
        mesh = join_meshes([*boards, make_boxes([0.1, 1.6], 0, 0, (0.08, 0.5, 0.4))])
    else:
        mesh = tube([(0, 0, 0), (0, 0, 0.7)], [0.17, 0.03])
    return [(mesh, Surface(Label.CLUTTER, rng.uniform(0.04, 0.6)))]
