"""One side of a road, and what stands along it: parked cars, poles, gardens, houses and woods."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from pointwright.complete.training.generated import draw_log_uniform
from shipped.aerial.grid import draw_option
from shipped.street.ground import OutdoorScene, locate_cells
from shipped.street.plants import make_bush, make_ground_cover, make_hedge, make_tree
from shipped.street.scene import Label, Parts, Surface, move_parts
from shipped.street.structures import (
    make_building,
    make_clutter,
    make_fence,
    make_guard_rail,
    make_pole,
    make_power_line,
)
from shipped.street.traffic import make_bicycle, make_car, make_person, make_truck

# For each kind of district, the chances of each kind of plot.
PLOTS = {
    "suburb": {"garden": 8, "terrace": 1, "car park": 0.4, "green": 1.2, "wood": 0.5},
    "town": {"terrace": 8, "garden": 1.5, "car park": 0.7, "green": 0.5},
    "estate": {"car park": 4, "green": 3, "garden": 2, "wood": 1},
    "country": {"green": 4, "wood": 4, "garden": 0.7},
    "highway": {"green": 3, "wood": 5},
}
# A vehicle's middle keeps this far from a sensor, or less far if it is in the next lane.
_CLEARANCE_M, _SIDE_CLEARANCE_M = 3.6, 1.9
_QUARTER_TURN = np.pi / 2


def draw_grass(rng: Generator, tallest: float = 0.07) -> Surface:
    """Return bare soil, a lawn or a meadow, with a mean height up to `tallest` metres."""
    return Surface(
        Label.TERRAIN, rng.uniform(0.25, 0.55), depth=draw_log_uniform(0.012, tallest, rng)
    )


def draw_paving(label: Label, rng: Generator) -> Surface:
    """Return asphalt or paving stones."""
    return Surface(label, rng.uniform(0.12, 0.36), depth=rng.uniform(0, 0.004))


@dataclass(frozen=True)
class Section:
    """The cross-section beside a carriageway, in metres. The strips are in order from the road."""

    district: str
    bay: float
    """The width of a paved strip for parking."""
    verge: float
    sidewalk: float
    kerb_height: float

    @property
    def width(self) -> float:
        """The distance from the carriageway to the plots."""
        return self.bay + self.verge + self.sidewalk


@dataclass(frozen=True)
class Roadside:
    """Builds along the edge of a carriageway. Its own x runs along the edge, and y away from it."""

    scene: OutdoorScene
    origin: np.ndarray
    """(2,) in the scene's layout."""
    axes: np.ndarray
    """(2, 2) the directions of its x and y in the layout, which are parallel to the raster."""
    section: Section
    viewpoints: np.ndarray
    """(K, 2) places in the layout that must stay free for sensors."""
    rng: Generator

    def place(self, parts: Parts, x: float, y: float, yaw: float = 0, drape: bool = False) -> None:
        """Stand an object on the ground. With `drape`, each vertex follows the relief."""
        scene, anchor = self.scene, locate_cells(self._to_layout(np.array([x, y])))
        placed = move_parts(parts, (x, y, scene.steps[anchor]), yaw)
        for mesh, _ in placed:
            xy = mesh.vertices[:, :2] = self._to_layout(mesh.vertices[:, :2])
            mesh.vertices[:, 2] += scene.relief[locate_cells(xy) if drape else anchor]
            scene.bend_points(mesh.vertices)
        scene.add(placed)

    def place_vehicle(self, x: float, y: float, yaw: float, trucks: float = 0.03) -> None:
        """Add a car, or with the chance `trucks` a truck, unless a sensor is in its place."""
        offsets = self.viewpoints - self._to_layout(np.array([x, y]))
        gap = np.linalg.norm(offsets, axis=1).min()
        is_truck = self.rng.random() < trucks and gap > 2 * _CLEARANCE_M
        is_alongside = yaw == 0 and np.abs(offsets @ self.axes[1]).min() > _SIDE_CLEARANCE_M
        if gap > _CLEARANCE_M or is_alongside:
            vehicle = (make_truck if is_truck else make_car)(self.rng)
            turn = self.rng.choice([0, np.pi]) + self.rng.normal(0, 0.03)
            self.place(vehicle, x, y, yaw + turn, drape=True)

    def paint(
        self, x: tuple[float, float], y: tuple[float, float], surface: Surface, step: float
    ) -> None:
        """Give a rectangle of the ground a surface, and a height above the relief."""
        rows, columns = locate_cells(self._to_layout(np.column_stack([x, y])))
        cells = slice(*sorted(rows)), slice(*sorted(columns))
        self.scene.cover[cells], self.scene.steps[cells] = self.scene.register(surface), step

    def build(self, start: float, end: float, houses_from: float = -np.inf) -> None:
        """Fill a stretch of the roadside. It has no buildings before x = `houses_from`."""
        rng, x = self.rng, start
        builders = {
            "garden": self._build_garden,
            "terrace": self._build_terrace,
            "car park": self._build_car_park,
            "green": self._build_green,
            "wood": self._build_wood,
        }
        while end - x > 4:
            length = min(rng.uniform(11, 28), end - x)
            if x < houses_from:
                self._build_boundary(x, x + length, self.section.width)
            else:
                builders[draw_option(rng, PLOTS[self.section.district])](x, x + length)
            x += length
        if end - start > 4:
            self._furnish(start, end)

    def _to_layout(self, xy: np.ndarray) -> np.ndarray:
        return self.origin + xy @ self.axes

    def _scatter(
        self,
        make: Callable[[Generator], Parts],
        mean: float,
        x: tuple[float, float],
        y: tuple[float, float],
    ) -> None:
        """Place a Poisson number of objects at random in a rectangle."""
        for _ in range(self.rng.poisson(mean)):
            along, away, turn = self.rng.random(3)
            spot = x[0] + along * (x[1] - x[0]), y[0] + away * (y[1] - y[0])
            self.place(make(self.rng), *spot, 2 * np.pi * turn)

    def _scatter_bushes(
        self, mean: float, largest: float, x: tuple[float, float], y: tuple[float, float]
    ) -> None:
        self._scatter(lambda rng: make_bush(rng, largest * rng.uniform(0.3, 1)), mean, x, y)

    def _scatter_beds(self, mean: float, x: tuple[float, float], y: tuple[float, float]) -> None:
        for along in self.rng.uniform(*x, self.rng.poisson(mean)):
            self.place(make_ground_cover(self.rng), along, self.rng.uniform(*y), drape=True)

    def _furnish(self, start: float, end: float) -> None:
        """Add what stands between the carriageway and the plots."""
        rng, section, length = self.rng, self.section, end - start
        kerb, is_built_up = section.bay, section.district not in ("country", "highway")
        if is_built_up and (section.bay or rng.random() < 0.6):
            is_square = section.bay > 4
            y = section.bay / 2 if section.bay else rng.choice([-1.0, -1.0, -0.3])
            taken = rng.uniform(0.15, 0.9)
            for x in np.arange(start + 3, end - 3, 2.7 if is_square else rng.uniform(5.6, 6.5)):
                if rng.random() < taken:
                    yaw, trucks = (_QUARTER_TURN, 0.0) if is_square else (0.0, 0.02)
                    self.place_vehicle(x + rng.normal(0, 0.2), y + rng.normal(0, 0.1), yaw, trucks)
        if rng.random() < (0.7 if section.verge > 1 and is_built_up else 0.15):
            y = kerb + (section.verge / 2 if section.verge > 1 else 0.7 if is_built_up else 2.5)
            for x in np.arange(start + rng.uniform(1, 8), end, rng.uniform(7, 16)):
                if not section.verge and is_built_up:
                    pit = draw_grass(rng)
                    self.paint((x - 1, x + 1), (y - 0.55, y + 0.7), pit, section.kerb_height)
                self.place(make_tree(rng), x, y)
        if section.verge > 1.2 and rng.random() < 0.3:
            self._scatter_bushes(length / 6, 0.9, (start, end), (kerb + 0.6, kerb + section.verge))
        for x in rng.uniform(start, end, rng.poisson(length / (11 if is_built_up else 25))):
            y = kerb + rng.uniform(0.3, 0.9) if rng.random() < 0.55 else section.width - 0.15
            self.place(make_pole(rng), x, max(y, 0.3), rng.normal(0, 0.3))
        if rng.random() < 0.12:
            self.place(make_power_line(length, rng), start, section.width + 0.2, drape=True)
        if rng.random() < {"highway": 0.85, "country": 0.2}.get(section.district, 0.03):
            self.place(make_guard_rail(length, rng), start, kerb + rng.uniform(0.3, 1), drape=True)
        if section.sidewalk:
            walk = section.width - section.sidewalk + 0.3, section.width - 0.2
            self._scatter(make_person, length * rng.uniform(0, 0.3) ** 2, (start, end), walk)
            self._scatter(make_bicycle, length / 90, (start, end), (walk[1] - 0.2, walk[1]))
            self._scatter(make_clutter, length / 40, (start, end), (walk[1] - 0.3, walk[1] + 0.5))

    def _build_boundary(self, start: float, end: float, y: float) -> None:
        """Add a hedge, a fence, both, a row of bushes or nothing along the front of a plot."""
        rng, length = self.rng, end - start
        kind = draw_option(rng, {"hedge": 3, "fence": 2, "both": 2, "bushes": 2, "open": 2.5})
        if length < 1:
            return
        if kind in ("fence", "both"):
            self.place(make_fence(length, rng), start, y + 0.05, drape=True)
        if kind in ("hedge", "both"):
            self.place(make_hedge(length, rng), start, y + rng.uniform(-0.1, 0.5), drape=True)
        if kind == "bushes":
            self._scatter_bushes(
                length / 1.3, rng.uniform(0.6, 1.6), (start, end), (y + 0.5, y + 2)
            )

    def _build_driveway(self, start: float, end: float, depth: float) -> None:
        """Pave a way from the road across the verge, with a dropped kerb and perhaps a car."""
        rng, section = self.rng, self.section
        paving, height = draw_paving(Label.SIDEWALK, rng), section.kerb_height
        if section.verge or rng.random() < 0.5:
            edges = np.linspace(section.bay + 0.1, section.width, 6)
            for share, *strip in zip(np.linspace(0.4, 1, 5), edges, edges[1:], strict=False):
                self.paint((start, end), (strip[0], strip[1]), paving, share * height)
        self.paint((start, end), (section.width, section.width + depth), paving, height)
        if depth > 5 and rng.random() < 0.45:
            y = section.width + rng.uniform(2.5, depth - 2.4)
            self.place_vehicle((start + end) / 2, y, _QUARTER_TURN, trucks=0)

    def _build_garden(self, start: float, end: float) -> None:
        """Add a detached house behind its front garden, with a driveway and perhaps a garage."""
        rng, front = self.rng, self.section.width
        setback, drive = rng.triangular(1.3, 3, 13), min(rng.uniform(2.7, 6), (end - start) / 2)
        raised = rng.uniform(0, 0.5) if rng.random() < 0.2 else rng.uniform(-0.02, 0.05)
        lawn = start + drive, end
        self.paint(lawn, (front, front + 25), draw_grass(rng), self.section.kerb_height + raised)
        garage_y = setback + rng.uniform(0, 6)
        self._build_driveway(start, start + drive, garage_y)
        if rng.random() < 0.6:
            garage = make_building(drive, 6, rng.uniform(2.3, 2.9), rng)
            self.place(garage, start, front + garage_y)
        if rng.random() < 0.25:
            self.place(make_fence(drive, rng), start, front + 0.1, drape=True)
        self._build_boundary(*lawn, front)
        for x in (lawn[0] + 0.6, end):
            if rng.random() < 0.4:
                make = make_hedge if rng.random() < 0.6 else make_fence
                line = make(setback + rng.uniform(0, 10), rng)
                self.place(line, x, front + 0.3, _QUARTER_TURN, drape=True)
        length = (lawn[1] - lawn[0]) * rng.uniform(0.65, 0.95)
        if length > 4:
            house = make_building(length, rng.uniform(8, 13), rng.triangular(3, 6, 11), rng)
            self.place(house, lawn[0] + 0.3, front + setback, rng.normal(0, 0.04))
        if rng.random() < 0.5:
            x = rng.uniform(*lawn)
            path = draw_paving(Label.SIDEWALK, rng)
            self.paint((x, x + 1.2), (front, front + setback), path, self.section.kerb_height)
        garden = front + 0.8, front + setback - 0.4
        self._scatter_bushes(rng.uniform(0, 8), 1.5, lawn, garden)
        self._scatter_beds(rng.uniform(0, 2.5), (lawn[0] + 1, end), (front + 1, front + setback))
        self._scatter(make_tree, setback / 6, lawn, garden)
        self._scatter(make_tree, 1, (start, end), (front + setback + 13, front + setback + 22))
        self._scatter(make_clutter, 0.4, (start, lawn[0]), garden)

    def _build_terrace(self, start: float, end: float) -> None:
        """Add a block that stands at the sidewalk, or behind a narrow strip."""
        rng, section = self.rng, self.section
        setback = 0.0 if rng.random() < 0.55 else rng.uniform(0.5, 5)
        is_paved = rng.random() < 0.5 or not setback
        strip = section.width, section.width + setback
        surface = draw_paving(Label.SIDEWALK, rng) if is_paved else draw_grass(rng)
        self.paint((start, end), (strip[0], strip[1] + 14), surface, section.kerb_height)
        if not is_paved:
            self._build_boundary(start, end, section.width)
            self._scatter_bushes(3, 1, (start, end), strip)
        gap = rng.uniform(2.5, 4) if rng.random() < 0.35 and end - start > 9 else 0
        block = make_building(end - start - gap, rng.uniform(9, 14), rng.triangular(4, 9, 22), rng)
        self.place(block, start + gap, strip[1])
        if gap:
            self._build_driveway(start, start + gap, 14)

    def _build_car_park(self, start: float, end: float) -> None:
        """Add rows of parked cars before a hall."""
        rng, section = self.rng, self.section
        front = section.width + (rng.uniform(1, 4) if rng.random() < 0.7 else 0)
        depth, taken = rng.choice([5.5, 12, 18]), rng.uniform(0.2, 0.9)
        asphalt = draw_paving(Label.ROAD, rng)
        self.paint((start + 1, end - 1), (front, front + depth), asphalt, section.kerb_height / 4)
        if front - section.width > 1.5:
            self._build_boundary(start, end, section.width)
        for y in np.arange(front + 2.7, front + depth, 12):
            for x in np.arange(start + 2.4, end - 2, 2.6):
                if rng.random() < taken:
                    self.place_vehicle(x, y + rng.normal(0, 0.2), _QUARTER_TURN, trucks=0)
        self._scatter(make_pole, 1, (start, end), (front, front + depth))
        if rng.random() < 0.75:
            hall = make_building(end - start, 14, rng.uniform(3.5, 10), rng)
            self.place(hall, start, front + depth + rng.uniform(0, 2))

    def _build_green(self, start: float, end: float) -> None:
        """Add a lawn or a field, with a few plants."""
        rng, front = self.rng, self.section.width
        if rng.random() < 0.6:
            field = draw_grass(rng, tallest=0.15)
            self.paint((start, end), (front, front + 40), field, self.section.kerb_height)
        if rng.random() < 0.35:
            self._build_boundary(start, end, front + rng.uniform(0, 6))
        self._scatter(make_tree, rng.uniform(0, 5), (start, end), (front + 1, front + 25))
        self._scatter_bushes(rng.uniform(0, 6), 2.2, (start, end), (front + 2, front + 22))
        self._scatter_beds(rng.uniform(0, 2), (start, end), (front + 1, front + 8))
        if rng.random() < 0.4 and self.section.district != "highway":
            block = make_building(end - start, 11, rng.uniform(4, 16), rng)
            self.place(block, start, front + rng.uniform(8, 25), rng.normal(0, 0.2))

    def _build_wood(self, start: float, end: float) -> None:
        """Add trees behind an edge of bushes, on rough ground."""
        rng, length = self.rng, end - start
        edge = self.section.width + rng.uniform(0.5, 5)
        floor = draw_grass(rng, tallest=0.12)
        self.paint((start, end), (edge, edge + 40), floor, self.section.kerb_height)
        self._scatter_beds(length * rng.uniform(0, 0.4), (start, end), (edge + 0.7, edge + 6))
        self._scatter(make_tree, length * rng.uniform(0.2, 0.5), (start, end), (edge, edge + 16))
        self._scatter_bushes(length * rng.uniform(0.2, 1), 2.5, (start, end), (edge + 1, edge + 6))
        self._scatter_bushes(
            length * rng.uniform(0, 0.8), 0.7, (start, end), (edge - 0.5, edge + 2)
        )
