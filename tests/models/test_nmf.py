"""Plain NMF: least squares, the penalties, and the iteration of Lee and Seung."""

import numpy as np
import pytest
import scipy.sparse
from helpers import TO_THE_END, assert_close, assert_stationary, counts, start_for
from reference import kl, objectives

import fastnmf
from fastnmf import sparseness


@pytest.mark.parametrize("shape", [(30, 24), (24, 30)])
@pytest.mark.parametrize("share", [0, 0.3])
def test_frobenius_meets_the_optimality_conditions(shape, share, rng):
    X, observed = counts(*shape), rng.random(shape) >= share
    fit = fastnmf.nmf(X, 3, "frobenius", mask=observed, **TO_THE_END)
    R = observed * (fit.reconstruct() - X)
    assert fit.objective == pytest.approx(np.sum(R**2) / 2)
    assert_stationary(fit.H, fit.W.T @ R, X.max())
    assert_stationary(fit.W, R @ fit.H.T, X.max() ** 2)
    assert_close(np.linalg.norm(fit.W, axis=0), np.ones(3), 1e-12)


@pytest.mark.parametrize("loss", ["kl", "frobenius"])
@pytest.mark.parametrize("name", ["l1_w", "l1_h", "l2_w", "l2_h"])
def test_a_penalised_objective_is_minimised_at_any_size_and_scale(loss, name, rng):
    X, penalty = counts(), {name: 0.1}
    fit = fastnmf.nmf(X, 3, loss, **penalty, **TO_THE_END)
    assert fit.objective == pytest.approx(objectives.nmf(X, fit.W, fit.H, loss, **penalty))
    for _ in range(20):
        W, H = (F * rng.uniform(0.999, 1.001, F.shape) for F in (fit.W, fit.H))
        assert objectives.nmf(X, W, H, loss, **penalty) > fit.objective
    assert_close(fit.transform(X), fit.H, 1e-3)
    start = np.tile(fit.W, (2, 1)), np.tile(fit.H, (1, 3)) * 1e5
    larger = fastnmf.nmf(1e5 * np.tile(X, (2, 3)), 3, loss, init=start, **penalty, **TO_THE_END)
    assert_close(larger.reconstruct()[:30, :24], 1e5 * fit.reconstruct(), 1e-4)


def test_an_l1_penalty_makes_its_factor_sparser():
    X = counts(60, 50, 4) + 5
    plain, on_w, on_h = (
        fastnmf.nmf(X, 4, "frobenius", random_state=0, **penalty)
        for penalty in ({}, {"l1_w": 0.1}, {"l1_h": 0.1})
    )
    assert sparseness(on_w.W) > sparseness(plain.W) + 0.03
    assert sparseness(on_h.H, axis=1) > sparseness(plain.H, axis=1) + 0.03


@pytest.mark.parametrize("options", [{"loss": "frobenius"}, {"l1_h": 0.1}])
def test_a_solver_that_does_not_apply_is_refused(options):
    with pytest.raises(ValueError, match="solver"):
        fastnmf.nmf(counts(), 3, solver="mu", **options)


def test_nmf_is_theta_zero():
    X = counts()
    assert np.array_equal(
        fastnmf.nmf(X, 3, random_state=0).W, fastnmf.nsnmf(X, 3, 0, random_state=0).W
    )


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
def test_mu_is_the_iteration_of_lee_and_seung(storage):
    X = counts()
    W, H = start = start_for(X, 4)
    for _ in range(100):
        W, H = kl.lee_seung(X, W, H)
    fit = fastnmf.nmf(storage(X), 4, solver="mu", init=start, max_iter=100, tol=0)
    assert_close(fit.reconstruct(), W @ H, 1e-9)
    assert_close(fit.W, W / W.sum(axis=0), 1e-9)
