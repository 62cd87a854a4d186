"""The meshes of everything around the supports: rock, coal, machines, pipes and people."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.ndimage import maximum_filter1d, zoom

from pointwright.geometry.mesh import (
    Mesh,
    box,
    centred_box,
    ellipsoid,
    extrude_profile,
    grid_surface,
    join_meshes,
    tube,
)
from pointwright.geometry.transforms import transform_from_euler, transform_points
from pointwright.supports.simulation.design import SupportDesign
from pointwright.supports.simulation.layout import PlacedSupport
from pointwright.supports.simulation.materials import CLOTH, COAL, REFLECTOR, ROCK, RUBBER, STEEL
from pointwright.supports.simulation.options import keep_with_chance
from pointwright.supports.simulation.roadway import Roadway
from pointwright.supports.simulation.support import SupportBuilder

_ROCK_CELL_M = 0.16


def build_rock(
    builders: list[SupportBuilder],
    supports: list[PlacedSupport],
    road: Roadway,
    rng: np.random.Generator,
    *,
    flat_roof: bool,
) -> Mesh:
    """Return the floor, the coal wall, loose lumps, the roof, the goaf and the end walls.

    There is one builder for each support. A `flat_roof` does not follow the canopies' pitch.
    """
    uniform = rng.uniform
    outlines = np.array(list(map(_outline_support, builders, supports)))
    if flat_roof:
        outlines[:, 3:, 1] = outlines[:, 3:, 1].max(axis=1, keepdims=True)
    rear = outlines[:, 0, 0].min() - uniform(0.2, 1.5)
    top = outlines[:, :, 1].max() + 1
    front = road.coal + road.origins[:, 0].max() + 0.6
    x, y, z = (
        np.arange(a, b + _ROCK_CELL_M, _ROCK_CELL_M)
        for a, b in ((rear, front), road.ends, (-0.4, top))
    )

    floor = road.to_seam(0, y[:, None], np.zeros(len(x)))
    floor[..., 0] = x
    floor[..., 2] += _draw_relief(floor, uniform(0, 0.035), rng)
    heap_height = keep_with_chance(uniform(0, 0.2), 0.6, rng)
    floor[..., 2] += np.maximum(_draw_relief(floor, heap_height, rng, fine=0.15), 0)

    wall = road.to_seam(road.coal, y[:, None], z)
    if rng.random() < 0.5:  # The shearer has cut all of it.
        wall[..., 0] = wall[..., 0].max()
    wall[..., 0] += _draw_relief(wall, uniform(0, 0.1), rng) + uniform(-0.02, 0.06) * z
    coal = [grid_surface(floor), grid_surface(wall), *_build_lumps(road, rear, rng)]
    parts = [join_meshes(coal, COAL)]

    # The roof and the goaf are one surface, which is draped over the supports.
    nearest = np.searchsorted((road.positions[1:] + road.positions[:-1]) / 2, y)
    profiles = np.array([np.interp(x, *outline.T) for outline in outlines])
    roof = floor.copy()
    roof[..., 2] = maximum_filter1d(profiles[nearest], 5, axis=0)
    in_goaf = x < outlines[nearest, 2, :1]
    if rng.random() < 0.2:  # The roof has not yet caved.
        roof[..., 2] = np.maximum(roof[..., 2], np.where(in_goaf, outlines[nearest, 3, 1:], 0))
    roof[..., 2] += uniform(0, 0.06) + np.abs(_draw_relief(roof, uniform(0, 0.07), rng))
    rubble = uniform(0, 0.3) + np.abs(_draw_relief(roof, uniform(0, 0.25), rng, fine=1))
    roof[..., 2] += np.where(in_goaf, rubble, 0)
    roof[:, 0, 2] = -0.2
    first = 0 if rng.random() < 0.85 else np.searchsorted(x, outlines[:, 2, 0].max())
    if rng.random() < 0.95 or any("contact" in support.fault for support in supports):
        parts.append(grid_surface(roof[:, first:]))

    for end in road.ends if rng.random() < 0.6 else ():  # The walls at the ends.
        end_wall = np.stack(np.broadcast_arrays(x[:, None], end, z), axis=-1)
        end_wall[..., 1] += _draw_relief(end_wall, uniform(0, 0.08), rng)
        parts.append(grid_surface(end_wall))
    return join_meshes(parts, ROCK)


def _outline_support(builder: SupportBuilder, support: PlacedSupport) -> np.ndarray:
    """Return the (5, 2) x and z on which the rock rests, from the goaf's floor to the tip."""
    design = builder.design
    shield = builder.shield
    back = [(along, 0, shield.outside) for along in (shield.heel, design.linkage.shield)]
    top = [(design.tail + 0.35, 0, design.thickness), (design.tip, 0, design.thickness + 0.05)]
    heel, hinge = transform_points(back, support.seam_from_base @ support.joints.shield)
    tail, tip = transform_points(top, support.seam_from_canopy)
    tail[2] += support.drop  # The roof stays up when a canopy is lowered.
    tip[2] += support.drop
    tail[0] = max(tail[0], hinge[0] + 0.01)
    return np.array([(heel[0] - 0.7, 0, 0), heel, hinge, tail, tip])[:, ::2]


def _draw_relief(
    grid: np.ndarray, metres: float, rng: np.random.Generator, fine: float | None = None
) -> np.ndarray:
    """Return (M, K) random heights for an (M, K, 3) grid, of about `metres` in size.

    They are smooth noise plus white noise, whose strength relative to the smooth noise is `fine`.
    """
    rows, columns = grid.shape[:2]
    cells = int(rng.integers(3, 9))
    smooth = zoom(rng.normal(size=(rows // cells + 2, columns // cells + 2)), cells, order=1)
    white = rng.normal(0, rng.uniform(0.1, 0.7) if fine is None else fine, (rows, columns))
    return metres * (smooth[:rows, :columns] + white)


def _build_lumps(road: Roadway, rear: float, rng: np.random.Generator) -> Iterator[Mesh]:
    """Yield loose lumps of coal on the floor."""
    uniform = rng.uniform
    largest = rng.uniform(0.1, 0.35)
    for _ in range(int(max(uniform(-1, 3), 0) * (road.ends[1] - road.ends[0]))):
        radii = uniform(0.3, 1) * largest * uniform(0.6, 1.3, 3)
        centre = road.to_seam(uniform(rear, road.coal), uniform(*road.ends), uniform(0, 0.3))
        lump = ellipsoid(centre, radii, sides=6)
        jitter = rng.normal(0, 0.15, lump.vertices.shape) * radii
        yield lump._replace(vertices=lump.vertices + jitter)


def build_machines(design: SupportDesign, road: Roadway, rng: np.random.Generator) -> Mesh:
    """Return the conveyor with its drives, the shearer, pipes and people. Any may be absent."""
    uniform = rng.uniform
    parts = list(_build_pipes(design, road, rng))
    if rng.random() < 0.96:
        parts += _build_conveyor(design, road, rng)
    if rng.random() < 0.45 and road.sensor[0] < road.spill_plate + 0.1:
        parts.append(
            _build_shearer(road, rng).transform(
                transform_from_euler(road.to_seam(0, uniform(*road.ends)))
            )
        )
    for _ in range(min(rng.poisson(uniform(0, 0.2) * len(road.positions)), 12)):
        x = road.walkway + 0.2 + uniform(0, 1) * max(road.spill_plate - road.walkway - 0.4, 0)
        pose = transform_from_euler(
            road.to_seam(x, uniform(*road.ends), uniform(0, 0.25)), yaw=uniform(0, 360)
        )
        parts.append(build_person(min(uniform(1.6, 1.9), road.headroom - 0.3), rng).transform(pose))
    for y in road.ends if rng.random() < 0.3 else ():  # The conveyor's drives.
        size = uniform([1.2, 1, 0.4 * road.headroom], [2.2, 2.5, 0.6 * road.headroom])
        parts.append(
            centred_box(road.to_seam(road.spill_plate + 0.2 + size[0] / 2, y, size[2] / 2), size)
        )
    return join_meshes(parts, STEEL)


def _build_conveyor(
    design: SupportDesign, road: Roadway, rng: np.random.Generator
) -> Iterator[Mesh]:
    """Yield the conveyor's pans along the face, and the coal on them."""
    uniform = rng.uniform
    length = design.centre_distance
    detail = design.detail
    back = road.spill_plate
    front = road.pan_edge
    top = road.spill_height
    half = length / 2 - uniform(0, 0.03)
    deck = uniform(0.12, 0.3)
    trough = uniform(0.2, 0.45)
    y = (-half, half)
    rim = deck + uniform(0.05, 0.18)
    pan = [
        box((back, front), y, (0, deck)),
        box((back, back + uniform(0.03, 0.15)), y, (0, top)),
        extrude_profile([front - 0.1, front, front + uniform(0.02, 0.3)], 0, [rim, rim, 0.02], y),
    ]
    if rng.random() < 0.2 + detail:  # The trough in which the shearer's cable runs.
        side = back + trough * rng.choice([-1, 1])
        floor = top * uniform(0.35, 0.7)
        lip = top * uniform(0.75, 1.1)
        pan += [
            box((side, back), y, (floor - 0.03, floor)),
            box((side, side + 0.03), y, (floor, lip)),
        ]
        cable = [((side + back) / 2, end, floor + 0.06) for end in y]
        pan.append(join_meshes([tube(cable, uniform(0.03, 0.07))], RUBBER))
    if rng.random() < 0.6 * detail:  # A handrail.
        rail = top + uniform(0.1, 0.35)
        rail = rail if road.clears_sensor(back, rail) else top
        pan += [
            tube([(back, end, rail) for end in y], 0.025),
            tube([(back, 0, top - 0.1), (back, 0, rail)], 0.02),
        ]
    if rng.random() < detail:  # The rack that the shearer climbs along.
        pan.append(
            box((back + 0.25, back + uniform(0.33, 0.45)), y, (0, rim + uniform(0.05, 0.25)))
        )
    if rng.random() < detail:  # Flights and their chain.
        pan += [
            box((back, front), (at, at + 0.1), (deck, deck + 0.08)) for at in (-half / 2, half / 2)
        ]
        pan.append(tube([((back + front) / 2, end, deck + 0.03) for end in y], 0.04, 4))
    if rng.random() < 0.5 * detail:  # Brackets on the side of the walkway.
        pan += [
            extrude_profile([back - uniform(0.1, 0.3), back], 0, [0.1, top], (at, at + 0.04))
            for at in y
        ]
    mesh = join_meshes(pan)
    load = max(uniform(-0.5, 0.8), 0)
    joints = np.arange(road.ends[0], road.ends[1] + length / 2, length)
    for start, end in pairwise(road.to_seam(0, joints)):
        yaw = np.degrees(np.arctan2(start[0] - end[0], length))
        yield mesh.transform(transform_from_euler((start + end) / 2, yaw=yaw))
        if rng.random() < load:
            radii = uniform([0.2, 0.3, 0.1], [0.5, 1.2, 0.35])
            yield join_meshes(
                [ellipsoid(start + np.array([(back + front) / 2, 0, deck]), radii)], COAL
            )


def _build_shearer(road: Roadway, rng: np.random.Generator) -> Mesh:
    """Return a shearer centred on y = 0: a body, and two arms with cutting drums."""
    uniform = rng.uniform
    half = uniform(2, 4.5)
    back = road.spill_plate + uniform(0.3, 0.45)
    top = road.headroom * uniform(0.35, 0.6)
    front = max(road.pan_edge, back + 0.5)
    parts = [box((back, front), (-half, half), (top * uniform(0.2, 0.5), top))]
    for _ in range(rng.integers(5)):
        centre = (back + front) / 2, uniform(-half, half), top
        parts.append(centred_box(centre, uniform([0.3, 0.4, 0.1], [front - back, 2, 0.5])))
    if rng.random() < 0.3:  # A shield against falling coal.
        parts.append(
            extrude_profile(
                [back, front], [top + 0.2, top + 0.45], [top + 0.25, top + 0.5], (-half, half)
            )
        )
    radius = min(road.headroom * uniform(0.25, 0.35), 1.5)
    arm = uniform(0.18, 0.35)
    heights = rng.permutation([radius, road.headroom + 0.1 - radius])
    for side, z in zip((-1, 1), heights, strict=True):
        y = side * (half + uniform(1.2, 2.4))
        face = road.coal - uniform(0.3, 0.8)
        elbow = face - arm, side * half, 0.75 * top
        parts.append(tube([elbow, (face - arm, y, z)], arm, rng.choice([4, 10])))
        parts.append(tube([(face, y, z), (face + 0.9, y, z)], radius * uniform(0.7, 1), 16))
        for angle in np.linspace(0, 4 * np.pi, rng.choice([0, 24])):
            pick = face + angle / 15, y + radius * np.cos(angle), z + radius * np.sin(angle)
            parts.append(centred_box(pick, (0.1, 0.16, 0.16)))
    return join_meshes(parts)


def _build_pipes(design: SupportDesign, road: Roadway, rng: np.random.Generator) -> Iterator[Mesh]:
    """Yield the mains and cables that run the length of the face, and the sensor's own rail."""
    uniform = rng.uniform
    y = np.arange(road.positions[0] - 0.7, road.positions[-1] + 1, design.centre_distance / 4)
    for _ in range(rng.poisson(1.2 * design.detail)):
        high = rng.random() < 0.5
        x = (
            uniform(road.walkway, road.spill_plate + 0.4)
            if high
            else road.spill_plate - uniform(0.05, 0.3)
        )
        z = road.headroom - uniform(0.1, 0.5) if high else road.spill_height * uniform(0.3, 1)
        sag = max(uniform(-0.15, 0.25), 0) * np.abs(np.sin(np.pi * y / design.centre_distance))
        pipe = tube(road.to_seam(x, y, z - sag), uniform(0.015, 0.06), 6)
        if road.clears_sensor(x, z):
            yield join_meshes([pipe], RUBBER)
    if rng.random() < 0.2:
        x, z = road.sensor
        yield tube(
            road.to_seam(x, y, z + rng.choice([-1, 1]) * uniform(0.2, 0.3)),
            uniform(0.015, 0.035),
            4,
        )


def build_person(height: float, rng: np.random.Generator) -> Mesh:
    """Return an upright person with a reflective band, facing +x."""
    uniform = rng.uniform
    girth = rng.uniform(0.9, 1.25)
    hip = np.array([0, 0, 0.5 * height])
    neck = np.add(hip, (max(uniform(-0.2, 0.3), 0), 0, 0.34 * height))
    parts = [ellipsoid(np.add(neck, (0, 0, 0.09 * height)), (0.13, 0.12, 0.14))]
    if rng.random() < 0.5:
        parts.append(ellipsoid((hip + neck) / 2, (0.15 * girth, 0.22 * girth, 0.22 * height)))
    else:
        parts.append(tube([hip, neck], 0.18 * girth, rng.choice([4, 12])))
    for side in (-1, 1):
        foot = uniform(-0.25, 0.25), side * uniform(0.08, 0.2), 0
        parts.append(
            tube([foot, np.add(hip, (0, side * 0.09, 0.05))], np.array([0.06, 0.09]) * girth)
        )
        shoulder = np.add(neck, (0, side * 0.23 * girth, -0.05))
        hand = np.add(
            shoulder, (uniform(-0.1, 0.45), side * uniform(0, 0.15), -uniform(0.15, 0.35) * height)
        )
        parts.append(tube([shoulder, hand], 0.05 * girth, 6))
    band = join_meshes(
        [ellipsoid(0.6 * hip + 0.4 * neck, (0.17 * girth, 0.23 * girth, 0.04))], REFLECTOR
    )
    return join_meshes([*parts, band], CLOTH)
