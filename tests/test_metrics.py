import numpy as np
import pytest

import fastnmf


def test_sparseness():
    assert fastnmf.sparseness([2, 2, 2, 2]) == 0
    assert fastnmf.sparseness([0, 0, 5, 0]) == fastnmf.sparseness([0, 0]) == 1
    A = np.array([[3.0, 1], [4, 1], [0, 1], [0, 1]])
    for scale in (1, 1e-200, 1e200):
        assert fastnmf.sparseness(scale * A) == pytest.approx((0.6 + 0) / 2)
    assert fastnmf.sparseness(A.T, axis=1) == fastnmf.sparseness(A)
    with pytest.raises(ValueError, match="finite"):
        fastnmf.sparseness([1, np.nan])


def test_the_swimmer_has_disjoint_parts_in_every_combination():
    X, W, H = fastnmf.datasets.make_swimmer()
    assert np.array_equal(X, W @ H)
    assert np.array_equal(W.T @ W, np.diag([17] + 16 * [5]))
    assert np.unique(X, axis=1).shape == (1024, 256)
