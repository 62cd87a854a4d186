"""Labelled airborne scans of random sites: terrain, water, roads, towns, plants and wires."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from shipped.aerial import power, vegetation
from shipped.aerial.buildings import add_hall
from shipped.aerial.clutter import add_fence, add_furniture, add_parking, add_vehicle
from shipped.aerial.defects import add_noise, cut_gaps
from shipped.aerial.flight import scan_site
from shipped.aerial.grid import Course, Frame, Grid, draw_log_uniform, draw_option
from shipped.aerial.landforms import LANDFORMS, draw_terrain
from shipped.aerial.photogrammetry import match_images
from shipped.aerial.roads import add_road
from shipped.aerial.site import GARDEN, WILD, Site
from shipped.aerial.town import add_farms, add_roadside_houses, add_town
from shipped.aerial.water import add_water

_MAX_CELLS = 1100
_LOWLAND = {"plain": 5, "rolling": 3, "dike": 1, "step": 0.7}
_SLOPES = {"hill": 6, "terraces": 2, "mountain": 1, "cliff": 1, "step": 0.7}
_TOWN_STYLES = {"suburb": 4, "old town": 2, "campus": 1, "industry": 1}


@dataclass(frozen=True)
class SiteRecipe:
    """How often a kind of site is drawn, its landforms, and the chance of each thing on it."""

    weight: float
    landforms: dict[str, float]
    town: float = 0.12
    styles: dict[str, float] = field(default_factory=_TOWN_STYLES.copy)
    water: float = 0.15
    road: float = 0.35
    forest: float = 0.45
    fields: float = 0.2


_RECIPES = {
    "bare": SiteRecipe(3, {"flat": 3, "step": 4, "mesa": 1, "rolling": 1, "dike": 1, "hill": 1}),
    "farmland": SiteRecipe(3, _LOWLAND, fields=1),
    "forest": SiteRecipe(7, _SLOPES | {"rolling": 2, "mountain": 4}, forest=1, town=0.05),
    "mountain": SiteRecipe(6, {"mountain": 1}, town=0.05, water=0.08, road=0.25, fields=0),
    "cliff": SiteRecipe(5, {"cliff": 1}, water=0.25, road=0.2),
    "quarry": SiteRecipe(8, {"quarry": 1}, town=0.06, water=0.06, road=0.1, forest=0.35, fields=0),
    "mesa": SiteRecipe(2.5, {"mesa": 1}, road=0.2, water=0.08),
    "step": SiteRecipe(4, {"step": 1}, town=0.3, water=0.05, road=0.15, forest=0.3),
    "terraces": SiteRecipe(3, {"terraces": 1}, town=0.25, water=0.05, fields=0.6),
    "dike": SiteRecipe(3, {"dike": 1}, water=0.5, forest=0.25, fields=0.6),
    "village": SiteRecipe(5, _LOWLAND, town=1, styles={"suburb": 1}),
    "hillside town": SiteRecipe(
        13, _SLOPES, town=1, styles={"suburb": 4, "old town": 1, "campus": 1}
    ),
    "old town": SiteRecipe(6, _LOWLAND | {"hill": 1}, town=1, styles={"old town": 1}, water=0.35),
    "campus": SiteRecipe(7, _LOWLAND | {"hill": 2}, town=1, styles={"campus": 3, "industry": 1}),
    "hall": SiteRecipe(9, _LOWLAND | {"flat": 4}, town=0.35, forest=0.25),
    "shore": SiteRecipe(7, _LOWLAND | {"hill": 2, "cliff": 1}, town=0.3, water=1),
    "bridge": SiteRecipe(10, _LOWLAND | {"hill": 2.5}, town=0.3, water=0.6, road=1),
}
KINDS = tuple(_RECIPES)


def simulate_site(
    seed: int, *, kind: str | None = None, side: float | None = None, density: float | None = None
) -> np.ndarray:
    """Return the (N, 7) scan of a random site, in the order of `flight.COLUMNS`.

    `kind` is one of `KINDS`, `side` is in metres, and `density` is in pulses a square metre.
    Whatever is not given is drawn from the seed. Labels are ASPRS classes.
    """
    rng = np.random.default_rng(seed)
    kind = kind or draw_option(rng, {name: recipe.weight for name, recipe in _RECIPES.items()})
    if density is None:
        density = draw_log_uniform(rng, *((0.15, 2) if rng.random() < 0.25 else (0.08, 35)))
    if side is None:
        side = float(np.clip((rng.uniform(60e3, 140e3) / density) ** 0.5, 80, 700))
    cell = max(float(np.clip(0.42 / density**0.5, 0.1, 0.7)), side / _MAX_CELLS)
    site = draw_site(side, cell, rng, kind)
    survey = match_images if rng.random() < (0.13 if density > 1 else 0.03) else scan_site
    table = survey(site, density, rng)
    if rng.random() < 0.5:
        table = add_noise(site, rng, table)
    return cut_gaps(site, rng, table) if rng.random() < 0.2 else table


def draw_landform(side: float, cell: float, rng: Generator, kind: str | None = None) -> np.ndarray:
    """Return the bare terrain of one of `KINDS`, as (n, n) heights indexed by x and then y."""
    grid = Grid(side, cell)
    landforms = _RECIPES[kind].landforms if kind else dict.fromkeys(LANDFORMS, 1.0)
    return grid.to_square(draw_terrain(grid, rng, draw_option(rng, landforms)))


def draw_site(side: float, cell: float, rng: Generator, kind: str) -> Site:
    """Return a random site of one of `KINDS`."""
    site, recipe = Site(side, cell), _RECIPES[kind]
    site.ground = draw_landform(side, cell, rng, kind).ravel()
    if rng.random() < 0.9:
        site.ground_albedo = np.exp(
            rng.uniform(0.03, 0.25) * site.draw_noise(rng, rng.uniform(4, 40))
        )
    if kind == "bare":
        if rng.random() < 0.4:
            add_farms(site, rng, 1)
        return site
    axis = site.draw_frame(rng, 0.45)
    if rng.random() < 0.65:
        axis = _turn_along_contours(site, axis)
    if kind == "hall":
        length = min(max(side / 1.3 * rng.uniform(0.35, 1), 30), 250)
        place = site.draw_frame(rng, 0.25 if rng.random() < 0.75 else 0.9)
        place = Frame(place.x, place.y, axis.heading)
        size = length, length * min(rng.uniform(0.4, 1.2), 1)
        add_hall(site, rng, place, size)
        if rng.random() < 0.25:
            return site
    has_water = kind != "hall" and rng.random() < recipe.water
    if has_water:
        add_water(site, rng, axis, must_flow=kind == "bridge")
    routes = []
    if kind != "hall" and rng.random() < recipe.road:
        routes = _add_highways(site, rng, axis, has_water, kind == "bridge")
    if rng.random() < recipe.town:
        centre = axis.move(*rng.normal(0, side / 10, 2))
        style = draw_option(rng, recipe.styles)
        if style == "suburb" and rng.random() < 0.45:
            streets = add_roadside_houses(site, rng, centre)
        else:
            streets = add_town(site, rng, centre, style)
        routes += [(street, 7.0) for street in streets]
    if rng.random() < 0.45:
        add_farms(site, rng, rng.integers(1, 3 + side // 100))
    _add_clutter(site, rng)
    _add_plants(site, rng, recipe, kind, routes)
    if rng.random() < 0.43:
        _add_power_lines(site, rng, routes)
    return site


def _turn_along_contours(site: Site, frame: Frame) -> Frame:
    """Return the frame with the heading in which the land is most nearly level."""
    heights = site.to_square(site.ground)[::16, ::16]
    rise_x, rise_y = (float(rises.mean()) for rises in np.gradient(heights))
    if np.hypot(rise_x, rise_y) < 0.02 * 16 * site.cell:
        return frame
    return Frame(frame.x, frame.y, float(np.arctan2(rise_x, -rise_y)))


def _add_highways(
    site: Site, rng: Generator, axis: Frame, has_water: bool, must_cross: bool
) -> list[tuple[Course, float]]:
    """Add roads and railways, and return the course and the width of each.

    The first runs along the axis, unless water does. The others cross it.
    """
    count = (
        rng.integers(3 if site.side > 150 else 2, 5)
        if must_cross
        else draw_option(rng, {1: 3, 2: 1})
    )
    routes, gap = [], max(site.side / 4, 32)
    for number in range(int(has_water), count + int(has_water and not must_cross)):
        shift = (0, 0, 1, -1)[number] * gap * rng.uniform(1, 1.3)
        frame = axis.move(shift, 0, np.pi / 2 + rng.normal(0, 0.25)) if number else axis
        course, is_railway = Course.draw(site, rng, frame, 0.04), rng.random() < 0.22
        width = 4.2 * rng.integers(1, 4) + 1 if is_railway else draw_log_uniform(rng, 4, 30)
        if number and not is_railway and rng.random() < 0.15:
            width = rng.uniform(2, 4)
        lifts = {0.0: 3, rng.uniform(1, 8): 2} if number else {0.0: 3, rng.uniform(-9, 8): 4}
        add_road(
            site, rng, course, float(width), lift=draw_option(rng, lifts), is_railway=is_railway
        )
        if is_railway and rng.random() < 0.5:
            power.add_overhead_line(site, rng, course, width)
        routes.append((course, float(width)))
    return routes


def _add_clutter(site: Site, rng: Generator) -> None:
    for _ in range(rng.poisson(1.5)):
        add_fence(site, rng, site.draw_frame(rng), rng.uniform(10, 80))
    for _ in range(rng.poisson(4)):
        add_furniture(site, rng, site.draw_frame(rng))
    for _ in range(rng.poisson(2)):
        add_vehicle(site, rng, site.draw_frame(rng), "car" if rng.random() < 0.6 else "lorry")
    if np.ptp(site.ground) < site.side * 0.1 and rng.random() < 0.35:
        add_parking(site, rng, site.draw_frame(rng), rng.uniform(20, 70), rng.uniform(16, 40))


def _add_plants(
    site: Site, rng: Generator, recipe: SiteRecipe, kind: str, routes: list[tuple[Course, float]]
) -> None:
    if rng.random() < recipe.fields:
        vegetation.add_fields(site, rng)
    if rng.random() < recipe.forest:
        share = min(rng.uniform(0.5, 1.3), 1) if kind == "forest" else rng.uniform(0.08, 0.65)
        vegetation.add_forest(site, rng, share)
        if rng.random() < 0.25:
            vegetation.add_forest(site, rng, share * 0.6)
    if rng.random() < 0.65:
        vegetation.add_scrub(site, rng, rng.uniform(0.1, 0.55))
    if rng.random() < 0.75:
        vegetation.add_lone_trees(site, rng, draw_log_uniform(rng, 0.7, 25), WILD)
    if (site.use == GARDEN).any():
        vegetation.add_lone_trees(site, rng, draw_log_uniform(rng, 8, 130), GARDEN)
    for index in rng.permutation(len(routes))[: rng.integers(4)]:
        course, width = routes[index]
        vegetation.add_tree_row(site, rng, course, width / 2 + rng.uniform(0.5, 2))


def _add_power_lines(site: Site, rng: Generator, routes: list[tuple[Course, float]]) -> None:
    has_pylons = rng.random() < 0.55
    for _ in range(draw_option(rng, {1: 3, 2: 1}) if has_pylons else 0):
        power.add_pylon_line(site, rng)
    for _ in range(rng.integers(2) if has_pylons else rng.integers(1, 5)):
        if routes and rng.random() < 0.8:
            course, width = routes[rng.integers(len(routes))]
        else:
            course, width = Course.draw(site, rng, site.draw_frame(rng, 0.7)), 0.0
        power.add_pole_line(site, rng, course, -width / 2 - 0.5)
