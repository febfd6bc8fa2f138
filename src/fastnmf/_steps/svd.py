"""The leading singular directions of X, from products with it alone."""

from functools import partial

import numpy as np

from fastnmf._base.typing import Array
from fastnmf._data import Data
from fastnmf._data.base import Totals

_SPARE_DIRECTIONS = 8  # They speed up the convergence of the last direction that is wanted.
_ITERATIONS = 5
_ORDERING_ITERATIONS = 3
_KRYLOV_SPARE_DIRECTIONS = 3
_KRYLOV_STEPS = 7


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


def leading_projection(X: Data, count: int) -> tuple[Array, Array]:
    """Return up to `count` orthonormal rows U', and U' X. Both are in float64.

    Block Krylov iteration (Musco and Musco 2015) keeps every iterate. That costs more, but it also
    finds a direction that is barely stronger than the noise.
    """
    m, n = X.shape
    if m > n:  # Only the short side is factorised.
        Vt, scaled_Ut = leading_projection(X.T, count)
        U, triangle = np.linalg.qr(scaled_Ut.T)
        return U.T, triangle @ Vt
    bases = np.empty((0, m))
    images = np.empty((0, m))
    image = np.random.default_rng(0).standard_normal((count + _KRYLOV_SPARE_DIRECTIONS, m))
    for _ in range(_KRYLOV_STEPS):
        basis = np.linalg.qr(np.vstack([bases, image]).T)[0].T[len(bases) :]
        if not len(basis):
            break
        (image,) = X.over_columns(partial(_times_gram, np.ascontiguousarray(basis, X.dtype)))
        bases = np.vstack([bases, basis])
        images = np.vstack([images, image])
    rotation = np.linalg.eigh(bases @ images.T)[1].T[::-1][:count]
    Ut = rotation @ bases
    return Ut, np.asarray(X.product(np.asarray(Ut, X.dtype)), np.float64)


def _leading_eigenpairs(X: Data, count: int, seed: int) -> tuple[Array, Array]:
    """Iterate on a subspace (Halko, Martinsson and Tropp 2011) of the short side of a wide X."""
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
