"""The least-squares solver: its steps, its restarts, and components that die."""

import numpy as np
import pytest
from helpers import assert_close, counts, start_for
from reference import least_squares as reference

import fastnmf
from fastnmf._data import open_source
from fastnmf._steps import least_squares
from fastnmf._steps.least_squares import SWEEPS, CoordinateDescent, LeastSquares
from fastnmf._steps.penalty import NormPenalty


def stored(X, rank, mask=None):
    """Return X in internal units, as stored and as an array, and a start."""
    data = open_source(X, mask).store()
    W, H = start_for(X, rank)
    return data, X / data.unit, (W.T.copy(), H)


def test_a_plain_step_is_hals_in_each_factor():
    data, X, start = stored(counts(24, 30), 4)
    Wt, H = start
    for _ in range(3):
        H = reference.hals(H, Wt @ Wt.T, Wt @ X, SWEEPS)
        Wt = reference.hals(Wt, H @ H.T, H @ X.T, SWEEPS)
    solver = LeastSquares(data, start, CoordinateDescent(), CoordinateDescent())
    for _ in range(3):
        solver.step()
    for actual, expected in zip(solver.current(), (Wt, H), strict=True):
        assert_close(actual, expected, 1e-11)


@pytest.mark.parametrize("share", [0, 0.3])
@pytest.mark.parametrize("weights", [(0, 0, 0), (0.1, 0, 0), (0, 0.1, 0), (0.05, 0.05, 0.1)])
def test_no_plain_step_raises_the_objective(weights, share, rng):
    observed = rng.random((24, 30)) >= share
    data, X, start = stored(counts(24, 30), 4, observed)
    rules = CoordinateDescent(), CoordinateDescent()
    solver = LeastSquares(data, start, *rules, NormPenalty(*weights))
    values = []
    for _ in range(40):
        solver.step()
        Wt, H = solver.current()
        w, h = np.linalg.norm(Wt, axis=1), np.linalg.norm(H, axis=1)
        penalties = Wt.sum(axis=1) @ h, H.sum(axis=1) @ w, w**2 @ h**2 / 2
        values.append(np.sum((X - Wt.T @ H) ** 2, where=observed) / 2 + np.dot(weights, penalties))
    assert np.all(np.diff(values) <= 1e-12 * values[-1])
    assert solver.check() == pytest.approx(values[-1])


@pytest.mark.parametrize("share", [0, 0.3])
def test_momentum_restarts_between_checks(share, rng):
    """Without restarts, the momentum would soon drive it away from this exact product."""
    X = rng.random((24, 3)) ** 3 @ rng.random((3, 30)) ** 3
    data, X, start = stored(X, 3, rng.random(X.shape) >= share)
    solver = least_squares.solver(data, start)
    for _ in range(100):
        solver.step()
    Wt, H = solver.current()
    assert_close(Wt.T @ H, X, 1e-3)


@pytest.mark.parametrize("shape", [(30, 24), (24, 30)])
def test_a_component_that_dies_on_the_way_is_revived(shape):
    X = counts(*shape)
    X[0] = 0
    W, H = start_for(X, 3)
    W[:, 1] = np.arange(len(X)) == 0  # It fits only the empty row, so its H is lost at once.
    H[1, 1:] = 0
    X[:, 0] = 0
    fit = fastnmf.nmf(X, 3, "frobenius", init=(W, H))
    assert fit.objective < 1.01 * fastnmf.nmf(X, 3, "frobenius", random_state=0).objective


def test_a_component_with_nothing_to_fit_still_has_unit_length():
    X = np.zeros((6, 5))
    X[2, 3] = 4
    fit = fastnmf.nmf(X, 3, "frobenius", random_state=0)
    assert_close(np.linalg.norm(fit.W, axis=0), np.ones(3), 1e-12)
    assert_close(fit.reconstruct(), X, 1e-12)
