"""Conveyor, shearer, pipes and people."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from pointwright.simulate.solids import Mesh, ball, block, box, join, placement, slab, tube
from pointwright.supports.scene.design import Design
from pointwright.supports.scene.roadway import Roadway
from pointwright.supports.scene.surfaces import CLOTH, COAL, REFLECTOR, RUBBER, STEEL


def machines(design: Design, road: Roadway, rng: np.random.Generator) -> Mesh:
    u = rng.uniform
    parts = list(_pipes(design, road, rng))
    if rng.random() < 0.96:
        parts += _conveyor(design, road, rng)
    if rng.random() < 0.45 and road.sensor[0] < road.spill_plate + 0.1:
        parts.append(_shearer(road, rng).moved(placement(road.at(0, u(*road.ends)))))
    for _ in range(min(rng.poisson(u(0, 0.2) * len(road.places)), 12)):
        x = road.walkway + 0.2 + u(0, 1) * max(road.spill_plate - road.walkway - 0.4, 0)
        place = placement(road.at(x, u(*road.ends), u(0, 0.25)), yaw=u(0, 360))
        parts.append(_person(min(u(1.6, 1.9), road.headroom - 0.3), rng).moved(place))
    for y in road.ends if rng.random() < 0.3 else ():  # The conveyor's drives.
        size = u([1.2, 1, 0.4 * road.headroom], [2.2, 2.5, 0.6 * road.headroom])
        parts.append(block(road.at(road.spill_plate + 0.2 + size[0] / 2, y, size[2] / 2), size))
    return join(parts, STEEL)


def _conveyor(design: Design, road: Roadway, rng: np.random.Generator) -> Iterator[Mesh]:
    u, length, detail = rng.uniform, design.centre_distance, design.detail
    back, front, top = road.spill_plate, road.pan_edge, road.spill_height
    half, deck, trough = length / 2 - u(0, 0.03), u(0.12, 0.3), u(0.2, 0.45)
    y, rim = (-half, half), deck + u(0.05, 0.18)
    pan = [
        box((back, front), y, (0, deck)),
        box((back, back + u(0.03, 0.15)), y, (0, top)),
        slab([front - 0.1, front, front + u(0.02, 0.3)], 0, [rim, rim, 0.02], y),
    ]
    if rng.random() < 0.2 + detail:  # The trough in which the shearer's cable runs.
        side = back + trough * rng.choice([-1, 1])
        floor, lip = top * u(0.35, 0.7), top * u(0.75, 1.1)
        pan += [
            box((side, back), y, (floor - 0.03, floor)),
            box((side, side + 0.03), y, (floor, lip)),
        ]
        cable = [((side + back) / 2, end, floor + 0.06) for end in y]
        pan.append(join([tube(cable, u(0.03, 0.07))], RUBBER))
    if rng.random() < 0.6 * detail:  # A handrail.
        rail = top + u(0.1, 0.35)
        rail = rail if road.clears_sensor(back, rail) else top
        pan += [
            tube([(back, end, rail) for end in y], 0.025),
            tube([(back, 0, top - 0.1), (back, 0, rail)], 0.02),
        ]
    if rng.random() < detail:  # The rack that the shearer climbs along.
        pan.append(box((back + 0.25, back + u(0.33, 0.45)), y, (0, rim + u(0.05, 0.25))))
    if rng.random() < detail:  # Flights and their chain.
        pan += [
            box((back, front), (at, at + 0.1), (deck, deck + 0.08)) for at in (-half / 2, half / 2)
        ]
        pan.append(tube([((back + front) / 2, end, deck + 0.03) for end in y], 0.04, 4))
    if rng.random() < 0.5 * detail:  # Brackets on the side of the walkway.
        pan += [slab([back - u(0.1, 0.3), back], 0, [0.1, top], (at, at + 0.04)) for at in y]
    mesh, load = join(pan), max(u(-0.5, 0.8), 0)
    joints = np.arange(road.ends[0], road.ends[1] + length / 2, length)
    for start, end in pairwise(road.at(0, joints)):
        yaw = np.degrees(np.arctan2(start[0] - end[0], length))
        yield mesh.moved(placement((start + end) / 2, yaw=yaw))
        if rng.random() < load:
            radii = u([0.2, 0.3, 0.1], [0.5, 1.2, 0.35])
            yield join([ball(start + np.array([(back + front) / 2, 0, deck]), radii)], COAL)


def _shearer(road: Roadway, rng: np.random.Generator) -> Mesh:
    u = rng.uniform
    half, back = u(2, 4.5), road.spill_plate + u(0.3, 0.45)
    top, front = road.headroom * u(0.35, 0.6), max(road.pan_edge, back + 0.5)
    parts = [box((back, front), (-half, half), (top * u(0.2, 0.5), top))]
    for _ in range(rng.integers(5)):
        centre = (back + front) / 2, u(-half, half), top
        parts.append(block(centre, u([0.3, 0.4, 0.1], [front - back, 2, 0.5])))
    if rng.random() < 0.3:  # A shield against falling coal.
        parts.append(
            slab([back, front], [top + 0.2, top + 0.45], [top + 0.25, top + 0.5], (-half, half))
        )
    radius, arm = min(road.headroom * u(0.25, 0.35), 1.5), u(0.18, 0.35)
    heights = rng.permutation([radius, road.headroom + 0.1 - radius])
    for side, z in zip((-1, 1), heights, strict=True):
        y, face = side * (half + u(1.2, 2.4)), road.coal - u(0.3, 0.8)
        elbow = face - arm, side * half, 0.75 * top
        parts.append(tube([elbow, (face - arm, y, z)], arm, rng.choice([4, 10])))
        parts.append(tube([(face, y, z), (face + 0.9, y, z)], radius * u(0.7, 1), 16))
        for turn in np.linspace(0, 4 * np.pi, rng.choice([0, 24])):
            pick = face + turn / 15, y + radius * np.cos(turn), z + radius * np.sin(turn)
            parts.append(block(pick, (0.1, 0.16, 0.16)))
    return join(parts)


def _pipes(design: Design, road: Roadway, rng: np.random.Generator) -> Iterator[Mesh]:
    """Mains and cables that run the length of the face, and the sensor's own rail."""
    u = rng.uniform
    y = np.arange(road.places[0] - 0.7, road.places[-1] + 1, design.centre_distance / 4)
    for _ in range(rng.poisson(1.2 * design.detail)):
        high = rng.random() < 0.5
        x = u(road.walkway, road.spill_plate + 0.4) if high else road.spill_plate - u(0.05, 0.3)
        z = road.headroom - u(0.1, 0.5) if high else road.spill_height * u(0.3, 1)
        sag = max(u(-0.15, 0.25), 0) * np.abs(np.sin(np.pi * y / design.centre_distance))
        pipe = tube(road.at(x, y, z - sag), u(0.015, 0.06), 6)
        if road.clears_sensor(x, z):
            yield join([pipe], RUBBER)
    if rng.random() < 0.2:
        x, z = road.sensor
        yield tube(road.at(x, y, z + rng.choice([-1, 1]) * u(0.2, 0.3)), u(0.015, 0.035), 4)


def _person(height: float, rng: np.random.Generator) -> Mesh:
    u, girth = rng.uniform, rng.uniform(0.9, 1.25)
    hip = np.array([0, 0, 0.5 * height])
    neck = np.add(hip, (max(u(-0.2, 0.3), 0), 0, 0.34 * height))
    parts = [ball(np.add(neck, (0, 0, 0.09 * height)), (0.13, 0.12, 0.14))]
    if rng.random() < 0.5:
        parts.append(ball((hip + neck) / 2, (0.15 * girth, 0.22 * girth, 0.22 * height)))
    else:
        parts.append(tube([hip, neck], 0.18 * girth, rng.choice([4, 12])))
    for side in (-1, 1):
        foot = u(-0.25, 0.25), side * u(0.08, 0.2), 0
        parts.append(
            tube([foot, np.add(hip, (0, side * 0.09, 0.05))], np.array([0.06, 0.09]) * girth)
        )
        shoulder = np.add(neck, (0, side * 0.23 * girth, -0.05))
        hand = np.add(shoulder, (u(-0.1, 0.45), side * u(0, 0.15), -u(0.15, 0.35) * height))
        parts.append(tube([shoulder, hand], 0.05 * girth, 6))
    band = join([ball(0.6 * hip + 0.4 * neck, (0.17 * girth, 0.23 * girth, 0.04))], REFLECTOR)
    return join([*parts, band], CLOTH)
