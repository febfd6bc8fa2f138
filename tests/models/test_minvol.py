"""SNPA and the minimum-volume models."""

import numpy as np
import pytest
import scipy.sparse
from helpers import assert_close
from reference import least_squares as reference

import fastnmf
from fastnmf.datasets import make_scene, make_square
from fastnmf.metrics import relative_error, spectral_angles

MODELS = [fastnmf.minvol, fastnmf.sqrt_minvol]


@pytest.fixture(scope="module")
def scene():
    return make_scene(4, (40, 40), random_state=0)


@pytest.mark.parametrize("digits", range(1, 15))
def test_the_error_follows_the_noise_without_tuning(digits):
    noise = 10.0**-digits
    for seed in range(3):
        X, W, H = make_square(noise, random_state=seed)
        fit = fastnmf.sqrt_minvol(X, 4)
        assert relative_error(fit.W, W, match=True) <= 3 * noise + 2e-11
        assert relative_error(fit.reconstruct(), W @ H) <= 1.2 * noise + 1e-12


@pytest.mark.parametrize(("name", "most"), [("samson", 2.9), ("jasper", 7.5)])
def test_real_scenes(real, name, most, dtype):
    X, truth = real(name)["X"].astype(dtype), real(name)["W_true"]
    corners, plain, root = (
        spectral_angles(model(X, truth.shape[1]).W, truth).mean()
        for model in [fastnmf.snpa, *MODELS]
    )
    assert root <= most
    assert plain < corners


@pytest.mark.parametrize("model", MODELS)
def test_units_do_not_matter(model, scene):
    expected = model(scene.X, 4)
    for scale in (1e-6, 1e6):
        fit = model(scale * scene.X, 4)
        assert_close(fit.W, scale * expected.W, 1e-8)
        assert_close(fit.H, expected.H, 1e-8)


@pytest.mark.parametrize("constraint", ["sum<=1", "sum=1"])
@pytest.mark.parametrize(
    ("model", "given"),
    [
        (fastnmf.minvol, {}),
        (fastnmf.minvol, {"lam": 4000, "delta": 50}),
        (fastnmf.sqrt_minvol, {}),
        (fastnmf.sqrt_minvol, {"lam": 9, "delta": 50, "eps": 300}),
    ],
)
def test_the_stated_objective_is_minimised(model, given, constraint, scene):
    X = 37 * scene.X
    fit = model(X, 4, constraint=constraint, tol=1e-6, **given)
    W, H, used = fit.W, fit.H, fit.params
    assert given.items() <= used.items()
    error, mu = np.sum((X - W @ H) ** 2), used["lam"]
    if model is fastnmf.sqrt_minvol:
        error = np.sqrt(error + used["eps"])
        mu *= 2 * error
    assert fit.objective == pytest.approx(error + used["lam"] * reference.volume(W, used["delta"]))
    assert np.all(np.diff(fit.history) <= 0)
    push = mu * W @ np.linalg.inv(W.T @ W + used["delta"] * np.eye(4))
    assert np.linalg.norm(np.minimum((W @ H - X) @ H.T + push, W)) < 1e-3 * np.linalg.norm(push)
    best = np.transpose([reference.solve(W / 37, x / 37, constraint) for x in X.T[::20]])
    np.testing.assert_allclose(H[:, ::20], best, atol=1e-7)
    assert H.sum(axis=0).max() < 1 + 1e-12
    assert constraint == "sum<=1" or H.sum(axis=0).min() > 1 - 1e-12


def test_the_published_weight():
    X = make_square(0.01, random_state=0).X
    start = fastnmf.snpa(X, 4)
    assert (volume := reference.volume(start.W, 0.1)) < 0
    used = fastnmf.minvol(X, 4, lam_tilde=0.1).params
    assert (used["lam"], used["delta"]) == pytest.approx((0.1 * start.objective / -volume, 0.1))
    with pytest.raises(ValueError, match="not both"):
        fastnmf.minvol(X, 4, lam=1, lam_tilde=1)


@pytest.mark.parametrize(
    "options", [{"lam": -1}, {"delta": 0}, {"eps": np.inf}, {"constraint": "<"}, {"robust": 2}]
)
def test_a_bad_parameter_is_named(options, scene):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        fastnmf.sqrt_minvol(scene.X, 4, **options)


@pytest.mark.parametrize("W", [np.random.default_rng(0).random((20, 6)), make_square().W])
def test_snpa_finds_the_corners_of_separable_data(W, rng, dtype):
    rank = W.shape[1]
    H = rng.dirichlet(rank * [1], 200).T
    H[:, 10 : 10 + rank] = np.eye(rank)
    X = (W @ H).astype(dtype)
    fit = fastnmf.snpa(X, rank)
    assert sorted(fit.indices) == list(range(10, 10 + rank))
    assert np.array_equal(fit.W, X[:, fit.indices])
    assert_close(fit.reconstruct(), X, 1e-9 if dtype == np.float64 else 1e-5)
    assert_close(fit.reconstruct(fit.transform(X)), X, 1e-9 if dtype == np.float64 else 1e-5)


def test_snpa_goes_on_with_the_largest_columns_once_nothing_is_left():
    X = np.outer([1, 2], [3, 1, 4, 2, 0])
    assert fastnmf.snpa(X, 4).indices.tolist() == [2, 0, 3, 1]
    assert fastnmf.snpa(X, 7).explained_variance == pytest.approx(1)


def test_an_exact_start_stays():
    X, W, H = make_square(random_state=0)
    assert_close(fastnmf.sqrt_minvol(X, 4, init=(W, H)).W, W, 1e-10)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("kind", ["bright", "saturated", "random"])
def test_a_few_outliers_do_not_shape_the_basis(model, kind, scene, rng):
    X, where = scene.X.copy(), [3, 500, 501, 1200]
    X[:, where] = {"bright": 5 * X[:, where], "saturated": 2, "random": 2 * rng.random((100, 4))}[
        kind
    ]
    fit, clean = model(X, 4), model(scene.X, 4)
    assert (fit.outliers.tolist(), clean.outliers.tolist()) == (where, [])
    assert relative_error(fit.W, clean.W, match=True) < 1e-3
    assert_close(fit.H, fit.transform(X), 1e-7)
    assert relative_error(model(X, 4, robust=False).W, clean.W, match=True) > 0.1


@pytest.mark.parametrize("model", MODELS)
def test_a_close_fit_to_sparse_float32_reports_its_error(model, rng):
    X = rng.random((12, 4)) @ rng.dirichlet(4 * [0.3], 20000).T + 0.01 * rng.random((12, 20000))
    X = X.astype(np.float32)
    fit = model(scipy.sparse.csr_array(X), 4)
    error = relative_error(fit.reconstruct(), X) ** 2
    assert 1 - fit.explained_variance == pytest.approx(error, rel=0.03)


def test_lone_pure_columns_are_not_outliers(rng):
    W = rng.random((30, 8)) ** 3
    fit = fastnmf.sqrt_minvol(W @ np.c_[np.eye(8), rng.dirichlet(8 * [3], 600).T], 8)
    assert relative_error(fit.W, W, match=True) < 1e-9


@pytest.mark.parametrize("noise", [0, 0.002])
def test_a_rare_material_gets_a_spare_corner(noise, scene, rng):
    H = np.vstack([rng.dirichlet(3 * [0.3], 2000).T, np.zeros(2000)])
    H[:, :2] = np.c_[[0, 0, 0, 1]]
    fit = fastnmf.sqrt_minvol(abs(scene.W @ H + noise * rng.standard_normal((100, 2000))), 4)
    assert not len(fit.outliers)
    assert spectral_angles(fit.W, scene.W).max() < 2


def test_pixels_without_data_are_set_aside_when_sums_are_one(scene):
    X = scene.X.copy()
    X[:, :100], X[:, 100] = 0, 5 * X[:, 100]
    fit, clean = (fastnmf.sqrt_minvol(A, 4, constraint="sum=1") for A in (X, X[:, 101:]))
    assert fit.outliers.tolist() == list(range(101))
    assert relative_error(fit.W, clean.W, match=True) < 1e-3
    np.testing.assert_allclose(fit.H.sum(axis=0), X.any(axis=0))


def test_a_fill_value_is_set_aside_or_refused(scene):
    X, clean = scene.X.copy(), fastnmf.sqrt_minvol(scene.X, 4)
    X[:, 0] = 9.97e36
    assert relative_error(fastnmf.sqrt_minvol(X, 4).W, clean.W, match=True) < 1e-3
    assert_close(clean.transform(X)[:, 1:], clean.H[:, 1:], 1e-9)
    assert clean.transform(1e25 * scene.X).sum(axis=0).max() < 1 + 1e-12
    for call in (clean.transform, lambda X: fastnmf.sqrt_minvol(X, 4)):
        with pytest.raises(ValueError, match="fill values"):
            call(X.astype(np.float32))
