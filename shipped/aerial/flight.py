"""An airborne laser scanner flown over a site, in one to three strips."""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter, map_coordinates

from shipped.aerial.beams import trace_beams
from shipped.aerial.grid import Frame, draw_log_uniform, draw_option
from shipped.aerial.site import WATER, Site

COLUMNS = ("x", "y", "z", "intensity", "return_number", "number_of_returns", "label")
# Beams are aimed this many metres beyond the site, as slanted ones may hit its trees.
_MARGIN = 5.0


def scan_site(site: Site, density: float, rng: Generator) -> np.ndarray:
    """Return (N, 7) returns in the order of `COLUMNS`, for `density` pulses a square metre."""
    is_old = rng.random() < (0.65 if density < 2 else 0.1)
    recorded = draw_option(rng, {"first and last": 3, "last": 1.3}) if is_old else "all"
    return_gap = rng.uniform(2, 4) if is_old else draw_log_uniform(rng, 0.5, 2)
    wall_share = draw_option(rng, {0.0: 1, rng.uniform(0.1, 0.6): 2, 1.0: 2})
    range_noise = draw_log_uniform(rng, *((0.02, 0.12) if density < 2 else (0.01, 0.045)))
    strips = draw_option(rng, {1: 5, 2: 3, 3: 1} if density < 2 else {1: 2, 2: 3, 3: 2})
    pattern = draw_option(rng, {"line": 4, "zigzag": 3, "ellipse": 2, "grid": 0.8, "random": 1.2})
    offset = draw_log_uniform(rng, 0.005, 0.075)
    speckle, water = rng.uniform(0.05, 0.25), _draw_water_returns(rng)
    heading, beams = rng.uniform(0, 2 * np.pi), []
    for strip in range(strips):
        turn = rng.normal(0, 0.03) + (np.pi / 2 if rng.random() < 0.2 else 0)
        track = Frame(site.side / 2, site.side / 2, heading + turn)
        beams.append(_aim_strip(site, rng, track, pattern, density / strips, strip > 0))
        beams[-1] = np.concatenate(
            [beams[-1], _aim_at_strands(site, rng, beams[-1], density / strips)]
        )
    found = []
    for aimed in beams:
        returns = trace_beams(site, aimed, return_gap, wall_share, rng)
        returns = _select_returns(returns, recorded)
        returns = _thin_water(site, rng, returns, water)
        noise = rng.standard_normal((len(returns), 4), np.float32)
        sideways = 0 if pattern == "grid" else range_noise
        returns[:, :3] += noise[:, :3] * (sideways, sideways, range_noise)
        returns[:, :3] += rng.uniform(-offset, offset, 3)
        returns[:, 3] *= np.exp(noise[:, 3] * speckle + rng.normal(0, 0.08))
        x, y = returns[:, 0], returns[:, 1]
        found.append(returns[(np.minimum(x, y) > 0) & (np.maximum(x, y) < site.side)])
    return np.concatenate(found)


def _aim_strip(
    site: Site, rng: Generator, track: Frame, pattern: str, density: float, may_end: bool
) -> np.ndarray:
    """Return the beams of one strip, as `trace_beams` takes them."""
    reach = site.side * 0.71 + _MARGIN * 1.5
    ratio = 1.0 if pattern == "grid" else draw_log_uniform(rng, 0.7, 1.9)
    line_gap, point_gap = ratio / density**0.5, 1 / ratio / density**0.5
    lines, points = np.arange(-reach, reach, line_gap), np.arange(-reach, reach, point_gap)
    along, across = np.meshgrid(lines, points, indexing="ij")
    altitude = max(rng.uniform(400, 1500), site.side * 2)
    nadir, forward = altitude * rng.uniform(-0.35, 0.35), np.zeros((len(lines), 1))
    sign = np.where(np.arange(len(lines)) % 2, 1, -1)[:, None]
    if pattern == "zigzag":
        along += sign * line_gap / 2 * (rng.uniform(-0.6, 0.6) + across / reach * 0.4)
    elif pattern == "ellipse":
        along += sign * ((across - nadir) ** 2 - nadir**2) / (altitude * 1.5)
        along = (along + reach) % (len(lines) * line_gap) - reach
        forward = sign * rng.uniform(0.15, 0.35)
    elif pattern == "random":
        along, across = rng.uniform(-reach, reach, (2, *along.shape))
    if pattern != "grid":
        across += rng.uniform(0, point_gap, (len(lines), 1))
        # The aircraft pitches, so the lines bunch and spread.
        along += np.sin(along / (line_gap * 6)) * line_gap * rng.uniform(0, 2.5)
        along += rng.standard_normal(along.shape, np.float32) * line_gap * rng.uniform(0.01, 0.12)
    x, y = track.locate(along, across)
    kept = np.maximum(np.abs(x - track.x), np.abs(y - track.y)) < site.side / 2 + _MARGIN
    if may_end and rng.random() < 0.35:
        kept &= across > site.side * rng.uniform(-0.4, 0.2)
    x, y = x[kept], y[kept]
    slant = (nadir - across[kept]) / altitude
    lean = Frame(0, 0, track.heading).locate(np.broadcast_to(forward, kept.shape)[kept], slant)
    if pattern == "grid":
        lean[:] = 0
    # Beams are spaced on the smoothed terrain, so that they cover a mountain from edge to edge.
    stride = max(site.size // 24, 1)
    smooth = gaussian_filter(site.to_square(site.ground)[::stride, ::stride], 2, mode="nearest")
    z = map_coordinates(smooth, np.array([x, y]) / (stride * site.cell), order=1, mode="nearest")
    return np.column_stack([x, y, z, *lean, np.zeros(len(x))])


def _aim_at_strands(site: Site, rng: Generator, beams: np.ndarray, density: float) -> np.ndarray:
    """Return beams through points on wires, poles and trunks, spaced as scan lines cross them."""
    if not site.strands or len(beams) == 0:
        return beams[:0]
    strands = np.concatenate(site.strands)
    starts, runs = strands[:, :3], strands[:, 3:6] - strands[:, :3]
    seen_length = np.hypot(runs[:, 0], runs[:, 1]) + 0.25 * np.abs(runs[:, 2])
    # Sparse surveys are flown higher, where the beam is wider.
    expected = seen_length * strands[:, 6] * density * max(density**-0.4, 1)
    counts = (expected * 1.25 + rng.random(len(strands))).astype(int)
    which = np.repeat(np.arange(len(strands)), counts)
    rank = np.arange(len(which)) - (np.cumsum(counts) - counts)[which]
    share = (rank + rng.uniform(0.1, 0.9, len(which))) / counts[which]
    points = starts[which] + runs[which] * share[:, None]
    cells = site.find_cells(points[:, :2].T)
    kept = points[:, 2] > np.maximum(site.ground[cells], site.top[cells]) + 0.3
    foliage = (site.leaf_top[cells] - np.maximum(points[:, 2], site.leaf_bottom[cells])).clip(0)
    kept &= rng.random(len(which)) < 0.8 * np.exp(-0.5 * foliage * site.leaf_density[cells])
    kept &= (np.abs(points[:, :2] - site.side / 2) < site.side / 2).all(axis=1)
    lean = np.tile(beams[len(beams) // 2, 3:5], (kept.sum(), 1))
    return np.column_stack([points[kept], lean, strands[which[kept], 7]])


def _select_returns(returns: np.ndarray, recorded: str) -> np.ndarray:
    """Keep and renumber the returns that the sensor records."""
    if recorded == "all":
        return returns
    is_last = returns[:, 4] == returns[:, 5]
    returns = returns[is_last if recorded == "last" else is_last | (returns[:, 4] == 1)]
    returns[:, 4:6] = returns[:, 4:6].clip(1, 1 if recorded == "last" else 2)
    return returns


def _draw_water_returns(rng: Generator) -> tuple[str, float, float]:
    """Return how water answers: the pattern of its returns, its brightness and wave height."""
    pattern = draw_option(rng, {"full": 3, "patchy": 3, "nadir": 3, "scarce": 1.5})
    waves = draw_log_uniform(rng, 0.02, 0.15) if rng.random() < 0.3 else 0.0
    return pattern, draw_log_uniform(rng, 0.06, 0.6), waves


def _thin_water(
    site: Site, rng: Generator, returns: np.ndarray, water: tuple[str, float, float]
) -> np.ndarray:
    """Drop most returns from water, and give the others waves and glints."""
    rows = np.flatnonzero(returns[:, 6] == WATER)
    if len(rows) == 0:
        return returns
    (pattern, shade, waves), (x, y) = water, returns[rows, :2].T
    heading, middle = rng.uniform(0, np.pi), rng.integers(len(rows))
    across = (x - x[middle]) * np.cos(heading) + (y - y[middle]) * np.sin(heading)
    under_track = np.exp(-((across / (site.side * rng.uniform(0.05, 0.3))) ** 2))
    patches = site.draw_noise(rng, rng.uniform(6, 50))[site.find_cells(np.array([x, y]))]
    chance = {
        "full": rng.uniform(0.6, 1.1),
        "patchy": rng.uniform(0.1, 0.6) + 0.4 * patches,
        "nadir": under_track + 0.02,
        "scarce": draw_log_uniform(rng, 0.01, 0.12) * (1 + patches),
    }[pattern]
    returns[rows, 2] += waves * np.sin(across * rng.uniform(0.5, 3) + 2 * patches)
    returns[rows, 3] = shade * rng.lognormal(0, 0.5, len(rows))
    if rng.random() < 0.4:
        glints = rows[rng.random(len(rows)) < under_track**3 * 0.7]
        returns[glints, 3] = rng.uniform(1.5, 6, len(glints))
    return np.delete(returns, rows[rng.random(len(rows)) > chance], axis=0)
