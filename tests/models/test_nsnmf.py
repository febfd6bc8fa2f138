"""Nonsmooth NMF."""

import numpy as np
import pytest
from helpers import assert_close, counts, drafting
from reference import kl

import fastnmf


@pytest.mark.parametrize("solver", ["accelerated", "mu", "per-factor"])
@pytest.mark.parametrize("theta", [0, 0.6, 0.999999, 1])
def test_the_result_is_feasible_and_its_objective_true(solver, theta):
    X = counts()
    with drafting():
        fit = fastnmf.nsnmf(X, 4, theta, solver=solver, max_iter=73, tol=0, random_state=0)
    Y = fit.W @ kl.smoothing(4, theta) @ fit.H
    assert min(fit.W.min(), fit.H.min()) >= 0
    assert_close(fit.W.sum(axis=0), np.ones(4), 1e-12)
    assert_close(fit.reconstruct(), Y, 1e-12)
    assert fit.objective == pytest.approx(kl.divergence(X, Y), rel=1e-10)
    assert fit.n_iter == 73


def test_the_accelerated_solver_reaches_exact_zeros():
    assert np.mean(fastnmf.nsnmf(counts(80, 60, 6), 6, 0.7, random_state=0).H == 0) > 0.3


@pytest.mark.parametrize(
    "options", [{"theta": -0.1}, {"theta": 1.1}, {"theta": "1"}, {"solver": 1}]
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        fastnmf.nsnmf(counts(), 2, **options)


@pytest.mark.parametrize("theta", [0, 0.6])
def test_transform_meets_the_optimality_conditions(theta):
    X = counts(60, 80, 4)
    fit = fastnmf.nsnmf(X[:, :50], 4, theta, random_state=0)
    A, H = fit.W @ kl.smoothing(4, theta), fit.transform(X[:, 50:])
    gradient = A.T @ (1 - X[:, 50:] / np.maximum(A @ H, 1e-300))
    assert gradient.min() > -2e-3
    assert abs(gradient * H / H.sum(axis=0)).max() < 1e-3
