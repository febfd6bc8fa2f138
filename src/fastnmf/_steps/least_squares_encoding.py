"""The H >= 0 that minimises the squared error for a fixed W. G is W'W, and P is W'X."""

from functools import partial

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array
from fastnmf._data import Data
from fastnmf._data.base import Totals
from fastnmf._steps.alternation import Iterate, Leap, Rule, Sums
from fastnmf._steps.least_squares import SWEEPS, with_terms
from fastnmf._steps.momentum import nesterov_weight
from fastnmf._steps.penalty import Penalty, Terms

_LARGEST_EXACT = 256  # Past this rank, a vector of factorisations no longer fits in cache.
_WINDOW = 10  # steps from one check to the next, where entries are missing
_MOST_WINDOWS = 300
_RESTART_EVERY = 50  # steps. A restart that followed the loss would tie the columns together.
_MASKED_TOLERANCE = 1e-7  # of a column's loss, for the change in one window
_MOST_TIED_STEPS = 500
_TIED_TOLERANCE = 1e-5  # of H, for its move in one step


def encode(X: Data, Wt: Array, terms: Terms | None = None) -> Array:
    """Return the H that minimises the squared error and the terms of a penalty."""
    if X.masked:
        return _encode_masked(X, Wt, terms)
    H = np.zeros((len(Wt), X.shape[1]), X.dtype)
    X.over_columns(partial(_encode_block, Wt, terms), H)
    return H


def encode_tied(X: Data, Wt: Array, rule: Rule, penalty: Penalty | None = None) -> Array:
    """Return the H at which a rule rests, where the rule or the penalty ties columns together."""
    value, origin = rule.enter(encode(X, Wt))
    H = Iterate(value, origin, value[:0])
    G = _kernels.gram(Wt)
    P = X.product(Wt)
    for _ in range(_MOST_TIED_STEPS):
        before = value.copy()
        if X.masked:
            P = X.filled_product(Wt, value)
        rule.step(H, Sums(P, G, penalty.on_h(Wt, value) if penalty else None), Leap())
        if np.linalg.norm(value - before) <= _TIED_TOLERANCE * np.linalg.norm(value):
            break
    return value


def nonnegative_solution(G: Array, P: Array) -> Array:
    """Find the zeros by coordinate descent, which is cheap, and then solve exactly."""
    H = np.zeros_like(P)
    _kernels.descend(H, H.copy(), G, P, len(G) // 2 + 3, 0)
    if len(G) <= _LARGEST_EXACT:
        H = np.asarray(H, np.float64)
        _kernels.solve(H, np.asarray(G, np.float64), np.asarray(P, np.float64))
    return H


def _encode_block(Wt: Array, terms: Terms | None, X: Data, H: Array) -> Totals:
    H[:] = nonnegative_solution(*with_terms(_kernels.gram(Wt), X.product(Wt), terms))
    return ()


def _encode_masked(X: Data, Wt: Array, terms: Terms | None) -> Array:
    """Fill in and descend. Each column has its own stop, so it does not depend on the others."""
    gram = _kernels.gram(Wt)
    H, ahead, final = np.zeros((3, len(Wt), X.shape[1]), X.dtype)
    losses = np.full(X.shape[1], np.inf)
    rounding = X.loss_precision * X.column_sums**2
    is_moving = X.column_sums > 0
    for first in range(0, _MOST_WINDOWS * _WINDOW, _WINDOW):
        for step in range(first, first + _WINDOW):
            G, P = with_terms(gram, X.filled_product(Wt, ahead), terms)
            _kernels.descend(H, ahead, G, P, SWEEPS, nesterov_weight(step % _RESTART_EVERY))
        previous = losses
        losses = X.column_losses("squared", Wt, H) / 2
        if terms:
            losses += terms.by_column(H)
        np.copyto(final, H, where=is_moving)
        is_moving &= abs(previous - losses) > _MASKED_TOLERANCE * losses + rounding
        if not is_moving.any():
            break
    return final.copy()
