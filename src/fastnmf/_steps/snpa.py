"""The successive nonnegative projection algorithm (Gillis 2014)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array
from fastnmf._data import Data
from fastnmf._steps.losses import has_cancelled

type Veto = Callable[[int, Array], Array]

_TIE = 2e-6  # Squared residuals that differ by this share count as equal, as in the paper.
_LEAST_ERROR = 1e-22  # of the largest squared length. The solves leave errors of this size.
# Each of these scores is under the one before, and under any error.
_TAKEN = -1
_EMPTY = -2
_VETOED = -3


class Corners(NamedTuple):
    """The columns taken, and the fit to them. All are in float64."""

    indices: Array
    Wt: Array
    H: Array
    errors: Array  # each column's squared residual
    history: list[float]  # their sum, before the first column and after each


def snpa(X: Data, rank: int, constraint: str = "sum<=1", veto: Veto | None = None) -> Corners:
    """Take the column that is fitted worst, refit all to those taken, and repeat.

    Once every column is fitted exactly, the largest that were not yet taken follow.
    ``veto(step, errors)`` marks columns to pass over.
    """
    m, n = X.shape
    indices = np.zeros(rank, np.int64)
    Wt = np.zeros((rank, m))
    H = np.zeros((rank, n))
    P = np.empty((rank, n))
    squares = X.column_squares
    errors = squares
    history = [float(errors.sum())]
    rounding = max(100 * X.loss_precision, _LEAST_ERROR) * squares.max()
    empty = np.flatnonzero((squares == 0) & (X.column_sums == 0))  # Squares alone may underflow.
    for k in range(rank):
        scores = np.where(errors > rounding, errors, 0)
        is_vetoed = veto(k, scores) if veto else np.zeros(n, bool)
        scores[indices[:k]] = _TAKEN
        scores[empty] = _EMPTY
        scores[is_vetoed] = _VETOED
        best = scores.max()
        tied = np.flatnonzero(scores >= best - _TIE * abs(best))
        indices[k] = tied[squares[tied].argmax()]
        column = X.columns(indices[k : k + 1])
        Wt[k] = column[0]
        P[k] = X.product(column)[0]
        errors = refit(X, Wt[: k + 1], H[: k + 1], P[: k + 1], constraint)
        history.append(float(errors.sum()))
    return Corners(indices, Wt, H, errors, history)


def refit(X: Data, Wt: Array, H: Array, P: Array, constraint: str) -> Array:
    """Solve H in place, given P = W'X, and return each column's squared error."""
    G = _kernels.gram(Wt)
    errors = X.column_squares.copy()
    _kernels.solve(H, G, P, constraint)
    if constraint == "sum=1":  # An empty column is no mixture.
        H[:, errors == 0] = 0
    _kernels.quadratic_form(H, G, P, add_to=errors)
    if has_cancelled(X, errors.max(), X.column_squares.max()):
        return X.column_losses("squared", np.asarray(Wt, X.dtype), np.asarray(H, X.dtype))
    return np.maximum(errors, 0, out=errors)
