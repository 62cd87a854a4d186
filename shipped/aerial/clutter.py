"""Things that are neither buildings nor plants: vehicles, containers, fences and furniture."""

import numpy as np
from numpy.random import Generator

from shipped.aerial.grid import Frame, draw_log_uniform
from shipped.aerial.site import BRIDGE, HIGHWAY, OTHER, YARD, Site, draw_albedo

# The least and the greatest length, width and height in metres.
_SIZES = {
    "car": ((3.6, 1.6, 1.35), (5.2, 1.95, 1.9)),
    "lorry": ((5.5, 2.1, 2.3), (17, 2.6, 4)),
    "wagon": ((18, 2.8, 3.2), (25, 3.1, 4.3)),
    "container": ((6, 2.4, 2.5), (12.2, 2.5, 5.3)),
}


def add_vehicle(site: Site, rng: Generator, frame: Frame, kind: str = "car") -> None:
    """Put a vehicle on the ground or on a bridge, if there is level room for it."""
    if not site.contains(frame):
        return
    low, high = _SIZES[kind]
    length, width, height = (a + (b - a) * rng.random() for a, b in zip(low, high, strict=True))
    plot = site.cover(frame, length, width)
    if len(plot) and (site.label[plot.cells] == BRIDGE).all():
        base = site.top[plot.cells]
    elif site.is_free(plot, HIGHWAY):
        base = site.ground[plot.cells]
    else:
        return
    if base.max() - base.min() > 0.15 * length + 0.2:
        return
    profile = 1 - 0.1 * (2 * plot.across / width) ** 4
    if kind == "car":
        profile *= (1.9 - 3.6 * np.abs(plot.along / length + 0.08)).clip(0.58, 1)
    site.build(plot, base + height * profile, OTHER, draw_albedo(rng) * 0.7)


def add_parking(site: Site, rng: Generator, frame: Frame, length: float, width: float) -> None:
    """Pave a yard, and put rows of cars, lorries or containers on a part of it."""
    cells = site.select_free(site.cover(frame, length, width)).cells
    site.use[cells], site.ground_albedo[cells] = YARD, draw_albedo(rng) * 0.6
    kind = ("car", "car", "car", "lorry", "container")[rng.integers(5)]
    pitch, row = (2.6, 8.0) if kind == "car" else (3.2, 20.0)
    places = np.mgrid[-length / 2 + 1 : length / 2 : pitch, (row - width) / 2 : width / 2 : row]
    places = places.reshape(2, -1).T
    for along, across in places[rng.random(len(places)) < rng.uniform(0, 0.8)][:70].tolist():
        add_vehicle(site, rng, frame.move(along, across, np.pi / 2), kind)


def add_fence(site: Site, rng: Generator, frame: Frame, length: float) -> None:
    """Add a free-standing wall or a fence."""
    width = rng.uniform(0.08, 0.4)
    plot = site.select_free(site.cover(frame, length, max(width, site.cell)))
    opacity = min(width / site.cell, 1) * rng.uniform(0.4, 1)
    top = site.ground[plot.cells] + rng.uniform(0.7, 2.4)
    site.build(plot, top, OTHER, draw_albedo(rng), opacity=opacity)


def add_furniture(site: Site, rng: Generator, frame: Frame) -> None:
    """Add a lamp post, or a small box such as a bin, a bench or a bale."""
    if rng.random() < 0.3:
        foot = np.array([frame.x, frame.y, site.find_ground(frame) + 0.4])
        head = foot + np.array([0, 0, rng.uniform(2.5, 10)])
        arm = np.array([*frame.locate(rng.uniform(0.3, 2), 0), head[2]])
        site.add_strands(np.array([foot, head]), np.array([head, arm]), 0.2, OTHER)
        return
    plot = site.cover(frame, draw_log_uniform(rng, 0.5, 3), draw_log_uniform(rng, 0.5, 1.8))
    if site.is_free(plot):
        site.build(plot, site.find_ground(frame) + rng.uniform(0.5, 2), OTHER, draw_albedo(rng))
