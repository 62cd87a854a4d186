"""A random street: its roads and junctions, the shape of its ground, and its traffic."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from shipped.aerial.grid import draw_option
from shipped.street.ground import (
    CELL_M,
    HALF_LENGTH_M,
    HALF_WIDTH_M,
    OutdoorScene,
    X,
    Y,
    draw_noise,
)
from shipped.street.roadside import Roadside, Section, draw_grass, draw_paving
from shipped.street.scene import Label, Surface
from shipped.street.structures import make_guard_rail, make_pole
from shipped.street.traffic import make_cyclist, make_person

_DISTRICTS = {"suburb": 5, "town": 2.2, "estate": 1.2, "country": 1.2, "highway": 0.5}
# The lowest and highest half width of the carriageway, in metres.
_HALF_WIDTHS = {
    "suburb": (2.3, 4.6),
    "town": (2.8, 8.5),
    "estate": (3, 8),
    "country": (2.2, 4.2),
    "highway": (5, 12),
}
_KERB_WIDTH_M = 0.2
_LANE_M = 3.3


class Street(NamedTuple):
    """A scene, and the places in its layout from which it can be scanned."""

    scene: OutdoorScene
    viewpoints: np.ndarray
    """(K, 2) free places on the main road."""


class _Junction(NamedTuple):
    x: float
    half_width: float
    corner_radius: float


def draw_street(viewpoints: int, rng: Generator) -> Street:
    """Return a street of 128 m in a random kind of district, with this many free places."""
    scene, district = OutdoorScene(rng), draw_option(rng, _DISTRICTS)
    half = rng.uniform(*_HALF_WIDTHS[district])
    lanes = rng.uniform(-1, 1, viewpoints) * max(half - 3.2, 0.5)
    places = np.column_stack([rng.uniform(-25, 25, viewpoints), lanes])
    asphalt = Surface(Label.ROAD, rng.uniform(0.07, 0.26), loss=rng.uniform(0, 0.25) ** 2)
    scene.cover[:] = scene.register(asphalt)
    _shape_road(scene, half, rng)
    crossing = rng.uniform(-35, 35)
    sides = []
    for sign in (-1, 1):
        own = (
            district
            if rng.random() < 0.75 or district == "highway"
            else draw_option(rng, _DISTRICTS)
        )
        section, junction = _draw_section(own, rng), None
        if district != "highway" and rng.random() < 0.5:
            x = crossing if rng.random() < 0.6 else rng.uniform(-35, 35)
            junction = _Junction(x, rng.uniform(2.4, 5), rng.uniform(2, 9))
        _shape_side(scene, sign, half, section, junction, rng)
        axes = np.array([(1, 0), (0, sign)])
        sides.append(
            (Roadside(scene, np.array([0, sign * half]), axes, section, places, rng), junction)
        )
    _paint_road(sides[1][0], half, asphalt)
    for side, junction in sides:
        _build_side(side, junction, half)
        _add_traffic(side, half)
    if half > 6 and rng.random() < 0.5:
        _build_median(sides[1][0], half)
    return Street(scene, places)


def _draw_section(district: str, rng: Generator) -> Section:
    if district == "highway" or (district == "country" and rng.random() < 0.7):
        return Section(district, 0, rng.uniform(1, 3), 0, rng.uniform(-0.05, 0.03))
    is_town = district == "town"
    bay = draw_option(rng, {0.0: 7, rng.uniform(1.9, 2.4): 2.5, 5.0: 0.6})
    verge = rng.uniform(0.8, 4) if rng.random() < (0.12 if is_town else 0.33) else 0
    sidewalk = rng.triangular(1, 2.5, 6) if is_town else rng.triangular(0.8, 1.7, 4.2)
    if not is_town and rng.random() < 0.15:
        verge, sidewalk = max(verge, 0.8), 0
    return Section(district, bay, verge, sidewalk, rng.triangular(0.01, 0.1, 0.18))


def _shape_road(scene: OutdoorScene, half: float, rng: Generator) -> None:
    """Give the whole ground the road's gradient, crossfall and camber."""
    wave = rng.uniform(0, 0.7) * rng.random() * np.sin(X / rng.uniform(14, 40) + rng.uniform(0, 6))
    camber = rng.uniform(0.003, 0.03) * np.hypot(np.minimum(np.abs(Y), half), 0.7)
    scene.relief += rng.laplace(0, 0.015) * X + wave
    scene.relief += rng.laplace(0, 0.008) * Y - camber


def _shape_side(
    scene: OutdoorScene,
    sign: int,
    half: float,
    section: Section,
    junction: _Junction | None,
    rng: Generator,
) -> None:
    """Lay out the strips beside the roads on one side, and the slope of the land behind them."""
    columns = slice(Y.size // 2, None) if sign > 0 else slice(Y.size // 2)
    cover, steps, relief = (grid[:, columns] for grid in (scene.cover, scene.steps, scene.relief))
    # The distance from the nearest carriageway, whose corners are rounded.
    distance = np.abs(Y[:, columns]) - half + np.zeros_like(X)
    if junction:
        beside, radius = np.abs(X - junction.x) - junction.half_width, junction.corner_radius
        rounded = radius - np.hypot((radius - distance).clip(0), (radius - beside).clip(0))
        distance = np.where(rounded < radius, rounded, np.minimum(distance, beside))
    has_kerb = section.kerb_height > 0.03 or section.sidewalk
    grass, paving = draw_grass(rng, tallest=0.1), draw_paving(Label.SIDEWALK, rng)
    kerb = Surface(Label.KERB, rng.uniform(0.18, 0.4)) if has_kerb else grass
    ragged = 0.05 * draw_noise(0.8, rng)[:, columns]
    beyond = distance - section.bay
    if section.bay:
        cover[distance > 0] = scene.register(draw_paving(Label.ROAD, rng))
        steps[distance > 0] = rng.choice([0, 0.02])
    cover[beyond > (0 if has_kerb else 2 * ragged)] = scene.register(kerb)
    cover[beyond > _KERB_WIDTH_M] = scene.register(grass)
    is_paved = beyond > (section.verge + ragged if section.verge else _KERB_WIDTH_M)
    if section.sidewalk:
        cover[is_paved & (distance < section.width)] = scene.register(paving)
    steps += section.kerb_height * (beyond / CELL_M + 0.5).clip(0, 1)
    if section.verge:
        mound = np.sin(np.pi * (beyond / section.verge).clip(0, 1))
        steps += rng.uniform(-0.03, 0.1) * mound
    relief += rng.uniform(0, 0.03) * beyond.clip(0, section.verge + section.sidewalk)
    behind = (distance - section.width).clip(0)
    is_rural = section.district in ("country", "highway")
    bank = np.clip(rng.laplace(0.1, 1.2 if is_rural else 0.35), -3, 4)
    relief += bank * np.tanh(behind / max(rng.uniform(2, 10), 2 * abs(bank)))
    relief += rng.uniform(0, 0.12) * np.tanh(behind / 3) * draw_noise(2.5, rng)[:, columns]
    if is_rural and rng.random() < 0.5:  # A ditch.
        relief -= (
            rng.uniform(0.2, 0.7) * np.sin(np.pi * (behind / rng.uniform(2, 4)).clip(0, 1)) ** 2
        )


def _paint_road(side: Roadside, half: float, asphalt: Surface) -> None:
    """Add repairs and markings to the main road."""
    rng = side.rng
    for _ in range(rng.poisson(6)):
        x, y = rng.uniform(-50, 50), rng.uniform(-2 * half, -1)
        patch = asphalt._replace(reflectivity=asphalt.reflectivity * rng.uniform(0.6, 1.4))
        extent = (x, x + rng.uniform(1, 25)), (y, min(y + rng.uniform(0.5, 3), -0.1))
        side.paint(*extent, patch, rng.normal(0, 0.004))
    if half < 3.5 and rng.random() < 0.7:
        return
    white = Surface(Label.MARKING, rng.uniform(0.35, 1.1))
    lines = np.linspace(0.3 - 2 * half, -0.45, max(round(2 * half / _LANE_M), 2) + 1)
    for y in lines[1:-1]:
        period = rng.uniform(5, 12)
        for x in np.arange(-HALF_LENGTH_M, HALF_LENGTH_M, period):
            side.paint((x, x + 0.4 * period), (y, y + CELL_M), white, 0)
    if rng.random() < 0.5:
        for y in lines[[0, -1]]:
            side.paint((-HALF_LENGTH_M, HALF_LENGTH_M), (y, y + CELL_M), white, 0)
    if rng.random() < 0.2:  # A zebra crossing.
        x = rng.uniform(-30, 30)
        for y in np.arange(0.5 - 2 * half, -0.7):
            side.paint((x, x + 3.5), (y, y + 0.5), white, 0)


def _build_side(side: Roadside, junction: _Junction | None, half: float) -> None:
    """Build along one side of the main road, and along both sides of its side road."""
    if junction is None:
        side.build(-HALF_LENGTH_M, HALF_LENGTH_M)
        return
    width = side.section.width
    margin = max(width, 0.3 * junction.corner_radius + 0.7 * width)
    side.build(-HALF_LENGTH_M, junction.x - junction.half_width - margin)
    side.build(junction.x + junction.half_width + margin, HALF_LENGTH_M)
    for sign in (-1, 1):
        origin = np.add(side.origin, (junction.x + sign * junction.half_width, 0))
        axes = np.array([side.axes[1], (sign, 0)])
        branch = Roadside(side.scene, origin, axes, side.section, side.viewpoints, side.rng)
        branch.build(margin + 1, HALF_WIDTH_M - half, houses_from=width + 14)
        if side.rng.random() < 0.7:
            branch.place(make_pole(side.rng), junction.corner_radius, side.section.bay + 0.6)


def _add_traffic(side: Roadside, half: float) -> None:
    """Add vehicles in the lanes of one half of the main road, and some people."""
    rng = side.rng
    busy = rng.uniform(0, 0.6) ** 2
    for y in np.arange(1.6 - half, -2.7 if half > 4.3 else -0.8, _LANE_M):
        for x in np.arange(-60, 60, 9):
            if rng.random() < busy and half > 3:
                side.place_vehicle(x + rng.uniform(-1, 1), y, 0, trucks=0.12)
    if side.section.district != "highway":
        for make in (make_cyclist, make_person):
            for x in rng.uniform(-45, 45, rng.poisson(0.5)):
                side.place(make(rng), x, -rng.uniform(0.5, 2), rng.normal(0, 0.3))


def _build_median(side: Roadside, half: float) -> None:
    """Add a raised island along the middle of a wide road."""
    rng = side.rng
    start, length, reach = rng.uniform(-60, 0), rng.uniform(20, 60), rng.uniform(0.5, 1.3)
    x, height = (start, start + length), rng.uniform(0.06, 0.15)
    side.paint(x, (-half - reach, reach - half), Surface(Label.KERB, 0.3), height)
    top = draw_grass(rng) if rng.random() < 0.7 else draw_paving(Label.SIDEWALK, rng)
    inner = reach - _KERB_WIDTH_M
    side.paint(x, (-half - inner, inner - half), top, height)
    if side.section.district == "highway":
        side.place(make_guard_rail(length, rng), start, -half, drape=True)
    for along in rng.uniform(*x, 3):
        side.place(make_pole(rng), along, -half)
