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
    passed_over: bool  # whether an isolated column would otherwise have been taken


def solve_columns(X: Data, Wt: Array, H: Array, constraint: str | None) -> None:
    """Overwrite H, the start, with the exact least-squares encoding. Both are in float64."""
    P = np.asarray(X.product(np.asarray(Wt, X.dtype)), np.float64)
    _kernels.load("quadratic", np.float64).solve(H, Wt @ Wt.T, P, constraint)


def _refit(Wt: Array, constraint: str, X: Data, H: Array, errors: Array) -> Sums:
    solve_columns(X, Wt, H, constraint)
    errors[:] = X.column_losses("squared", np.asarray(Wt, X.dtype), np.asarray(H, X.dtype))
    return ()


def snpa(X: Data, rank: int, constraint: str = "sum<=1", *, wary: bool = False) -> Corners:
    """Take the column that is fitted worst, refit all to those taken, and repeat.

    Once every column is fitted exactly, the largest that were not yet taken follow. A `wary`
    run passes over columns that stand alone.
    """
    m, n = X.shape
    indices, Wt, H = np.zeros(rank, np.int64), np.zeros((rank, m)), np.zeros((rank, n))
    norms = X.column_losses("squared", np.zeros((1, m), X.dtype), np.zeros((1, n), X.dtype))
    errors, history, passed_over = norms.copy(), [float(norms.sum())], False
    rounding = max(100 * X.loss_precision, 1e-22) * norms.max()
    for k in range(rank):
        score = np.where(errors > rounding, errors, 0)
        if wary:
            alone = score > _fence(score, 1.5)
            score[alone], passed_over = 0, passed_over or bool(alone.any())
        score[indices[:k]] = -1
        tied = np.flatnonzero(score >= min(score.max() * (1 - 2e-6), score.max()))
        indices[k] = tied[norms[tied].argmax()]
        chooser = np.zeros((1, n), X.dtype)
        chooser[0, indices[k]] = 1
        Wt[k] = X.T.product(chooser)[0]
        X.over_columns(partial(_refit, Wt[: k + 1], constraint), H[: k + 1], errors)
        history.append(float(errors.sum()))
    return Corners(indices, Wt, H, errors, history, passed_over)


def _few(n: int) -> int:
    """Return the most outliers that there can be among n columns."""
    return max(n // 200, min(5, n // 40))


def _fence(errors: Array, factor: float) -> float:
    """Return the squared residual that is `factor` times as far out as all but a few columns."""
    place = len(errors) - 1 - _few(len(errors))
    return factor**2 * float(np.partition(errors, place)[place])


def find_outliers(X: Data, rank: int) -> Array:
    """Mark the few columns that lie far outside the hull of the rest.

    A lone pure column lies there too. It differs in that taking it fits the others much better.
    """
    errors, history, passed_over = snpa(X, rank, wary=True)[3:]
    n = len(errors)
    if passed_over:
        errors = min(
            (1.0, errors),
            (4.0, snpa(X, rank).errors),
            key=lambda pair: pair[0] * np.sort(pair[1])[: n - _few(n)].sum(),
        )[1]
    return errors > max(_fence(errors, 2), 0.04 * history[0] / n)
