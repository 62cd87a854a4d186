"""The rule for lines, on rows whose runs, bow and offsets are known."""

import numpy as np
import pytest

from pointwright.supports.lines import fit_lines

LIMIT = 0.05


def fit(ahead, slope=0.01, closed=True):
    along = 1.75 * np.arange(len(ahead))
    sd = np.full(len(ahead), 0.004)
    return fit_lines(along, ahead + slope * along + 3, sd, (0.6, 1.0), LIMIT, (closed, closed))


def offsets(found):
    return np.array([offset.value for offset in found.offsets])


def failures(found):
    results = [offset.check_range(-LIMIT, LIMIT) for offset in found.offsets]
    return [at for at, result in enumerate(results) if result == "fail" and at not in found.doubts]


@pytest.mark.parametrize("seed", range(20))
def test_each_support_is_judged_against_its_own_run(seed):
    rng = np.random.default_rng(seed)
    count, web = rng.integers(24, 200), rng.uniform(0.65, 0.95)
    step = rng.integers(12, count - 6)
    advanced = np.arange(count) < step
    true, out = rng.uniform(-0.012, 0.012, count), rng.integers(3, step - 4)
    true[out] = rng.choice([-1, 1]) * rng.uniform(0.1, 0.2)
    found = fit(true + advanced * web, rng.uniform(-0.02, 0.02))
    assert offsets(found) == pytest.approx(true, abs=0.02)
    assert failures(found) == [out]
    assert np.array_equal(found.lines.run == 0, advanced)
    assert found.webs == pytest.approx([web], abs=0.04)


@pytest.mark.parametrize("ahead", [0.75, -0.75, 0.3, -1.6])
def test_a_lone_support_is_out_of_line_even_by_a_whole_web(ahead):
    found = fit(ahead * (np.arange(11) == 5))
    assert failures(found) == [5]
    assert found.offsets[5].value == pytest.approx(ahead, abs=0.005)


def test_three_that_were_left_behind_are_no_run():
    found = fit(-0.7 * np.isin(np.arange(14), (3, 7, 10)))
    assert failures(found) == [3, 7, 10]


def test_supports_between_two_runs_are_in_mid_advance():
    found = fit(np.array([0.8] * 7 + [0.55, 0.25] + [0.0] * 7))
    assert np.flatnonzero(found.advancing).tolist() == [7, 8]
    assert failures(found) == []


def test_a_smooth_bow_is_one_figure_and_no_fault():
    found = fit(0.6 * np.sin(np.linspace(0, np.pi, 31)))
    assert failures(found) == []
    assert found.bow == pytest.approx(0.6, abs=0.02)


def test_a_step_that_is_no_web_is_named():
    ((before, after, size),) = fit(np.repeat([0.0, 1.5], 8)).odd_steps
    assert (before, after, size) == pytest.approx((7, 8, 1.5), abs=0.01)


def test_at_an_open_end_another_run_may_begin():
    found = fit(0.8 * (np.arange(12) == 11), closed=False)
    assert failures(found) == []
    assert 11 in found.doubts


def test_two_supports_make_no_line_and_a_hidden_one_has_no_offset():
    assert fit(np.array([0, np.nan, 0.2])) is None
    assert np.isnan(offsets(fit(np.array([0, 0, 0, np.nan, 0, 0])))).nonzero()[0].tolist() == [3]
