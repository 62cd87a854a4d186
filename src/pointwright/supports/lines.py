"""The lines on which the supports of a face stand, as seen from above, in metres.

`runs` divides the row into runs a web apart, and `curve` measures each support against its
neighbours. This module alternates between the two, because each needs the other's result.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from pointwright.supports.curve import Curve, fit_curve
from pointwright.supports.measurement import COVERAGE_FACTOR, Measurement
from pointwright.supports.runs import FAR_M, MAX_ADVANCING, Runs, find_runs

MIN_SUPPORTS = 3  # Any two make a line.

_MAX_PASSES = 3
_FIRST_SLOPE_GAPS = 9  # Their median outvotes the four gaps of three supports in mid-advance.
_MAX_FIRST_SLOPE = 0.1
_SPIKE_M = 0.06  # A support this far from its neighbours' mean is left out of the first fit.
_MAX_OFFSET_SD_M = 0.2  # A less sure distance says nothing.
# Of three supports that are not in line, or two of a run, any may be the one that is out.
_MIN_WITNESSES = 3
_MIN_WITNESSES_IN_RUN = 2
_RUN_DOUBT = "its run is not clear"


class FaceLines(NamedTuple):
    """Where the lines of N supports lie. Each field is (N,), with NaN or -1 where there is none."""

    along: np.ndarray
    line: np.ndarray
    """How far ahead the support's own line or curve is, at its place along the face."""
    run: np.ndarray
    """The index of its run, in the order of the row."""


class LineFit(NamedTuple):
    """The lines of a row of N supports, and what they show about each support and the face."""

    lines: FaceLines
    offsets: list[Measurement]
    """How far each support stands ahead of its line."""
    slopes: list[Measurement]
    """Of the face at the support: metres ahead for each metre along it."""
    advancing: np.ndarray
    """Whether it is in mid-advance between two runs."""
    doubts: dict[int, str]
    """Why the scan cannot settle whether a support is in line, by its index."""
    levels: np.ndarray
    """(R,) how far each run stands ahead of the rearmost."""
    webs: list[float]
    """The sizes of the steps that are a web."""
    odd_steps: list[tuple[int, int, float]]
    """The indices on either side of each other step, and its size."""
    bow: float
    """How far the face bends ahead of the straight line between its ends, at most."""
    chord_slope: float
    """The slope of that straight line."""


def fit_lines(
    along: np.ndarray,
    ahead: np.ndarray,
    sd: np.ndarray,
    webs: tuple[float, float],
    limit: float,
    closed_ends: tuple[bool, bool] = (False, False),
) -> LineFit | None:
    """Fit the lines to (N,) positions in the order of the row, which are NaN where hidden.

    `sd` is the deviation of `ahead`, `webs` the least and the greatest web, and `limit` how far a
    sound support may be out of line. `closed_ends` tells whether the face is seen to end at the
    first and at the last support. With fewer than `MIN_SUPPORTS` positions the result is None.
    """
    count, slots = len(along), np.flatnonzero(np.isfinite(ahead))
    if len(slots) < MIN_SUPPORTS:
        return None
    along, ahead, sd = along[slots], ahead[slots], sd[slots]
    runs, curve = _fit_runs_and_curve(slots, along, ahead, sd, webs)
    is_in_line = np.abs(curve.offset) + COVERAGE_FACTOR * curve.offset_sd <= limit
    trend = _integrate(curve.slope, along)
    line = ahead - curve.offset
    advancing = _extend_advancing(runs, ahead - trend, curve.offset, is_in_line)
    is_closed = closed_ends[0] and slots[0] == 0, closed_ends[1] and slots[-1] == count - 1
    doubts = _find_doubts(runs, curve, is_in_line | advancing, is_closed)
    # Mid-advance can be told from a fault only if the supports around it show well.
    is_unsure = np.ones(count, bool)
    is_unsure[slots] = COVERAGE_FACTOR * sd > limit
    is_blurred = np.convolve(is_unsure, np.ones(2 * MAX_ADVANCING + 1))[slots + MAX_ADVANCING] > 1
    may_advance = advancing | (np.abs(curve.offset) > FAR_M) & (np.abs(curve.offset) < webs[0])
    doubts |= dict.fromkeys(np.flatnonzero(may_advance & is_blurred).tolist(), _RUN_DOUBT)
    doubts |= dict.fromkeys(_find_thin_runs(runs.run, slots, count), _RUN_DOUBT)

    # The last support of each run and the first of the next show the step between them.
    chain = np.flatnonzero(runs.in_line)
    rises = np.diff((line - trend)[chain])
    at_step = np.diff(runs.run[chain]) > 0
    steps = list(zip(chain[:-1][at_step], chain[1:][at_step], rises[at_step], strict=True))
    levels = np.cumsum([0, *rises[at_step]])
    shape = line[chain] - levels[runs.run[chain]]
    span = along[chain] - along[chain[0]]
    chord_slope = (shape[-1] - shape[0]) / span[-1] if len(chain) > 1 else 0.0
    bends = shape - shape[0] - chord_slope * span

    def spread(values: np.ndarray, blank: float, given: np.ndarray | None = None) -> np.ndarray:
        """Return the values of the supports that show, in their slots of the whole row."""
        row = np.full(count, blank)
        row[slots] = values if given is None else np.where(given, values, blank)
        return row

    has_line = ~advancing & (curve.offset_sd < _MAX_OFFSET_SD_M)
    offsets = (spread(one, np.nan, has_line) for one in (curve.offset, curve.offset_sd))
    slopes = (spread(one, np.nan) for one in (curve.slope, curve.slope_sd))
    return LineFit(
        lines=FaceLines(
            spread(along, np.nan), spread(line, np.nan, has_line), spread(runs.run, -1, ~advancing)
        ),
        offsets=list(map(Measurement, *offsets)),
        slopes=list(map(Measurement, *slopes)),
        advancing=spread(advancing, False),
        doubts={int(slots[index]): doubt for index, doubt in doubts.items()},
        levels=levels - levels.min(),
        webs=[
            float(abs(size))
            for _, after, size in steps
            if not runs.after_odd_step[after] and FAR_M < abs(size) < webs[1] + FAR_M
        ],
        odd_steps=[
            (int(slots[before]), int(slots[after]), float(abs(size)))
            for before, after, size in steps
            if runs.after_odd_step[after]
        ],
        bow=float(bends[np.abs(bends).argmax()]),
        chord_slope=float(chord_slope),
    )


def _fit_runs_and_curve(
    slots: np.ndarray,
    along: np.ndarray,
    ahead: np.ndarray,
    sd: np.ndarray,
    webs: tuple[float, float],
) -> tuple[Runs, Curve]:
    """Find the runs and fit the curve by turns, until the runs stay the same."""
    runs = find_runs(slots, ahead - _estimate_trend(along, ahead), sd, webs)
    for passes_left in reversed(range(_MAX_PASSES)):
        start = runs.in_line & ~_find_spikes(along, ahead, runs)
        curve = fit_curve(along, ahead, sd, runs.run, start, ~runs.advancing)
        again = find_runs(slots, ahead - _integrate(curve.slope, along), sd, webs)
        is_same = (again.run == runs.run).all() and (again.advancing == runs.advancing).all()
        if is_same or passes_left:
            runs = again
        if is_same:
            break
    return runs, curve


def _estimate_trend(along: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    """Return a first (N,) estimate of the face's shape without its steps, from median slopes."""
    gaps = np.diff(along)
    slopes = np.diff(ahead) / gaps
    gentle = np.flatnonzero(np.abs(slopes) < _MAX_FIRST_SLOPE)
    if len(gentle) < MIN_SUPPORTS:
        return np.zeros(len(along))
    medians = median_filter(slopes[gentle], min(_FIRST_SLOPE_GAPS, len(gentle)), mode="reflect")
    return np.cumsum([0, *np.interp(np.arange(len(gaps)), gentle, medians) * gaps])


def _integrate(slope: np.ndarray, along: np.ndarray) -> np.ndarray:
    return np.cumsum([0, *(slope[:-1] + slope[1:]) / 2 * np.diff(along)])


def _find_spikes(along: np.ndarray, ahead: np.ndarray, runs: Runs) -> np.ndarray:
    """Return which supports stand out most from the two beside them in their run."""
    chain = np.flatnonzero(runs.in_line)
    before, own, after = chain[:-2], chain[1:-1], chain[2:]
    share = (along[own] - along[before]) / (along[after] - along[before])
    heights = np.zeros(len(along) + 2)
    between = ahead[before] + share * (ahead[after] - ahead[before])
    heights[own + 1] = np.abs(ahead[own] - between) * (runs.run[before] == runs.run[after])
    return heights[1:-1] > np.maximum(np.maximum(heights[:-2], heights[2:]), _SPIKE_M)


def _extend_advancing(
    runs: Runs, level: np.ndarray, offset: np.ndarray, is_in_line: np.ndarray
) -> np.ndarray:
    """Return which supports are in mid-advance, with those that have barely begun or finished.

    Such a one is at the edge of its run, and out of line towards the other run.
    """
    advancing = runs.advancing.copy()
    chain = np.flatnonzero(runs.in_line)
    for at in np.flatnonzero(np.diff(runs.run[chain])):
        before, after = chain[at], chain[at + 1]
        if runs.after_odd_step[after]:
            continue
        rise, room = level[after] - level[before], MAX_ADVANCING - advancing[before:after].sum()
        for index, outward in ((before, -1), (after, 1)):
            while room and 0 <= index < len(level) and not is_in_line[index]:
                if not 0 < -outward * np.sign(rise) * offset[index] < FAR_M:
                    break
                advancing[index] = True
                index, room = index + outward, room - 1
    return advancing


def _find_thin_runs(run: np.ndarray, slots: np.ndarray, count: int) -> list[int]:
    """Return the indices of the supports in short runs that have a hidden neighbour.

    Among hidden ones, a few that were left behind together look like a run.
    """
    if run.max() <= 0:
        return []
    is_hidden = ~np.isin(np.arange(count), slots)
    beside_hidden = np.convolve(is_hidden, np.ones(3))[slots + 1] > 0
    members = (np.flatnonzero(run == one) for one in np.unique(run[beside_hidden]))
    return [int(index) for own in members if len(own) <= _MIN_WITNESSES for index in own]


def _find_doubts(
    runs: Runs, curve: Curve, is_sound: np.ndarray, is_closed: tuple[bool, bool]
) -> dict[int, str]:
    """Return why the scan cannot settle a support's straightness, by its index."""
    doubts = {}
    is_out = ~is_sound & (np.abs(curve.offset) > COVERAGE_FACTOR * curve.offset_sd)
    for index in np.flatnonzero(is_out):
        others = np.delete(runs.run, index)[np.delete(curve.fitted, index)]
        if len(others) < _MIN_WITNESSES or sum(others == runs.run[index]) < _MIN_WITNESSES_IN_RUN:
            doubts[int(index)] = "too few neighbours show"
    for index in np.flatnonzero(runs.unsettled):
        doubts[int(index)] = _RUN_DOUBT
    # Beyond an open end a run may begin, and at a closed one gate-end supports may be set back.
    indices = np.arange(len(is_out))
    for inward, closed in zip((indices, indices[::-1]), is_closed, strict=True):
        at_end = inward[np.logical_and.accumulate((is_out | runs.unsettled)[inward])]
        if not (closed and len(at_end) == 1 and abs(curve.offset[at_end[0]]) < FAR_M):
            doubts |= dict.fromkeys(at_end.tolist(), "another run may begin at this end")
    return doubts
