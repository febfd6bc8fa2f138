"""Solvers for |X - W H|^2 / 2: exact steps on one component at a time (HALS).

Each half step starts from, and is taken against, extrapolated factors (Ang and Gillis 2019).
"""

import math
from functools import partial

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data
from fastnmf._data.base import Sums
from fastnmf._steps.base import Solver, gram, gram_error, momentum
from fastnmf._steps.penalty import Penalty, Terms, column_penalties, lengths

SWEEPS = 5  # over the components, for each product with X


def descend(H: Array, ahead: Array, G: Array, P: Array, terms: Terms, beta: float) -> None:
    """Update H and `ahead`, its extrapolation, given G = W'W, P = W'X and a penalty's terms."""
    _kernels.load("hals", H.dtype).descend(H, ahead, *_with_terms(G, P, terms), SWEEPS, beta)


def _with_terms(G: Array, P: Array, terms: Terms) -> Factors:
    return (G, P) if terms is None else (G + np.diag(terms[1]), P - terms[0][:, None])


def _sweep(Wt: Array, G: Array, terms: Terms, beta: float, X: Data, H: Array, ahead: Array) -> Sums:
    descend(H, ahead, G, X.filled_product(Wt, ahead), terms, beta)
    return X.T.filled_product(ahead, Wt), gram(ahead)


class LeastSquares(Solver):
    """The loss can rise. A check that finds it higher goes back to the best point, more gently."""

    def __init__(self, X: Data, Wt: Array, H: Array, penalty: Penalty) -> None:
        super().__init__(X, Wt, H)
        self.penalty = penalty
        if X.masked:  # a step clears an empty row, but would keep one that is wholly missing
            self.clear_empty(Wt, H)
        self.W_ahead, self.H_ahead = Wt.copy(), H.copy()
        self.best_Wt, self.best_H, self.best_loss = Wt.copy(), H.copy(), math.inf
        self.run_length, self.most_beta, self.estimate = 0, 1.0, math.inf
        w, h = (Wt, self.W_ahead, penalty.T), (H, self.H_ahead, penalty)
        # Storage is split along its long side, so a step sees a tall X turned over.
        self.wide = (X.T, h, w) if X.shape[0] > X.shape[1] else (X, w, h)

    @property
    def size(self) -> float:
        return self.X.squared_norm / 2

    def next_beta(self) -> float:
        """Count a step, and return its momentum."""
        self.run_length += 1
        return min(momentum(self.run_length - 1), self.most_beta)

    def step(self) -> None:
        X, (Wt, W_ahead, w_penalty), (H, H_ahead, penalty) = self.wide
        beta = self.next_beta()
        sweep = partial(_sweep, W_ahead, gram(W_ahead), penalty.on_h(W_ahead, H), beta)
        P, G = X.over_columns(sweep, H, H_ahead)
        descend(Wt, W_ahead, G, P, w_penalty.on_h(H_ahead, Wt), beta)
        error = X.loss("squared", Wt, H_ahead) if X.masked else gram_error(Wt, G, P)
        self.watch(error / 2 + penalty.value(Wt, H_ahead))

    def watch(self, estimate: float) -> None:
        """Drop the momentum if this estimate of the objective is above the last one."""
        if estimate > self.estimate + self.eps * abs(estimate):
            self.restart()
        self.estimate = estimate

    def restart(self) -> None:
        """Drop the momentum."""
        self.W_ahead[:], self.H_ahead[:], self.run_length = self.Wt, self.H, 0

    def loss(self) -> float:
        self.error = self.X.loss("squared", self.Wt, self.H)
        return self.error / 2 + self.penalty.value(self.Wt, self.H)

    def check(self) -> float:
        loss = super().check()
        if loss <= self.best_loss:
            self.best_loss, self.best_Wt[:], self.best_H[:] = loss, self.Wt, self.H
            self.best_error = self.error
            self.most_beta = min(1.05 * self.most_beta, 1)
        else:
            self.most_beta = 0.9 * min(momentum(self.run_length), self.most_beta)
            self.Wt[:], self.H[:], self.estimate = self.best_Wt, self.best_H, math.inf
            self.restart()
        self.revive()
        return self.best_loss

    def revive(self) -> None:
        """Point each dead component at what is left of a badly fitted column. Its H stays 0."""
        is_alive = self.Wt.any(axis=1) & self.H.any(axis=1)
        if not is_alive.all():
            dead = np.flatnonzero(~is_alive)
            worst = self.worst_columns(len(dead))
            left = np.maximum(self.X.columns(worst) - self.H[:, worst].T @ self.Wt, 0)
            self.Wt[dead] = self.W_ahead[dead] = left
            self.H[dead] = self.H_ahead[dead] = 0

    def factors(self) -> Factors:
        """Return the best point, with columns of W of unit length."""
        Wt, H = self.best_Wt.copy(), self.best_H.copy()
        norms = lengths(Wt)
        H *= norms[:, None].astype(H.dtype)
        if not norms.all():  # any direction will do
            Wt[norms == 0] = self.X.T.column_sums > 0
            norms = lengths(Wt)
        Wt /= np.maximum(norms, 1e-30)[:, None].astype(H.dtype)
        return Wt, H


def encode(X: Data, Wt: Array, terms: Terms) -> Array:
    """Return the H >= 0 that minimises the squared error and the terms of a penalty."""
    H = np.zeros((len(Wt), X.shape[1]), X.dtype)
    if not X.masked:
        X.over_columns(partial(_solve, Wt, terms), H)
        return H
    G, ahead, best, losses = gram(Wt), H.copy(), H.copy(), np.full(X.shape[1], np.inf)
    active = X.column_sums > 0
    for window in range(300):  # each column has its own stop, so it does not depend on the others
        for step in range(10):
            beta = momentum((10 * window + step) % 50)
            descend(H, ahead, G, X.filled_product(Wt, ahead), terms, beta)
        previous = losses
        losses = X.column_losses("squared", Wt, H) / 2 + column_penalties(terms, H)
        np.copyto(best, H, where=active)
        active &= abs(previous - losses) > 1e-7 * losses + X.loss_precision * X.column_sums**2
        if not active.any():
            break
    return best


def _solve(Wt: Array, terms: Terms, X: Data, H: Array) -> Sums:
    """Find the zeros by coordinate descent, which is cheap, and then solve exactly."""
    G, P = _with_terms(gram(Wt), X.only_product(Wt), terms)
    _kernels.load("hals", H.dtype).descend(H, H.copy(), G, P, len(Wt) // 2 + 3, 0)
    if len(Wt) <= 256:  # past this, a vector of factorisations no longer fits in cache
        exact, G, P = (np.asarray(array, np.float64) for array in (H, G, P))
        _kernels.load("quadratic", np.float64).solve(exact, G, P)
        H[:] = exact
    return ()
