"""Momentum, its restarts, its cap, its floor and the best point."""

import numpy as np
import pytest
from helpers import assert_close, counts, start_for
from reference import kl

import fastnmf
from fastnmf._data import open_source
from fastnmf._steps.alternation import Alternation
from fastnmf._steps.kl import ExtrapolatedNormalised, WaterFilling
from fastnmf._steps.losses import KL
from fastnmf._steps.momentum import Momentum
from fastnmf._steps.solver import Score


class Scripted(Alternation):
    """A real alternation that records each leap, and reports the objectives that it is given."""

    def __init__(self, objectives):
        X = counts()
        W, H = start_for(X, 3)
        rules = WaterFilling(0), ExtrapolatedNormalised()
        super().__init__(open_source(X).store(), (W.T.copy(), H), KL, *rules)
        self.objectives = iter(objectives)
        self.leaps = []

    def step(self, leap):
        self.leaps.append((leap.beta, leap.lift))
        super().step(leap)

    def check(self):
        objective = next(self.objectives)
        self.score = Score(objective, objective)
        return objective


def follow(objectives, steps=10):
    """Return the solver after a check at each objective, and the leaps that followed each."""
    inner = Scripted(objectives)
    solver = Momentum(inner)
    for _ in objectives:
        solver.check()
        for _ in range(steps):
            solver.step()
    betas, lifts = np.transpose(inner.leaps).reshape(2, -1, steps)
    return solver, betas, lifts[:, 0]


def test_the_weights_are_nesterovs_while_the_objective_falls():
    _, betas, _ = follow([9, 8, 7])
    steps = np.arange(30)
    assert_close(betas.ravel(), steps / (steps + 3), 1e-15)


def test_a_small_rise_drops_the_momentum():
    _, betas, _ = follow([9, 8, 8.01])
    assert np.array_equal(betas[2], betas[0])


def test_a_large_rise_caps_the_momentum_until_there_are_new_best_points():
    _, betas, _ = follow([9, 20, 10, 10, 10, 8, 7, 6, 5, 4, 3, 2, 1])
    assert betas[1:5].max() < betas[0].max()
    assert betas[-1, -1] == 119 / 122


def test_the_floor_shrinks_with_the_progress_and_after_a_rise():
    _, _, steady = follow([9, 8, 7, 7 - 1e-6, 7 - 1e-6])
    assert steady[1] == steady[2] > 100 * steady[3] > 0 == steady[4]
    _, _, after_a_rise = follow([9, 8, 8.01, 7])
    assert 0 < after_a_rise[3] < steady[2]


def test_a_restart_returns_to_the_current_point():
    inner = Scripted([9, 10])
    solver = Momentum(inner)
    solver.check()
    for _ in range(5):
        solver.step()
    assert not np.array_equal(inner.W.origin, inner.W.value)
    solver.check()
    for factor in inner.W, inner.whole_h():
        assert np.array_equal(factor.origin, factor.value)


def test_the_best_point_outlasts_worse_ones():
    solver = Momentum(Scripted([9, 5, 7, 6]))
    points = []
    for _ in range(4):
        solver.step()
        solver.check()
        points.append([factor.copy() for factor in solver.current()])
    assert solver.score.objective == 5
    np.testing.assert_equal(solver.factors(), points[1])


def test_momentum_is_ahead_of_three_times_as_many_plain_steps():
    ratios = []
    for seed in range(5):
        X = counts(80, 60, 6, seed) + 30
        options = {"init": start_for(X, 6), "tol": 0}
        fast = fastnmf.nmf(X, 6, max_iter=100, **options)
        slow = fastnmf.nmf(X, 6, solver="mu", max_iter=300, **options)
        ratios.append(fast.objective / slow.objective)
    assert np.median(ratios) < 1


@pytest.mark.parametrize("factor", ["W", "H"])
def test_an_entry_near_zero_comes_back_soon(factor):
    """From 1e-25, multiplication alone would take far more steps."""
    X = counts(60, 50, 4)
    best = fastnmf.nmf(X, 4, random_state=0)
    W, H = best.W.copy(), best.H.copy()
    (W if factor == "W" else H.T)[::3, 0] *= 1e-25
    assert kl.divergence(X, W @ H) > 2 * best.objective
    fit = fastnmf.nmf(X, 4, init=(W, H), max_iter=60, tol=0)
    assert fit.objective < 1.02 * best.objective
