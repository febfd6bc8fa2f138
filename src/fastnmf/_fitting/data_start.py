"""The default start: a rough fit by the weighted least squares that is most like the loss.

Under the divergence's weights, a heavy column is one direction among the others. The singular
vectors see each direction whatever its size, so a baseline hides none. Exact coordinate steps then
cross valleys in which multiplicative ones would crawl.
"""

import numpy as np

from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data
from fastnmf._data.views import filled, scaled
from fastnmf._fitting.starts import singular_parts
from fastnmf._steps import least_squares
from fastnmf._steps.losses import FROBENIUS, Loss

_ROUGH_STEPS = 30  # More of them hardly shorten the fit that follows.
_LAST_MASKED_STEPS = 150  # These have no momentum, and fill in as they go.


def from_data(X: Data, rank: int, loss: Loss, entropy: int) -> Factors:
    """Return the start. The seed matters only where singular values are about equal."""
    candidates = [_weighted_fit(X, *loss.weights(X), rank, entropy)]
    if loss is FROBENIUS:  # Its weights are even, so they do not tame a row in other units.
        if own_columns := _with_own_components(X, rank, entropy):
            candidates.append(own_columns)
        if own_rows := _with_own_components(X.T, rank, entropy):
            candidates.append(own_rows[::-1])
    if len(candidates) > 1:
        candidates.sort(key=lambda factors: loss.value(X, *factors))
    return loss.normalised(X, *candidates[0])


def _weighted_fit(X: Data, rows: Array, columns: Array, rank: int, entropy: int) -> Factors:
    weighted = scaled(X, rows, columns)
    # Missing entries would swamp the singular vectors, so each fit fills them in for the next.
    rounds = [(rank, _ROUGH_STEPS)]
    if X.masked:
        rounds = [(1, _ROUGH_STEPS), (rank, _ROUGH_STEPS), (rank, _LAST_MASKED_STEPS)]
    complete = weighted
    for count, steps in rounds:
        start = singular_parts(complete, count, entropy)
        Wt, H = least_squares.rough_fit(weighted, start, steps)
        complete = filled(weighted, Wt, H)
    return Wt / rows, H / columns


def _with_own_components(X: Data, rank: int, entropy: int) -> Factors | None:
    """Give a component to each column that outweighs a whole matrix of typical ones, if any do.

    Even the noise in such a column costs more than the other columns' weakest component.
    """
    squares = X.column_squares
    if not squares.any():
        return None
    typical = np.median(squares[squares > 0])
    heavy = np.flatnonzero(squares > len(squares) * typical)
    if not 0 < len(heavy) < rank:
        return None
    levels = np.ones(len(squares), X.dtype)
    levels[heavy] = np.sqrt(typical / squares[heavy])
    Wt, H = _weighted_fit(X, np.ones(X.shape[0], X.dtype), levels, rank - len(heavy), entropy)
    columns = X.filled_columns(heavy, Wt, H)
    H = np.vstack([H, np.zeros((len(heavy), X.shape[1]), X.dtype)])
    H[:, heavy] = np.eye(rank)[:, -len(heavy) :]
    return np.vstack([Wt, columns]), H
