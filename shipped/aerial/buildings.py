"""Single buildings: houses, joined wings, halls and tanks, and the plots that they stand on."""

import numpy as np
from numpy.random import Generator

from shipped.aerial.grid import Frame, Plot, draw_log_uniform, draw_option
from shipped.aerial.site import BRIDGE, BUILDING, GARDEN, STREET, YARD, Site, draw_albedo

PITCHED_ROOFS = {"gable": 5, "hip": 3, "flat": 1.5, "shed": 0.7, "mansard": 0.7}
FLAT_ROOFS = {"flat": 6, "parapet": 5, "gable": 1, "hip": 1, "shed": 0.5}
_HALL_ROOFS = {"flat": 5, "parapet": 4, "sawtooth": 1.2, "barrel": 1.2, "bays": 2, "low gable": 2.5}


def level_plot(
    site: Site, frame: Frame, length: float, width: float, level: float, batter: float
) -> Plot:
    """Level the free ground in a rectangle, with sides of slope `batter`, and return it."""
    reach = min(12 / batter, 14)
    plot = site.select_free(site.cover(frame, length + 2 * reach, width + 2 * reach))
    outside = -plot.measure_inset(length, width)
    old, slack = site.ground[plot.cells], outside.clip(0) * batter
    fade = (3 - 3 * outside / reach).clip(0, 1)
    site.ground[plot.cells] = old + (old.clip(level - slack, level + slack) - old) * fade
    return plot.where(outside < 0)


def add_wing(
    site: Site, rng: Generator, frame: Frame, size: tuple[float, float], eaves: float, roof: str
) -> Plot:
    """Add a rectangular part of a building, whose walls end at the height `eaves`."""
    length, width = size
    plot = site.cover(frame, length, width)
    is_land = (site.use[plot.cells] < STREET) & (site.label[plot.cells] != BRIDGE)
    # A street may trim a wing, but a wing that would lose much is left out.
    plot = plot.where(is_land & (is_land.sum() > 0.8 * len(plot)))
    top = eaves + _draw_roof(rng, plot, length, width, roof)
    # Ground that would rise through the roof is dug away.
    site.ground[plot.cells] = np.minimum(site.ground[plot.cells], eaves - 1)
    site.build(plot, top, BUILDING, draw_albedo(rng))
    return plot


def _draw_roof(rng: Generator, plot: Plot, length: float, width: float, roof: str) -> np.ndarray:
    """Return the height above the eaves."""
    pitch = min(rng.uniform(0.25, 1.2), 12 / width)
    from_eaves, inset = width / 2 - np.abs(plot.across), plot.measure_inset(length, width)
    bay = width / max(round(width / rng.uniform(6, 25)), 1)
    in_bay = (plot.across + width / 2) % bay / bay
    match roof:
        case "gable":
            return from_eaves * pitch
        case "hip":
            return inset * pitch
        case "mansard":
            return np.minimum(inset * 2.2, 2.4 + inset * 0.2)
        case "shed":
            return (plot.across + width / 2) * pitch * 0.3
        case "parapet":
            rim = np.where(inset < rng.uniform(0.3, 0.7), rng.uniform(0.2, 1.2), 0)
            return rim + from_eaves * rng.uniform(0, 0.02)
        case "sawtooth":
            return in_bay * rng.uniform(1.5, 3.5)
        case "barrel":
            arch = in_bay if rng.random() < 0.5 else plot.across / width + 0.5
            return arch * (1 - arch) * rng.uniform(0.4, 1.2) * bay
        case "bays":
            return (0.5 - np.abs(in_bay - 0.5)) * bay * rng.uniform(0.08, 0.4)
        case "low gable":
            return from_eaves * rng.uniform(0.02, 0.2)
    return np.zeros(len(plot))


def add_roof_details(
    site: Site, rng: Generator, frame: Frame, size: tuple[float, float], count: int, largest: float
) -> None:
    """Add chimneys, dormers or machinery to the roof that is there."""
    for _ in range(count):
        place = frame.move(size[0] * rng.uniform(-0.4, 0.4), size[1] * rng.uniform(-0.35, 0.35))
        extent = draw_log_uniform(rng, 0.6, largest)
        plot = site.cover(place, extent * rng.uniform(1, 1.8), extent)
        if len(plot) and (site.label[plot.cells] == BUILDING).all():
            top = float(site.top[plot.cells].mean()) + rng.uniform(0.5, 1.5 + extent / 4)
            site.build(plot, top, BUILDING, draw_albedo(rng))


def add_house(
    site: Site, rng: Generator, frame: Frame, size: tuple[float, float], height: float, roof: str
) -> None:
    """Add a house with annexes. On a slope it is cut in, or stands on a levelled plot."""
    length, width = size
    plot = site.cover(frame, length, width)
    if not site.is_free(plot):
        return
    ground = site.ground[plot.cells]
    low, high = float(ground.min()), float(ground.max())
    if high - low > 14:
        return
    base = low + (high - low) * rng.uniform(0, 0.8)
    if high - low > 0.5 and rng.random() < 0.55:
        terrace = frame.move(rng.uniform(-2, 2), rng.uniform(-3, 3))
        margins = rng.uniform(2, 11, 2).tolist()
        batter = draw_option(rng, {0.8: 1, 12.0: 2})
        level_plot(site, terrace, length + margins[0], width + margins[1], base, batter)
    eaves = max(base + height, high + rng.uniform(0, 1))
    add_wing(site, rng, frame, size, eaves, roof)
    for _ in range(rng.poisson(0.8)):
        side = draw_option(rng, {-0.5: 1, 0.5: 1})
        annex = frame.move(length * rng.uniform(-0.5, 0.5), width * side, np.pi / 2)
        extent = width * rng.uniform(0.6, 1.3), min(length, 14) * rng.uniform(0.35, 0.7)
        if rng.random() < 0.5:
            add_wing(site, rng, annex, extent, eaves, roof)
        else:
            add_wing(site, rng, annex, extent, max(base, site.find_ground(annex)) + 2.7, "flat")
    if site.cell < 0.4:
        add_roof_details(site, rng, frame, size, rng.integers(4), 2.5)


def add_hall(site: Site, rng: Generator, frame: Frame, size: tuple[float, float]) -> None:
    """Add a large low building on a levelled yard."""
    length, width = size
    plot = site.cover(frame, length, width)
    if len(plot) == 0 or len(site.select_free(plot)) < 0.9 * len(plot):
        return
    base, apron = float(np.median(site.ground[plot.cells[::5]])), rng.uniform(2, 30)
    batter = draw_option(rng, {0.6: 2, 10.0: 1})
    yard = level_plot(site, frame, length + apron, width + apron, base, batter).cells
    site.use[yard] = YARD if rng.random() < 0.7 else GARDEN
    if rng.random() < 0.6:
        site.ground_albedo[yard] = draw_albedo(rng)
    height, roof = draw_log_uniform(rng, 3.5, 25), draw_option(rng, _HALL_ROOFS)
    plot = add_wing(site, rng, frame, size, base + height, roof)
    if rng.random() < 0.2:
        site.albedo[plot.cells] = site.ground_albedo[plot.cells]
    if rng.random() < 0.4:
        return
    if rng.random() < 0.5:
        pitch, reach = rng.uniform(6, 18, 2), (rng.uniform(1, 3), rng.uniform(1.5, 15))
        is_light = (plot.along % pitch[0] < reach[0]) & (plot.across % pitch[1] < reach[1])
        lights = plot.where(is_light & (plot.measure_inset(length, width) > 3))
        site.build(lights, site.top[lights.cells] + rng.uniform(0.2, 1), BUILDING, draw_albedo(rng))
    add_roof_details(site, rng, frame, size, rng.integers(25), min(width / 5, 10))
    for _ in range(rng.integers(4)):
        annex = frame.move(length * rng.uniform(-0.5, 0.5), width * (rng.integers(2) - 0.5))
        extent = length * rng.uniform(0.15, 0.6), width * rng.uniform(0.2, 0.6)
        eaves = base + max(height * rng.uniform(0.3, 1.4), 3)
        add_wing(site, rng, annex, extent, eaves, draw_option(rng, FLAT_ROOFS))


def add_tank(site: Site, rng: Generator, frame: Frame, radius: float) -> None:
    plot = site.cover(frame, 2 * radius, 2 * radius)
    plot = plot.where(np.hypot(plot.along, plot.across) < radius)
    if site.is_free(plot):
        dome = (radius - (plot.along**2 + plot.across**2) / radius) * rng.uniform(0, 0.3)
        eaves = site.ground[plot.cells].max() + rng.uniform(3, 20)
        site.build(plot, eaves + dome, BUILDING, draw_albedo(rng))


def add_greenhouse(site: Site, rng: Generator, frame: Frame, size: tuple[float, float]) -> None:
    plot = site.cover(frame, *size)
    if site.is_free(plot) and np.ptp(site.ground[plot.cells]) < 3:
        eaves = site.ground[plot.cells].max() + rng.uniform(2, 5)
        top = eaves + np.abs(plot.across % 4 - 2) * 0.45
        site.build(plot, top, BUILDING, draw_albedo(rng), 0.3, rng.uniform(0.5, 1))
