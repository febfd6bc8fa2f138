"""The KL solvers against the reference, R, and their own guarantees."""

from pathlib import Path

import numpy as np
import pytest
from helpers import assert_close, counts, precision, start_for
from reference import kl

import fastnmf
from fastnmf import _kernels

SOLVERS = ["accelerated", "mu", "per-factor"]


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


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("rank", [1, 2, 9, 210])
def test_water_filling_matches_the_reference(rank, dtype, rng):
    for theta in (0, 0.3, 0.95):
        B, numerator = rng.gamma(0.4, 1, (2, rank, 37)).astype(dtype) + dtype(1e-3)
        expected = np.apply_along_axis(kl.water_fill, 0, B.astype(float) * numerator, theta)
        _kernels.update_b(B, numerator, theta)
        assert_close(B, expected, precision(dtype))


@pytest.mark.usefixtures("build")
def test_extrapolation_follows_the_power(dtype, rng):
    now, before = rng.uniform(0.1, 1, (2, 5, 37)).astype(dtype)
    for beta, tolerance in [(0, precision(dtype)), (1, precision(dtype)), (0.5, 0.05)]:
        power = now * np.clip(now / before, 0.3, 1 / 0.3) ** beta
        value, leap = before.copy(), now.copy()
        _kernels.extrapolate(value, leap, beta, 0.4)
        assert np.array_equal(value, now)
        assert_close(leap, np.maximum(power, 0.4 * now.mean(axis=0)), tolerance)


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("keeps_sum", [False, True])
def test_a_step_is_stretched_by_its_secant(keeps_sum, dtype, rng):
    B, last = rng.uniform(0.1, 1, (2, 5, 37)).astype(dtype)
    stepped = B * rng.lognormal(0, 0.5, B.shape).astype(dtype)
    lengths = (rng.uniform(0.5, 6, 37) * rng.choice([1, 1, -1], 37)).astype(dtype)
    last_step = stepped - B + (B - last) / lengths  # so that the secant has these lengths
    lengths = np.where(lengths < 0, 4, np.clip(lengths, 1, 4))
    z = np.clip(lengths * (stepped - B) / (stepped + B), -0.54, 0.54)
    U = B * (1 + z) / (1 - z)
    U = np.where(z < 0, np.minimum(U, stepped), np.maximum(U, stepped)).astype(float)
    U *= stepped.sum(axis=0) / U.sum(axis=0) if keeps_sum else 1
    memory = B.copy(), stepped - B
    _kernels.stretch(B, stepped, last, last_step, np.full((1, 37), 4, dtype), 0.4, keeps_sum)
    assert_close(B, np.apply_along_axis(kl.water_fill, 0, U, 0.4), 10 * precision(dtype))
    assert np.array_equal((last, last_step), memory)


@pytest.mark.parametrize("solver", ["mu", "per-factor"])
@pytest.mark.parametrize("seed", range(5))
def test_no_iteration_raises_the_loss(solver, seed):
    rng = np.random.default_rng(seed)
    X, rank, theta = counts(seed=seed), int(rng.integers(2, 13)), rng.random()
    fits = [
        fastnmf.nsnmf(X, rank, theta, solver=solver, max_iter=count, tol=0, random_state=seed)
        for count in range(1, 25)
    ]
    losses = [fits[0].history[0]] + [kl.divergence(X, fit.reconstruct()) for fit in fits]
    assert np.all(np.diff(losses) <= 1e-12 * losses[-1])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("theta", [0, 0.6, 0.999999, 1])
@pytest.mark.parametrize("shape", [(30, 24), (400, 350)])
def test_the_result_is_feasible_and_its_objective_true(solver, theta, shape):
    X = counts(*shape)
    fit = fastnmf.nsnmf(X, 4, theta, solver=solver, max_iter=73, tol=0, random_state=0)
    Y = fit.W @ kl.smoothing(4, theta) @ fit.H
    assert min(fit.W.min(), fit.H.min()) >= 0
    assert_close(fit.W.sum(axis=0), np.ones(4), 1e-12)
    assert_close(fit.reconstruct(), Y, 1e-12)
    assert fit.objective == pytest.approx(kl.divergence(X, Y), rel=1e-10)
    has_draft = solver == "accelerated" and shape == (400, 350)  # Its losses stay as recorded.
    assert fit.objective <= fit.history.min() * (1 + (2e-7 if has_draft else 1e-12))
    assert fit.n_iter == 73


def test_the_accelerated_solver_is_ahead():
    ratios = []
    for seed in range(9):
        X = counts(80, 60, 6, seed) + 30
        fast = fastnmf.nsnmf(X, 6, 0.7, max_iter=100, tol=0, random_state=0)
        slow = fastnmf.nsnmf(X, 6, 0.7, solver="mu", max_iter=500, tol=0, random_state=0)
        ratios.append(fast.objective / slow.objective)
    assert np.median(ratios) < 1


def test_the_accelerated_solver_reaches_exact_zeros():
    assert np.mean(fastnmf.nsnmf(counts(80, 60, 6), 6, 0.7, random_state=0).H == 0) > 0.3


def test_a_float32_draft_ends_as_well_as_float64_alone(monkeypatch):
    X = counts(400, 350, 5)
    drafted = fastnmf.nsnmf(X, 5, random_state=0)
    for scale in (1e-30, 1e30):
        assert_close(fastnmf.nsnmf(scale * X, 5, random_state=0).H, scale * drafted.H, 1e-9)
    monkeypatch.setattr("fastnmf._fitting.loop._LEAST_DRAFTED", np.inf)
    assert drafted.objective == pytest.approx(fastnmf.nsnmf(X, 5, random_state=0).objective, 1e-3)


@pytest.mark.parametrize("options", [{}, {"max_iter": 50, "tol": 0}])
@pytest.mark.parametrize("seed", range(4))
def test_zeros_and_small_columns_outlast_a_draft_and_a_restart(options, seed, rng):
    X = rng.poisson(20 * rng.gamma(0.3, 1, (200, 8)) @ rng.gamma(0.3, 1, (8, 400))).astype(float)
    X[:, :20] *= np.logspace(-30, -8, 20)
    fit = fastnmf.nsnmf(X, 8, random_state=seed, **options)
    for result in fit, fastnmf.nsnmf(X, 8, init=fit, max_iter=2, tol=0):
        assert np.mean(result.H[:, 20:] == 0) > 0.4
        np.testing.assert_allclose(result.reconstruct().sum(axis=0), X.sum(axis=0), rtol=0.01)


def test_restarts_side_by_side_run_to_their_end():
    fit = fastnmf.nsnmf(counts(400, 350), 5, n_init=2, max_iter=3000, tol=0, n_threads=2)
    assert fit.n_iter == 3000


def test_an_exact_product_is_fitted_past_float32(rng):
    X = rng.random((500, 3)) ** 4 @ rng.random((3, 400)) ** 4
    assert fastnmf.nmf(X, 3, random_state=0).explained_variance > 1 - 1e-9


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_plateau_of_a_random_start_is_not_convergence(solver):
    X = counts(200, 150, 4) + 300
    fit = fastnmf.nsnmf(X, 4, 0.7, solver=solver, random_state=0, max_iter=20000)
    assert fit.objective < 0.5 * fastnmf.nsnmf(X, 1).objective


@pytest.mark.parametrize(
    "options", [{"theta": -0.1}, {"theta": 1.1}, {"theta": "1"}, {"solver": 1}]
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        fastnmf.nsnmf(counts(), 2, **options)


def test_nmf_is_theta_zero():
    X = counts()
    assert np.array_equal(
        fastnmf.nmf(X, 3, random_state=0).W, fastnmf.nsnmf(X, 3, 0, random_state=0).W
    )


@pytest.mark.parametrize("theta", [0, 0.6])
def test_transform_meets_the_optimality_conditions(theta):
    X = counts(60, 80, 4)
    fit = fastnmf.nsnmf(X[:, :50], 4, theta, random_state=0)
    A, H = fit.W @ kl.smoothing(4, theta), fit.transform(X[:, 50:])
    gradient = A.T @ (1 - X[:, 50:] / np.maximum(A @ H, 1e-300))
    assert gradient.min() > -2e-3
    assert abs(gradient * H / H.sum(axis=0)).max() < 1e-3


def test_equal_or_empty_components_part():
    X = counts(60, 50, 4)
    low, best = (fastnmf.nmf(X, rank, random_state=0) for rank in (2, 4))
    padded = np.pad(low.W, [(0, 0), (0, 2)]), np.pad(low.H, [(0, 2), (0, 0)])
    for start in (padded, [0 * F for F in padded], [0 * F + 1 for F in padded]):
        assert fastnmf.nmf(X, 4, init=start).objective < 1.02 * best.objective
