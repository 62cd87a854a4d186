"""Random built-up land: houses, blocks and halls, vehicles, walls, street furniture and trees."""

import numpy as np
from numpy.random import Generator

from shipped.aerial.site import BUILDING, OTHER, SIDE, Plot, Site, draw_smooth_noise


def draw_site(rng: Generator) -> Site:
    ground = rng.exponential(0.3) * draw_smooth_noise(rng, 40)
    ground += rng.exponential(0.02) * draw_smooth_noise(rng, 3)
    site = Site(ground, np.exp(0.15 * draw_smooth_noise(rng, 4)))
    grid, relief = (
        rng.uniform(0, np.pi),
        0.6 * draw_smooth_noise(rng, 1.2) + draw_smooth_noise(rng, 3.5),
    )

    def draw_heading() -> float:
        aligned = grid + rng.integers(4) * np.pi / 2
        is_skewed, skew = rng.random() < 0.25, rng.normal(0, 0.4)
        return aligned + skew if is_skewed else aligned

    for _ in range(rng.integers(4, 14)):
        _add_paving(site, rng, draw_heading())
    scale = rng.choice([1.0, 1.0, 1.5, 2.5])
    for _ in range(rng.integers(1, 14) if scale < 2 else rng.integers(1, 4)):
        _add_building(site, rng, draw_heading(), scale)
    for _ in range(rng.integers(7)):
        _add_parked_cars(site, rng, draw_heading())
    for _ in range(rng.integers(9)):
        _add_wall(site, rng, draw_heading())
    for _ in range(rng.integers(30)):
        _add_furniture(site, rng, draw_heading())
    for _ in range(rng.integers(7)):
        _add_hedge(site, rng, draw_heading(), relief)
    for _ in range(rng.integers(40)):
        _add_tree(site, rng, relief)
    return site


def _draw_position(rng: Generator) -> np.ndarray:
    return rng.uniform(0, SIDE, 2)


def _draw_albedo(rng: Generator) -> float:
    return float(np.exp(rng.normal(-0.15, 0.45)))


def _rotate_offset(heading: float, along: float, across: float) -> np.ndarray:
    cos, sin = np.cos(heading), np.sin(heading)
    return np.array([along * cos - across * sin, along * sin + across * cos])


def _add_paving(site: Site, rng: Generator, heading: float) -> None:
    """Add a road, yard or terrace, with its own shade and a kerb, bank or retaining wall."""
    length, width = rng.uniform(10, 90), rng.uniform(3, 20)
    plot = Plot.at(_draw_position(rng), heading, length, width)
    site.ground_albedo[plot.cells] = _draw_albedo(rng)
    inside = np.minimum(length / 2 - np.abs(plot.along), width / 2 - np.abs(plot.across))
    if rng.random() < 0.8:
        site.ground[plot.cells] += rng.uniform(-0.18, 0.18)
    else:
        rise, run = rng.uniform(-1.8, 1.2), rng.uniform(0.05, 3)
        site.ground[plot.cells] += rise * (inside / run).clip(0, 1)


def _add_building(site: Site, rng: Generator, heading: float, scale: float) -> None:
    """Add a main body with lower or higher wings."""
    centre, albedo = _draw_position(rng), _draw_albedo(rng)
    length, width = rng.uniform(7, 18) * scale, rng.uniform(5, 11) * scale
    plot = Plot.at(centre, heading, length, width)
    if (site.label[plot.cells] > 0).mean() > 0.25:
        return
    floor, height = site.find_highest_ground(plot), 2.4 + rng.exponential(3.0 * scale)
    pitch = (
        0.0 if rng.random() < 0.25 * scale else rng.choice([0.3, 0.3, 0.7]) * rng.uniform(0.4, 1.5)
    )
    _add_building_body(
        site, rng, centre, heading, (length, width), floor + min(height, 35), pitch, albedo
    )
    for _ in range(rng.integers(4)):
        shift = _rotate_offset(heading, *rng.uniform(-0.65, 0.65, 2) * (length, width))
        size = rng.uniform(0.3, 0.9) * length, rng.uniform(0.3, 0.8) * width
        eaves = floor + max(2.1, min(height, 35) * rng.uniform(0.2, 1.15))
        turn, alike = rng.integers(2) * np.pi / 2, rng.random() < 0.6
        style = (pitch, albedo) if alike else (0.0, _draw_albedo(rng))
        _add_building_body(site, rng, centre + shift, heading + turn, size, eaves, *style)


def _add_building_body(
    site: Site,
    rng: Generator,
    centre: np.ndarray,
    heading: float,
    size: tuple[float, float],
    eaves: float,
    pitch: float,
    albedo: float,
) -> None:
    plot = Plot.at(centre, heading, *size)
    if not len(plot):
        return
    from_end, from_side = size[0] / 2 - np.abs(plot.along), size[1] / 2 - np.abs(plot.across)
    inside = np.minimum(from_end, from_side)
    if pitch:
        hipped, gabled, lean_to = inside, from_side, (plot.across + size[1] / 2) / 2
        top = eaves + pitch * (hipped, gabled, gabled, lean_to)[rng.integers(4)].clip(0, 8)
        top += rng.uniform(0, 0.03) * np.sin(plot.along * 25)
        overhang = rng.uniform(0, 0.8)
    else:
        parapet = np.where(inside < rng.uniform(0.2, 0.5), max(rng.uniform(-0.4, 1.1), 0), 0)
        top, overhang = eaves + parapet + rng.normal(0, 0.015) * plot.across, rng.uniform(-1, 1)
    bottom = np.where(inside < overhang, top - 0.3, -np.inf)
    shade = albedo * np.exp(pitch * rng.normal(0, 0.3) * np.sign(plot.across))
    site.build(plot, top, BUILDING, shade, bottom)

    for _ in range(rng.poisson(size[0] * size[1] / 70)):  # Chimneys, dormers and plant.
        spot = rng.integers(len(plot))
        where = centre + _rotate_offset(heading, 0.8 * plot.along[spot], 0.8 * plot.across[spot])
        box = Plot.at(where, heading, *0.4 + rng.exponential(0.8, 2))
        site.build(box, top[spot] + rng.uniform(0.2, 1.6), BUILDING, _draw_albedo(rng))
    for _ in range(rng.poisson(max(eaves - site.find_highest_ground(plot), 0) / 4)):
        where = centre + _rotate_offset(
            heading, rng.uniform(-0.4, 0.4) * size[0], rng.choice([-0.5, 0.5]) * size[1]
        )
        height = eaves - (eaves - site.find_highest_ground(plot) - 2) * rng.uniform(0.2, 1)
        balcony = Plot.at(where, heading, rng.uniform(2, 8), rng.uniform(1.5, 3.5))
        site.build(balcony, height, BUILDING, _draw_albedo(rng), height - 0.4)


def _add_parked_cars(site: Site, rng: Generator, heading: float) -> None:
    start, abreast = _draw_position(rng), rng.random() < 0.5
    for place in range(rng.integers(1, 8)):
        shift = (
            _rotate_offset(heading, 0, 2.6 * place)
            if abreast
            else _rotate_offset(heading, 5.7 * place, 0)
        )
        van = rng.random() < 0.15
        length, width = rng.uniform(3.5, 4.8) * (1.3 if van else 1), rng.uniform(1.6, 1.9)
        width += 0.2 if van else 0
        plot = Plot.at(
            start + shift + rng.normal(0, 0.2, 2), heading + rng.normal(0, 0.05), length, width
        )
        if not site.is_free(plot) or rng.random() < 0.2:
            continue
        roof = rng.uniform(1.9, 2.7) if van else rng.uniform(1.35, 1.75)
        tail = roof if van else rng.uniform(0.9, 1.3)
        stations = [-0.5, -0.47, -0.3, 0.28 if van else 0.08, 0.4 if van else 0.26, 0.46, 0.5]
        outline = np.interp(plot.along / length, stations, [0.6, tail, roof, roof, 1, 0.8, 0.5])
        outline *= 1 - 0.4 * np.abs(2 * plot.across / width) ** 6
        glass = (outline > 1.05) & (outline < roof - 0.12)
        paint = _draw_albedo(rng) * rng.choice([0.15, 0.5, 1]) * np.where(glass, 0.2, 1)
        base = site.ground[plot.cells].mean()
        site.build(plot, base + outline, OTHER, paint, base + 0.25)


def _add_wall(site: Site, rng: Generator, heading: float) -> None:
    """Add a garden wall, or a fence that most beams pass."""
    plot = Plot.at(_draw_position(rng), heading, rng.uniform(4, 30), rng.uniform(0.11, 0.3))
    top = site.ground[plot.cells] + rng.uniform(0.6, 2.1)
    site.build(plot, top, OTHER, _draw_albedo(rng), opacity=rng.choice([1, 1, 0.4, 0.15]))


def _add_furniture(site: Site, rng: Generator, heading: float) -> None:
    """Add a bin, bench, table or crate; a post; or a lamp with its arm."""
    centre, kind = _draw_position(rng), rng.random()
    size = rng.uniform(0.4, 2.2), rng.uniform(0.4, 1.2)
    plot = Plot.at(centre, heading, *(size if kind < 0.7 else (0.22, 0.22)))
    if not site.is_free(plot):
        return
    top = site.find_highest_ground(plot) + (
        rng.uniform(0.4, 1.5) if kind < 0.7 else rng.uniform(1, 9)
    )
    site.build(plot, top, OTHER, _draw_albedo(rng), opacity=1 if kind < 0.7 else 0.5)
    if kind > 0.85:
        arm = Plot.at(centre + _rotate_offset(heading, 0.6, 0), heading, 1.4, 0.3)
        site.build(arm, top + 0.1, OTHER, _draw_albedo(rng), top - 0.1)


def _add_hedge(site: Site, rng: Generator, heading: float, relief: np.ndarray) -> None:
    width = rng.uniform(0.7, 2.5)
    plot = Plot.at(_draw_position(rng), heading, rng.uniform(4, 25), width)
    plot = plot.where(site.label[plot.cells] != BUILDING)
    height = rng.uniform(0.8, 3.5) * (1 - 0.3 * np.abs(2 * plot.across / width) ** 3)
    ground = site.ground[plot.cells]
    top = ground + height + rng.uniform(0.03, 0.25) * relief[plot.cells]
    site.plant(plot, top, ground, rng.uniform(2, 8))


def _add_tree(site: Site, rng: Generator, relief: np.ndarray) -> None:
    """Add a shrub, or a round, flat or pointed crown, which may overhang a roof."""
    radius = float(np.exp(rng.uniform(np.log(0.5), np.log(7))))
    plot = Plot.at(_draw_position(rng), 0, 2.6 * radius, 2.6 * radius)
    outward = np.hypot(plot.along, plot.across) / radius + 0.1 * relief[plot.cells]
    plot, outward = plot.where(outward < 1), outward[outward < 1].clip(0)
    if not len(plot) or (site.label[plot.cells] > 0).mean() > 0.3:
        return
    depth = radius * rng.uniform(0.6, 1.6) * (3 if radius < 2 and rng.random() < 0.15 else 1)
    trunk = radius * rng.uniform(0, 2)
    waist = site.ground[plot.cells].mean() + (trunk if radius > 1.3 else 0)
    bulge = (1 - outward**2) ** rng.uniform(0.4, 1)
    top = waist + depth * bulge + 0.15 * radius**0.7 * relief[plot.cells]
    site.plant(plot, top, waist - 0.4 * depth * bulge, np.exp(rng.uniform(-0.7, 1.6)))
