"""Least squares with a given sparseness for each component (Potluru et al. 2013)."""

import math

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array
from fastnmf._data import Data
from fastnmf._steps import least_squares
from fastnmf._steps.base import gram, gram_error
from fastnmf._steps.least_squares import LeastSquares, descend
from fastnmf._steps.penalty import Penalty, lengths


class Constrained(LeastSquares):
    """Each column of W, or row of H, has a given sparseness. One projection is its exact step."""

    def __init__(
        self, X: Data, Wt: Array, H: Array, of_w: float | None, of_h: float | None
    ) -> None:
        self.w_set, self.h_set = (
            None if level is None else SparseSet(side, level)
            for side, level in [(X.T, of_w), (X, of_h)]
        )
        for factor, allowed in [(Wt, self.w_set), (H, self.h_set)]:
            if allowed:
                allowed.enter(factor)
        super().__init__(X, Wt, H, Penalty())

    def step(self) -> None:
        beta = self.next_beta()
        for X, Wt, H, ahead, allowed in [
            (self.X, self.W_ahead, self.H, self.H_ahead, self.h_set),
            (self.X.T, self.H_ahead, self.Wt, self.W_ahead, self.w_set),
        ]:
            G, P = gram(Wt), X.product(Wt)
            if allowed:
                allowed.descend(H, ahead, G, P, beta)
            else:
                descend(H, ahead, G, P, None, beta)
        self.watch(gram_error(H, G, P))

    def revive(self) -> None:
        """Do nothing, as a new direction would break the constraint."""


class SparseSet:
    """The rows of H that have one sparseness: the ratio of their L1 and L2 norms is fixed."""

    def __init__(self, X: Data, sparseness: float) -> None:
        root = math.sqrt(X.shape[1])
        self.ratio = root - sparseness * (root - 1)
        empty = X.column_sums == 0
        self.banned = np.flatnonzero(empty if np.sum(~empty) >= self.ratio**2 else [])

    def direction(self, y: Array) -> Array:
        """Return the unit vector of the set that is nearest to y."""
        direction = y.astype(np.float64)
        direction[self.banned] = -np.inf
        _kernels.load("projection", np.float64).hoyer(direction[None], self.ratio, direction[None])
        return direction

    def enter(self, H: Array) -> None:
        """Move each row of H into the set."""
        for row, length in zip(H, lengths(H), strict=True):
            row[:] = (length or 1) * self.direction(row)

    def descend(self, H: Array, ahead: Array, G: Array, P: Array, beta: float) -> None:
        """Do as `descend` does, within the set."""
        for k, row in enumerate(ahead):
            y = P[k] - G[k] @ ahead + G[k, k] * row if G[k, k] > 0 else H[k]
            direction = self.direction(y)
            # A row of zeros has no sparseness, so a useless component is only made negligible.
            row[:] = max(direction @ y / (G[k, k] or 1), 1e-12) * direction
        H[:], ahead[:] = ahead.copy(), np.maximum(ahead + beta * (ahead - H), 0)


def encode(X: Data, Wt: Array, sparseness: float | None) -> Array:
    """Return the H, with rows of this sparseness, that minimises the squared error."""
    H = least_squares.encode(X, Wt, None)
    if sparseness is None:
        return H
    allowed, G, P, ahead = SparseSet(X, sparseness), gram(Wt), X.product(Wt), H.copy()
    for _ in range(500):
        before = H.copy()
        allowed.descend(H, ahead, G, P, 0)
        if np.linalg.norm(H - before) <= 1e-5 * np.linalg.norm(H):
            break
    return H
