"""The KL solvers against the reference, R, and their own guarantees."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    assert_close,
    counts,
    precision,
    start_for,
)
from reference import kl

import fastnmf


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize(("solver", "step"), [("mu", kl.mu), ("per-factor", kl.per_factor)])
@pytest.mark.parametrize(
    ("shape", "rank", "theta"),
    [
        ((7, 33), 1, 0.5),
        ((65, 13), 4, 0),
        ((49, 50), 11, 0.7),
        ((9, 600), 5, 1),
        ((40, 17), 203, 0.3),
    ],
)
def test_iterations_match_the_reference(solver, step, shape, rank, theta, dtype):
    X = counts(*shape) + 1
    W, H = start = start_for(X, rank)
    for _ in range(3):
        W, H = step(X, W, H, theta)
    fit = fastnmf.nsnmf(X.astype(dtype), rank, theta, solver=solver, init=start, max_iter=3, tol=0)
    assert_close(fit.W, W, 10 * precision(dtype))
    assert_close(fit.H, H, 10 * precision(dtype))


@pytest.mark.usefixtures("build")
def test_mu_matches_r():
    lines = (Path(__file__).parents[1] / "fixtures" / "r_nsnmf.txt").read_text().splitlines()
    X, W0, H0, W, H = (
        np.array(line.split(), float).reshape(rows, -1, order="F")
        for line, rows in zip(lines, [23, 23, 4, 23, 4], strict=True)
    )
    fit = fastnmf.nsnmf(X, 4, 0.7, solver="mu", init=(W0, H0), max_iter=100, tol=0)
    assert_close(fit.W, W, 1e-9)
    assert_close(fit.H, H, 1e-9)


@pytest.mark.parametrize("solver", ["mu", "per-factor"])
@pytest.mark.parametrize("seed", range(3))
def test_no_iteration_raises_the_loss(solver, seed):
    rng = np.random.default_rng(seed)
    X, rank, theta = counts(seed=seed), int(rng.integers(2, 13)), rng.random()
    fits = [
        fastnmf.nsnmf(X, rank, theta, solver=solver, max_iter=count, tol=0, random_state=seed)
        for count in range(1, 25)
    ]
    losses = [fits[0].history[0]] + [kl.divergence(X, fit.reconstruct()) for fit in fits]
    assert np.all(np.diff(losses) <= 1e-12 * losses[-1])


def start_with_zeros(X):
    W, H = start_for(X, 3)
    W[:10, 0] = W[25:, 2] = H[1, ::2] = 0
    return W, H


@pytest.mark.parametrize(
    ("model", "options", "step"),
    [
        (fastnmf.nmf, {"solver": "mu"}, kl.lee_seung),
        (fastnmf.nsnmf, {"solver": "mu"}, partial(kl.mu, theta=0.5)),
        (fastnmf.nsnmf, {"solver": "per-factor"}, partial(kl.per_factor, theta=0.5)),
    ],
    ids=["nmf", "nsnmf", "per-factor"],
)
def test_a_published_iteration_keeps_the_zeros_of_its_start(model, options, step, dtype):
    X = counts()
    W, H = start = start_with_zeros(X)
    for _ in range(100):
        W, H = step(X, W, H)
    fit = model(X.astype(dtype), 3, init=start, max_iter=100, tol=0, **options)
    assert np.array_equal(fit.W == 0, start[0] == 0)
    assert np.array_equal(fit.H == 0, start[1] == 0)
    assert_close(fit.W, W / W.sum(axis=0), 100 * precision(dtype))


def test_the_estimator_keeps_the_zeros_of_a_custom_start():
    X = counts()
    W, H = start = start_with_zeros(X)
    for _ in range(100):
        W, H = kl.lee_seung(X, W, H)
    estimator = fastnmf.estimators.NMF(
        3, init="custom", solver="mu", beta_loss=1, max_iter=100, tol=0
    )
    estimator.fit(X.T, W=start[1].T, H=start[0].T)  # Its samples are rows.
    assert np.array_equal(estimator.components_ == 0, start[0].T == 0)
    assert np.array_equal(estimator.fit_.H == 0, start[1] == 0)
    assert_close(estimator.components_.T, W / W.sum(axis=0), 1e-9)


@pytest.mark.parametrize("options", [{}, {"l2_h": 1e-6}], ids=["plain", "penalised"])
def test_the_default_solver_leaves_the_zeros_of_its_start(options):
    X = counts()
    best = fastnmf.nmf(X, 3, random_state=0, **options)
    W = best.W.copy()
    W[:10, 0] = 0
    assert fastnmf.nmf(X, 3, init=(W, best.H), **options).objective < 1.01 * best.objective


def test_equal_or_empty_components_part():
    X = counts(60, 50, 4)
    low, best = (fastnmf.nmf(X, rank, random_state=0) for rank in (2, 4))
    padded = np.pad(low.W, [(0, 0), (0, 2)]), np.pad(low.H, [(0, 2), (0, 0)])
    for start in (padded, [0 * F for F in padded], [0 * F + 1 for F in padded]):
        assert fastnmf.nmf(X, 4, init=start).objective < 1.02 * best.objective
