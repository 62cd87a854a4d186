"""Power lines: sagging conductors between poles or lattice pylons."""

import numpy as np
from numpy.random import Generator

from shipped.aerial.grid import Course, Frame, draw_log_uniform
from shipped.aerial.site import ABSENT, OTHER, WIRE, Site

_SEGMENTS_PER_SPAN = 24


def add_pole_line(site: Site, rng: Generator, course: Course, across: float) -> None:
    """Add a distribution line, `across` metres beside the course."""
    count, gap = rng.integers(1, 5), rng.uniform(0.4, 1.3)
    steps = np.arange(count) - (count - 1) / 2
    is_stacked = rng.random() < 0.3
    layout = [(0.1, (s - steps[-1]) * gap / 2) if is_stacked else (s * gap, 0.0) for s in steps]
    span, height = rng.uniform(28, 80), rng.uniform(6, 12)
    _add_line(site, rng, course, across, span, height, layout, rng.uniform(0.005, 0.022))


def add_overhead_line(site: Site, rng: Generator, course: Course, width: float) -> None:
    """Add the contact wire and the carrying wire over each track of a railway."""
    tracks = np.arange(2.1 - width / 2, width / 2 - 1, 4.2)
    layout = [(track + width / 2, drop) for track in tracks for drop in (0.0, -1.3)]
    _add_line(site, rng, course, -width / 2, rng.uniform(35, 60), 7.2, layout, 0.008)


def add_pylon_line(site: Site, rng: Generator) -> None:
    """Add a transmission line across the site."""
    height = rng.uniform(15, 60)
    arm, levels = height * rng.uniform(0.13, 0.24), rng.integers(1, 4)
    reaches = (-1, 0, 1) if levels == 1 else (-1, 1) if levels == 3 else (-1, -0.5, 0.5, 1)
    bundle = (0.0,) if rng.random() < 0.55 else (-0.2, 0.2)
    layout = [(0.0, 0.0)] if rng.random() < 0.8 else []
    for level in range(levels):
        spread, drop = arm * rng.uniform(0.75, 1.2), -height * 0.13 * (level + 1)
        layout += [(reach * spread + shift, drop) for reach in reaches for shift in bundle]
    course = Course(site.draw_frame(rng, 0.6), site.side * 1.6)
    span = height * rng.uniform(5, 9)
    _add_line(site, rng, course, 0, span, height, layout, rng.uniform(0.012, 0.032))


def _add_line(
    site: Site,
    rng: Generator,
    course: Course,
    across: float,
    span: float,
    height: float,
    layout: list[tuple[float, float]],
    sag: float,
) -> None:
    """Hang one parabola for each (offset, drop) of the layout, between each pair of supports."""
    first = -course.length / 2 - rng.uniform(0, span)
    stations = np.arange(first, course.length / 2 + span, span).tolist()
    supports = [course.find_frame(along, across) for along in stations]
    tips = np.array([site.find_ground(support) + height for support in supports])
    offsets, drops = np.array(layout).T
    hooks = np.array(
        [
            np.vstack([support.locate(0, offsets), tip + drops]).T
            for support, tip in zip(supports, tips, strict=True)
        ]
    )
    share = np.linspace(0, 1, _SEGMENTS_PER_SPAN + 1)[:, None, None, None]
    curves = hooks[:-1] * (1 - share) + hooks[1:] * share
    curves[..., 2:] -= 4 * sag * span * share * (1 - share)
    # A span that would come near the ground or a roof is left out.
    below = site.find_cells(np.moveaxis(curves[..., :2], -1, 0))
    clearance = curves[..., 2] - np.maximum(site.ground[below], site.top[below])
    curves = curves[:, (clearance > 1.5).mean(axis=(0, 2)) > 0.9]
    width = draw_log_uniform(rng, 0.05, 0.5)
    site.add_strands(curves[:-1].reshape(-1, 3), curves[1:].reshape(-1, 3), width, WIRE)
    if rng.random() < 0.7:
        _clear_trees(
            site, curves.reshape(-1, 3), max(span / _SEGMENTS_PER_SPAN, 3), course.frame.heading
        )
    for support, tip, ends in zip(supports, tips, hooks, strict=True):
        if site.contains(support):
            _add_support(site, support, tip, height, ends)


def _clear_trees(site: Site, points: np.ndarray, reach: float, heading: float) -> None:
    """Prune the crowns that come within a metre or two of the wire."""
    for x, y, z in points[(np.abs(points[:, :2] - site.side / 2) < site.side / 2).all(1)].tolist():
        cells = site.cover(Frame(x, y, heading), reach * 1.2, reach).cells
        cells = cells[site.leaf_top[cells] > z - 1.5]
        site.leaf_top[cells] = ABSENT


def _add_support(site: Site, frame: Frame, tip: float, height: float, hooks: np.ndarray) -> None:
    """Add a pole, or a lattice tower if it is tall, with an arm to each hook."""
    axis = np.column_stack([np.tile((frame.x, frame.y), (len(hooks), 1)), hooks[:, 2]])
    site.add_strands(axis, hooks, 0.15, OTHER)
    if height < 15:
        foot, head = np.array([[[frame.x, frame.y, z]] for z in (tip - height + 0.4, tip)])
        site.add_strands(foot, head, 0.2, OTHER)
        return
    site.add_strands(axis + np.array([0, 0, height * 0.05]), hooks, 0.2, OTHER)
    share = np.linspace(0, 1, 10)[:, None]
    half = 0.3 + height * 0.09 * (1 - share) ** 1.6
    x, y = frame.locate(half * (1, 1, -1, -1), half * (1, -1, -1, 1))
    rings = np.stack([x, y, np.broadcast_to(tip - height * (1 - share), x.shape)], axis=-1)
    for turn, width in ((0, 0.2), (1, 0.1), (-1, 0.1)):
        above = np.roll(rings[1:], turn, axis=1)
        site.add_strands(rings[:-1].reshape(-1, 3), above.reshape(-1, 3), width, OTHER)
