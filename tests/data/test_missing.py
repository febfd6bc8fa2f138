"""Missing entries, in dense and in sparse storage."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse
from helpers import (
    MODELS,
    assert_close,
    assert_identical,
    assert_sound,
    counts,
    drafting,
    fills_empty_columns,
    run_briefly,
    start_for,
)
from reference import kl

import fastnmf

MASKED = [name for name in MODELS if run_briefly(name, counts(), 2)._model.takes_mask]


@pytest.fixture(params=MASKED)
def short(request):
    return partial(MODELS[request.param], random_state=0, max_iter=20, tol=0)


def holes(shape, share=0.2):
    return np.random.default_rng(1).random(shape) < share


@pytest.mark.parametrize("storage", ["dense", "sparse"])
def test_what_lies_under_the_mask_changes_no_bit(short, storage):
    X, missing = counts(), holes((30, 24))
    fits = []
    with drafting():  # So X is stored in both dtypes.
        for value in (0, np.nan, -np.inf, 1e300):
            hidden = np.where(missing, value, X)
            if storage == "dense":
                fits.append(short(hidden, 3, mask=~missing))
            else:
                hidden = scipy.sparse.csr_array(hidden)
                fits.append(short(hidden, 3, missing=scipy.sparse.coo_array(missing)))
        if storage == "dense":
            fits.append(short(np.ma.array(hidden, mask=missing), 3))
    for fit in fits:
        assert_identical(fit, fits[0])
        assert fit.explained_variance == fits[0].explained_variance


def test_every_way_to_mark_entries_agrees(short):
    X, missing = counts(), holes((30, 24))
    expected = short(X, 3, mask=~missing)
    for form in (X, scipy.sparse.csc_matrix(X)):
        for marks in ({"mask": 1 - missing}, {"missing": scipy.sparse.csr_array(missing)}):
            fit = short(form, 3, **marks)
            assert_close(fit.reconstruct(), expected.reconstruct(), 1e-6)
            assert fit.objective == pytest.approx(expected.objective)
            assert fit.explained_variance == pytest.approx(expected.explained_variance)


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize(("solver", "step"), [("mu", kl.mu), ("per-factor", kl.per_factor)])
def test_iterations_match_the_reference(solver, step):
    X, observed = counts(21, 50) + 1, ~holes((21, 50))
    W, H = start = start_for(X, 11)
    for _ in range(3):
        W, H = step(X, W, H, 0.4, observed)
    fit = fastnmf.nsnmf(X, 11, 0.4, solver=solver, init=start, mask=observed, max_iter=3, tol=0)
    assert_close(fit.W, W, 1e-11)
    assert_close(fit.H, H, 1e-11)
    assert fit.objective == pytest.approx(kl.divergence(X, fit.reconstruct(), observed))


@pytest.mark.parametrize("loss", ["kl", "frobenius"])
def test_reconstruct_and_transform_impute(loss, rng):
    X, missing = rng.random((60, 3)) @ rng.random((3, 50)), holes((60, 50), 0.4)
    fit = fastnmf.nmf(X, 3, loss, mask=~missing, random_state=0)
    assert_close(fit.reconstruct()[missing], X[missing], 1e-2)
    encoded = fit.transform(np.ma.array(X, mask=missing[::-1]))
    assert_close(fit.reconstruct(encoded), X, 1e-2)


@pytest.mark.parametrize("name", MASKED)
def test_wholly_missing_rows_and_columns_give_zeros(name, dtype):
    short = partial(run_briefly, name, max_iter=20)
    X, observed = counts().astype(dtype), np.ones((30, 24), bool)
    observed[4], observed[:, 7] = False, False
    fit = short(X, 3, mask=observed)
    assert_sound(fit, X.shape, 3)
    assert not fit.W[4].any()
    assert not fit.H[:, 7].any() or fills_empty_columns(name)
    assert np.allclose(fit._model.basis_norms(fit.W.T.copy()), 1)
    assert_sound(short(X, 3, mask=observed & False), X.shape, 3)


@pytest.mark.parametrize("name", [name for name in MODELS if name not in MASKED])
def test_other_models_refuse_a_mask(name):
    with pytest.raises(ValueError, match="cannot take a mask"):
        MODELS[name](np.ma.masked_less(counts(), 3), 2)


@pytest.mark.parametrize(
    "marks",
    [
        {"mask": np.ones((24, 30), bool)},
        {"mask": np.full((30, 24), 0.5)},
        {"mask": scipy.sparse.eye_array(30, 24)},
        {"missing": np.eye(30, 24)},
        {"missing": scipy.sparse.eye_array(3)},
    ],
)
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_bad_marks_are_named(marks, form):
    with pytest.raises((TypeError, ValueError), match=next(iter(marks))):
        fastnmf.nmf(form(counts()), 2, **marks)


@pytest.mark.parametrize("value", [np.nan, -np.inf, -1])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_bad_entry_outside_the_mask_is_named(value, form):
    X = counts()
    X[0, 0] = X[5, 6] = value
    with pytest.raises(ValueError, match=r"X\[5, 6\]"):
        fastnmf.nmf(form(X), 2, mask=~np.eye(30, 24, dtype=bool))


def test_lnmf_waits_out_the_plateau_when_most_is_missing(rng):
    X, observed = rng.random((100, 5)) @ rng.random((5, 200)), rng.random((100, 200)) > 0.9
    fit = partial(fastnmf.lnmf, X, 5, mask=observed, random_state=0)
    assert fit().objective < 1.2 * fit(max_iter=3000, tol=0).objective


@pytest.mark.parametrize("solver", ["accelerated", "mu", "per-factor"])
def test_a_wholly_missing_row_takes_no_share_of_a_component(solver):
    X, observed = counts(), np.ones((30, 24), bool)
    observed[:10] = False
    fit = fastnmf.nsnmf(
        X, 3, solver=solver, mask=observed, init=start_for(X, 3), tol=0, max_iter=30
    )
    assert fit.objective == pytest.approx(kl.divergence(X, fit.reconstruct(), observed))
