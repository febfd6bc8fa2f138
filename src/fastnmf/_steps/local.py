"""The iteration of local NMF: H <- sqrt(U), where U = H * (W' (X / (W H))), then W as in KL NMF.

Scaling a column of H changes neither update. So each is kept at the sum that U has, which puts
W H on the scale of X, and the published H is recovered at the end.
"""

from functools import partial

import numpy as np

from fastnmf._base.typing import Array
from fastnmf._data import Data
from fastnmf._data.base import Sums
from fastnmf._steps import kl, kl_encoding


def _update_h(Wt: Array, X: Data, H: Array) -> Sums:
    kl.kernels(X.dtype).update_root(H, X.ratio_product(Wt, H))
    return ()


def _sweep(Wt: Array, X: Data, H: Array) -> Sums:
    _update_h(Wt, X, H)
    return (X.T.ratio_product(H, Wt),)


def _published(X: Data, H: Array) -> Array:
    """Return the H that is the root of U in the caller's units."""
    mass, squares = H.sum(axis=0, dtype=np.float64), np.square(H, dtype=np.float64).sum(axis=0)
    gain = np.sqrt(mass / np.where(squares > 0, squares, 1)) / np.sqrt(X.unit)
    return np.asarray(H * gain, X.dtype)


class Local(kl.KLSolver):
    """With `refit`, a run ends on the H that is best for its W."""

    def __init__(self, X: Data, Wt: Array, H: Array, refit: bool) -> None:
        super().__init__(X, Wt, H, 0)
        self.refit, self.B = refit, self.H

    def step(self) -> None:
        (numerator,) = self.X.over_columns(partial(_sweep, self.Wt), self.H, hold=True)
        kl.kernels(self.X.dtype).update_w(self.Wt, numerator)

    def conclude(self, loss: float) -> float:
        self.X.fetch()
        self.H[:] = (
            kl_encoding.encode(self.X, self.Wt, 0) if self.refit else _published(self.X, self.H)
        )
        return self.loss()


def encode(X: Data, Wt: Array, refit: bool) -> Array:
    """Return the H that a fit would end on, for this W."""
    if refit:
        return kl_encoding.encode(X, Wt, 0)
    H = np.tile(X.column_sums / len(Wt), (len(Wt), 1))
    for _ in range(50):  # the root halves the error each time
        X.over_columns(partial(_update_h, Wt), H)
    return _published(X, H * (X.column_sums > 0))
