"""The watch's rules for confirming, numbering, dust and tipping, on made-up figures."""

import numpy as np
import pytest

from pointwright.supports.watch.confirmation import ConfirmedCheck
from pointwright.supports.watch.dust import compute_return_keys, find_steady_returns
from pointwright.supports.watch.numbers import Landmarks, match_numbers
from pointwright.supports.watch.profiles import CanopyView, trace_profiles
from pointwright.supports.watch.tipping import TippingCheck

ALONG = np.array([0.0, 1, 0])


def find_confirmations(results, excess_sds, must_wait=False):
    """Return the fits, two a second, at which something is confirmed."""
    check = ConfirmedCheck()
    return [
        index
        for index, result in enumerate(results)
        if check.update(result, excess_sds, index / 2, must_wait)
    ]


@pytest.mark.parametrize(("excess_sds", "fits"), [(5, 2), (3.5, 3), (2.5, 30)])
def test_a_narrower_failure_takes_more_fits(excess_sds, fits):
    assert find_confirmations(["fail"] * 40, excess_sds) == [fits - 1]


def test_failures_that_come_and_go_raise_nothing():
    assert find_confirmations(["fail", "pass"] * 20, 9) == []


def test_a_failure_beside_an_advance_must_last_fifteen_seconds():
    assert find_confirmations(["fail"] * 40, 9, must_wait=True) == [30]


def test_numbers_carry_on_past_hidden_and_advanced_supports_but_not_out_of_phase():
    known = Landmarks(np.array([41, 42, 43]), np.outer([0, 1.75, 3.5], ALONG), ALONG)
    heads = np.array([[0.8, 1.8, 0], [np.nan] * 3, [0, 5.2, 0], [0, 7, 0]])
    matched = match_numbers(heads, ALONG, known, 1.75)
    assert (matched.first, matched.is_sure.tolist()) == (42, [True, False, True, True])
    assert match_numbers(heads + 0.85 * ALONG, ALONG, known, 1.75) is None


def test_dust_is_told_from_steel_only_where_the_rays_recur():
    rng = np.random.default_rng(0)
    rays = rng.normal(size=(2000, 3))
    rays = np.tile(rays / np.linalg.norm(rays, axis=1, keepdims=True), (5, 1))
    is_dust = rng.random(len(rays)) < 0.15
    ranges = np.where(is_dust, rng.uniform(0.5, 4, len(rays)), rng.normal(5, 0.02, len(rays)))
    is_steady = find_steady_returns(compute_return_keys(rays * ranges[:, None]))
    assert is_steady[is_dust].mean() < 0.01
    assert is_steady[~is_dust].mean() > 0.97
    assert find_steady_returns(compute_return_keys(rng.normal(size=(10_000, 3)))) is None


def view_canopy(degrees, lower=0.0):
    """Return the view of one scan line along a canopy with a step in it."""
    x = np.linspace(-0.9, 1.7, 200)
    z = x * np.tan(np.radians(degrees)) - 0.1 * (x < 0.2) - lower
    place = CanopyView(np.zeros(3), 1.6, np.eye(3), np.eye(3)[2], 0.3)
    return trace_profiles([place], np.column_stack([x, 0 * x, z]))[0]


@pytest.mark.parametrize(
    ("before", "after", "lower", "is_fault"),
    [(0, 10, 0, True), (4, -6, 0, True), (0, 2, 0.25, False), (-12, -2, 0, False)],
    ids=["tipped", "tipped within the limit", "lowered", "set right"],
)
def test_only_a_sudden_tip_away_from_level_is_a_fault(before, after, lower, is_fault):
    check = TippingCheck()
    for clock, view in enumerate([view_canopy(before)] * 3 + [view_canopy(after, lower)] * 3):
        check.update(view, clock / 2, may_lapse=True)
    assert check.check.is_fault == is_fault
    assert check.update(view, 70, may_lapse=False) is None
    assert check.update(view, 71, may_lapse=True) == ("cleared" if is_fault else None)
