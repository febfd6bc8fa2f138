"""Cross-validation: how well a fit predicts entries that it never saw.

Each fold of the columns is left out of one fit. Each fold of a left-out column's rows is then
predicted from the column's encoding on the other rows. So every entry is predicted once, and
nothing of X's full size is formed.
"""

from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastnmf._base.cancel import check_cancelled
from fastnmf._base.typing import Array
from fastnmf._data import Source
from fastnmf._models.nsnmf import Nonsmooth
from fastnmf._results.fit import Fit

_COLUMN_FOLDS = 5
# Without a fifth of so few columns, a fit depends too much on which ones they are.
_FEW_COLUMNS = 30
# With fewer, hiding one fold can take away the few rows that tell two components apart.
_ROW_FOLDS = 6
# This share of a flat prediction is added, since a prediction of 0 has an infinite divergence.
_BACKGROUND = 1e-3
# This share of the background is the same for all rows, since a row may be empty in the fit.
_UNIFORM = 0.1

# Predictions use W S as their basis, so the smoothing is in it already.
_UNSMOOTHED = Nonsmooth(theta=0, solver="accelerated")


class Folds(NamedTuple):
    """The fold of each row and of each column of X."""

    rows: Array
    columns: Array


def default_column_folds(n: int) -> int:
    """Return the number of folds for n columns."""
    if n >= _FEW_COLUMNS:
        return _COLUMN_FOLDS
    return max(min(2 * _COLUMN_FOLDS, n), 2)


def draw_folds(row_sums: Array, column_sums: Array, n_column_folds: int, seed: int) -> Folds:
    """Split the rows and the columns at random, with heavy and light ones in every fold."""
    rng = np.random.default_rng(seed)
    rows = _deal(row_sums, min(_ROW_FOLDS, len(row_sums)), rng)
    return Folds(rows, _deal(column_sums, n_column_folds, rng))


def _deal(sums: Array, n_folds: int, rng: np.random.Generator) -> Array:
    """Deal the items out from the heaviest down, taking the folds in a new order each round."""
    n_rounds = len(sums) // n_folds + 1
    rounds = rng.permuted(np.tile(np.arange(n_folds), (n_rounds, 1)), axis=1)
    folds = np.empty(len(sums), np.intp)
    folds[np.argsort(-sums, kind="stable")] = rounds.ravel()[: len(sums)]
    return folds


def prediction_losses(fit: Fit, X: Source, row_folds: Array, n_threads: int) -> Array:
    """Return the divergence of each column of X from its prediction, summed over the rows."""
    basis = fit.reconstruct(np.eye(fit.rank))  # W S
    basis += _BACKGROUND * (basis.mean(axis=1, keepdims=True) + _UNIFORM / len(basis))
    losses = np.zeros(X.shape[1])
    for fold in range(row_folds.max() + 1):
        check_cancelled()
        seen = np.flatnonzero(row_folds != fold)
        hidden = np.flatnonzero(row_folds == fold)
        W = basis / basis[seen].sum(axis=0)
        on_seen_rows = replace(fit, W=W[seen], row_labels=None, _model=_UNSMOOTHED)
        H = on_seen_rows.transform(X.take(seen, None), n_threads=n_threads)
        levels = H.mean(axis=0, dtype=np.float64)
        H += _BACKGROUND * np.where(levels > 0, levels, levels.mean())
        losses += _column_losses(X.take(hidden, None), W[hidden], H)
    return losses


def _column_losses(X: Source, W: Array, H: Array) -> Array:
    """Return the divergence of each column of X from W H, all in the caller's units."""
    with closing(X.store()) as data:
        units = _UNSMOOTHED.units(data)
        Wt = units.basis_inward(W, data.dtype)
        H = units.encoding_inward(H).astype(data.dtype)
        return data.column_losses("kl", Wt, H) * units.outward(1)
