"""The floor, neighbours and occluders that a training view has around its object.

They are boxes, drums and balls, which rays are cast at directly, so that each view has new ones.
Lengths are in diagonals of the object.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pointwright.complete.partial import PartialCloud, Surroundings
from pointwright.complete.training.generated import draw_log_uniform
from pointwright.geometry.boxes import bounds
from pointwright.geometry.transforms import normalise, rotation_about_z
from pointwright.runtime.jit import kernel

_RAY_STEP = 0.028  # A little finer than the network's depth image.
_WINDOW = 0.95
_MIN_SHOWN_SHARE = 0.3
_MIN_SHOWN_POINTS = 16
_BOX, _DRUM, _BALL = 0, 2, 3  # A solid's kind is the number of its axes that are round.


class RayGrid(NamedTuple):
    """The rays that were cast at an object."""

    axes: np.ndarray
    """(3, 3) rows: ahead, left and up."""
    left: np.ndarray
    """(L,) evenly spaced slopes."""
    up: np.ndarray
    """(U,) evenly spaced slopes."""
    depths: np.ndarray
    """(L, U) along the first axis. Infinite for a miss, and NaN for a hit that did not return."""


class Solid(NamedTuple):
    """A box, a drum or a ball."""

    kind: int
    centre: np.ndarray
    half: np.ndarray
    """(3,) half its size along its own axes."""
    axes: np.ndarray
    """(3, 3) rows."""


def place_in_scene(
    partial: PartialCloud, grid: RayGrid, whole: np.ndarray, tallest: float, rng: Generator
) -> PartialCloud:
    """Return the view of an object among random things, which hide some of it.

    Args:
        whole: (N, 3) points on the object's true surface.
        tallest: the greatest half height of a neighbour.
    """
    floor = float(whole[:, 2].min())
    solids = [_draw_neighbour(whole, partial.sensor, tallest, rng) for _ in range(rng.integers(4))]
    chance = rng.random()
    if chance < 0.07:
        solids.append(_draw_stacked(whole, 1, rng))
    elif chance < 0.17:
        solids.append(_draw_stacked(whole, -1, rng))
        floor -= 2 * solids[-1].half[2]
    if rng.random() < 0.25:
        solids.append(draw_screen(partial, grid.axes, rng.uniform(0.1, 0.45), rng))
    shown = cast_at_solids(partial.sensor, partial.xyz - partial.sensor, solids) > 1
    if shown.sum() < max(_MIN_SHOWN_SHARE * len(shown), _MIN_SHOWN_POINTS):
        solids, floor = [], float(whole[:, 2].min())
    else:
        partial = partial.take(shown)
    has_floor = rng.random() < 0.88 and partial.sensor[2] > floor
    returns = _scan_scene(partial.sensor, grid, solids, floor if has_floor else None, rng)
    if rng.random() < 0.05:  # The edge of the field of view.
        side = _draw_side(grid.axes, rng)
        slopes = normalise(partial.xyz - partial.sensor) @ side
        edge = np.quantile(slopes, rng.uniform(0.55, 0.95))
        partial = partial.take(slopes <= edge)
        returns = returns[normalise(returns - partial.sensor) @ side <= edge]
    # Removing the floor also removes the foot of the object.
    heights = partial.xyz[:, 2]
    foot = min(whole[:, 2].min() + draw_log_uniform(0.002, 0.04, rng), np.quantile(heights, 0.25))
    partial = partial.take(heights >= foot) if has_floor else partial
    level = floor + rng.normal(0, 0.002) if has_floor else None
    return partial._replace(
        surroundings=Surroundings(returns[:0] if rng.random() < 0.06 else returns, level)
    )


def draw_screen(partial: PartialCloud, axes: np.ndarray, share: float, rng: Generator) -> Solid:
    """Return a board between sensor and object that hides a `share` of the points.

    It mostly comes in from one side, and ends at a random place beyond the object's edge.
    """
    side, offsets = _draw_side(axes, rng), partial.xyz - partial.sensor
    depths = offsets @ axes[0]
    slopes, start = offsets @ side / depths, rng.random() * (1 - share)
    if rng.random() < 0.75:
        low, high = np.quantile(slopes, [1 - share, 1])
        high += draw_log_uniform(0.01, 0.8, rng) / depths.mean()
    else:
        low, high = np.quantile(slopes, [start, start + share])
    depth = depths.min() * (1 - draw_log_uniform(0.01, 0.5, rng))
    centre = partial.sensor + depth * (axes[0] + (low + high) / 2 * side)
    half = np.array([1e-3, depth * (high - low) / 2 + 1e-6, rng.uniform(0.5, 1.5)])
    return Solid(_BOX, centre, half, np.array([axes[0], side, np.cross(axes[0], side)]))


def cast_at_solids(origin: np.ndarray, rays: np.ndarray, solids: list[Solid]) -> np.ndarray:
    """Return the multiple of each of (N, 3) rays at which it first meets a solid, or infinity."""
    nearest = np.full(len(rays), np.inf)
    for kind, centre, half, axes in solids:
        to_unit = axes.T / half
        hits = _cast_at_unit_solid((origin - centre) @ to_unit, rays @ to_unit, kind)
        nearest = np.minimum(nearest, np.where(hits > 0, hits, np.inf))
    return nearest


def _draw_side(axes: np.ndarray, rng: Generator) -> np.ndarray:
    angle = rng.uniform(0, 2 * np.pi)
    return np.cos(angle) * axes[1] + np.sin(angle) * axes[2]


def _draw_neighbour(whole: np.ndarray, sensor: np.ndarray, tallest: float, rng: Generator) -> Solid:
    """Return a solid on the floor that touches the object or stands near it, often in front."""
    kind, axes = rng.choice([_BOX, _BOX, _DRUM, _BALL]), rotation_about_z(rng.uniform(0, np.pi))
    half = np.array([*np.exp(rng.uniform(-2.4, -0.7, 2)), draw_log_uniform(0.06, tallest, rng)])
    bearing = np.arctan2(sensor[1], sensor[0]) + rng.normal(0, 0.7 if rng.random() < 0.4 else 9)
    away = np.array([np.cos(bearing), np.sin(bearing), 0])
    reach = np.linalg.norm(axes @ away * half, ord=1 if kind == _BOX else 2)
    centre = away * ((whole @ away).max() + reach + rng.exponential(0.12))
    centre[2] = whole[:, 2].min() + half[2]
    return Solid(int(kind), centre, half, axes)


def _draw_stacked(whole: np.ndarray, side: int, rng: Generator) -> Solid:
    """Return a box or a drum on top of the object for a `side` of 1, or under it for -1."""
    half = rng.uniform(0.08, 0.3, 3) * ([1, 1, 1] if side > 0 else [2.2, 2.2, 1])
    centre = np.array([*rng.normal(0, 0.1, 2), bounds(whole)[int(side > 0), 2] + side * half[2]])
    kind = _BOX if rng.random() < 0.7 else _DRUM
    return Solid(kind, centre, half, rotation_about_z(rng.uniform(0, np.pi)))


def _scan_scene(
    sensor: np.ndarray, grid: RayGrid, solids: list[Solid], floor: float | None, rng: Generator
) -> np.ndarray:
    """Return the (M, 3) returns of some of the grid's rays, and of more rays around them."""
    distance = float(np.linalg.norm(sensor))
    (left, columns), (up, rows) = (_widen_slopes(one, distance) for one in (grid.left, grid.up))
    own = np.pad(grid.depths, (0, 1), constant_values=np.inf)[np.ix_(columns, rows)]
    rays = grid.axes[0] + left[:, None, None] * grid.axes[1] + up[:, None] * grid.axes[2]
    rays = rays.reshape(-1, 3)
    others = cast_at_solids(sensor, rays, solids)
    if floor is not None:
        to_floor = (floor - sensor[2]) / np.minimum(rays[:, 2], -1e-9)
        edge = distance + (draw_log_uniform(0.4, 4, rng) if rng.random() < 0.4 else 4 * distance)
        others = np.minimum(others, np.where(to_floor < edge, to_floor, np.inf))
    if rng.random() < 0.45:  # A wall.
        others = np.minimum(others, distance + draw_log_uniform(0.6, 10, rng))
    others = others.reshape(own.shape)
    if rng.random() < 0.4:  # A projector beside the camera leaves a shadow.
        in_shadow = np.roll(own != np.inf, rng.choice([-2, -1, 1, 2]), axis=0)
        others[in_shadow & (own == np.inf) & (others > distance)] = np.inf
    hides = others < np.where(np.isnan(own), distance - 0.3, own)
    depths = np.where(hides, others, own).ravel()
    kept = np.isfinite(depths) & (rng.random(len(depths)) > rng.uniform(-0.1, 0.1))
    return sensor + rays[kept] * depths[kept, None]


def _widen_slopes(slopes: np.ndarray, distance: float) -> tuple[np.ndarray, np.ndarray]:
    """Return slopes over the whole window, and the index of each in `slopes`, or else -1."""
    step = slopes[1] - slopes[0] if len(slopes) > 1 else _RAY_STEP / distance
    stride = max(round(_RAY_STEP / distance / step), 1)
    first, last = ((np.array([-_WINDOW, _WINDOW]) / distance - slopes[0]) / step).astype(int)
    indices = np.arange(first, last + 1, stride)
    return slopes[0] + indices * step, np.where(
        (indices < 0) | (indices >= len(slopes)), -1, indices
    )


@kernel
def _cast_at_unit_solid(origin: np.ndarray, rays: np.ndarray, round_axes: int) -> np.ndarray:
    """Return where (N, 3) rays enter a solid from -1 to 1, or -1 for a miss."""
    hits = np.empty(len(rays))
    for i in range(len(rays)):
        enters, leaves, a, b, c = -1e30, 1e30, 1e-30, 0.0, -1.0
        for axis in range(3):
            start, along = origin[axis], rays[i, axis] + 1e-12
            if axis < round_axes:
                a, b, c = a + along * along, b + start * along, c + start * start
            else:
                one, other = (-1 - start) / along, (1 - start) / along
                enters, leaves = max(enters, min(one, other)), min(leaves, max(one, other))
        if round_axes:
            root = np.sqrt(max(b * b - a * c, 0.0))
            enters, leaves = max(enters, (-b - root) / a), min(leaves, (-b + root) / a)
        hits[i] = enters if enters < leaves else -1.0
    return hits
