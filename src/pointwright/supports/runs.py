"""Dividing a row of supports into runs, which stand a web apart because they advance in order.

An explanation of the row is a chain of supports that stand in line. Each link of the chain stays
in a run or steps to the next one, and passes over supports that are out of line or in mid-advance.
Dynamic programming finds the cheapest explanation, and those that cost almost as little. Where
they disagree about a support, the scan cannot settle it.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from pointwright.supports.measurement import COVERAGE_FACTOR

MAX_ADVANCING = 3  # At one step.
FAR_M = 0.25  # Half of the least usual web. A support that is farther out has missed a move.

_IN_LINE_M = 0.04  # Sound neighbours differ by this much at no cost.
_IN_LINE_PER_SLOT_M = 0.015  # For each slot between the two, since the face may curve.
_BACK_IN_LINE_M = 0.1  # One this near, after one that is farther out, is not in mid-advance.
_WEB_TOLERANCE_M = 0.08  # Beyond the range of webs, because a step is measured on two supports.
_MAX_PASSED = 6  # By one link.

# The costs, in units of one support that is out of line. They make one or two supports that are a
# web out a fault, three of them unsettled, and four a run. At an end of the scan, where only one
# step is needed, one or two are unsettled and three are a run.
_FAR_COSTS = (0, 1, 1.5, 3, 4.5, 6, 7.5)  # By the count of far supports that a link passes over.
_STEP_COST = 1.5
_ODD_STEP_COST = 3.0  # Of a step that is no web.
_KINK_M = 0.05  # Within a run, a further difference of this size costs one unit.
_RIVAL_MARGIN = 0.75  # An explanation that costs less than this more than the best is its rival.


class _Role(Enum):
    NEAR = auto()
    FAR = auto()
    ADVANCING = auto()


class _Link(NamedTuple):
    """From one support in line to the next. -1 and N stand for the ends of the row."""

    start: int
    end: int
    cost: float
    passed: list[_Role]
    is_step: bool = False
    is_odd: bool = False


class Runs(NamedTuple):
    """The runs of N supports. Each field is (N,)."""

    run: np.ndarray
    """The index of each support's run, which for one in mid-advance is the nearer run."""
    in_line: np.ndarray
    advancing: np.ndarray
    unsettled: np.ndarray
    """Whether a rival explanation gives it another verdict."""
    after_odd_step: np.ndarray
    """Whether it begins a run that is not a web from the one before."""


def find_runs(
    slots: np.ndarray, level: np.ndarray, sd: np.ndarray, webs: tuple[float, float]
) -> Runs:
    """Find the runs of N supports, from their rising `slots`, in which hidden ones leave gaps.

    `level` is how many metres each stands ahead, less the face's own slope, and `sd` is its
    deviation. `webs` is the least and the greatest step between two runs.
    """
    count = len(level)
    row = slots.tolist(), level.tolist(), sd.tolist()
    links = [
        _price_link(start, end, *row, webs)
        for start in range(-1, count)
        for end in range(start + 1, min(start + _MAX_PASSED + 1, count) + 1)
        if start >= 0 or end < count
    ]
    up_to, best_into = {-1: 0.0}, {}
    for link in links:
        if (cost := up_to[link.start] + link.cost) < up_to.get(link.end, np.inf):
            up_to[link.end], best_into[link.end] = cost, link
    onward = {count: 0.0}
    for link in reversed(links):
        onward[link.start] = min(onward.get(link.start, np.inf), link.cost + onward[link.end])

    roles: list[set[_Role]] = [set() for _ in range(count + 1)]
    for link in links:
        if up_to[link.start] + link.cost + onward[link.end] < up_to[count] + _RIVAL_MARGIN:
            for index, role in enumerate([*link.passed, _Role.NEAR], link.start + 1):
                roles[index].add(role)
    unsettled = np.array([_Role.FAR in one and len(one) > 1 for one in roles[:count]])

    chain = [best_into[count]]
    while chain[-1].start >= 0:
        chain.append(best_into[chain[-1].start])
    return _follow_chain(chain[::-1], level, unsettled)


def _price_link(
    start: int,
    end: int,
    slots: list[int],
    level: list[float],
    sd: list[float],
    webs: tuple[float, float],
) -> _Link:
    """Return the cheapest way to explain the supports from one in line to the next."""
    first, last = start if start >= 0 else end, end if end < len(level) else start
    between = level[start + 1 : end]
    low, high = sorted((level[first], level[last]))
    roles = [
        _Role.NEAR if min(abs(one - low), abs(one - high)) < FAR_M else _Role.FAR for one in between
    ]
    passing = _price_passed(roles)
    error = COVERAGE_FACTOR * (sd[first] ** 2 + sd[last] ** 2) ** 0.5
    apart = slots[last] - slots[first]
    kink = max(high - low - _IN_LINE_M - error - _IN_LINE_PER_SLOT_M * max(apart - 1, 0), 0)
    ways = [_Link(start, end, passing + (kink / _KINK_M) ** 2, roles)]
    if not kink:
        return ways[0]

    # Each hidden support may belong to a short run, and so makes a step more likely.
    hidden = apart - (last - first)
    cost = passing + max(_ODD_STEP_COST - hidden, _STEP_COST)
    ways.append(_Link(start, end, cost, roles, is_step=True, is_odd=hidden < MAX_ADVANCING))
    margin = _WEB_TOLERANCE_M + error
    if (
        webs[0] - margin < high - low < webs[1] + margin
        and not _returns_to_line(level[first], between)
        and not _returns_to_line(level[last], between[::-1])
    ):
        moving = [low < one < high for one in between]
        if sum(moving) <= MAX_ADVANCING:
            roles = [_Role.ADVANCING if m else role for m, role in zip(moving, roles, strict=True)]
        cost = _price_passed(roles) + max(_STEP_COST - hidden, 0)
        ways.insert(0, _Link(start, end, cost, roles, is_step=True))
    return min(ways, key=lambda way: way.cost)


def _returns_to_line(line: float, levels: list[float]) -> bool:
    """Return whether any of these supports is on the line again, so that its run goes on."""
    farthest = 0.0
    for distance in (abs(level - line) for level in levels):
        if distance < _IN_LINE_M or distance < min(farthest, _BACK_IN_LINE_M):
            return True
        farthest = max(farthest, distance)
    return False


def _price_passed(roles: list[_Role]) -> float:
    return roles.count(_Role.NEAR) + _FAR_COSTS[roles.count(_Role.FAR)]


def _follow_chain(chain: list[_Link], level: np.ndarray, unsettled: np.ndarray) -> Runs:
    """Return the runs that a chain of links from one end of the row to the other describes."""
    count = len(level)
    run = np.zeros(count, int)
    in_line, advancing, after_odd_step = np.zeros((3, count), bool)
    for link in chain:
        passed = slice(link.start + 1, link.end)
        advancing[passed] = [role is _Role.ADVANCING for role in link.passed]
        in_line[link.end : link.end + 1] = True
        if link.is_step:
            run[link.end :] += 1
            to_start, to_end = np.abs(level[passed] - level[[link.start, link.end], None])
            run[passed] += to_end < to_start
            # Where too many stand between two runs, any of them may be the one at fault.
            is_between = np.maximum(to_start, to_end) < abs(level[link.end] - level[link.start])
            unsettled[passed] |= is_between & ~advancing[passed]
        if link.is_odd:
            after_odd_step[link.end] = unsettled[link.start : link.end + 1] = True
    return Runs(run, in_line, advancing, unsettled, after_odd_step)
