"""Sparse NMF."""

import pytest
from helpers import assert_close, counts
from reference import kl

import fastnmf


@pytest.mark.parametrize("solver", ["accelerated", "mu"])
def test_snmf_only_divides_h(solver):
    X, options = counts(), {"solver": solver, "random_state": 0, "max_iter": 30, "tol": 0}
    plain, fit = fastnmf.nmf(X, 3, **options), fastnmf.snmf(X, 3, 0.5, **options)
    assert_close(fit.W, plain.W, 1e-8)
    assert_close(fit.H, plain.H / 1.5, 1e-8)
    assert fit.objective == pytest.approx(kl.divergence(X, fit.reconstruct()) + 0.5 * fit.H.sum())


def test_a_fit_resumes_where_it_stood():
    X = counts()
    first = fastnmf.snmf(X, 3, 0.5, random_state=0)
    resumed = fastnmf.snmf(X, 3, 0.5, init=first, max_iter=1, tol=0)
    assert resumed.history[0] == pytest.approx(first.objective)
