"""The successive nonnegative projection algorithm (Gillis 2014), and outliers that mislead it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastnmf import _kernels
from fastnmf._data import Data
from fastnmf._data.base import Sums
from fastnmf._typing import Array


class Corners(NamedTuple):
    """The columns taken, and the fit to them. All are in float64."""

    indices: Array
    Wt: Array
    H: Array
    errors: Array  # each column's squared residual
    history: list[float]  # their sum, before the first column and after each


def solve_columns(X: Data, Wt: Array, H: Array, constraint: str | None) -> None:
    """Overwrite H, the start, with the exact least-squares encoding. Both are in float64."""
    P = np.asarray(X.product(np.asarray(Wt, X.dtype)), np.float64)
    _kernels.load("quadratic", np.float64).solve(H, Wt @ Wt.T, P, constraint)


def _refit(Wt: Array, constraint: str, X: Data, H: Array, errors: Array) -> Sums:
    solve_columns(X, Wt, H, constraint)
    errors[:] = X.column_losses("squared", np.asarray(Wt, X.dtype), np.asarray(H, X.dtype))
    return ()


def snpa(X: Data, rank: int, constraint: str = "sum<=1", suspects: Array | None = None) -> Corners:
    """Take the column that is fitted worst, refit all to those taken, and repeat.

    Once every column is fitted exactly, the largest that were not yet taken follow. Any
    `suspects` are passed over, and columns that stand alone are added to them.
    """
    m, n = X.shape
    indices, Wt, H = np.zeros(rank, np.int64), np.zeros((rank, m)), np.zeros((rank, n))
    norms = X.column_losses("squared", np.zeros((1, m), X.dtype), np.zeros((1, n), X.dtype))
    errors, history = norms.copy(), [float(norms.sum())]
    rounding = max(100 * X.loss_precision, 1e-22) * norms.max()
    for k in range(rank):
        score = np.where(errors > rounding, errors, 0)
        if suspects is not None:
            suspects |= score > 2 * _crowd(score)
            score[suspects] = -0.5
        score[indices[:k]] = -1
        tied = np.flatnonzero(score >= min(score.max() * (1 - 2e-6), score.max()))
        indices[k] = tied[norms[tied].argmax()]
        Wt[k] = X.columns(indices[k : k + 1])[0]
        X.over_columns(partial(_refit, Wt[: k + 1], constraint), H[: k + 1], errors)
        history.append(float(errors.sum()))
    return Corners(indices, Wt, H, errors, history)


def _crowd(values: Array) -> Array:
    """Return the largest value along the last axis, once a few have been left out."""
    n = values.shape[-1]
    place = n - 1 - max(n // 200, min(5, n // 40))
    return np.partition(values, place)[..., place]


def find_outliers(X: Data, rank: int) -> Array:
    """Mark the few columns that lie far outside the hull of the rest.

    SNPA runs without the columns that stand alone: those much farther out than the crowd, and
    then any corner that the crowd makes little use of. A lone pure column is among them. It
    differs from an outlier in that taking it fits the crowd much better.
    """
    suspects = np.zeros(X.shape[1], bool)
    for _ in range(4):
        corners = snpa(X, rank, suspects=suspects)
        errors, mean_square = corners.errors, corners.history[0] / X.shape[1]
        unused = corners.indices[[_crowd(row) < 0.3 for row in corners.H]]
        del corners
        if not len(unused):
            break
        suspects[unused] = True
    if suspects.any() and 4 * _crowd_error(plain := snpa(X, rank).errors) < _crowd_error(errors):
        errors = plain
    # It takes three times the crowd's distance to call for outliers at all, and then twice.
    fence = max(4 * _crowd(errors), 0.04 * mean_square)
    return np.asarray((errors > fence) & (errors.max() > 9 * _crowd(errors)))


def _crowd_error(errors: Array) -> float:
    return float(errors[errors <= _crowd(errors)].sum())
