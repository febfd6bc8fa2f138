"""Frobenius NMF, the penalties, LNMF, SNMF, NNSC and NMFSC."""

import numpy as np
import pytest
from helpers import assert_close, counts, precision, start_for
from reference import kl

import fastnmf
from fastnmf import sparseness

TIGHT = {"max_iter": 3000, "tol": 0, "random_state": 0}


def assert_stationary(factor, gradient, scale, tolerance=1e-5):
    assert gradient.min() > -tolerance * scale
    assert abs(gradient * factor).max() < tolerance * scale * factor.max()


@pytest.mark.parametrize("shape", [(30, 24), (24, 30)])
@pytest.mark.parametrize("share", [0, 0.3])
def test_frobenius_meets_the_optimality_conditions(shape, share, rng):
    X, observed = counts(*shape), rng.random(shape) >= share
    fit = fastnmf.nmf(X, 3, "frobenius", mask=observed, **TIGHT)
    R = observed * (fit.reconstruct() - X)
    assert fit.objective == pytest.approx(np.sum(R**2) / 2)
    assert_stationary(fit.H, fit.W.T @ R, X.max())
    assert_stationary(fit.W, R @ fit.H.T, X.max() ** 2)
    assert_close(np.linalg.norm(fit.W, axis=0), np.ones(3), 1e-12)


def penalised(X, W, H, loss, l1_w=0, l1_h=0, l2_w=0, l2_h=0):
    """The objective in nmf's docstring."""
    s, w, h = np.sqrt(np.mean(X**2)), np.sqrt(np.mean(W**2, 0)), np.sqrt(np.mean(H**2, 1))
    terms = l1_w * W.mean(0) * h + l1_h * w * H.mean(1) + (l2_w + l2_h) * (w * h) ** 2 / (2 * s)
    if loss == "kl":
        return kl.divergence(X, W @ H) + X.size * terms.sum()
    return np.sum((X - W @ H) ** 2) / 2 + X.size * s * terms.sum()


@pytest.mark.parametrize("loss", ["kl", "frobenius"])
@pytest.mark.parametrize("name", ["l1_w", "l1_h", "l2_w", "l2_h"])
def test_a_penalised_objective_is_minimised_at_any_size_and_scale(loss, name, rng):
    X, penalty = counts(), {name: 0.1}
    fit = fastnmf.nmf(X, 3, loss, **penalty, **TIGHT)
    assert fit.objective == pytest.approx(penalised(X, fit.W, fit.H, loss, **penalty))
    for _ in range(20):
        W, H = (F * rng.uniform(0.999, 1.001, F.shape) for F in (fit.W, fit.H))
        assert penalised(X, W, H, loss, **penalty) > fit.objective
    assert_close(fit.transform(X), fit.H, 1e-3)
    start = np.tile(fit.W, (2, 1)), np.tile(fit.H, (1, 3)) * 1e5
    larger = fastnmf.nmf(1e5 * np.tile(X, (2, 3)), 3, loss, init=start, **penalty, **TIGHT)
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


@pytest.mark.usefixtures("build")
def test_lnmf_matches_the_reference(dtype):
    X = counts(19, 37) + 1
    W, H = start = start_for(X, 4)
    for _ in range(12):
        H = np.sqrt(H * (W.T @ (X / (W @ H))))
        W = kl.update_w(X, W, H)
    fit = fastnmf.lnmf(X.astype(dtype), 4, refit=False, init=start, max_iter=12, tol=0)
    assert_close(fit.W, W, 10 * precision(dtype))
    assert_close(fit.H, H, 10 * precision(dtype))
    assert fit.objective == pytest.approx(kl.divergence(X, W @ H), 1e-5)


def test_lnmf_refits_h_to_the_same_basis():
    X = 255 * counts()
    published, refitted = (fastnmf.lnmf(X, 3, refit=r, init=start_for(X, 3)) for r in (False, True))
    assert np.array_equal(published.W, refitted.W)
    assert published.explained_variance < 0.1 < 0.7 < refitted.explained_variance
    assert refitted.objective == pytest.approx(kl.divergence(X, refitted.reconstruct()))
    assert_close(published.transform(X), published.H, 1e-2)


@pytest.mark.parametrize("solver", ["accelerated", "mu"])
def test_snmf_only_divides_h(solver):
    X, options = counts(), {"solver": solver, "random_state": 0, "max_iter": 30, "tol": 0}
    plain, fit = fastnmf.nmf(X, 3, **options), fastnmf.snmf(X, 3, 0.5, **options)
    assert_close(fit.W, plain.W, 1e-8)
    assert_close(fit.H, plain.H / 1.5, 1e-8)
    assert fit.objective == pytest.approx(kl.divergence(X, fit.reconstruct()) + 0.5 * fit.H.sum())


def test_nnsc_meets_the_optimality_conditions():
    X = counts()
    fit = fastnmf.nnsc(X, 3, 20, **TIGHT)
    R = fit.reconstruct() - X
    assert fit.objective == pytest.approx(np.sum(R**2) / 2 + 20 * fit.H.sum())
    assert_stationary(fit.H, fit.W.T @ R + 20, X.max())
    best = np.maximum(fit.W * np.sum(fit.H**2, axis=1) - R @ fit.H.T, 0)
    assert_close(fit.W, best / np.linalg.norm(best, axis=0), 1e-6)


@pytest.mark.parametrize("levels", [(0.6, None), (None, 0.7), (0.3, 0.9), (0, 1), (1, 0)])
@pytest.mark.parametrize("shape", [(30, 24), (400, 350)])
def test_nmfsc_meets_its_constraints(levels, shape, dtype):
    X = counts(*shape).astype(dtype)
    fit = fastnmf.nmfsc(X, 4, sparseness_w=levels[0], sparseness_h=levels[1], random_state=0)
    for vectors, level in zip((fit.W.T, [*fit.H, *fit.transform(X)]), levels, strict=True):
        if level is not None:
            np.testing.assert_allclose([sparseness(v) for v in vectors], level, atol=1e-6)
    assert fit.objective == pytest.approx(np.sum((X - fit.reconstruct()) ** 2, dtype=float), 1e-5)


def test_nmfsc_fits_exactly_where_a_basis_of_its_sparseness_does(rng):
    W = np.transpose([rng.permutation(np.linspace(0, 1, 40) ** 4) for _ in range(3)])
    fit = fastnmf.nmfsc(W @ rng.random((3, 50)), 3, sparseness_w=sparseness(W), **TIGHT)
    assert fit.explained_variance > 1 - 1e-9
