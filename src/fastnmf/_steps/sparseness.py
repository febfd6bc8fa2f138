"""Least squares with a given sparseness for each component (Potluru et al. 2013)."""

import math

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data
from fastnmf._kernels import lengths
from fastnmf._steps.alternation import Iterate, Leap, Sums
from fastnmf._steps.least_squares import CoordinateDescent

_LEAST_LENGTH = 1e-12  # A row of zeros has no sparseness, so a useless one is only made negligible.


class SparseProjection(CoordinateDescent):
    """Each row of H keeps one ratio of its L1 and L2 norms. One projection is its exact step."""

    ties_columns = True

    def __init__(self, X: Data, sparseness: float) -> None:
        root = math.sqrt(X.shape[1])
        self._ratio = root - sparseness * (root - 1)
        # The empty columns of X stay 0, if the others are enough for that ratio.
        is_empty = X.column_sums == 0
        has_room = np.sum(~is_empty) >= self._ratio**2
        self._banned = np.flatnonzero(is_empty & has_room)

    def enter(self, factor: Array) -> Factors:
        for row, length in zip(factor, lengths(factor), strict=True):
            row[:] = (length or 1) * self._nearest_direction(row)
        return super().enter(factor)

    def step(self, factor: Iterate, sums: Sums, leap: Leap) -> None:
        G, P = sums.divisor, sums.numerator
        H = factor.origin
        for k, row in enumerate(H):
            target = P[k] - G[k] @ H + G[k, k] * row if G[k, k] > 0 else factor.value[k]
            direction = self._nearest_direction(target)
            row[:] = max(direction @ target / (G[k, k] or 1), _LEAST_LENGTH) * direction
        move = H - factor.value
        factor.value[:] = H
        np.maximum(H + leap.beta * move, 0, out=H)

    def _nearest_direction(self, y: Array) -> Array:
        """Return the unit vector with the right sparseness that is nearest to y."""
        direction = y.astype(np.float64)
        direction[self._banned] = -np.inf
        _kernels.hoyer(direction[None], self._ratio, direction[None])
        return direction
