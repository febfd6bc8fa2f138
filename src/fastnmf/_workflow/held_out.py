"""Cross-validation: how well a fit predicts entries that it never saw.

Each fold of the columns is left out of one fit. Each fold of a left-out column's rows is then
predicted from the column's encoding on the other rows. So every entry is predicted once, and
nothing of X's full size is formed.
"""

from contextlib import closing
from typing import NamedTuple

import numpy as np

from fastnmf._base.typing import Array
from fastnmf._data import Source
from fastnmf._results.fit import Fit
from fastnmf._steps import kl_encoding
from fastnmf._steps.smoothing import smooth

# With fewer, hiding one fold can take away the few rows that tell two components apart.
_ROW_FOLDS = 6
# This share of a flat prediction is added, since a prediction of 0 has an infinite divergence.
_BACKGROUND = 1e-3
# This share of the background is the same for all rows, since a row may be empty in the fit.
_UNIFORM = 0.1


class Folds(NamedTuple):
    """The fold of each row and of each column of X."""

    rows: Array
    columns: Array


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


def prediction_losses(fit: Fit, X: Source, row_folds: Array) -> Array:
    """Return the divergence of each column of X from its prediction, summed over the rows."""
    basis = smooth(fit.W.T, fit.params["theta"])  # (W S)'
    basis += _BACKGROUND * (basis.mean(axis=0) + _UNIFORM / basis.shape[1])
    losses = np.zeros(X.shape[1])
    for fold in range(row_folds.max() + 1):
        losses += _hidden_losses(X, basis, row_folds == fold)
    return losses


def _hidden_losses(X: Source, basis: Array, is_hidden: Array) -> Array:
    """Return each column's divergence on the hidden rows, for an encoding made on the others."""
    seen, hidden = np.flatnonzero(~is_hidden), np.flatnonzero(is_hidden)
    basis = basis / basis[:, seen].sum(axis=1, keepdims=True)
    with closing(X.take(seen, None).store()) as data:
        H, unit = kl_encoding.encode(data, basis.take(seen, axis=1), 0), data.unit
    levels = H.mean(axis=0)
    H += _BACKGROUND * np.where(levels > 0, levels, levels.mean())
    with closing(X.take(hidden, None).store()) as data:
        H *= unit / data.unit if H.any() else 0
        return data.column_losses("kl", basis.take(hidden, axis=1), H).astype(float) * data.unit
