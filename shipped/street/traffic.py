"""Vehicles and people. Each is centred on the origin, and faces along x."""

import numpy as np
from numpy.random import Generator

from pointwright.geometry.mesh import Mesh, box, ellipsoid, join_meshes, loft, tube, unit_circle
from shipped.aerial.grid import draw_option
from shipped.street.scene import Label, Parts, Surface, make_boxes, move_parts, repeat_mesh

# A body's length, width and height in metres. Then, as shares of its length from the rear: the foot
# of the rear window, the two ends of the roof, and the foot of the windscreen.
_BODIES = {
    (3.7, 1.65, 1.48, 0.02, 0.12, 0.58, 0.80): 2,  # Small car.
    (4.25, 1.78, 1.46, 0.02, 0.15, 0.56, 0.76): 3,  # Hatchback.
    (4.7, 1.82, 1.44, 0.13, 0.29, 0.56, 0.73): 3,  # Saloon.
    (4.7, 1.8, 1.48, 0.01, 0.10, 0.57, 0.73): 3,  # Estate.
    (4.6, 1.88, 1.7, 0.01, 0.09, 0.58, 0.73): 3,  # SUV.
    (5.5, 2.0, 1.88, 0.35, 0.38, 0.63, 0.75): 0.7,  # Pickup.
    (4.9, 1.92, 1.95, 0.005, 0.03, 0.72, 0.86): 1.5,  # Minibus.
    (5.7, 2.0, 2.5, 0.005, 0.02, 0.75, 0.88): 0.7,  # Van.
}
_RETROREFLECTIVITY = 2.0
_TYRE = tube([(0, -0.5, 0), (0, 0.5, 0)], 1, 12)
_BALL = ellipsoid((0, 0, 0), (1, 1, 1))


def _make_hull(x: np.ndarray, half_widths: np.ndarray, low: np.ndarray, high: np.ndarray) -> Mesh:
    """Return a solid along x whose cross-sections have rounded corners."""
    across = np.array([0.92, 1, 0.98, 0.88, 0.5, -0.5, -0.88, -0.98, -1, -0.92])
    up = np.array([0, 0.45, 0.8, 0.95, 1, 1, 0.95, 0.8, 0.45, 0])
    y, z = half_widths[:, None] * across, low[:, None] + (high - low)[:, None] * up
    return loft(np.stack([np.broadcast_to(x[:, None], y.shape), y, z], axis=2))


def _make_wheels(axles: list[float], track: float, radius: float) -> Mesh:
    centres = np.array([(x, side * track / 2, radius) for x in axles for side in (-1, 1)])
    return repeat_mesh(_TYRE, centres, (radius, 0.24, radius))


def _draw_paint(label: Label, rng: Generator) -> Surface:
    if rng.random() < 0.55:
        return Surface(label, rng.uniform(0.005, 0.06), loss=rng.uniform(0, 0.7) * rng.random())
    return Surface(label, rng.uniform(0.05, 0.5), loss=rng.uniform(0, 0.08))


def make_car(rng: Generator) -> Parts:
    """Return a car with glass that mostly lets rays through to its seats."""
    body = draw_option(rng, _BODIES)
    length, width, height = np.array(body[:3]) * rng.uniform(0.94, 1.06, 3)
    cabin_x = (np.array(body[3:]) - 0.5) * length + rng.normal(0, 0.03, 4)
    half, belt, sill = width / 2, min(0.65 * height, 1.2), rng.uniform(0.17, 0.3)
    shares = np.array([0, 0.015, 0.06, 0.2, body[6], 0.9, 0.96, 0.99, 1])
    nose = rng.uniform(0.72, 0.9)
    hull = _make_hull(
        (shares - 0.5) * length,
        half * np.array([0.6, 0.82, 0.95, 1, 1, 0.97, 0.87, 0.65, 0.4]),
        sill + np.array([0.2, 0.12, 0.06, 0, 0, 0, 0.02, 0.05, 0.12]),
        belt * np.array([0.68, 0.93, 1.05, 1.04, 1, nose + 0.06, nose, nose - 0.1, 0.58]),
    )
    feet, eaves = 0.92 * half, rng.uniform(0.68, 0.8) * half
    lower = np.array([(cabin_x[0], feet), (cabin_x[3], feet)])
    upper = np.array([(cabin_x[1], eaves), (cabin_x[2], eaves)])
    rings = np.array(
        [
            np.column_stack([[*ends, *(ends[::-1] * (1, -1))], np.full(4, z)])
            for ends, z in ((lower, 0.93 * belt), (upper, height - 0.07))
        ]
    )
    middles = (rings[:, [0, 3]] + rings[:, [1, 2]]) / 2
    posts = np.concatenate([rings, middles], axis=1).swapaxes(0, 1)
    pillars = [tube(post, rng.uniform(0.04, 0.09), 4) for post in posts]
    roof = _make_hull(
        np.linspace(cabin_x[1] - 0.1, cabin_x[2] + 0.1, 4),
        eaves * np.array([0.9, 1.05, 1.05, 0.9]),
        np.full(4, height - 0.13),
        height - np.array([0.08, 0, 0, 0.08]),
    )
    mirrors = make_boxes(cabin_x[3] - 0.45, [-half - 0.16, half - 0.04], belt, (0.1, 0.2, 0.13))
    rows = [cabin_x[2] - 0.7, max(cabin_x[2] - 1.55, cabin_x[1])]
    seats = make_boxes(rows, [-0.55, 0.2], belt - 0.1, (0.16, 0.35, 0.38))
    paint = _draw_paint(Label.CAR, rng)
    glass = Surface(Label.CAR, 0.02, opacity=rng.uniform(0.1, 0.7), loss=rng.uniform(0.3, 0.9))
    is_panelled = height > 1.85 and rng.random() < 0.5
    plates = make_boxes([-length / 2 - 0.01, length / 2], -0.26, 0.45, (0.01, 0.52, 0.12))
    lamps = make_boxes(-0.488 * length, [-0.85 * half, 0.55 * half], 0.75 * belt, (0.1, 0.27, 0.12))
    wheels = _make_wheels([-0.3 * length, 0.31 * length], width - 0.22, rng.uniform(0.3, 0.37))
    return [
        (join_meshes([hull, roof, mirrors, *pillars]), paint._replace(depth=0.01)),
        (loft(rings), paint if is_panelled else glass),
        (seats, Surface(Label.CAR, rng.uniform(0.02, 0.2), depth=0.05, loss=0.3)),
        (wheels, Surface(Label.CAR, rng.uniform(0.02, 0.15), depth=0.03, loss=0.1)),
        (plates, Surface(Label.CAR, _RETROREFLECTIVITY)),
        (lamps, Surface(Label.CAR, rng.uniform(0.1, 1.5))),
    ]


def make_truck(rng: Generator) -> Parts:
    """Return a lorry or a bus."""
    end, half, height = rng.uniform(3, 6), rng.uniform(1.1, 1.27), rng.uniform(2.7, 3.8)
    sides, paint = (-half, half), _draw_paint(Label.TRUCK, rng)
    glass = Surface(Label.TRUCK, 0.03, opacity=0.5, loss=0.6)
    wheels = _make_wheels([-0.6 * end, end - 1.4], 2 * half - 0.2, 0.5)
    parts = [(wheels, Surface(Label.TRUCK, 0.05, depth=0.04))]
    if rng.random() < 0.3:
        bands = [box((-end, end), sides, heights) for heights in ((0.3, 1.35), (2.5, 3.0))]
        posts = make_boxes(np.linspace(-end, end - 0.15, 8), [-half, half - 0.1], 1, (0.15, 0.1, 2))
        windows = box((0.02 - end, end - 0.02), (0.02 - half, half - 0.02), (1.3, 2.6))
        return [*parts, (join_meshes([*bands, posts]), paint), (windows, glass)]
    cab = _make_hull(
        end - np.array([1.9, 0.7, 0.15, 0]),
        half * np.array([0.95, 0.95, 0.92, 0.8]),
        np.full(4, 0.45),
        np.array([2.6, 2.6, 1.7, 1.2]),
    )
    load = box((-end, end - 2.05), sides, (1.0, height if rng.random() < 0.7 else 1.7))
    chassis = box((0.2 - end, end - 1), (-0.7, 0.7), (0.4, 1.0))
    return [
        *parts,
        (cab, paint),
        (load, Surface(Label.TRUCK, rng.uniform(0.1, 0.7))),
        (chassis, Surface(Label.TRUCK, 0.06, opacity=0.7, depth=0.15)),
    ]


def make_person(rng: Generator) -> Parts:
    """Return a person who stands or walks."""
    stride, girth = rng.uniform(0, 0.35), rng.uniform(0.85, 1.3)
    legs, upper = [], [ellipsoid((0, 0, 1.17), (0.14 * girth, 0.2 * girth, 0.37))]
    for side in (-1, 1):
        swing, y = side * stride, side * 0.1
        leg = [(0, y, 0.95), (swing / 2 + 0.05, y, 0.5), (swing, y, 0)]
        legs.append(tube(leg, girth * np.array([0.1, 0.07, 0.055]), 6))
        hand = rng.uniform(0, 0.25) - swing, 2.5 * y, rng.uniform(0.8, 1.1)
        upper.append(tube([(0, 2 * y, 1.43), (-swing / 2, 2.6 * y, 1.12), hand], 0.05, 5))
    upper.append(ellipsoid((0.02, 0, 1.62), (0.1, 0.085, 0.125)))
    if rng.random() < 0.3:
        upper.append(
            ellipsoid((-0.2, rng.normal(0, 0.1), rng.uniform(0.8, 1.3)), (0.12, 0.16, 0.2))
        )
    parts = [
        (join_meshes(meshes), Surface(Label.PERSON, rng.uniform(0.04, 0.5), depth=0.01))
        for meshes in (legs, upper)
    ]
    return move_parts(parts, (0, 0, 0), scale=rng.triangular(0.7, 1, 1.12))


def make_bicycle(rng: Generator) -> Parts:
    """Return a bicycle or a motorcycle without a rider."""
    is_motorised = rng.random() < 0.35
    circle = np.insert(unit_circle(10)[[*range(10), 0]] * 0.32, 1, 0, axis=1)
    thickness = 0.07 if is_motorised else 0.025
    meshes = [tube(np.add(circle, (x, 0, 0.34)), thickness, 4) for x in (-0.55, 0.55)]
    frame = [(-0.55, 0, 0.34), (-0.2, 0, 0.9), (-0.05, 0, 0.3), (0.4, 0, 0.95), (0.55, 0, 0.34)]
    meshes += [tube(frame, 0.03, 4), tube([(0.38, -0.3, 1.02), (0.38, 0.3, 1.02)], 0.025, 4)]
    if is_motorised:
        meshes.append(
            repeat_mesh(_BALL, np.array([(-0.3, 0, 0.6), (0.3, 0, 0.7)]), (0.5, 0.2, 0.28))
        )
    return [(join_meshes(meshes), Surface(Label.BICYCLE, rng.uniform(0.03, 0.3), depth=0.02))]


def make_cyclist(rng: Generator) -> Parts:
    """Return a person on a bicycle or a motorcycle."""
    return make_bicycle(rng) + move_parts(make_person(rng), (-0.1, 0, 0.15), scale=(1.2, 1, 0.92))
