"""The leading singular triplets of X, by subspace iteration (Halko, Martinsson and Tropp 2011)."""

from functools import partial

import numpy as np

from fastnmf._base.typing import Array
from fastnmf._data import Data
from fastnmf._data.base import Totals

_SPARE_DIRECTIONS = 8  # They speed up the convergence of the last direction that is wanted.
_ITERATIONS = 5
_ORDERING_ITERATIONS = 3


def leading_svd(X: Data, count: int, seed: int = 0) -> tuple[Array, Array, Array]:
    """Return U', s and V' for the `count` largest singular values."""
    if X.shape[0] > X.shape[1]:
        Vt, values, Ut = leading_svd(X.T, count, seed)
        return Ut, values, Vt
    squares, Ut = _leading_eigenpairs(X, count, seed)
    values = np.sqrt(squares)
    Vt = X.product(Ut)
    Vt /= np.where(values > 0, values, 1)[:, None]
    return Ut, values, Vt


def leading_eigenvalues(X: Data, count: int) -> Array:
    """Return the `count` largest eigenvalues of X X', padded with zeros."""
    squares = _leading_eigenpairs(X.T if X.shape[0] > X.shape[1] else X, count, 0)[0]
    return np.pad(squares.astype(np.float64), (0, count - len(squares)))


def _leading_eigenpairs(X: Data, count: int, seed: int) -> tuple[Array, Array]:
    """Iterate on a subspace of the rows of a wide X, so that only the short side is factorised."""
    m = X.shape[0]
    size = min(count + _SPARE_DIRECTIONS, m)
    image = np.random.default_rng(seed).standard_normal((size, m)).astype(X.dtype)
    # A basis of the whole space needs no more than to be put in order of size. Without that order,
    # the small values would be lost in the rounding of the first one's square.
    for _ in range(_ORDERING_ITERATIONS if size == m else _ITERATIONS):
        basis = np.ascontiguousarray(np.linalg.qr(image.T)[0].T)
        (image,) = X.over_columns(partial(_times_gram, basis))
    squares, rotation = np.linalg.eigh(image @ basis.T)
    return np.maximum(squares[::-1][:count], 0), rotation.T[::-1][:count] @ basis


def _times_gram(basis: Array, X: Data) -> Totals:
    return (X.T.product(X.product(basis)),)
