"""Settlements: a grid of streets, whose blocks are suburb, old town, campus, industry or park."""

import numpy as np
from numpy.random import Generator

from shipped.aerial import buildings
from shipped.aerial.buildings import FLAT_ROOFS, PITCHED_ROOFS, add_house, add_wing, level_plot
from shipped.aerial.clutter import add_fence, add_furniture, add_parking
from shipped.aerial.grid import Course, Frame, draw_log_uniform, draw_option
from shipped.aerial.roads import add_road
from shipped.aerial.site import GARDEN, STREET, WILD, YARD, Site, draw_albedo
from shipped.aerial.vegetation import add_hedge

# A town is no wider than this, so that the widest sites stay quick to make.
_MAX_EXTENT = 620.0


def add_town(site: Site, rng: Generator, frame: Frame, style: str) -> list[Course]:
    """Add a town in which most blocks have this style, and return its streets."""
    extent = min(site.side * rng.uniform(0.8, 1.9), _MAX_EXTENT)
    scale = {"campus": 1.6, "industry": 1.7, "old town": 0.9}.get(style, 1.0)
    edges = []
    for low, high in ((55, 120), (38, 75)):
        ends = np.cumsum([0, *rng.uniform(low, high, 14) * scale])
        ends = ends[: max(np.searchsorted(ends, extent) + 1, 2)]
        edges.append((ends - ends[-1] / 2).tolist())
    width = rng.uniform(4, 8) if rng.random() < 0.5 else rng.uniform(7, 15)
    streets = [Course(frame.move(0, across), 2 * edges[0][-1]) for across in edges[1]]
    streets += [Course(frame.move(along, 0, np.pi / 2), 2 * edges[1][-1]) for along in edges[0]]
    streets = [street for street in streets if rng.random() < 0.85]
    for street in streets:
        add_road(site, rng, street, width * rng.uniform(0.8, 1), use=STREET)
    weights = dict.fromkeys(_STYLES, 1.0) | {style: rng.uniform(6, 30)}
    for back, front in zip(edges[0], edges[0][1:], strict=False):
        for left, right in zip(edges[1], edges[1][1:], strict=False):
            block = frame.move((back + front) / 2, (left + right) / 2)
            size = front - back - width - 0.5, right - left - width - 0.5
            # The outskirts are ragged.
            remoteness = np.hypot(back + front, left + right) / _MAX_EXTENT
            is_open = rng.random() < remoteness**2 - 0.3
            if site.contains(block, max(size) / 2) and not is_open:
                cells = site.cover(block, *size).cells
                site.use[cells[site.use[cells] == WILD]] = GARDEN
                _STYLES[draw_option(rng, weights)](site, rng, block, *size)
                for _ in range(rng.integers(14) if site.cell < 0.45 else 0):
                    add_furniture(site, rng, _draw_place(rng, block, *size))
    return streets


def add_roadside_houses(site: Site, rng: Generator, frame: Frame) -> list[Course]:
    """Add winding lanes with houses and gardens on both sides, and return the lanes."""
    lanes, gap, wavelength = [], rng.uniform(35, 65), rng.uniform(140, 400)
    count, height = int(np.clip(site.side / gap, 2, 9)), rng.uniform(3, 9)
    for number in range(count):
        start = frame.move(rng.normal(0, 8), (number - (count - 1) / 2) * gap, rng.normal(0, 0.06))
        length = min(site.side * 1.5, _MAX_EXTENT) * rng.uniform(0.7, 1)
        lanes.append(Course(start, length, wavelength * rng.uniform(0.03, 0.07), wavelength))
        add_road(site, rng, lanes[-1], rng.uniform(3.5, 7), use=STREET)
    for lane in lanes:
        cells = site.select_free(lane.cover(site, gap), WILD).cells
        site.use[cells] = GARDEN
        frontage = rng.uniform(14, 30)
        for along in np.arange(-lane.length / 2, lane.length / 2, frontage / 2).tolist():
            size = frontage * rng.uniform(0.45, 0.85), rng.uniform(7, 13)
            side = draw_option(rng, {-1: 1, 1: 1})
            house = lane.find_frame(along).move(0, side * (size[1] / 2 + rng.uniform(4, 11)))
            if site.contains(house, 8):
                roof = draw_option(rng, PITCHED_ROOFS)
                add_house(site, rng, house, size, height * rng.uniform(0.8, 1.3), roof)
                if rng.random() < 0.4:
                    add_hedge(site, rng, house.move(frontage / 2, 0, np.pi / 2), gap / 2)
    return lanes


def add_farms(site: Site, rng: Generator, count: int) -> None:
    """Add lone houses, some with barns and sheds beside them."""
    for _ in range(count):
        farm = site.draw_frame(rng, 0.9)
        for _ in range(rng.integers(1, 5)):
            width = draw_log_uniform(rng, 4, 18)
            size, roof = (width * rng.uniform(1, 2.6), width), draw_option(rng, PITCHED_ROOFS)
            add_house(site, rng, farm, size, rng.uniform(2.4, 7), roof)
            farm = farm.move(*rng.normal(0, 18, 2), rng.integers(2) * np.pi / 2)


def _draw_place(rng: Generator, block: Frame, length: float, width: float) -> Frame:
    along, across = length * rng.uniform(-0.5, 0.5), width * rng.uniform(-0.5, 0.5)
    return block.move(along, across, rng.integers(4) * np.pi / 2)


def _fill_suburb(site: Site, rng: Generator, block: Frame, length: float, width: float) -> None:
    """Add two rows of houses in gardens."""
    lots, skew = max(int(length / rng.uniform(13, 28)), 1), rng.exponential(0.08)
    frontage, storeys, occupied = length / lots, rng.uniform(2.7, 8), rng.uniform(0.6, 1.1)
    for turn in (0, np.pi):
        row = block.move(0, 0, turn)
        for number in range(lots):
            lot = row.move((number + 0.5) * frontage - length / 2, width / 4)
            if not site.contains(lot, 12) or rng.random() > occupied:
                continue
            size = frontage * rng.uniform(0.45, 0.85), min(rng.uniform(6.5, 12), width * 0.33)
            setback = (width / 4 - size[1] / 2 - 1) * rng.uniform(0.1, 0.9)
            house = lot.move(rng.uniform(-1, 1), setback, rng.normal(0, skew))
            if rng.random() < 0.35:
                garden = lot.move(0, -width / 8)
                level_plot(site, garden, frontage, width / 4, site.find_ground(garden), 12)
            height = max(storeys * rng.uniform(0.7, 1.3), 2.5)
            add_house(site, rng, house, size, height, draw_option(rng, PITCHED_ROOFS))
            shed = lot.move(frontage * rng.uniform(-0.35, 0.35), -width * 0.18)
            if rng.random() < 0.4:
                size, roof = (rng.uniform(2.5, 7), rng.uniform(2, 4)), draw_option(rng, FLAT_ROOFS)
                add_wing(site, rng, shed, size, site.find_ground(shed) + rng.uniform(2, 3), roof)
            for border, reach in (
                (lot.move(frontage / 2, 0, np.pi / 2), width / 2),
                (lot.move(0, width / 4 - 0.5), frontage * 0.8),
            ):
                if rng.random() < 0.55:
                    (add_hedge if rng.random() < 0.55 else add_fence)(site, rng, border, reach)


def _fill_old_town(site: Site, rng: Generator, block: Frame, length: float, width: float) -> None:
    """Add joined houses of different heights around a courtyard."""
    height, depth = draw_log_uniform(rng, 5, 22), min(rng.uniform(8, 15), width * 0.45)
    roofs = PITCHED_ROOFS if rng.random() < 0.65 else FLAT_ROOFS
    infill = rng.uniform(0.2, 1)
    variety, frontage = rng.uniform(0, 0.25), draw_log_uniform(rng, 6, 28)
    for quarter in range(4):
        reach, offset = (length, width) if quarter % 2 == 0 else (width - depth, length)
        row = block.move(0, 0, quarter * np.pi / 2).move(0, (offset - depth) / 2)
        count = max(round(reach / frontage), 1)
        for number in range(count):
            house = row.move(((number + 0.5) / count - 0.5) * reach, 0)
            if not site.contains(house, 15) or rng.random() < 0.06:
                continue
            base, size = site.find_ground(house), (reach / count + 0.1, depth)
            eaves = base + max(height * rng.normal(1, variety), 3)
            if size[0] < depth and rng.random() < 0.5:
                house_turned = house.move(0, 0, np.pi / 2)
                add_wing(site, rng, house_turned, size[::-1], eaves, draw_option(rng, roofs))
            else:
                add_wing(site, rng, house, size, eaves, draw_option(rng, roofs))
            if site.cell < 0.4:
                buildings.add_roof_details(site, rng, house, size, rng.integers(3), 3)
            if rng.random() < infill:
                back = house.move(0, -depth * 0.7, np.pi / 2)
                extent = (
                    depth * rng.uniform(0.5, 1 + infill),
                    min(size[0], 12) * rng.uniform(0.4, 1),
                )
                eaves = site.find_ground(back) + rng.uniform(2.6, max(height * 0.7, 3))
                add_wing(site, rng, back, extent, eaves, draw_option(rng, FLAT_ROOFS))


def _fill_campus(site: Site, rng: Generator, block: Frame, length: float, width: float) -> None:
    """Add joined wings and towers, among raised plazas and sunken yards."""
    for _ in range(rng.integers(3)):
        _add_plaza(site, rng, _draw_place(rng, block, length * 0.6, width * 0.6))
    for _ in range(rng.integers(1, 4)):
        wing = _draw_place(rng, block, length * 0.6, width * 0.6)
        base, usual = site.find_ground(wing), draw_log_uniform(rng, 6, 28)
        for _ in range(rng.integers(1, 7)):
            size = rng.uniform(18, 65), rng.uniform(9, 26)
            height = draw_option(rng, {usual: 5, usual * rng.uniform(0.4, 1.5): 3, 3.6: 2})
            if rng.random() < 0.06:
                size, height = (rng.uniform(15, 30), size[1]), rng.uniform(30, 90)
            eaves = max(base + height, site.find_ground(wing) + 2.5)
            add_wing(site, rng, wing, size, eaves, draw_option(rng, FLAT_ROOFS))
            buildings.add_roof_details(site, rng, wing, size, rng.integers(6), 6)
            joint = wing.move(size[0] * draw_option(rng, {-0.42: 1, 0.0: 1, 0.42: 1}), 0, np.pi / 2)
            wing = joint.move(rng.uniform(8, 22) * draw_option(rng, {-1: 1, 1: 1}), 0)
    add_parking(site, rng, _draw_place(rng, block, length * 0.6, width * 0.6), 35, 18)


def _add_plaza(site: Site, rng: Generator, frame: Frame) -> None:
    """Add a raised plaza or a sunken yard, with a ramp or stairs to the ground around it."""
    length, width, rise = rng.uniform(12, 55), rng.uniform(8, 35), rng.uniform(0.8, 4.5)
    level = site.find_ground(frame) + (rise if rng.random() < 0.55 else -rise)
    cells = level_plot(site, frame, length, width, level, 15).cells
    site.use[cells], site.ground_albedo[cells] = YARD, draw_albedo(rng)
    for turn, offset in ((0, length), (np.pi / 2, width), (np.pi, length))[: rng.integers(1, 4)]:
        run = rise * draw_option(rng, {2.2: 1, 9.0: 1})
        start = frame.move(0, 0, turn).move((offset + run) / 2, 0)
        ramp = site.select_free(
            site.cover(start, run + 1, min(length, width) * rng.uniform(0.3, 1))
        )
        share = (0.5 - ramp.along / run).clip(0, 1)
        site.ground[ramp.cells] += (level - site.ground[ramp.cells]) * share


def _fill_industry(site: Site, rng: Generator, block: Frame, length: float, width: float) -> None:
    """Add a hall, greenhouse or tanks, beside a yard."""
    share = rng.uniform(0.45, 0.85)
    place, size = block.move(length * (share - 1) / 2, 0), (length * share - 4, width * share)
    what = draw_option(rng, {"hall": 6, "greenhouse": 1, "tanks": 1})
    if what == "hall":
        buildings.add_hall(site, rng, place, size)
    elif what == "greenhouse":
        buildings.add_greenhouse(site, rng, place, size)
    else:
        radius = draw_log_uniform(rng, 3, 20)
        for _ in range(8):
            buildings.add_tank(site, rng, _draw_place(rng, place, *size), radius)
    add_parking(site, rng, block.move(length * share / 2, 0), length * (1 - share), width * 0.8)
    add_fence(site, rng, block.move(0, width / 2 - 0.5), length)


def _fill_park(site: Site, rng: Generator, block: Frame, length: float, width: float) -> None:
    """Add a car park or a level sports ground, or leave the block to the trees."""
    if rng.random() < 0.65:
        size, batter = (length * 0.85, width * 0.85), draw_option(rng, {0.6: 2, 10.0: 1})
        cells = level_plot(site, block, *size, site.find_ground(block), batter).cells
        site.use[cells], site.ground_albedo[cells] = YARD, draw_log_uniform(rng, 0.15, 1.5)
        if rng.random() < 0.5:
            add_parking(site, rng, block, *size)


_STYLES = {
    "suburb": _fill_suburb,
    "old town": _fill_old_town,
    "campus": _fill_campus,
    "industry": _fill_industry,
    "park": _fill_park,
}
