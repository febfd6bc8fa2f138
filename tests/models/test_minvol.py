"""SNPA and the minimum-volume models."""

from contextlib import nullcontext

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


@pytest.fixture(params=[np.asarray, scipy.sparse.csc_array], ids=["dense", "sparse"])
def storage(request):
    return request.param


def noisy(clean, decibels, rng):
    deviation = np.sqrt(np.mean(clean**2) / 10 ** (decibels / 10))
    return np.maximum(clean + rng.normal(0, deviation, clean.shape), 0)


def spectra(rank):
    return make_scene(rank, (2, 2), random_state=1).W


@pytest.mark.parametrize("digits", range(1, 15))
def test_the_error_follows_the_noise_without_tuning(digits):
    noise = 10.0**-digits
    for seed in range(3):
        X, W, H = make_square(noise, random_state=seed)
        fit = fastnmf.sqrt_minvol(X, 4)
        assert relative_error(fit.W, W, match=True) <= 3 * noise + 2e-11
        assert relative_error(fit.reconstruct(), W @ H) <= 1.2 * noise + 1e-12


@pytest.mark.parametrize(("name", "most"), [("samson", 2.9), ("jasper", 7.8), ("moffett", 3.9)])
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
        (fastnmf.minvol, {"noise": 0}),
        (fastnmf.minvol, {"lam": 4000, "delta": 50}),
        (fastnmf.sqrt_minvol, {"noise": 0}),
        (fastnmf.sqrt_minvol, {"delta": 50}),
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


@pytest.mark.parametrize("model", MODELS)
def test_in_strong_noise_the_corners_stay_near_the_purest_pixels(model, rng):
    W = spectra(9)
    X = noisy(W @ rng.dirichlet(9 * [0.1], 3000).T, 15, rng)
    assert spectral_angles(model(X, 9).W, W).max() < 5
    assert spectral_angles(model(X, 9, noise=0).W, W).max() > 5


def test_dark_and_similar_minerals(real, rng):
    library = real("usgs")["library"].astype(float)
    by_brightness = np.argsort(np.linalg.norm(library, axis=0))
    for dark in by_brightness[1:4]:
        W = library[:, [dark, *rng.choice(by_brightness[10:], 8, replace=False)]]
        X = noisy(W @ rng.dirichlet(9 * [0.3], 4000).T, 30, rng)
        assert spectral_angles(fastnmf.sqrt_minvol(X, 9).W, W).max() < 5


@pytest.mark.parametrize("shade", [0, 0.4])
def test_without_pure_pixels_the_corners_leave_the_start(shade, rng, storage, dtype):
    W = spectra(5)
    H = rng.dirichlet(5 * [0.5], 4000).T
    H = H[:, H.max(axis=0) < 0.7]
    X = noisy(W @ H * rng.uniform(1 - shade, 1, H.shape[1]), 30, rng)
    assert spectral_angles(fastnmf.snpa(X, 5).W, W).mean() > 5
    assert spectral_angles(fastnmf.sqrt_minvol(storage(X.astype(dtype)), 5).W, W).mean() < 1


def test_noise_does_not_hide_the_shade_of_a_real_scene(real, rng):
    X = noisy(real("samson")["X"].astype(float), 20, rng)
    fit = fastnmf.sqrt_minvol(X, 3)
    assert fit.params["noise"] > 0
    assert spectral_angles(fit.W, real("samson")["W_true"]).mean() < 3.3


@pytest.mark.parametrize("shape", [(100, 2000), (100, 60)])
def test_white_noise_is_measured(shape, rng, dtype):
    X = spectra(4) @ rng.dirichlet(4 * [0.3], shape[1]).T + 0.1 + rng.normal(0, 0.02, shape)
    used = fastnmf.sqrt_minvol(X.astype(dtype), 4).params
    assert used["noise"] == pytest.approx(0.02, rel=0.1)
    assert fastnmf.sqrt_minvol(X.astype(dtype), 2).params["noise"] == 0  # Materials are left over.


@pytest.mark.parametrize("model", MODELS)
def test_the_parameters_repeat_the_fit(model, scene, tmp_path):
    fit = model(scene.X, 4)
    fit.save(tmp_path / "fit.npz")
    again = model(scene.X, 4, **fastnmf.load(tmp_path / "fit.npz").params)
    assert fit.params["noise"] > 0
    assert np.array_equal(again.W, fit.W)


def test_the_default_objective_does_not_depend_on_the_start(scene):
    fit = fastnmf.sqrt_minvol(scene.X, 4)
    for init in [(fit.W[:, ::-1], fit.H[::-1]), "random"]:
        other = fastnmf.sqrt_minvol(scene.X, 4, init=init, random_state=0)
        assert other.objective == pytest.approx(fit.objective, rel=1e-4)
        assert relative_error(other.W, fit.W, match=True) < 2e-3


def test_the_start_finds_a_dark_material_when_sums_are_one(real):
    X, truth = real("moffett")["X"][:, 100:].astype(float), real("moffett")["W_true"]
    fit = fastnmf.sqrt_minvol(X, 3, constraint="sum=1")
    assert fit.objective == pytest.approx(9.52, abs=0.01)
    assert spectral_angles(fit.W, truth).max() < 8
    given = fastnmf.sqrt_minvol(X, 3, constraint="sum=1", init="snpa")
    assert given.objective == pytest.approx(fit.objective, rel=1e-4)


def test_the_published_weight():
    X = make_square(0.01, random_state=0).X
    start = fastnmf.snpa(X, 4)
    assert (volume := reference.volume(start.W, 0.1)) < 0
    used = fastnmf.minvol(X, 4, lam_tilde=0.1).params
    assert (used["lam"], used["delta"]) == pytest.approx((0.1 * start.objective / -volume, 0.1))
    with pytest.raises(ValueError, match="not both"):
        fastnmf.minvol(X, 4, lam=1, lam_tilde=1)


@pytest.mark.parametrize(
    "options",
    [{"lam": -1}, {"delta": 0}, {"eps": np.inf}, {"noise": -1}, {"constraint": "<"}, {"robust": 2}],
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
    with pytest.warns(match="3, 500, 501, 1200") if kind == "random" else nullcontext():
        fit = model(X, 4)
    clean = model(scene.X, 4)
    assert model(X, 4, robust=True).outliers.tolist() == where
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


@pytest.mark.parametrize("model", [fastnmf.snpa, *MODELS])
def test_empty_columns_are_no_mixtures_and_no_corners(model, scene, storage):
    X = np.insert(scene.X, [0, 700], 0, axis=1)
    options = {} if model is fastnmf.snpa else {"robust": False}
    fit = model(storage(X), 4, constraint="sum=1", **options)
    assert relative_error(fit.W, model(scene.X, 4, constraint="sum=1").W, match=True) < 1e-6
    for H in fit.H, fit.transform(storage(X)):
        np.testing.assert_allclose(H.sum(axis=0), X.any(axis=0))


def test_a_column_that_shares_no_row_with_the_corners_is_still_a_mixture():
    fit = fastnmf.snpa(np.diag([3.0, 2, 1]), 2, constraint="sum=1")
    np.testing.assert_allclose(fit.transform(np.diag([3.0, 2, 1])).sum(axis=0), 1)


@pytest.mark.parametrize("model", [fastnmf.snpa, fastnmf.sqrt_minvol])
@pytest.mark.parametrize(("value", "count"), [(65535, 16), (65535, 3000), (1.3, 48), (1e-3, 48)])
def test_a_border_of_one_value_is_no_data(model, value, count, scene, storage, dtype):
    X = storage(np.c_[np.full((100, count), value), scene.X].astype(dtype))
    fit = model(X, 4)
    assert fit.outliers.tolist() == list(range(count))
    assert relative_error(fit.W, model(scene.X, 4).W, match=True) < 1e-3
    for H in fit.H, fit.transform(X):
        assert H.any(axis=0).tolist() == count * [False] + 1600 * [True]


def test_a_flat_material_is_no_fill(rng):
    W = np.c_[spectra(2), np.full(100, 0.9)]
    H = np.c_[np.repeat(np.eye(3), 20, axis=1), rng.dirichlet(3 * [0.5], 500).T]
    fit = fastnmf.sqrt_minvol(W @ H, 3)
    assert not len(fit.outliers)
    assert relative_error(fit.W, W, match=True) < 1e-6


@pytest.mark.parametrize("material", [0, 1])
def test_five_pixels_of_a_material_are_kept(real, material):
    X, abundances = real("samson")["X"].astype(float), real("samson")["H_true"][material]
    X = X[:, np.r_[np.argsort(-abundances)[:5], np.flatnonzero(abundances < 0.05)]]
    fit = fastnmf.sqrt_minvol(X, 3)
    assert not len(fit.outliers)
    assert spectral_angles(fit.W, real("samson")["W_true"])[material] < 12
    strict = fastnmf.sqrt_minvol(X, 3, robust=True)
    assert strict.outliers.tolist() == list(range(5))
    assert spectral_angles(strict.W, real("samson")["W_true"])[material] > 15


def test_the_roofs_of_a_town_are_kept(real):
    fit = fastnmf.sqrt_minvol(real("urban_crop")["X"], 6)
    assert not len(fit.outliers)
    assert spectral_angles(fit.W, real("urban_crop")["W_true"]).mean() < 11


def test_a_fill_value_is_set_aside_or_refused(scene):
    X, clean = scene.X.copy(), fastnmf.sqrt_minvol(scene.X, 4)
    X[:, 0] = 9.97e36
    assert relative_error(fastnmf.sqrt_minvol(X, 4).W, clean.W, match=True) < 1e-3
    assert_close(clean.transform(X)[:, 1:], clean.H[:, 1:], 1e-9)
    assert clean.transform(1e25 * scene.X).sum(axis=0).max() < 1 + 1e-12
    for call in (clean.transform, lambda X: fastnmf.sqrt_minvol(X, 4)):
        with pytest.raises(ValueError, match="fill values"):
            call(X.astype(np.float32))


def test_a_fill_counts_in_no_score(scene):
    filled = np.hstack([scene.X, np.full((len(scene.X), 40), 65535)])
    fit = fastnmf.sqrt_minvol(filled, 4)
    error = np.sum((scene.X - fit.reconstruct()[:, :-40]) ** 2)
    centred = scene.X - scene.X.mean(axis=1, keepdims=True)
    assert 1 - fit.explained_variance == pytest.approx(error / np.sum(scene.X**2), 1e-4)
    assert 1 - fit.explained_variation == pytest.approx(error / np.sum(centred**2), 1e-4)
    assert fit.score(filled) == pytest.approx(fit.explained_variance)
