import itertools
import time

import numpy as np
import pytest
import torch

from pointwright.learn.checkpoint import RunState
from pointwright.learn.loop import Batch, fit
from pointwright.learn.schedule import Budget, Optimisation
from pointwright.segment.training.recipes import RECIPES

TARGET = torch.randn(16, 16, generator=torch.Generator().manual_seed(0)) / 4


class Regression:
    steps_per_epoch = 20
    score_name = "score"

    def __init__(self, scores=None):
        self.scores, self.validated = scores, []

    def run_batch(self, network, rng):
        rows = torch.from_numpy(rng.normal(size=(32, 16)).astype(np.float32))
        return Batch((network(rows) - rows @ TARGET.T).square().mean(), 32, 32)

    def validate(self, network):
        self.validated.append(network.weight.detach().clone())
        return (
            next(self.scores) if self.scores else -(self.validated[-1] - TARGET).abs().max().item()
        )


def trained(task, recipe, budget, folder):
    torch.manual_seed(0)
    state = RunState(torch.nn.Linear(16, 16), recipe, {})
    fit(state, task, recipe, budget, 0, folder / "checkpoint")
    return state


@pytest.mark.parametrize("optimiser", ["muon", "adamw"])
def test_each_optimiser_finds_a_known_matrix(optimiser, tmp_path):
    state = trained(Regression(), Optimisation(optimiser, 0.05), Budget(10, None), tmp_path)
    assert state.history.steps == 200
    torch.testing.assert_close(state.best.weight, TARGET, atol=0.02, rtol=0)


def test_the_weights_that_scored_best_are_kept(tmp_path):
    task = Regression(itertools.chain([1.0, 2.0, 9.0], itertools.repeat(3.0)))
    state = trained(task, Optimisation("adamw", 0.01), Budget(5, None), tmp_path)
    assert state.history.best.score == 9
    assert torch.equal(state.best.weight, task.validated[2])
    assert not torch.equal(state.best.weight, task.validated[-1])


def test_a_time_budget_counts_from_before_the_loop(tmp_path, monkeypatch):
    clock = itertools.count(1000.0, 0.1)
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    state = trained(Regression(), Optimisation("adamw", 0.01), Budget(None, 100, 940), tmp_path)
    assert 1035 < next(clock) < 1040
    assert state.history.progress == 1


def test_the_published_recipes_have_their_schedules():
    indoor, supports = RECIPES["indoor"].optimisation, RECIPES["supports"].optimisation
    rates = [indoor.rate_at(progress, 0) for progress in (0, 0.05, 0.525, 1)]
    assert rates == pytest.approx([1e-5, 1e-3, 5e-4, 0])
    assert [supports.rate_at(0.5, epoch) for epoch in (0, 2)] == pytest.approx([0.01, 0.009025])
