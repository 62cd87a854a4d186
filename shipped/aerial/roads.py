"""Roads and railways, with their embankments, cuttings, bridges and traffic."""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import distance_transform_edt, gaussian_filter1d, maximum_filter1d

from shipped.aerial.clutter import add_vehicle
from shipped.aerial.grid import Course, Plot, draw_log_uniform
from shipped.aerial.site import BRIDGE, FLOODED, HIGHWAY, STREET, Site, draw_albedo

# Profiles are sampled at stations this many metres apart.
_STATION = 0.5


def add_road(
    site: Site,
    rng: Generator,
    course: Course,
    width: float,
    *,
    use: int = HIGHWAY,
    lift: float = 0.0,
    is_railway: bool = False,
) -> None:
    """Grade a road `lift` metres above the smoothed terrain, and bridge what it must cross."""
    stations = np.arange(-course.length / 2, course.length / 2, _STATION)
    centre = course.locate(stations)
    on_site = (np.abs(centre - site.side / 2) < site.side / 2 + width).all(axis=0)
    if on_site.sum() < 20:
        return
    first, last = np.flatnonzero(on_site)[[0, -1]]
    stations, cells = stations[first : last + 1], site.find_cells(centre[:, first : last + 1])
    over_water = (site.use[cells] == FLOODED).sum()
    longest = min(0.55 * len(cells), (90 if use == STREET else 300) / _STATION)
    if over_water > longest or (site.label[cells] == BRIDGE).any():
        return
    profile, spans = _draw_profile(site, rng, cells, use, lift)
    is_walled = rng.random() < (0.45 if use == STREET else 0.2)
    batter = rng.uniform(4, 15) if is_walled else rng.uniform(0.45, 1)
    depth = float(np.abs(profile - site.ground[cells]).max())
    reach = min((depth + width / 2) / batter * 1.5 + 2, 70)
    plot = course.cover(site, width + 2 * reach)
    level = np.interp(plot.along, stations, profile)
    aside = np.abs(plot.across) - width / 2
    level -= 0.02 * np.minimum(np.abs(plot.across), width / 2)
    into_span = np.interp(plot.along, stations, distance_transform_edt(spans) * _STATION)

    old, old_use = site.ground[plot.cells], site.use[plot.cells]
    slack = aside.clip(0) * batter
    abutment = into_span * (rng.uniform(0.6, 1) if rng.random() < 0.4 else 20)
    graded = old.clip(level - np.hypot(slack, abutment), level + slack)
    # The earthworks fade out at their rim, so that they leave no wall on a steep slope.
    to_rim = np.minimum(reach - aside, course.length / 2 - np.abs(plot.along))
    graded = old + (graded - old) * (to_rim / (0.3 * reach)).clip(0, 1)
    is_kept = (old_use == FLOODED) | ((old_use == HIGHWAY) & ((aside > 0) | (into_span > 0)))
    site.ground[plot.cells] = np.where(is_kept, old, graded)
    is_deck = (aside < 0) & (into_span > 0)
    albedo = draw_albedo(rng) * (1 if is_railway else 0.65)
    paved = plot.where((aside < 0) & ~is_deck & ~is_kept)
    site.use[paved.cells], site.ground_albedo[paved.cells] = use, albedo
    if is_railway:
        site.ground[paved.cells] += (1.9 - np.abs(paved.across % 4.2 - 2.1)).clip(0, 0.3)
    elif use == STREET:
        site.ground[paved.cells[np.abs(paved.across) < width / 2 - 1.5]] -= rng.uniform(0, 0.14)
    site.shrub_height[paved.cells] = 0
    if is_deck.any():
        _add_deck(site, rng, plot.where(is_deck), level[is_deck], width, albedo)
    _add_traffic(site, rng, course, (stations[0], stations[-1]), width, is_railway)


def _draw_profile(
    site: Site, rng: Generator, cells: np.ndarray, use: int, lift: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the road's height at each station, and whether it is on a bridge there."""
    ground, is_main = site.ground[cells].astype(float), use == HIGHWAY
    spans = site.use[cells] == FLOODED
    clearance = np.full(len(cells), draw_log_uniform(rng, 2, 14 if is_main else 4))
    if is_main or rng.random() < 0.3:
        clearance[site.use[cells] == HIGHWAY] = rng.uniform(5, 8)
        spans |= site.use[cells] == HIGHWAY
    needed = maximum_filter1d(np.where(spans, ground + clearance, -1e6), 16)
    spans = maximum_filter1d(spans, int(draw_log_uniform(rng, 2, 50 if is_main else 6) / _STATION))
    if spans.all():
        return ground, ~spans
    index = np.arange(len(cells))
    profile = np.interp(index, index[~spans], ground[~spans])
    smoothing = rng.uniform(12, 50) if is_main else rng.uniform(4, 10)
    profile = gaussian_filter1d(profile, smoothing / _STATION, mode="nearest") + lift
    fall = index * _STATION * rng.uniform(0.03, 0.1)
    rounding = rng.uniform(5, 12) if is_main else 3
    ramps = np.maximum(
        np.maximum.accumulate(needed + fall) - fall,
        np.maximum.accumulate((needed - fall)[::-1])[::-1] + fall,
    )
    profile = gaussian_filter1d(np.maximum(profile, ramps), rounding / _STATION, mode="nearest")
    if is_main:
        spans |= maximum_filter1d(profile - ground > max(lift, 0) + rng.uniform(4, 14), 50)
    return profile, spans


def _add_deck(
    site: Site, rng: Generator, deck: Plot, level: np.ndarray, width: float, albedo: float
) -> None:
    is_raised = level > site.ground[deck.cells] + 0.25
    deck, level = deck.where(is_raised), level[is_raised]
    site.build(deck, level, BRIDGE, albedo, thickness=min(0.3 + width * 0.07, 1.8))
    is_rail = np.abs(deck.across) > width / 2 - rng.uniform(0.1, 0.4)
    is_rail &= rng.random(len(deck)) < rng.uniform(0.2, 1.3)
    site.build(deck.where(is_rail), level[is_rail] + rng.uniform(0.8, 1.3), BRIDGE, albedo)


def _add_traffic(
    site: Site,
    rng: Generator,
    course: Course,
    extent: tuple[float, float],
    width: float,
    is_railway: bool,
) -> None:
    if is_railway:
        start = rng.uniform(*extent)
        for number in range(rng.integers(2, 9) if rng.random() < 0.5 else 0):
            add_vehicle(site, rng, course.find_frame(start + 25.5 * number, width / 4), "wagon")
    elif width > 4:
        count = min(rng.poisson((extent[1] - extent[0]) * draw_log_uniform(rng, 0.004, 0.15)), 25)
        for along in rng.uniform(*extent, count).tolist():
            across = (width / 2 - 1.6) * float(np.clip(rng.normal(0, 2), -1, 1))
            kind = "lorry" if rng.random() < 0.12 else "car"
            add_vehicle(site, rng, course.find_frame(along, across), kind)
