"""The successive nonnegative projection algorithm (Gillis 2014)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array
from fastnmf._data import Data
from fastnmf._steps.losses import has_cancelled

type Veto = Callable[[int, Array], Array]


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
    indices, Wt = np.zeros(rank, np.int64), np.zeros((rank, m))
    H, P = np.zeros((rank, n)), np.empty((rank, n))
    norms = X.column_squares
    errors, history = norms.copy(), [float(norms.sum())]
    rounding = max(100 * X.loss_precision, 1e-22) * norms.max()
    for k in range(rank):
        score = np.where(errors > rounding, errors, 0)
        if veto:
            score[veto(k, score)] = -0.5
        score[indices[:k]] = -1
        tied = np.flatnonzero(score >= min(score.max() * (1 - 2e-6), score.max()))
        indices[k] = tied[norms[tied].argmax()]
        column = X.columns(indices[k : k + 1])
        Wt[k], P[k] = column[0], X.product(column)[0]
        errors = _refit(X, Wt[: k + 1], H[: k + 1], P[: k + 1], constraint)
        history.append(float(errors.sum()))
    return Corners(indices, Wt, H, errors, history)


def _refit(X: Data, Wt: Array, H: Array, P: Array, constraint: str) -> Array:
    """Solve H, given P = W'X, and return each column's squared error."""
    G, errors = _kernels.gram(Wt), X.column_squares.copy()
    _kernels.solve(H, G, P, constraint)
    _kernels.quadratic_form(H, G, P, add_to=errors)
    if has_cancelled(X, errors.max(), X.column_squares.max()):
        return X.column_losses("squared", np.asarray(Wt, X.dtype), np.asarray(H, X.dtype))
    return np.maximum(errors, 0, out=errors)
