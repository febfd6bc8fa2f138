"""What a fit says about itself."""

import numpy as np
import pytest
import scipy.sparse
from helpers import counts

import fastnmf


def spectra(baseline):
    return baseline * np.linspace(1, 2, 30)[:, None] + counts()


def explained(X, Y, centre, observed=True):
    return 1 - np.sum((X - Y) ** 2, where=observed) / np.sum((X - centre) ** 2, where=observed)


@pytest.mark.parametrize(("baseline", "dtype"), [(1e4, "f8"), (1e4, "f4"), (1e9, "f8")])
@pytest.mark.parametrize("loss", ["kl", "frobenius"])
def test_the_printed_figure_leaves_out_a_baseline(loss, baseline, dtype):
    X = spectra(baseline).astype(dtype).astype(float)
    fit = fastnmf.nmf(X.astype(dtype), 1, loss)
    Y = fit.W.astype(float) @ fit.H
    share = explained(X, Y, X.mean(axis=1, keepdims=True))
    assert share < 0.7 < 0.9999 < fit.explained_variance
    assert fit.explained_variance == pytest.approx(explained(X, Y, 0))
    assert fit.explained_variation == pytest.approx(share, abs=1e-3)
    assert f"explains {fit.explained_variation:.2%} of the variation" in repr(fit)


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
def test_the_variation_leaves_out_missing_entries(storage, rng):
    X = spectra(100)
    observed = rng.random(X.shape) > 0.3
    fit = fastnmf.nmf(storage(X), 2, mask=observed, random_state=0)
    means = X.mean(axis=1, keepdims=True, where=observed)
    expected = explained(X, fit.reconstruct(), means, observed)
    assert fit.explained_variation == pytest.approx(expected)


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
def test_equal_columns_have_no_variation_to_explain(storage, dtype):
    fit = fastnmf.nmf(storage(np.tile(counts()[:, :1] / 7, 9).astype(dtype)), 1)
    assert fit.explained_variation is None
    assert "explained variance 100.00%" in repr(fit)
