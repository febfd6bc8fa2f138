"""The draft in float32, and how it hands over."""

import gc
import weakref

import numpy as np
import planted
import pytest
import scipy.sparse
from helpers import assert_close, counts, drafting, spy
from reference import kl

import fastnmf
from fastnmf._data.dense import DenseSource
from fastnmf._data.source import MemorySource
from fastnmf._data.sparse import SparseSource
from fastnmf._fitting.descent import Descent


def steps_by_dtype(X, **options):
    """Return a drafting fit, and the iterations that it took in float32 and in float64."""
    with drafting(), spy(Descent, "advance") as advance:
        fit = fastnmf.nsnmf(X, 3, random_state=0, **options)
    steps = {"float32": 0, "float64": 0}
    for descent, count in (call.args for call in advance.call_args_list):
        steps[descent.problem.X.dtype.name] += count
    return fit, *steps.values()


@pytest.mark.parametrize(
    ("shape", "options", "drafts"),
    [
        ((200, 200), {}, True),
        ((30, 24), {}, False),
        ((200, 200), {"max_iter": 5}, False),
        ((200, 200), {"solver": "mu"}, False),
    ],
)
def test_only_a_long_fit_of_a_large_matrix_drafts(shape, options, drafts):
    with spy(MemorySource, "store_rounded") as store_rounded:
        fastnmf.nsnmf(counts(*shape), 3, **{"max_iter": 30, "tol": 0} | options)
    assert store_rounded.called == drafts


def test_a_converged_draft_is_confirmed_by_one_step_and_one_window():
    fit, rounded, full = steps_by_dtype(counts())
    assert fit.converged
    assert (full, rounded) == (11, fit.n_iter - 11)


def test_the_last_iteration_is_in_full_precision():
    X = counts()
    fit, rounded, full = steps_by_dtype(X, max_iter=50, tol=0)
    assert (rounded, full) == (49, 1)
    assert fit.objective == pytest.approx(kl.divergence(X, fit.reconstruct()), 1e-12)
    assert fit.objective == pytest.approx(fit.history[-2], 1e-4)


def test_a_tolerance_past_float32_is_met_in_float64():
    X = counts()
    fit, _, full = steps_by_dtype(X, tol=1e-12)
    further = fastnmf.nsnmf(X, 3, init=fit, max_iter=300, tol=0)
    assert fit.converged
    assert full > 11
    assert fit.objective == pytest.approx(further.objective, 1e-10)


def test_a_draft_is_never_called_converged():
    seen = []
    fit, rounded, _ = steps_by_dtype(counts(), callback=seen.append)
    assert fit.converged
    assert not any(each.converged for each in seen if each.n_iter <= rounded)


def test_a_draft_ends_as_well_as_float64_alone_and_in_any_units():
    X = counts(80, 70, 5)
    alone = fastnmf.nsnmf(X, 5, random_state=0)
    with drafting():
        drafted = fastnmf.nsnmf(X, 5, random_state=0)
        for scale in (1e-60, 1e60):
            assert_close(fastnmf.nsnmf(scale * X, 5, random_state=0).H, scale * drafted.H, 1e-9)
    assert drafted.objective == pytest.approx(alone.objective, 1e-3)


@pytest.mark.parametrize("loss", ["kl", "frobenius"])
def test_an_exact_product_is_fitted_past_float32(loss, rng):
    X = rng.random((60, 3)) ** 4 @ rng.random((3, 50)) ** 4
    with drafting():
        fit = fastnmf.nmf(X, 3, loss, random_state=0)
    assert np.sum((X - fit.reconstruct()) ** 2) < 1e-9 * np.sum(X**2)  # A draft ends at 1e-6.


def test_a_baseline_that_hides_all_else_from_float32(rng):
    problem = planted.on_baseline(rng, 1e6, None)
    with drafting():
        fit = problem.fit(random_state=0)
    assert fit.objective < 1.01 * problem.best()


@pytest.mark.parametrize("options", [{}, {"max_iter": 50, "tol": 0}])
def test_zeros_and_small_columns_outlast_a_draft_and_a_restart(options, rng):
    X = rng.poisson(20 * rng.gamma(0.3, 1, (200, 8)) @ rng.gamma(0.3, 1, (8, 400))).astype(float)
    X[:, :20] *= np.logspace(-30, -8, 20)
    fit = fastnmf.nsnmf(X, 8, random_state=0, **options)
    for result in fit, fastnmf.nsnmf(X, 8, init=fit, max_iter=2, tol=0):
        assert np.mean(result.H[:, 20:] == 0) > 0.4
        np.testing.assert_allclose(result.reconstruct().sum(axis=0), X.sum(axis=0), rtol=0.01)


@pytest.mark.parametrize("options", [{}, {"n_init": 2, "n_threads": 2}, {"callback": bool}])
@pytest.mark.parametrize("loss", ["kl", "frobenius"])
@pytest.mark.parametrize("source", [DenseSource, SparseSource])
def test_the_draft_is_freed_before_the_full_copy_is_stored(source, loss, options, monkeypatch):
    store_as = source.store_as
    copies = []
    were_alive = []

    def store_and_watch(self, dtype):
        were_alive.append([copy() is not None for copy in copies])
        data = store_as(self, dtype)
        values = data.panels.values if source is DenseSource else data.entries.given.values
        copies.append(weakref.ref(values))
        return data

    monkeypatch.setattr(source, "store_as", store_and_watch)
    monkeypatch.setattr("fastnmf._fitting.loop._SIDE_BY_SIDE", (0, np.inf))
    X = counts() if source is DenseSource else scipy.sparse.csr_array(counts())
    gc.disable()  # A cycle would hold the copy until some later collection.
    try:
        with drafting():
            fastnmf.nmf(X, 3, loss, random_state=0, **options)
    finally:
        gc.enable()
    assert were_alive == [[], [False]]
