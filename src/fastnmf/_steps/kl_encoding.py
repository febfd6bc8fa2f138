"""The H that minimises the KL divergence for a fixed W."""

import math
from functools import partial

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array
from fastnmf._data import Data
from fastnmf._data.base import Sums
from fastnmf._steps.kl import Update, kernels, shrink, smooth, unsmooth, water_fill
from fastnmf._steps.penalty import Terms, column_penalties

_WINDOW = 6  # steps from one check to the next
_LONGEST = 100  # stretch of a step


def _first_guess(X: Data, Wt: Array, theta: float) -> Array:
    """Return S H for a rough least-squares H, with each row of X weighted as a count would be."""
    At, H = smooth(Wt, theta), np.tile(X.column_sums / len(Wt), (len(Wt), 1))
    shares = At.mean(axis=0)
    weighted = At / (shares + 1e-6 * shares.mean())
    descend = _kernels.load("hals", X.dtype).descend
    descend(H, H.copy(), weighted @ At.T, X.product(weighted), 15, 0)
    H += 0.03 / len(Wt) * X.column_sums
    return smooth(H, theta)


def _window(update: Update, Wt: Array, theta: float, X: Data, B: Array, *memory: Array) -> Sums:
    """Take majorisation steps, each stretched by the secant through the one before."""
    stretch = kernels(X.dtype).stretch
    for _ in range(_WINDOW):
        stepped = B.copy()
        update(stepped, X.ratio_product(Wt, B))
        stretch(B, stepped, *memory, theta, not X.masked)  # else one step does not settle the sum
    return ()


def encode(
    X: Data,
    Wt: Array,
    theta: float,
    terms: Terms = None,
    alpha: float = 0,
) -> Array:
    """Return the H that minimises D(X, W S H) and a penalty's terms, for a normalised W.

    Each column has its own start, steps and stop, so it does not depend on the others.
    """
    rank, n = len(Wt), X.shape[1]
    if not Wt.any():
        return np.zeros((rank, n), X.dtype)
    update = partial(shrink, terms, 1) if terms else partial(water_fill, theta, alpha)
    B = _first_guess(X, Wt, theta)
    best, last, step = B.copy(), B.copy(), np.zeros_like(B)
    losses = least = np.full(n, np.inf)
    longest, active = np.full((1, n), _LONGEST, X.dtype), X.column_sums > 0
    for _ in range(150):
        X.over_columns(partial(_window, update, Wt, theta), B, last, step, longest)
        previous, losses = losses, X.column_losses("kl", Wt, B)
        losses += column_penalties(terms, B)
        if alpha:
            losses += alpha * B.sum(axis=0) - X.column_sums * math.log1p(alpha)
        np.copyto(best, B, where=active & (losses <= least))
        least = np.minimum(least, losses)
        # The loss can rise, and so repeat by chance. A plain step must have little to gain too.
        gain = np.einsum("kj,kj->j", step, step / (2 * last + step + 1e-30))
        change = np.maximum(abs(previous - losses), _WINDOW * gain)
        active &= change > 1e-4 * np.maximum(losses, 1e-8 * X.column_sums)
        if not active.any():
            break
        longest *= np.where(losses > previous, 0.25, 2)
        longest.clip(1, _LONGEST, out=longest)
    H = unsmooth(best, theta)
    H[:, X.column_sums == 0] = 0
    return H
