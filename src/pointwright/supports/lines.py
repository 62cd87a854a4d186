"""The face's line, and the parallel one on which supports stand once they have advanced."""

from typing import NamedTuple

import numpy as np

LEAST_SUPPORTS = 4
"""Any two make a line, and of three that are not in line, any may be the one that is out."""
_STEEPEST = 0.08
"""The line's slope against the direction in which the supports' own legs stand side by side."""
_SCATTER = 0.04
_ASTRAY = 0.25
"""A support this far outside the range of an advance still belongs to the second line."""


class Lines(NamedTuple):
    slope: float
    levels: tuple[float, ...]
    """Of each line where `along` is 0, the rear one first."""
    line: np.ndarray
    """(N,) the line of each support."""
    offsets: np.ndarray
    """(N,) how far each stands ahead of its line."""
    sd: np.ndarray


def fit_lines(
    along: np.ndarray, ahead: np.ndarray, sd: np.ndarray, advance: tuple[float, float]
) -> Lines:
    """One line, or two an advance apart, through (N,) places with deviations `sd` ahead."""
    slope, level, step = _likeliest(along, ahead, advance)
    for _ in range(5):
        beyond = ahead - slope * along - level
        second = _on_second_line(beyond, step, advance)
        if second.any():
            step = np.sign(step) * np.clip(abs(np.median(beyond[second])), *advance)
        offsets = beyond - step * second
        # Supports that are out of line must not draw the line to themselves.
        reach = 2 * np.hypot(_SCATTER, 2 * sd)
        weights = np.maximum(1 - (offsets / reach) ** 2, 0) ** 2 / reach**2
        design = np.column_stack([along, np.ones(len(along)), second])
        influence = np.linalg.pinv(design * np.sqrt(weights)[:, None]) * np.sqrt(weights)
        slope, level, step = np.array([slope, level, step]) + influence @ offsets
    if second.any():
        step = np.sign(step) * np.clip(abs(step), *advance)
    offsets = ahead - slope * along - level - step * second
    spread = np.hypot(sd, np.linalg.norm(design @ (influence * sd), axis=1))
    if not second.any():
        return Lines(slope, (level,), np.zeros(len(along), int), offsets, spread)
    line = (second == (step > 0)).astype(int)
    return Lines(slope, tuple(sorted((level, level + step))), line, offsets, spread)


def _on_second_line(beyond: np.ndarray, step: float, advance: tuple[float, float]) -> np.ndarray:
    distance, least = beyond * np.sign(step), max(advance[0] - _ASTRAY, advance[0] / 2)
    return (distance > least) & (distance < advance[1] + _ASTRAY)


def _likeliest(
    along: np.ndarray, ahead: np.ndarray, advance: tuple[float, float]
) -> tuple[float, float, float]:
    """The slope, level and signed step that pass near most supports."""
    slopes = [0.0]
    for stride in {max(len(along) // share, 1) for share in (2, 3, 5, 8, 12)} | {1}:
        through = (ahead[stride:] - ahead[:-stride]) / (along[stride:] - along[:-stride])
        slopes += list(through[:: len(through) // 20 + 1])
    best, found = -np.inf, (0.0, 0.0, 0.0)
    for slope in (slope for slope in slopes if abs(slope) < _STEEPEST):
        levels = ahead - slope * along
        tried = levels[:: len(levels) // 200 + 1]
        support = np.exp(-(((levels - tried[:, None]) / _SCATTER) ** 2) / 2).sum(axis=1)
        steps = tried - tried[support.argmax()]
        in_range = (np.abs(steps) > advance[0] - _SCATTER) & (np.abs(steps) < advance[1] + _SCATTER)
        second = (support * in_range).argmax()
        # Any two supports make a line, so on a short face their own direction breaks the tie.
        score = support.max() + (support * in_range)[second] - (slope / 0.04) ** 2
        if score > best:
            step = steps[second] if in_range.any() else sum(advance) / 2
            best, found = score, (slope, tried[support.argmax()], step)
    return found
