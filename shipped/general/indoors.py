"""Simulated rooms and table tops, with labels and colours."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from pointwright.cloud import PointCloud
from pointwright.complete.training import generated
from pointwright.complete.training.generated import draw_log_uniform
from pointwright.geometry.mesh import Mesh, box, join_meshes, tube
from pointwright.geometry.transforms import normalise, transform_from_euler
from shipped.aerial.grid import draw_option
from shipped.street.plants import make_bush
from shipped.street.scene import Label, Parts, Scene, Surface, make_boxes, move_parts
from shipped.street.sensors import SPINNING, Sweep, draw_pose, draw_sensor, join_sweeps
from shipped.street.traffic import make_person

_LABEL_OF_SHAPE = {
    generated.make_carton: Label.CARTON,
    generated.make_drum: Label.VESSEL,
    generated.make_bottle: Label.VESSEL,
    generated.make_vessel: Label.VESSEL,
}
_ROOM_RAYS = 130_000
_WALL_M = 0.2
_CAMERA_COLUMNS, _CAMERA_ROWS = 280, 210
_REAL_OBJECT_SHARE = 0.5


def _paint(mesh: Mesh, label: Label, rng: Generator) -> tuple[Mesh, Surface]:
    return mesh, Surface(label, rng.uniform(0.08, 0.8))


def _stand_up(mesh: Mesh, size: float) -> Mesh:
    """Return the mesh centred on z = 0 from above, with `size` as its longest side."""
    low, high = mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)
    foot = np.append((low + high)[:2] / 2, low[2])
    return mesh._replace(vertices=(mesh.vertices - foot) * size / (high - low).max())


def _make_object(size: float, scanned: Sequence[Mesh], rng: Generator) -> Parts:
    """Return one of the scanned meshes, or a generated shape."""
    if scanned and rng.random() < _REAL_OBJECT_SHARE:
        mesh, label = scanned[rng.integers(len(scanned))], Label.SCANNED_OBJECT
    else:
        make = draw_option(rng, generated.SHAPE_PERCENTAGES)
        mesh, label = make(rng), _LABEL_OF_SHAPE.get(make, Label.OBJECT)
    return [_paint(_stand_up(mesh, size), label, rng)]


def _make_legs(length: float, width: float, height: float, thickness: float) -> Mesh:
    x, y = ([-side / 2, side / 2 - thickness] for side in (length, width))
    return make_boxes(x, y, 0, (thickness, thickness, height))


def _make_table(length: float, width: float, height: float, rng: Generator) -> Parts:
    top = box((-length / 2, length / 2), (-width / 2, width / 2), (height - 0.04, height))
    legs = _make_legs(length - 0.1, width - 0.1, height - 0.04, rng.uniform(0.03, 0.08))
    return [_paint(top, Label.TABLE, rng), _paint(legs, Label.TABLE, rng)]


def _make_seat(rng: Generator) -> Parts:
    """Return a chair or a sofa, which faces along y."""
    is_sofa = rng.random() < 0.2
    half, depth = (rng.uniform(0.45, 1.1), 0.42) if is_sofa else rng.uniform(0.2, 0.27, 2)
    padding, top = 0.25 if is_sofa else rng.uniform(0.03, 0.08), rng.uniform(0.75, 1.1)
    meshes = [
        box((-half, half), (-depth, depth), (0.46 - padding, 0.46)),
        box((-half, half), (-depth, padding - depth), (rng.uniform(0.4, 0.6), top)),
        _make_legs(2 * half, 2 * depth, 0.44, 0.035),
    ]
    if is_sofa or rng.random() < 0.4:
        arm = padding, 2 * depth, padding
        meshes.append(make_boxes([-half - padding, half], -depth, 0.66 - padding, arm))
    return [_paint(join_meshes(meshes), Label.SEAT, rng)]


def _make_desk(rng: Generator) -> Parts:
    """Return a table with seats around it and things on it."""
    length, width, height = rng.uniform((0.8, 0.6, 0.68), (2.6, 1.2, 0.9))
    parts = _make_table(length, width, height, rng)
    for side in (-1, 1):
        for x in np.arange(0.4 - length / 2, length / 2, 0.9)[: rng.integers(3)]:
            place = x, side * (width / 2 + rng.uniform(0, 0.5)), 0
            parts += move_parts(_make_seat(rng), place, (side + 1) * np.pi / 2 + rng.normal(0, 0.3))
    for _ in range(rng.integers(5)):
        place = *(rng.uniform(-0.4, 0.4, 2) * (length, width)), height
        parts += move_parts(_make_object(rng.uniform(0.15, 0.5), (), rng), place, rng.uniform(0, 6))
    return parts


def _make_cabinet(tallest: float, rng: Generator) -> Parts:
    """Return a cupboard, or shelves with cartons. Its back is at y = 0."""
    length, depth, height = rng.uniform((0.6, 0.3, 0.7), (2.6, 0.8, tallest))
    if rng.random() < 0.45:
        return [_paint(box((0, length), (0, depth), (0, height)), Label.CABINET, rng)]
    pitch = rng.uniform(0.35, 0.9)
    levels = np.arange(0.08, height, pitch)
    boards = make_boxes(0, 0, levels, (length, depth, 0.03))
    sides = make_boxes([0, length], 0, 0, (0.03, depth, height))
    parts = [_paint(join_meshes([boards, sides]), Label.CABINET, rng)]
    for level in levels:
        for x in rng.uniform(0, length - 0.4, rng.poisson(1.5 * length)):
            size = rng.uniform(0.3, 0.9, 3) * (0.5, depth, pitch)
            parts.append(_paint(make_boxes(x, 0.05, level + 0.03, size), Label.CARTON, rng))
    return parts


def _make_wall(length: float, height: float, rng: Generator) -> Parts:
    """Return a wall along x with a door, a window, and things before it at positive y."""
    x, is_door = rng.uniform(0.2, length - 1.4), rng.random() < 0.5
    end, sill = (x + 0.95, 0.0) if is_door else (rng.uniform(x + 0.8, length - 0.2), 0.9)
    spans = [((0, x), (0, height)), ((end, length), (0, height)), ((x, end), (2.1, height))]
    pieces = [box(along, (-_WALL_M, 0), up) for along, up in [*spans, ((x, end), (-0.1, sill))]]
    parts = [_paint(join_meshes(pieces), Label.WALL, rng)]
    if is_door:
        leaf = [_paint(box((0, 0.95), (-0.1, -0.06), (0, 2.1)), Label.DOOR, rng)]
        parts += move_parts(leaf, (x, 0, 0), max(rng.uniform(-2, 1.6), 0))
    for along in rng.uniform(0, length - 1, rng.poisson(length / 4)):
        parts += move_parts(_make_cabinet(height - 0.3, rng), (along, 0.02, 0))
    for along in rng.uniform(0, length, rng.poisson(0.5)):
        radius, level = rng.uniform(0.03, 0.15), rng.uniform(0.3, height - 0.2)
        corners = [(along, 0), (along, level - 0.2), (along + 0.2, level), (length, level)]
        parts.append(_paint(tube(np.insert(corners, 1, 0.2, axis=1), radius), Label.PIPE, rng))
    return parts


def _draw_room(size: np.ndarray, rng: Generator) -> Scene:
    """Return a furnished room or hall of this length, width and height."""
    scene, (length, width, height) = Scene(), size
    for level, label in ((-0.1, Label.FLOOR), (height, Label.CEILING)):
        scene.add([_paint(make_boxes(-1, -1, level, (length + 2, width + 2, 0.1)), label, rng)])
    for turn, corner in enumerate([(0, 0, 0), (length, 0, 0), (length, width, 0), (0, width, 0)]):
        scene.add(move_parts(_make_wall(size[turn % 2], height, rng), corner, turn * np.pi / 2))
    bays, thickness = (
        np.arange(rng.uniform(1, 3), length, rng.uniform(2.5, 6)),
        rng.uniform(0.2, 0.5),
    )
    if rng.random() < 0.4:
        beams = make_boxes(bays, 0, height - thickness, (thickness, width, thickness))
        scene.add([_paint(beams, Label.BEAM, rng)])
    if rng.random() < 0.5:
        y, sides = rng.choice([0, width / 2]), rng.choice([4, 12])
        columns = [tube([(x, y, 0), (x, y, height)], 0.6 * thickness, sides) for x in bays]
        scene.add([_paint(join_meshes(columns), Label.COLUMN, rng)])
    for y in rng.uniform(0, width, rng.poisson(0.8)):
        z = height - rng.uniform(0.2, 0.7)
        duct = tube([(0, y, z), (length, y, z)], draw_log_uniform(0.03, 0.3, rng))
        scene.add([_paint(duct, Label.PIPE, rng)])
    furniture: dict[Callable[[Generator], Parts], float] = {
        _make_desk: 3,
        _make_seat: 1,
        make_person: 1,
        lambda rng: _make_cabinet(height - 0.3, rng): 1,
        lambda rng: _make_object(rng.uniform(0.3, 1.3), (), rng): 3,
        lambda rng: make_bush(rng, 0.4): 0.4,
    }
    for _ in range(2 + rng.poisson(min(length * width * rng.uniform(0.08, 0.25), 25))):
        place = *rng.uniform(0.7, size[:2] - 0.7), 0
        yaw = rng.integers(4) * np.pi / 2 + rng.laplace(0, 0.15)
        scene.add(move_parts(draw_option(rng, furniture)(rng), place, yaw))
    return scene


def _colour_cloud(scene: Scene, sweep: Sweep, rng: Generator) -> PointCloud:
    """Return the labelled points, with a random colour for each surface, and with shadows."""
    count = len(scene.surfaces)
    palette = rng.uniform(0.1, 0.9, (count, 1)) + rng.laplace(0, 0.1, (count, 3))
    waves = rng.normal(0, 12 / np.ptp(sweep.xyz, axis=0).max(), (3, 3))
    light = 1 + 0.3 * np.sin(sweep.xyz @ waves).prod(axis=1, keepdims=True)
    colours = palette[sweep.surfaces] * light + rng.normal(0, 0.03, sweep.xyz.shape)
    channels = (255 * colours.clip(0, 1)).astype(np.uint8).T
    fields = dict(zip(("red", "green", "blue"), channels, strict=True))
    fields["label"] = scene.properties["label"][sweep.surfaces].astype(np.uint8)
    if sweep.intensity.any():
        fields["intensity"] = sweep.intensity.astype(np.uint8)
    return PointCloud(sweep.xyz.astype(np.float32), fields)


def _measure_points(
    scene: Scene, origin: np.ndarray, directions: np.ndarray, noise: float, rng: Generator
) -> Sweep:
    """Return what a precise scanner or a depth camera sees. It measures no intensity."""
    ranges, surfaces, cosines = scene.trace(origin, directions, rng)
    kept = np.flatnonzero(np.isfinite(ranges) & (cosines > rng.uniform(0, 0.2)))
    xyz = origin + directions[kept] * rng.normal(ranges[kept], noise)[:, None]
    return Sweep(xyz, np.zeros(len(kept)), surfaces[kept])


def simulate_room(rng: Generator) -> PointCloud:
    """Return a room, scanned from a few tripods or by a LiDAR that is carried through it."""
    is_hall = rng.random() < 0.25
    size = (
        rng.uniform((10, 6, 3), (25, 15, 7))
        if is_hall
        else rng.uniform((4, 2.5, 2.4), (11, 8, 3.5))
    )
    scene, sweeps, stops = _draw_room(size, rng), [], rng.integers(1, 7)
    sensor = draw_sensor(draw_option(rng, SPINNING), rng) if rng.random() < 0.4 else None
    for _ in range(stops):
        origin = np.append(size[:2] * rng.uniform(0.2, 0.8, 2), rng.uniform(1, 1.9))
        if sensor:
            share = _ROOM_RAYS / stops / len(sensor.directions)
            sweeps.append(sensor.scan(scene, draw_pose(origin, 12, rng), share, rng))
        else:
            directions = normalise(rng.normal(size=(_ROOM_RAYS // stops, 3)))
            sweeps.append(_measure_points(scene, origin, directions, rng.uniform(0, 0.008), rng))
    return _colour_cloud(scene, join_sweeps(sweeps), rng)


def simulate_table_top(scanned: Sequence[Mesh], rng: Generator) -> PointCloud:
    """Return a depth camera's view of things on a table. Half of the views are not levelled."""
    scene, (length, width, height) = Scene(), rng.uniform((0.7, 0.6, 0.5), (1.6, 1.1, 0.9))
    scene.add(_make_table(length, width, height, rng))
    scene.add([_paint(box((-1.2, 1.2), (-1.2, 1.2), (-0.1, 0)), Label.FLOOR, rng)])
    spots = np.stack(np.meshgrid(*[np.linspace(-0.24, 0.24, 4)] * 2), axis=-1).reshape(-1, 2)
    for spot in rng.permutation(spots)[: rng.integers(3, 13)]:
        thing = _make_object(rng.uniform(0.08, 0.28), scanned, rng)
        scene.add(move_parts(thing, (*rng.normal(spot, 0.02), height), rng.uniform(0, 2 * np.pi)))
    down, distance = rng.uniform(20, 70), rng.uniform(0.6, 1.1)
    pose = transform_from_euler(yaw=rng.uniform(0, 360), pitch=-down)[:3, :3]
    origin = np.array([0, 0, height]) - distance * pose[:, 0]
    y, z = np.meshgrid(
        np.linspace(-0.54, 0.54, _CAMERA_COLUMNS), np.linspace(-0.4, 0.4, _CAMERA_ROWS)
    )
    directions = normalise(np.column_stack([np.ones(y.size), y.ravel(), z.ravel()])) @ pose.T
    sweep = _measure_points(scene, origin, directions, rng.uniform(0.0003, 0.002), rng)
    xyz = (sweep.xyz - origin) @ pose
    # A camera's depth comes in steps, which grow with its square.
    step = rng.uniform(0.0005, 0.003)
    xyz *= 1 / (xyz[:, :1] * step * np.round(1 / (xyz[:, :1] * step)))
    return _colour_cloud(
        scene, sweep._replace(xyz=xyz if rng.random() < 0.5 else xyz @ pose.T), rng
    )
