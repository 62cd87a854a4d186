"""Fitting the motion that the supports of a face share, from their positions in two surveys.

Both surveys have z up, so a change of coordinates is a turn about z and a shift. What remains
along each of the face's axes is a smooth curve, from drift or an uneven advance, and steps, where
single supports or whole runs have moved. The common motion is the curve through the largest group.
Where no smooth curve fits and most of the face is straight, the curve is a line, so that a snake
or a sagging roof is left to the supports in it.
"""

from typing import NamedTuple

import numpy as np

from pointwright.geometry.transforms import rotation_about_z

SIGNIFICANT_SDS = 4  # High, because a face has about a thousand values that could seem changed.
MIN_SUPPORTS = 4  # Of three, a turn cannot be told from one support that has moved.

_MAX_SCATTER_M = 0.035  # Supports that were set anew, each within 50 mm of its line.
_SCATTER_QUANTILE, _NORMAL_AT_QUANTILE = 0.35, 0.454  # Low, as a third may have moved on their own.
_GROUP_SDS = 3
_ITERATIONS = 3
_MIN_BEND_SUPPORTS = 8
_SUPPORTS_PER_BEND_TERM = 20
_MIN_BEND_M = 0.05
_MIN_STRAIGHT_SHARE = 0.55  # Of the supports, that must lie in long runs along one direction.
_MIN_RUN_SHARE = 0.12
_RAMP_SUPPORTS, _MAX_RAMP_STEP_M, _MAX_MISS_M = 4, 0.15, 0.022
_MIN_RESTING_SHARE = 0.25
_HEADING_SD_RAD = 0.003  # The error of the face's direction.


class MotionProfile(NamedTuple):
    """How far N supports have moved along one axis, in metres."""

    level: float
    """The common motion at the middle of the face."""
    slope: float
    """Its growth in a metre to the left, or 0 if that is within the noise."""
    bend: float
    """Its largest departure from a straight line, or 0 if that is within the noise."""
    residuals: np.ndarray
    """(N,) each support's own motion."""
    sd: np.ndarray
    """(N,) the deviation of each residual, which includes that of the curve."""
    members: int
    """The supports that share the common motion."""


class FaceMotion(NamedTuple):
    """The motion from an earlier survey to a later one."""

    turn: float
    """In radians about z, or 0 if it is within the noise."""
    forward: MotionProfile
    left: MotionProfile
    up: MotionProfile


def _find_mode(values: np.ndarray) -> float:
    """Return the median of the shortest interval that holds half of (N,) values, N > 2."""
    ordered, half = np.sort(values), (len(values) + 1) // 2
    start = (ordered[half - 1 :] - ordered[: 1 - half]).argmin()
    return float(np.median(ordered[start : start + half]))


def _estimate_scatter(values: np.ndarray) -> float:
    """Return the deviation of (N,) values about their neighbours, which steps do not inflate."""
    steps = np.diff(values)
    spread = np.quantile(np.abs(steps - _find_mode(steps)), _SCATTER_QUANTILE, method="lower")
    return float(spread / _NORMAL_AT_QUANTILE / np.sqrt(2))


def fit_motion(
    before: np.ndarray, now: np.ndarray, sd: np.ndarray, frame: np.ndarray
) -> FaceMotion:
    """Fit the common motion of at least `MIN_SUPPORTS` supports, in their order along the face.

    `before` and `now` are (N, 3) positions in metres with z up, and `sd` is the (N, 3) deviation
    of their difference. `frame` has the later survey's forward, left and up as its rows.
    """
    centre = before.mean(axis=0)
    along = (now - now.mean(axis=0)) @ frame[1]
    sd = np.sqrt(sd**2 @ frame.T**2)

    def measure_moves(turn: float) -> np.ndarray:
        return (now - centre - (before - centre) @ rotation_about_z(turn).T) @ frame.T

    # Only the few gaps at a step between runs have turned on their own.
    earlier_gaps, later_gaps = (np.diff(xyz[:, 0] + 1j * xyz[:, 1]) for xyz in (before, now))
    turns = later_gaps * earlier_gaps.conj()
    rough = np.angle(turns.sum())
    turn = float(rough) + _find_mode(np.angle(turns * np.exp(-1j * rough)))
    for _ in range(_ITERATIONS):
        forward, slope_sd = _fit_profile(along, measure_moves(turn)[:, 0], sd[:, 0], sloped=True)
        turn -= forward.slope / frame[2, 2]
    if abs(turn) < SIGNIFICANT_SDS * slope_sd:
        turn = 0.0

    moves = measure_moves(turn)
    # After a turn, the slope stays in the fit, so that its error reaches the residuals.
    forward, _ = _fit_profile(along, moves[:, 0], sd[:, 0], sloped=bool(turn))
    # The error of the face's direction turns a little of an advance into a move across it.
    across = np.hypot(sd[:, 1:], _HEADING_SD_RAD * forward.residuals[:, None])
    left, up = (_fit_profile(along, moves[:, k], across[:, k - 1], sloped=False)[0] for k in (1, 2))
    if not turn:
        left, up = _prefer_rest(left), _prefer_rest(up)
    return FaceMotion((turn + np.pi) % (2 * np.pi) - np.pi, forward, left, up)


def _prefer_rest(profile: MotionProfile) -> MotionProfile:
    """Return the profile with the supports that have not moved as its group, if there are enough.

    They show that the coordinates are the same, and so that the others have moved.
    """
    moves, reach = profile.residuals + profile.level, _GROUP_SDS * np.median(profile.sd)
    is_resting = np.abs(moves) < reach
    count = int(is_resting.sum())
    if abs(profile.level) < 3 * reach or count < max(2, _MIN_RESTING_SHARE * len(moves)):
        return profile
    level = float(np.median(moves[is_resting]))
    return profile._replace(level=level, residuals=moves - level, members=count)


def _find_straight_groups(
    along: np.ndarray, moves: np.ndarray, sd: np.ndarray
) -> np.ndarray | None:
    """Return groups as from `_group_levels` if most (N,) moves lie on parallel lines, else None."""
    lag = max(len(along) // 5, 1)
    slopes = (moves[lag:] - moves[:-lag]) / (along[lag:] - along[:-lag])
    misses = (moves - moves[:-lag, None] - slopes[:, None] * (along - along[:-lag, None])) / sd
    on_line = np.abs(misses[np.minimum(misses**2, _GROUP_SDS**2).sum(axis=1).argmin()]) < _GROUP_SDS
    levels = moves - along * np.polyfit(along[on_line], moves[on_line] - np.median(moves), 1)[0]
    groups = _group_levels(levels, sd)
    sizes = np.bincount(groups)
    straight = sizes[sizes >= max(MIN_SUPPORTS, _MIN_RUN_SHARE * len(along))].sum()
    return groups if straight >= _MIN_STRAIGHT_SHARE * len(along) else None


def _fit_profile(
    along: np.ndarray, moves: np.ndarray, sd: np.ndarray, *, sloped: bool
) -> tuple[MotionProfile, float]:
    """Fit one polynomial to (N,) moves, with a level for each group of supports that moved alike.

    Its bend, and its slope unless `sloped`, are kept only if they are significant. Also returns
    the deviation of the slope.
    """
    gaps = np.diff(along)
    rate = _find_mode(np.diff(moves) / gaps)
    noise = np.maximum(sd, min(_estimate_scatter(moves - rate * along), _MAX_SCATTER_M))
    steps = np.diff(moves) - rate * gaps
    is_jump = np.abs(steps) > _GROUP_SDS * np.hypot(noise[1:], noise[:-1])
    groups = _group_levels(np.append(0, np.cumsum(steps * is_jump)) + moves[0], noise)

    half = np.abs(along).max()
    is_short = len(along) < _MIN_BEND_SUPPORTS
    most = 1 if is_short else 2 + len(along) // _SUPPORTS_PER_BEND_TERM
    terms = np.polynomial.legendre.legvander(along / half, most)[:, 1:]
    if not is_short and _has_ramp(steps * is_jump, _solve(terms, groups, moves, noise), noise):
        straight = _find_straight_groups(along, moves, noise)
        if straight is not None:
            groups, most, terms = straight, 1, terms[:, :1]
    for _ in range(_ITERATIONS):
        fits = {degree: _solve(terms[:, :degree], groups, moves, noise) for degree in (0, 1, most)}
        bend = np.abs(terms[:, 1:] @ fits[most].coefficients[1:most]).max()
        if bend > _MIN_BEND_M and _is_better(fits[most], fits[1]):
            degree = most
        else:
            # A few supports do not show their scatter, which could then pass for a slope.
            is_slight = is_short and abs(fits[1].coefficients[0]) < _MIN_BEND_M
            degree, bend = int(sloped or (_is_better(fits[1], fits[0]) and not is_slight)), 0
        fit = fits[degree]
        curve = terms[:, :degree] @ fit.coefficients[:degree]
        level = fit.coefficients[degree]
        groups = _group_levels(moves - curve, noise)

    common = np.column_stack([terms[:, :degree], np.ones(len(along))])
    variance = ((common @ fit.covariance[: degree + 1, : degree + 1]) * common).sum(axis=1)
    slope = fit.coefficients[0] / half if degree else 0
    residuals, residual_sd = moves - curve - level, np.sqrt(sd**2 + variance)
    count = int((groups == 0).sum())
    profile = MotionProfile(float(level), float(slope), float(bend), residuals, residual_sd, count)
    return profile, float(np.sqrt(fits[max(degree, 1)].covariance[0, 0]) / half)


class _LinearFit(NamedTuple):
    coefficients: np.ndarray
    """Of the polynomial's terms, and then the level of each group."""
    covariance: np.ndarray
    misfits: np.ndarray
    """(N,) in deviations."""


def _solve(terms: np.ndarray, groups: np.ndarray, moves: np.ndarray, sd: np.ndarray) -> _LinearFit:
    """Return the weighted least squares of (N, K) terms and a level for each group."""
    design = np.column_stack([terms, groups[:, None] == np.arange(groups.max() + 1)]) / sd[:, None]
    inverse = np.linalg.pinv(design)
    offset = np.median(moves)  # A shift of 10⁶ m must not leak into terms that the data leave free.
    wanted = (moves - offset) / sd
    coefficients = inverse @ wanted
    misfits = wanted - design @ coefficients
    coefficients[terms.shape[1] :] += offset
    return _LinearFit(coefficients, inverse @ inverse.T, misfits)


def _is_better(richer: _LinearFit, plainer: _LinearFit) -> bool:
    """Return whether the added terms explain more than noise would."""
    added = len(richer.coefficients) - len(plainer.coefficients)
    gain = (plainer.misfits**2 - richer.misfits**2).sum()
    return bool(gain > SIGNIFICANT_SDS**2 + 2 * (added - 1))


def _has_ramp(jumps: np.ndarray, curve: _LinearFit, sd: np.ndarray) -> bool:
    """Return whether the moves climb somewhere too steeply for drift, and too gently for a step.

    That shows as small (N - 1,) `jumps` in one direction, or as a stretch that the curve misses.
    """
    window = np.ones(_RAMP_SUPPORTS)
    small = np.sign(jumps) * (np.abs(jumps) < _MAX_RAMP_STEP_M)
    misses = np.convolve(curve.misfits * sd, window / _RAMP_SUPPORTS, "valid")
    return bool(np.abs(np.convolve(small, window)).max() > 1 or np.abs(misses).max() > _MAX_MISS_M)


def _group_levels(levels: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """Return (N,) indices of groups of like levels, the largest first.

    Of two groups of one size, the one that has moved less comes first.
    """
    groups, reach = np.full(len(levels), -1), _GROUP_SDS * np.median(sd)
    while (free := groups < 0).any():
        rest = np.sort(levels[free])
        first, last = np.searchsorted(rest, rest - reach), np.searchsorted(rest, rest + reach)
        best = np.lexsort((np.abs(rest), first - last))[0]
        centre = rest[(first[best] + last[best] - 1) // 2]
        groups[free & (np.abs(levels - centre) <= SIGNIFICANT_SDS * sd)] = groups.max() + 1
    return groups
