"""The curve through each support's neighbours, as seen from above, and its distance from it.

This is Gaussian process regression on the nearest supports, with one free level for each run.
Curves from straight to tightly bowed are averaged by their evidence. A straight face is so judged
against a straight line, and a doubt about the shape becomes uncertainty. Lengths are in metres.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

_NEIGHBOURS = 10  # On each side.

# The shapes of a face: the size and the length scale of its bends, and its prior probability.
# The shortest bend is one that a conveyor can make, and too long for two supports to fake.
_SHAPES = ((0, 1, 0.6), (0.15, 25, 0.15), (0.2, 12, 0.12), (0.15, 7, 0.08), (0.1, 4.5, 0.05))
_SCATTERS_M = (0.008, 0.016, 0.03)  # Of sound supports about the curve.
_SLOPE_SD = 0.05  # Against the direction in which the legs stand side by side.
_RUN_LEVEL_SD_M = 3.0
_IGNORED_VARIANCE_M2 = 1e4

_OUTLIER_DENSITY = 0.1  # Per metre: one support in twenty is out of line, within half a metre.
_MAX_PASSES = 6
_PULLED_NEIGHBOURS = 2  # On each side of an outlier, which seem out of line while it is fitted.

_SIZE, _LENGTH, _PRIOR, _SCATTER = np.array(
    [(*shape, scatter) for shape, scatter in product(_SHAPES, _SCATTERS_M)]
).T


class Curve(NamedTuple):
    """The curve at N supports. Each field is (N,)."""

    offset: np.ndarray
    """How far the support stands ahead of it."""
    offset_sd: np.ndarray
    slope: np.ndarray
    slope_sd: np.ndarray
    fitted: np.ndarray
    """Whether the curve was fitted to this support."""


def fit_curve(
    along: np.ndarray,
    ahead: np.ndarray,
    sd: np.ndarray,
    run: np.ndarray,
    start: np.ndarray,
    usable: np.ndarray,
) -> Curve:
    """Fit the curve to (N,) positions in the order of the row. `sd` is the deviation of `ahead`.

    The first pass fits the supports in the mask `start`. Each later pass drops those that are out
    of line, and takes in any `usable` one that is in line.
    """
    fitted = start
    for _ in range(_MAX_PASSES):
        curve, log_odds = _predict_from_neighbours(along, ahead, sd, run, fitted)
        worst = maximum_filter1d(np.where(fitted, log_odds, 0), 2 * _PULLED_NEIGHBOURS + 1)
        fitted = usable & ((log_odds < 0) | (fitted & (log_odds < worst)))
        if np.array_equal(fitted, curve.fitted):
            break
    return curve


def _predict_from_neighbours(
    along: np.ndarray, ahead: np.ndarray, sd: np.ndarray, run: np.ndarray, fitted: np.ndarray
) -> tuple[Curve, np.ndarray]:
    """Return the curve, and the (N,) log odds that each support is out of line.

    The arrays' axes are the shape with its scatter, the support, and its neighbours.
    """
    own = np.arange(len(along))[:, None]
    width = min(2 * _NEIGHBOURS, len(along) - 1)
    near = np.clip(own - _NEIGHBOURS, 0, len(along) - 1 - width) + np.arange(width)
    near += near >= own
    s, y = along[near] - along[own], ahead[near] - ahead[own]
    size, length, scatter = (one[:, None, None] for one in (_SIZE, _LENGTH, _SCATTER))

    apart = s[:, :, None] - s[:, None]
    covariance = size[..., None] ** 2 * np.exp(-((apart / length[..., None]) ** 2) / 2)
    covariance += _SLOPE_SD**2 * s[:, :, None] * s[:, None]
    covariance += _RUN_LEVEL_SD_M**2 * (run[near][:, :, None] == run[near][:, None])
    noise = scatter**2 + np.where(fitted, sd**2, _IGNORED_VARIANCE_M2)[near]
    covariance += noise[..., None] * np.eye(width)
    bend = size**2 * np.exp(-((s / length) ** 2) / 2)
    with_level = bend + _RUN_LEVEL_SD_M**2 * (run[near] == run[own])
    with_slope = bend * s / length**2 + _SLOPE_SD**2 * s
    vectors = np.stack(np.broadcast_arrays(y, with_level, with_slope), axis=-1)
    products = vectors.mT @ np.linalg.solve(covariance, vectors)

    evidence = (
        np.log(_PRIOR)[:, None] - (products[..., 0, 0] + np.linalg.slogdet(covariance)[1]) / 2
    )
    offset, slope = -products[..., 0, 1], products[..., 0, 2]
    level_variance = size[..., 0] ** 2 + _RUN_LEVEL_SD_M**2 - products[..., 1, 1]
    slope_variance = (size / length)[..., 0] ** 2 + _SLOPE_SD**2 - products[..., 2, 2]

    # A support that is in line draws the curve towards itself, and one that is out does not.
    total = level_variance + scatter[..., 0] ** 2 + sd**2
    kept = 1 - level_variance / total
    if_in_line = evidence - (offset**2 / total + np.log(2 * np.pi * total)) / 2
    if_out = evidence + np.log(_OUTLIER_DENSITY)
    log_weights = np.concatenate([if_in_line, if_out])
    offsets, offset_sd = _mix(
        np.concatenate([kept * offset, offset]),
        np.concatenate([kept * level_variance, level_variance]),
        log_weights,
    )
    slopes = _mix(slope, slope_variance, np.logaddexp(if_in_line, if_out))
    log_odds = np.logaddexp.reduce(if_out) - np.logaddexp.reduce(if_in_line)
    return Curve(offsets, np.hypot(offset_sd, sd), *slopes, fitted), log_odds


def _mix(
    means: np.ndarray, variances: np.ndarray, log_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N,) mean and deviation of a mixture of (K, N) normal distributions."""
    weights = np.exp(log_weights - np.logaddexp.reduce(log_weights))
    mean = (weights * means).sum(axis=0)
    return mean, np.sqrt((weights * (variances + (means - mean) ** 2)).sum(axis=0))
