"""The leading singular directions of X, by block Krylov iteration (Musco and Musco 2015).

It keeps every iterate, and so it also finds a direction that is barely stronger than the noise.
"""

from functools import partial

import numpy as np

from fastnmf._base.typing import Array
from fastnmf._data import Data
from fastnmf._data.base import Totals

_SPARE_DIRECTIONS = 3
_STEPS = 7


def leading_projection(X: Data, count: int) -> tuple[Array, Array]:
    """Return up to `count` orthonormal rows U', and U' X. Both are in float64."""
    m, n = X.shape
    if m > n:  # Only the short side is factorised.
        Vt, scaled_Ut = leading_projection(X.T, count)
        U, triangle = np.linalg.qr(scaled_Ut.T)
        return U.T, triangle @ Vt
    bases = np.empty((0, m))
    images = np.empty((0, m))
    image = np.random.default_rng(0).standard_normal((count + _SPARE_DIRECTIONS, m))
    for _ in range(_STEPS):
        basis = np.linalg.qr(np.vstack([bases, image]).T)[0].T[len(bases) :]
        if not len(basis):
            break
        (image,) = X.over_columns(partial(_times_gram, np.ascontiguousarray(basis, X.dtype)))
        bases = np.vstack([bases, basis])
        images = np.vstack([images, image])
    rotation = np.linalg.eigh(bases @ images.T)[1].T[::-1][:count]
    Ut = rotation @ bases
    return Ut, np.asarray(X.product(np.asarray(Ut, X.dtype)), np.float64)


def _times_gram(basis: Array, X: Data) -> Totals:
    return (X.T.product(X.product(basis)),)
