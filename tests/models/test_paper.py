"""The results of Pascual-Montano et al. (2006)."""

import numpy as np
import pytest
import scipy.sparse
from helpers import matched_cosines

import fastnmf
from fastnmf import sparseness


def summary(fit):
    return 100 * fit.explained_variance, sparseness(fit.W), sparseness(fit.H, axis=1)


def table_1_row(model, max_iter=2000, **parameters):
    """The median explained variance and sparsenesses over ten 5 x 20 matrices of rank 3."""
    rows = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.random((5, 3)) @ rng.random((3, 20))
        # An exact fit is not unique, so its sparseness depends on the start. The paper's is random.
        fit = model(X, 3, init="random", random_state=seed, max_iter=max_iter, tol=0, **parameters)
        rows.append(summary(fit))
    return np.median(rows, axis=0)


@pytest.mark.parametrize("solver", ["accelerated", "mu"])
def test_table_1_nsnmf_gains_sparseness_and_keeps_its_fit(solver):
    thetas = (0, 0.3, 0.5, 0.7, 0.9)
    rows = np.array([table_1_row(fastnmf.nsnmf, theta=t, solver=solver) for t in thetas])
    assert rows[0, 0] > 99.999
    assert np.all(rows[:4, 0] > 99.9)
    assert np.all(np.diff(rows[:, 1]) > 0)
    np.testing.assert_allclose(rows[[0, -1], 1:], [[0.22, 0.16], [0.64, 0.40]], atol=0.07)


def test_table_1_the_other_models_trade_fit_for_sparseness():
    plain = table_1_row(fastnmf.nmf)
    np.testing.assert_allclose(table_1_row(fastnmf.lnmf, refit=False), [95, 0.67, 0.02], 0.03, 0.05)
    shrunk = table_1_row(fastnmf.snmf, alpha=0.5)
    np.testing.assert_allclose(shrunk, [100 * (1 - 1 / 9), *plain[1:]], atol=0.01)
    constrained = table_1_row(fastnmf.nmfsc, 100, sparseness_w=0.7, sparseness_h=0.4)
    assert constrained[0] < 99
    np.testing.assert_allclose(constrained[1:], [0.7, 0.4])
    coded = table_1_row(fastnmf.nnsc, 100, alpha=0.3)
    assert coded[0] < 99
    assert coded[2] > plain[2] + 0.1


@pytest.mark.parametrize("source", ["generated", "real"])
def test_swimmer(source, request):
    X, truth, _ = fastnmf.datasets.make_swimmer()
    if source == "real":
        data = request.getfixturevalue("real")("swimmer")
        X, truth = data["X"] > 1, data["W_true"].astype(float)
    X = scipy.sparse.csc_array(X)
    smooth = fastnmf.nsnmf(X, 17, 0.5, random_state=0)
    # NMF fits the swimmer exactly in many ways, so its start decides. The paper's is random.
    plain = fastnmf.nmf(X, 17, init="random", random_state=0)
    assert matched_cosines(smooth.W, truth).min() > 0.9
    assert matched_cosines(plain.W, truth)[1:].min() < 0.9


def test_faces(real):
    X = real("cbcl")["X"].astype(np.float32)
    fit = fastnmf.nsnmf(X, 49, 0.8, solver="mu", max_iter=1000, tol=0, random_state=0)
    explained, *sparsenesses = summary(fit)
    assert explained == pytest.approx(97.6, abs=0.15)
    np.testing.assert_allclose(sparsenesses, [0.68, 0.55], atol=0.03)


def test_brain(real):
    X = real("brain")["X"]
    plain, smooth = (summary(fastnmf.nsnmf(X, 5, t, random_state=0)) for t in (0, 0.6))
    np.testing.assert_allclose([plain[0], smooth[0]], [94.6, 94.0], atol=0.3)
    np.testing.assert_allclose([plain[2], smooth[2]], [0.26, 0.40], atol=0.04)
