"""Bare terrain: plains, hills, mountains, cliffs, pits, terraces and earthworks."""

import numpy as np
from numpy.random import Generator

from shipped.aerial.grid import Course, Grid, draw_log_uniform, draw_option, smooth_step


def draw_terrain(grid: Grid, rng: Generator, landform: str) -> np.ndarray:
    """Return the heights of one of `LANDFORMS`, at times with the features of another."""
    bases, add_feature = LANDFORMS[landform]
    heights = _draw_relief(grid, rng, draw_option(rng, bases))
    if add_feature:
        add_feature(grid, rng, heights)
    if landform != "flat":
        if rng.random() < 0.3:
            extras = {_add_dikes: 3, _add_ditches: 3, _add_heaps: 2, _add_step: 2, _add_terraces: 1}
            draw_option(rng, extras)(grid, rng, heights)
        if rng.random() < 0.9:
            _add_micro_relief(grid, rng, heights)
    return heights


def _draw_relief(grid: Grid, rng: Generator, base: str) -> np.ndarray:
    """Sum octaves of noise on a tilted plane. Folded octaves give ridges and gullies."""
    if base == "flat":
        return grid.fill(0)
    slopes = {"plain": (0.002, 0.025), "rolling": (0.03, 0.15), "hill": (0.13, 0.45)}
    slope = draw_log_uniform(rng, *slopes.get(base, (0.4, 0.95)))
    along, _ = grid.measure_offsets(grid.draw_frame(rng))
    heights = along * (slope * rng.uniform(0, 0.9))
    metres, decay = draw_log_uniform(rng, 120, 450), rng.uniform(0.45, 0.75)
    fold_chance = {"hill": 0.25, "mountain": 0.6}.get(base, 0)
    slope *= 0.8
    while metres > 7:
        octave = grid.draw_noise(rng, metres)
        if rng.random() < fold_chance:
            octave = np.sqrt(octave**2 + rng.uniform(0, 0.15) ** 2) * draw_option(
                rng, {-1: 1, 1: 1}
            )
        heights += octave * (slope * metres / 3)
        metres, slope = metres / 2.4, slope * decay
    if base == "mountain" and rng.random() < 0.7:
        _add_rock(grid, rng, heights, smooth_step(grid.draw_noise(rng, 60) + rng.normal()))
    return heights


def _add_micro_relief(grid: Grid, rng: Generator, heights: np.ndarray) -> None:
    patches = smooth_step(0.6 + 0.5 * grid.draw_noise(rng, 40))
    bumps = grid.draw_noise(rng, rng.uniform(3, 8)) * draw_log_uniform(rng, 0.01, 0.14)
    bumps += grid.draw_noise(rng, rng.uniform(0.6, 1.5)) * draw_log_uniform(rng, 0.004, 0.04)
    heights += bumps * (0.2 + patches)


def _add_rock(grid: Grid, rng: Generator, heights: np.ndarray, share: np.ndarray) -> None:
    """Add crags, ledges and boulders in proportion to `share`."""
    metres = rng.uniform(4, 14)
    rock = (0.8 - np.abs(grid.draw_noise(rng, metres))) * (metres * rng.uniform(0.02, 0.11))
    rock += (grid.draw_noise(rng, rng.uniform(1.5, 4)) - 1.6).clip(0, 0.8) * rng.uniform(0, 1.4)
    layer = rng.uniform(3, 14)
    rock += np.sin((heights + rock) * (2 * np.pi / layer)) * (layer * rng.uniform(0, 0.13))
    heights += rock * share


def _add_step(grid: Grid, rng: Generator, heights: np.ndarray) -> None:
    """Add one or two vertical or steep steps that cross the whole grid."""
    for _ in range(1 + (rng.random() < 0.3)):
        _, across = grid.measure_offsets(grid.draw_frame(rng, 0.6))
        if rng.random() < 0.55:
            across += grid.draw_outline_noise(rng, rng.uniform(25, 150))
        rise = rng.uniform(1, 15) if rng.random() < 0.7 else rng.uniform(1, 4)
        run = 0.01 if rng.random() < 0.5 else rise * rng.uniform(0.1, 1.2)
        heights += rise * (across / run).clip(0, 1)


def _add_cliffs(grid: Grid, rng: Generator, heights: np.ndarray) -> None:
    """Add rock faces of changing height, with scree at their feet."""
    _, across = grid.measure_offsets(grid.draw_frame(rng, 0.5))
    faces = grid.fill(0)
    for _ in range(rng.integers(1, 4 + grid.side // 200)):
        across += grid.draw_outline_noise(rng, rng.uniform(25, 120)) * rng.uniform(1, 2.2)
        rise = draw_log_uniform(rng, 5, 50)
        run, scree = rise * rng.uniform(0.05, 0.5), rng.uniform(0.02, 0.35)
        profile = (1 - scree) * (across / run).clip(0, 1)
        profile += scree * (1 + across / (scree * rise * 3)).clip(0, 1) ** 2
        heights += profile * rise * (1 + 0.35 * grid.draw_noise(rng, 110)).clip(0)
        faces += (1.2 - np.abs(across - run / 2) / (run + 6)).clip(0)
        across -= run + rng.uniform(5, 60)
    _add_rock(grid, rng, heights, faces.clip(0.05, 1))


def _draw_blob(grid: Grid, rng: Generator, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the distance inside an irregular closed outline, and the offset across its axis."""
    along, across = grid.measure_offsets(grid.draw_frame(rng, 0.6))
    along /= rng.uniform(1, 2)
    boxy = rng.uniform(0, 0.9)
    distance = (1 - boxy) * np.sqrt(along**2 + across**2)
    distance += boxy * np.maximum(np.abs(along), np.abs(across))
    return radius - distance + grid.draw_outline_noise(rng, radius * rng.uniform(0.6, 1.4)), across


def _add_quarry(grid: Grid, rng: Generator, heights: np.ndarray) -> None:
    """Cut pits that may overlap and leave spurs between them, and add spoil heaps."""
    for _ in range(rng.integers(1, 4)):
        _cut_pit(grid, rng, heights)
    if rng.random() < 0.6:
        _add_heaps(grid, rng, heights)


def _cut_pit(grid: Grid, rng: Generator, heights: np.ndarray) -> None:
    """Cut a pit with level benches and haul ramps. On a slope it is open on the low side."""
    radius = grid.side * rng.uniform(0.05, 0.2)
    inside, across = _draw_blob(grid, rng, radius)
    benches, usual_rise = int(rng.integers(2, 7)), draw_log_uniform(rng, 3.5, 20)
    rim = heights[inside > inside.max() - radius]
    floor = float(np.median(rim[::7])) - usual_rise * benches * rng.uniform(0.55, 1)
    pit, outside, faces = grid.fill(floor), -inside, grid.fill(0)
    wobbles = [
        grid.draw_outline_noise(rng, metres) for metres in rng.uniform((15, 50), (50, 150)).tolist()
    ]
    steepness, has_berms = rng.uniform(0.08, 0.9), rng.random() < 0.5
    for _ in range(benches + 1):
        rise, width = usual_rise * rng.uniform(0.6, 1.3), draw_log_uniform(rng, 4, 35)
        edge = outside + wobbles[0] * rng.normal(0, 0.6) + wobbles[1] * rng.normal(0, 0.6)
        run = rise * steepness * rng.uniform(0.7, 1.3)
        face = (edge / run).clip(0, 1)
        faces += face * (1 - face)
        if rng.random() < 0.5:
            # A ramp is a strip along which the face is stretched to a gentle grade.
            aside = np.abs(across - rng.normal(0, radius * 0.6)) - rng.uniform(3, 8)
            ramp, spread = edge / (rise * rng.uniform(4, 9)) + 0.7, aside.clip(0) / run
            face = face.clip(ramp.clip(0, 1) - spread, ramp.clip(0, 1) + spread)
        pit += rise * face
        if has_berms:
            pit += (1 - np.abs(edge - run - 1.5) / 1.5).clip(0) * rng.uniform(0, 1.3)
        outside -= run + width
    pit += outside.clip(0) * rng.uniform(0.6, 2)
    _add_rock(grid, rng, pit, (faces * 3).clip(0.02, 0.7))
    np.minimum(heights, pit, out=heights)


def _add_mesa(grid: Grid, rng: Generator, heights: np.ndarray) -> None:
    """Add a flat-topped hill or spoil tip, with sloping and irregular sides."""
    inside, _ = _draw_blob(grid, rng, max(grid.side * rng.uniform(0.1, 0.35), 14))
    for _ in range(rng.integers(1, 4)):
        rise = draw_log_uniform(rng, 2, 22)
        run = rise / draw_log_uniform(rng, 0.45, 2.5)
        face = (inside / run).clip(0, 1)
        gullies = np.abs(grid.draw_noise(rng, rng.uniform(4, 12))) * rng.uniform(0, 0.25)
        heights += rise * face - face * (1 - face) * gullies * min(rise, 10)
        inside += grid.draw_outline_noise(rng, 40) - run - rng.uniform(4, 30)


def _add_heaps(grid: Grid, rng: Generator, heights: np.ndarray) -> None:
    """Add cones and ridges of loose material, some with a flat top."""
    lumps = grid.draw_noise(rng, 6)
    for _ in range(rng.integers(1, 12)):
        radius = draw_log_uniform(rng, 2, 22)
        ridge = radius * rng.exponential(0.8)
        plot = grid.cover(grid.draw_frame(rng), 2.6 * radius + 2 * ridge, 2.6 * radius)
        inside = radius - np.hypot((np.abs(plot.along) - ridge).clip(0), plot.across)
        inside += lumps[plot.cells] * min(radius * 0.07, 0.5)
        heights[plot.cells] += inside.clip(0, radius * rng.uniform(0.4, 1.3)) * rng.uniform(
            0.4, 0.8
        )


def _add_terraces(grid: Grid, rng: Generator, heights: np.ndarray) -> None:
    """Turn slopes into steps that follow the contours."""
    slope = float(np.abs(np.diff(grid.to_square(heights)[::16])).mean()) * 1.5 / grid.cell + 1e-3
    rise = float(np.clip(slope * rng.uniform(5, 25), 0.6, 6))
    riser = float(np.clip(draw_log_uniform(rng, 0.2, 3) * slope / rise, 0.01, 0.5))
    levels = (heights + grid.draw_noise(rng, 70) * (0.4 * rise)) / rise
    part = levels - np.floor(levels)
    share = smooth_step(grid.draw_noise(rng, 90) * 2 + rng.uniform(0.5, 3)) * rng.uniform(0.7, 1)
    heights += ((part / riser).clip(0, 1) - part - 0.5) * rise * share


def _add_dikes(grid: Grid, rng: Generator, heights: np.ndarray) -> None:
    for _ in range(rng.integers(1, 4)):
        rise, crest = draw_log_uniform(rng, 1, 11), draw_log_uniform(rng, 2, 25)
        runs = rise * rng.uniform(1, 4, 2)
        course = Course.draw(grid, rng, grid.draw_frame(rng, 0.7))
        plot = course.cover(grid, crest + 2 * runs.max())
        profile = 1 - (np.abs(plot.across) - crest / 2) / np.where(plot.across > 0, *runs)
        if rng.random() < 0.25:
            profile = np.minimum(profile, plot.along / runs[0])
        heights[plot.cells] += rise * profile.clip(0, 1)


def _add_ditches(grid: Grid, rng: Generator, heights: np.ndarray) -> None:
    frame = grid.draw_frame(rng)
    for _ in range(rng.integers(1, 8)):
        width = draw_log_uniform(rng, 1.5, 12)
        start = frame.move(*rng.normal(0, grid.side / 3, 2), rng.integers(2) * np.pi / 2)
        plot = Course.draw(grid, rng, start, 0.02).cover(grid, width)
        depth = width * rng.uniform(0.12, 0.4)
        heights[plot.cells] -= depth * (1.4 - 2.8 * np.abs(plot.across) / width).clip(0, 1)


# Each landform has the weights of the reliefs that it may lie on, and the feature that it adds.
LANDFORMS = {
    "flat": ({"flat": 1, "plain": 1}, None),
    "plain": ({"plain": 1}, None),
    "rolling": ({"rolling": 1}, None),
    "hill": ({"hill": 1}, None),
    "mountain": ({"mountain": 1}, None),
    "cliff": ({"plain": 1, "rolling": 2, "hill": 2, "mountain": 1}, _add_cliffs),
    "quarry": ({"plain": 2, "rolling": 3, "hill": 4}, _add_quarry),
    "mesa": ({"plain": 3, "rolling": 2}, _add_mesa),
    "step": ({"flat": 2, "plain": 3, "rolling": 2, "hill": 1}, _add_step),
    "terraces": ({"rolling": 1, "hill": 3}, _add_terraces),
    "dike": ({"plain": 4, "rolling": 1}, _add_dikes),
}
