"""NMF with sparseness constraints."""

import numpy as np
import pytest
from helpers import TO_THE_END, counts, drafting

import fastnmf
from fastnmf import sparseness


@pytest.mark.parametrize("levels", [(0.6, None), (None, 0.7), (0.3, 0.9), (0, 1), (1, 0)])
def test_nmfsc_meets_its_constraints(levels, dtype):
    X = counts(60, 50).astype(dtype)
    with drafting():
        fit = fastnmf.nmfsc(X, 4, sparseness_w=levels[0], sparseness_h=levels[1], random_state=0)
    for vectors, level in zip((fit.W.T, [*fit.H, *fit.transform(X)]), levels, strict=True):
        if level is not None:
            np.testing.assert_allclose([sparseness(v) for v in vectors], level, atol=1e-6)
    assert fit.objective == pytest.approx(np.sum((X - fit.reconstruct()) ** 2, dtype=float), 1e-5)


def test_nmfsc_fits_exactly_where_a_basis_of_its_sparseness_does(rng):
    W = np.transpose([rng.permutation(np.linspace(0, 1, 40) ** 4) for _ in range(3)])
    fit = fastnmf.nmfsc(W @ rng.random((3, 50)), 3, sparseness_w=sparseness(W), **TO_THE_END)
    assert fit.explained_variance > 1 - 1e-9
