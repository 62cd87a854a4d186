"""Trees, forests, hedges, scrub and crops."""

import numba
import numpy as np
from numpy.random import Generator

from shipped.aerial.grid import Course, Frame, draw_log_uniform, smooth_step
from shipped.aerial.site import BUILDING, GARDEN, STREET, VEGETATION, WILD, Site, draw_albedo

# Plants that are lower than this cannot be told from the ground, and are left out.
_LOWEST_PLANT = 0.25


def add_hedge(site: Site, rng: Generator, frame: Frame, length: float) -> None:
    width = rng.uniform(0.7, 2.4)
    plot = site.select_free(site.cover(frame, length, width))
    shape = 1 - 0.35 * (2 * plot.across / width) ** 4 + rng.normal(0, 0.04, len(plot))
    site.shrub_height[plot.cells] = rng.uniform(0.9, 3.2) * shape
    site.shrub_density[plot.cells] = rng.uniform(1.5, 6)


def add_fields(site: Site, rng: Generator) -> None:
    """Add fields that are bare, ploughed, or under crops or vines, with hedges between them."""
    axes = site.draw_frame(rng)
    for _ in range(rng.integers(2, 9)):
        place = site.draw_frame(rng)
        frame = Frame(place.x, place.y, axes.heading + rng.normal(0, 0.1))
        length, width = (rng.uniform(0.2, 0.6, 2) * min(site.side, 350)).tolist()
        plot = site.select_free(site.cover(frame, length, width), WILD)
        if len(plot) == 0 or np.ptp(site.ground[plot.cells]) > 0.4 * max(length, width):
            continue
        site.ground_albedo[plot.cells] *= draw_albedo(rng) ** 0.6 * 1.15
        crop = rng.random()
        if crop < 0.3:
            height = draw_log_uniform(rng, 0.35, 2.6)
            site.shrub_height[plot.cells] = height * rng.normal(1, 0.07, len(plot))
            site.shrub_density[plot.cells] = draw_log_uniform(rng, 0.5, 4) / height
        elif crop < 0.45:
            vines = plot.cells[plot.across % rng.uniform(2, 4.5) < rng.uniform(0.5, 1.2)]
            site.shrub_height[vines], site.shrub_density[vines] = rng.uniform(1.2, 3), 1.2
        elif crop < 0.6:
            site.ground[plot.cells] += np.sin(plot.across * rng.uniform(2, 7)) * rng.uniform(
                0, 0.08
            )
        if rng.random() < 0.4:
            add_hedge(site, rng, frame.move(0, width / 2), length)
        if rng.random() < 0.3:
            add_tree_row(site, rng, Course(frame, length), -width / 2)


def add_scrub(site: Site, rng: Generator, cover: np.ndarray | float) -> None:
    """Add bushes or undergrowth on about the share `cover` of the free ground."""
    lumps = site.draw_noise(rng, rng.uniform(2, 7)) + 0.6 * site.draw_noise(rng, 25)
    lumps += 0.3 * site.draw_noise(rng, 1)
    heights = np.sqrt((lumps + 4.4 * cover - 2.6).clip(0, 3)) * draw_log_uniform(rng, 0.4, 2.8)
    heights *= 1 + 0.15 * site.draw_noise(rng, 1.2)
    grows = heights > np.maximum(site.shrub_height, _LOWEST_PLANT)
    grows &= (site.use <= GARDEN) & (site.label == 0) & (cover > 0.01)
    np.copyto(site.shrub_height, heights, where=grows)
    np.copyto(site.shrub_density, draw_log_uniform(rng, 0.4, 3.5), where=grows)


def add_forest(site: Site, rng: Generator, share: float) -> None:
    """Plant a stand of one age on about this share of the wild ground."""
    stand = site.draw_noise(rng, site.side * rng.uniform(0.3, 0.8))
    stand += site.draw_noise(rng, rng.uniform(15, 45)) * rng.uniform(0.1, 0.6)
    stand = smooth_step((stand - float(np.quantile(stand[::97], 1 - share))) * 8 + 1)
    stand[site.use != WILD] = 0
    height, conifers = draw_log_uniform(rng, 6, 36), float(np.clip(rng.normal(0.4, 0.6), 0, 1))
    spacing = (1.8 + height * 0.17) * draw_log_uniform(rng, 0.65, 1.6) * (1 - 0.25 * conifers)
    places = np.mgrid[0 : site.side : spacing, 0 : site.side : spacing].reshape(2, -1)
    places += rng.normal(0, spacing * rng.uniform(0.2, 0.6), places.shape)
    places = places[:, rng.random(places.shape[1]) < stand[site.find_cells(places)] * 0.95]
    heights = height * rng.normal(1, rng.uniform(0.07, 0.3), places.shape[1]).clip(0.3, 1.5)
    ages = site.draw_noise(rng, rng.uniform(30, 120))[site.find_cells(places)]
    heights *= (1 + ages * rng.uniform(0, 0.3)).clip(0.4, 1.3)
    _plant_trees(site, rng, places, heights, conifers)
    if rng.random() < 0.75:
        add_scrub(site, rng, stand * rng.uniform(0.2, 0.9))


def add_lone_trees(site: Site, rng: Generator, per_hectare: float, use: int) -> None:
    """Scatter trees of all sizes on ground that has this use."""
    places = rng.uniform(0, site.side, (2, rng.poisson(per_hectare * site.side**2 / 1e4)))
    places = places[:, site.use[site.find_cells(places)] == use]
    heights = rng.lognormal(rng.uniform(1.6, 2.4), 0.5, places.shape[1]).clip(2, 32)
    _plant_trees(site, rng, places, heights, rng.uniform(0, 0.4))


def add_tree_row(site: Site, rng: Generator, course: Course, across: float) -> None:
    height = rng.uniform(6, 22)
    along = np.arange(-course.length / 2, course.length / 2, height * rng.uniform(0.4, 1.2))
    places = course.locate(along[rng.random(len(along)) < 0.85], across)
    places = places[:, (np.abs(places - site.side / 2) < site.side / 2).all(axis=0)]
    _plant_trees(site, rng, places, height * rng.uniform(0.75, 1.2, places.shape[1]), 0)


def _plant_trees(
    site: Site, rng: Generator, places: np.ndarray, heights: np.ndarray, conifers: float
) -> None:
    cells = site.find_cells(places)
    can_grow = (site.label[cells] == 0) & (site.use[cells] <= STREET)
    places, heights, feet = places[:, can_grow], heights[can_grow], site.ground[cells[can_grow]]
    count = len(heights)
    if count == 0:
        return
    is_conifer = rng.random(count) < conifers
    radii = (0.8 + heights * np.where(is_conifer, 0.13, 0.24)) * rng.uniform(0.7, 1.3, count)
    depths = heights * (rng.uniform(0.4, 0.8) + rng.uniform(-0.15, 0.15, count))
    is_bare = rng.random() < 0.35
    broadleaf = draw_log_uniform(rng, 0.08, 0.3) if is_bare else draw_log_uniform(rng, 0.3, 2.6)
    density = np.where(is_conifer, draw_log_uniform(rng, 0.35, 2.2), broadleaf)
    density *= rng.uniform(0.7, 1.4, count)
    trees = np.column_stack([*places, feet + heights, radii, depths, density, is_conifer])
    lumps = site.draw_noise(rng, rng.uniform(1.5, 3.5))
    lumps += site.draw_noise(rng, 0.7) * rng.uniform(0.1, 0.6)
    roofs = np.where(site.label == BUILDING, site.top, site.ground)
    crowns = site.leaf_top, site.leaf_bottom, site.leaf_density
    _stamp_crowns(trees, lumps, roofs, crowns, site.cell, site.size)
    starts = np.column_stack([*places, feet + 0.4])
    ends = np.column_stack([*(places + rng.normal(0, 0.3, places.shape)), feet + heights * 0.7])
    site.add_strands(starts, ends, rng.uniform(0.02, 0.15), VEGETATION)


@numba.njit(cache=True, fastmath=True)
def _stamp_crowns(
    trees: np.ndarray,
    lumps: np.ndarray,
    floor: np.ndarray,
    crowns: tuple[np.ndarray, np.ndarray, np.ndarray],
    cell: float,
    size: int,
) -> None:
    """Merge lumpy cones and ellipsoids into the rasters of crown top, bottom and density."""
    tops, bottoms, densities = crowns
    for tree in range(len(trees)):
        x, y, tip, radius, depth, density, is_conifer = trees[tree]
        reach = radius * 1.25
        for i in range(max(int((x - reach) / cell), 0), min(int((x + reach) / cell) + 1, size)):
            for j in range(max(int((y - reach) / cell), 0), min(int((y + reach) / cell) + 1, size)):
                at = i * size + j
                out = np.sqrt(((i + 0.5) * cell - x) ** 2 + ((j + 0.5) * cell - y) ** 2) / radius
                out *= 1 - 0.11 * lumps[at]
                if out >= 1:
                    continue
                if is_conifer:
                    top, bottom = tip - depth * 0.9 * out, tip - depth
                else:
                    bulge = np.sqrt(1 - out * out)
                    top, bottom = tip - depth * 0.6 * (1 - bulge), tip - depth * (0.6 + 0.4 * bulge)
                top += lumps[at] * min(radius * 0.12, 0.5)
                bottom = max(bottom, floor[at] + 0.5)
                if top <= bottom:
                    continue
                bottoms[at] = min(bottoms[at], bottom) if densities[at] > 0 else bottom
                if top > tops[at]:
                    tops[at], densities[at] = top, density * max(1 + 0.45 * lumps[at], 0.15)
