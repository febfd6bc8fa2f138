"""Local NMF."""

import numpy as np
import pytest
from helpers import assert_close, counts, precision, start_for
from reference import kl

import fastnmf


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
