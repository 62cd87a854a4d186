"""Which support does what on a simulated face: its run, its state and its planted fault."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pointwright.errors import UsageError
from pointwright.supports.simulation.options import (
    FAULTS,
    MIN_STEPPED_SUPPORTS,
    ROW_SITUATIONS,
    SITUATIONS,
    FaceOptions,
    max_faults,
    override,
)

_WEB_M = (0.5, 1.0)
# The supports in line on each side of an event, so that only one reading of the row is right.
_MARGINS = {"runs": 4, "advancing": 4, "lagging": 3, "ahead": 3, "missing": 2, "straightness": 2}
# The least and the greatest number of supports that take part in an event.
_WIDTHS = {
    "runs": (0, 0),
    "advancing": (1, 3),
    "lagging": (1, 2),
    "ahead": (1, 2),
    "missing": (1, 1),
    "straightness": (1, 1),
}
_GATE_SUPPORTS = (2, 4)
_POSTURE_FAULTS = {"lowered": "contact", "skewed": "skew"}
_SUPPORTS_PER_EXTRA_EVENT = 50
_MIXED_CHANCES = dict.fromkeys(SITUATIONS, 0.25) | {
    "flat-roof": 0.5,
    "missing": 0.15,
    "pitched": 0.04,
    "doubled": 0.15,
    "drift": 0.15,
    "thin": 0.15,
    "no-floor": 0.1,
    "fixed": 0.07,
}


@dataclass(frozen=True)
class RowPlan:
    """What each support of a face does. Supports are counted from 0, from right to left."""

    advance: np.ndarray
    """(S,) the x of each support's run, or its own x if it is in mid-advance."""
    faults: dict[int, str]
    """The fault to plant, for supports that stand in their run."""
    states: dict[int, str] = field(default_factory=dict)
    """One of advancing, lagging, ahead, missing and gate, for supports that do not."""
    web: float = 0.0


class _Event(NamedTuple):
    """Neighbouring supports that interrupt a run."""

    kind: str
    width: int


def choose_situations(options: FaceOptions, rng: np.random.Generator) -> tuple[str, ...]:
    """Return the situations asked for. `mixed` adds random ones, as far as the face has room."""
    asked = options.situations or ()
    chosen = {name for name in asked if name != "mixed"}
    for name in map(str, rng.permutation(SITUATIONS)) if "mixed" in asked else ():
        wider = chosen | {name}
        has_room = _count_needed(wider, options) <= override(options.supports, 10**6)
        is_ruled_out = options.stepped is False and name in ("runs", "advancing")
        is_at_odds = "fixed" in wider and wider & {"drift", "thin", "doubled"}
        if rng.random() < _MIXED_CHANCES[name] and has_room and not (is_ruled_out or is_at_odds):
            chosen = wider
    needed = _count_needed(chosen, options)
    if needed > override(options.supports, needed):
        raise UsageError(
            f"these situations and faults need {needed} supports or more, not {options.supports}"
        )
    return tuple(name for name in SITUATIONS if name in chosen)


def draw_plan(
    count: int, situations: tuple[str, ...], options: FaceOptions, rng: np.random.Generator
) -> RowPlan:
    """Plan a row of `count` supports. It grows to fit the situations, unless its size is fixed."""
    if not set(situations) & set(ROW_SITUATIONS):
        return _draw_plain_plan(count, options, rng)
    needed = _count_needed(set(situations), options)
    faults = override(options.faults, rng.choice(FAULTS, rng.integers(3)).tolist())
    kinds = _list_events(situations, faults, options)
    extra = rng.random(len(kinds)) < 0.25 + count / _SUPPORTS_PER_EXTRA_EVENT
    kinds += [
        kind for kind, more in zip(kinds, extra, strict=True) if more and kind != "straightness"
    ]
    events = [
        _Event(kind, int(rng.integers(*_WIDTHS[kind], endpoint=True)))
        for kind in map(str, rng.permutation(kinds))
    ]
    has_gate = [(1, 1), (1, 0), (0, 1)][rng.choice(3, p=[0.6, 0.2, 0.2])]
    gates = rng.integers(*_GATE_SUPPORTS, 2, endpoint=True) * has_gate * ("gate-ends" in situations)
    wanted = gates.sum() + max(_count_supports(events), needed)
    count = override(options.supports, int(max(count, wanted)))
    if count < wanted:
        events = _shrink_events(_list_events(situations, options.faults or (), options))
        gates = np.minimum(gates, _GATE_SUPPORTS[0])
        if count < gates.min() + needed:
            gates[gates.argmin()] = 0
    plan = _place_events(count, events, gates, rng)
    postures = [fault for name, fault in _POSTURE_FAULTS.items() if name in situations]
    asked = postures + [fault for fault in faults if fault != "straightness"]
    more = np.repeat(postures, rng.integers(2 + count // 6, size=len(postures))).tolist()
    _plant_posture_faults(plan, asked, more[: count // 4], rng)
    return plan


def _draw_plain_plan(count: int, options: FaceOptions, rng: np.random.Generator) -> RowPlan:
    """Plan a row with one step at most, and with faults that stand apart."""
    faults_fit = len(options.faults or ()) <= max_faults(count, stepped=True)
    has_room_for_step = count >= MIN_STEPPED_SUPPORTS and faults_fit
    stepped = override(options.stepped, rng.random() < 0.4 and has_room_for_step)
    step = rng.uniform(0.6, 0.9) * stepped
    first = rng.integers(3, max(count - 2, 4))
    side = rng.integers(2)
    advance = np.where((np.arange(count) >= first) == side, step, 0.0)
    rows = [row for row in range(1, count - 1, 2) if advance[row - 1] == advance[row + 1]]
    drawn = rng.choice(FAULTS, min(int(rng.integers(count // 5 + 2)), len(rows), 8)).tolist()
    faults = override(options.faults, drawn)
    return RowPlan(
        advance, dict(zip(rng.permutation(rows).tolist(), faults, strict=False)), web=step
    )


def _list_events(
    situations: Collection[str], faults: Sequence[str], options: FaceOptions
) -> list[str]:
    """Return the kinds of event that the row must hold."""
    kinds = [kind for kind in _MARGINS if kind in situations]
    if options.stepped and not {"runs", "advancing"} & set(kinds):
        kinds.append("runs")
    return kinds + [fault for fault in faults if fault == "straightness"]


def _shrink_events(kinds: list[str]) -> list[_Event]:
    """Return the events in the size and order that take the least room."""
    return [_Event(kind, _WIDTHS[kind][0]) for kind in sorted(kinds, key=_MARGINS.__getitem__)]


def _list_gaps(events: list[_Event]) -> list[int]:
    """Return the least number of supports in line before, between and after the events."""
    return [max(pair) for pair in pairwise([0, *(_MARGINS[one.kind] for one in events), 0])]


def _count_supports(events: list[_Event]) -> int:
    return sum(_list_gaps(events)) + sum(one.width for one in events)


def _count_needed(situations: Collection[str], options: FaceOptions) -> int:
    """Return the least number of supports that has room for the situations and the faults."""
    if not set(situations) & set(ROW_SITUATIONS):
        return options.min_supports
    faults = options.faults or ()
    events = _shrink_events(_list_events(situations, faults, options))
    postures = len(faults) + sum(name in situations for name in _POSTURE_FAULTS)
    for_postures = 2 * postures + 3 + 3 * len(events)
    gate = _GATE_SUPPORTS[0] * ("gate-ends" in situations)
    return gate + max(_count_supports(events), for_postures, 5)


def _place_events(
    count: int, events: list[_Event], gates: np.ndarray, rng: np.random.Generator
) -> RowPlan:
    """Spread the events in their order between the (2,) numbers of gate-end supports."""
    plan = RowPlan(np.zeros(count), {}, web=rng.uniform(*_WEB_M))
    plan.states.update(dict.fromkeys([*range(gates[0]), *range(count - gates[1], count)], "gate"))
    spare = count - gates.sum() - _count_supports(events)
    gaps = _list_gaps(events) + rng.multinomial(spare, rng.dirichlet(np.ones(len(events) + 1)))
    end = int(gates[0])
    for (kind, width), gap in zip(events, gaps.tolist(), strict=False):
        start, end = end + gap, end + gap + width
        if kind in ("runs", "advancing"):
            step = plan.web * rng.choice([-1, 1])
            shares = rng.uniform(0.12, 0.88, width)
            plan.advance[start:end] += step * (np.sort(shares) if rng.random() < 0.8 else shares)
            plan.advance[end:] += step
        marks = plan.faults if kind == "straightness" else plan.states
        marks.update(dict.fromkeys(range(start, end), kind))
    plan.advance[:] -= plan.advance.min()
    return plan


def _plant_posture_faults(
    plan: RowPlan, asked: list[str], more: list[str], rng: np.random.Generator
) -> None:
    """Give each fault a support that stands in its run, apart from other trouble where possible.

    The faults in `more` may stand together, as supports that share a hydraulic line do.
    """
    rows = rng.permutation(np.arange(1, len(plan.advance) - 1)).tolist()
    for index, fault in enumerate(asked + more):
        taken = plan.faults.keys() | plan.states.keys()
        free = [row for row in rows if row not in taken and plan.states.get(row - 1) != "missing"]
        if index >= len(asked) and rng.random() < 0.5:
            best = [row for row in free if plan.faults.get(row - 1) == fault]
        else:
            best = [row for row in free if not {row - 1, row + 1} & taken]
        if free:
            plan.faults[(best or free)[0]] = fault
