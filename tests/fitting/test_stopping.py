"""When a fit stops, and what `converged` and `settled` then say."""

from contextlib import nullcontext

import numpy as np
import pytest
from helpers import counts, drafting, matched_cosines, start_for

import fastnmf
from fastnmf._fitting.descent import Descent


@pytest.fixture(params=[nullcontext, drafting], ids=["float64", "draft"])
def either_arithmetic(request):
    with request.param():
        yield


@pytest.fixture
def never_settling(monkeypatch):
    monkeypatch.setattr("fastnmf._fitting.stopping._SETTLED_TURN", -1)


@pytest.mark.usefixtures("either_arithmetic")
@pytest.mark.parametrize("loss", ["kl", "frobenius"])
def test_settled_components_stay_where_they_are(loss):
    X = counts(60, 50, 4, mean=5)  # A fifth component has much room to drift.
    fit = fastnmf.nmf(X, 5, loss, init=start_for(X, 5), tol=1e-2)
    later = fastnmf.nmf(X, 5, loss, init=fit, max_iter=2000, tol=0)
    assert fit.converged
    assert fit.settled.all()
    assert "still moving" not in repr(fit)
    assert matched_cosines(fit.W, later.W).min() > 0.999


def test_settled_says_which_components_moved():
    """A block that is fitted exactly from the start stands beside one that is far from it."""
    X = np.zeros((40, 34))
    X[:30, :24] = counts() + 30
    X[30:, 24:] = 1000
    W, H = start_for(X, 4)
    W[30:] = H[:, 24:] = W[:, 2] = H[2] = 0
    W[30:, 2] = H[2, 24:] = 1
    fit = fastnmf.nmf(X, 4, solver="mu", init=(W, H), max_iter=40, tol=0)
    assert fit.settled.tolist() == [False, False, True, False]
    assert "3 of 4 components still moving" in repr(fit)


def test_settled_follows_the_order_of_the_components(monkeypatch):
    X = counts()
    best = fastnmf.nmf(X, 3, random_state=0)
    order = [2, 0, 1]

    def start_there(X, rank, loss, entropy):
        return best.W.T[order], best.H[order] / X.unit

    monkeypatch.setattr("fastnmf._fitting.model.from_data", start_there)
    monkeypatch.setattr(Descent, "settled", np.equal(order, 2))
    assert fastnmf.nmf(X, 3, max_iter=1, tol=0).settled.tolist() == [False, False, True]


@pytest.mark.usefixtures("either_arithmetic", "never_settling")
@pytest.mark.parametrize("max_iter", [200, 10**6])
def test_a_fit_that_never_settles_is_converged_bounded_and_silent(max_iter):
    X = counts()
    fit = fastnmf.nmf(X, 8, init=fastnmf.nmf(X, 8, random_state=0), max_iter=max_iter)
    assert fit.converged
    assert min(max_iter, 2000) <= fit.n_iter <= min(max_iter, 2200)
    assert "8 of 8 components still moving" in repr(fit)


@pytest.mark.usefixtures("never_settling")
def test_a_published_solver_does_not_wait_for_its_components():
    fit = fastnmf.nmf(counts(), 3, solver="mu", random_state=0)
    assert fit.converged
    assert fit.n_iter < 1000


@pytest.mark.parametrize("solver", ["accelerated", "mu"])
def test_the_plateau_of_a_random_start_is_not_convergence(solver):
    X = counts(60, 50, 4) + 300
    w, h = X.sum(axis=1) / X.sum(), X.sum(axis=0) / 4
    W, H = start_for(X, 4)
    start = w[:, None] * (1 + 1e-3 * W), h * (1 + 1e-3 * H)  # Close to the best fit of rank one.
    fit = fastnmf.nmf(X, 4, solver=solver, init=start, tol=1e-3)
    assert fit.objective < 0.5 * fastnmf.nmf(X, 1).objective


def test_a_fit_that_looks_exact_beside_its_baseline_goes_on(rng):
    """Its moves are nothing beside X, but are still large beside the objective."""
    W, H = rng.gamma(0.5, 1, (40, 3)), rng.gamma(0.5, 1, (3, 50))
    X = W @ H
    X[0] *= 1e7
    start = np.c_[start_for(X, 3)[0], np.arange(40) == 0], np.vstack([start_for(X, 3)[1], X[0]])
    fit = fastnmf.nmf(X, 4, "frobenius", init=start, tol=0.01)
    assert np.sum((X - fit.reconstruct())[1:] ** 2) < 1e-4 * np.sum(X[1:] ** 2)


@pytest.mark.parametrize("loss", ["kl", "frobenius"])
def test_an_exact_product_stops(loss, dtype, rng):
    X = rng.random((30, 3)) @ rng.random((3, 40))
    fit = fastnmf.nmf(X.astype(dtype), 3, loss, random_state=0)
    assert fit.converged
    assert fit.explained_variance > 1 - 1e-8


@pytest.mark.parametrize("model", [fastnmf.nmf, fastnmf.nsnmf])
def test_a_matrix_of_rank_one_is_no_plateau(model, rng):
    for X in np.ones((300, 300)), np.outer(rng.random(200), rng.random(250)):
        assert model(X, 2, random_state=0).converged
