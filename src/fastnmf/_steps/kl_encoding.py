"""The H that minimises the KL divergence for a fixed W."""

from functools import partial

import numpy as np

from fastnmf import _kernels
from fastnmf._base.cancel import check_cancelled
from fastnmf._base.typing import Array
from fastnmf._data import Data
from fastnmf._data.base import Totals
from fastnmf._steps.penalty import Terms
from fastnmf._steps.smoothing import smooth, unsmooth

_GUESS_SWEEPS = 15
_GUESS_FLOOR = 0.03  # of an even share of its column, so that each entry can grow
_WINDOW = 6  # steps from one check to the next
_MOST_WINDOWS = 150
_LONGEST_STRETCH = 100
_TOLERANCE = 1e-4  # of a column's loss, for the change in one window
_EXACT = 1e-8  # A loss under this share of its column's sum is no yardstick for its own changes.


def encode(X: Data, Wt: Array, theta: float, terms: Terms | None = None) -> Array:
    """Return the H that minimises D(X, W S H) and a penalty's terms, for a normalised W.

    Each column has its own start, steps and stop, so it does not depend on the others.
    """
    n = X.shape[1]
    if not Wt.any():
        return np.zeros((len(Wt), n), X.dtype)
    B = _first_guess(X, Wt, theta)
    best = B.copy()
    last = B.copy()
    last_step = np.zeros_like(B)
    longest = np.full((1, n), _LONGEST_STRETCH, X.dtype)
    losses = least = np.full(n, np.inf)
    is_moving = X.column_sums > 0
    for _ in range(_MOST_WINDOWS):
        check_cancelled()
        X.over_columns(partial(_window, Wt, theta, terms), B, last, last_step, longest)
        previous = losses
        losses = X.column_losses("kl", Wt, B)
        if terms:
            losses += terms.by_column(B)
        np.copyto(best, B, where=is_moving & (losses <= least))
        least = np.minimum(least, losses)
        # The loss can rise, and so repeat by chance. A plain step must have little to gain too.
        gain = np.einsum("kj,kj->j", last_step, last_step / (2 * last + last_step + 1e-30))
        change = np.maximum(abs(previous - losses), _WINDOW * gain)
        is_moving &= change > _TOLERANCE * np.maximum(losses, _EXACT * X.column_sums)
        if not is_moving.any():
            break
        longest *= np.where(losses > previous, 1 / 4, 2)
        longest.clip(1, _LONGEST_STRETCH, out=longest)
    H = unsmooth(best, theta)
    H[:, X.column_sums == 0] = 0
    return H


def _first_guess(X: Data, Wt: Array, theta: float) -> Array:
    """Return S H for a rough least-squares H, with each row of X weighted as a count would be."""
    At = smooth(Wt, theta)
    shares = At.mean(axis=0)
    weighted = At / (shares + 1e-6 * shares.mean())
    even = X.column_sums / len(Wt)
    H = np.tile(even, (len(Wt), 1))
    _kernels.descend(H, H.copy(), weighted @ At.T, X.product(weighted), _GUESS_SWEEPS, 0)
    H += _GUESS_FLOOR * even
    return smooth(H, theta)


def _window(
    Wt: Array,
    theta: float,
    terms: Terms | None,
    X: Data,
    B: Array,
    last: Array,
    last_step: Array,
    longest: Array,
) -> Totals:
    """Take majorisation steps, each stretched by the secant through the one before."""
    for _ in range(_WINDOW):
        stepped = B.copy()
        numerator = X.ratio_product(Wt, B)
        if terms:
            _kernels.update_penalised(stepped, numerator, terms.linear[:, 0] + 1, terms.ridge)
        else:
            _kernels.update_b(stepped, numerator, theta)
        # One step finds the sum of a column, unless it has missing entries.
        _kernels.stretch(B, stepped, last, last_step, longest, theta, keeps_sum=not X.masked)
    return ()
