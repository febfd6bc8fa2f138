"""What the fit loop asks of a solver."""

import math
from abc import ABC, abstractmethod

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data


class Solver(ABC):
    """The state of one run. It owns `Wt` and `H`, and works in X's internal units."""

    window = 10  # iterations from one check to the next
    best_error: float | None = None  # |X - W H|^2 at `factors()`, if the checks find it anyway

    def __init__(self, X: Data, Wt: Array, H: Array) -> None:
        self.X, self.Wt, self.H = X, Wt, H
        self.eps = float(np.finfo(X.dtype).eps)
        self.losses: list[float] = []

    @abstractmethod
    def step(self) -> None:
        """Do one iteration."""

    @abstractmethod
    def loss(self) -> float:
        """Return the objective at the current point."""

    @property
    @abstractmethod
    def size(self) -> float:
        """The size of X, in the units of the objective."""

    def check(self) -> float:
        """Evaluate the current point, and return the objective of `factors()`."""
        self.losses.append(self.loss())
        return self.losses[-1]

    def factors(self) -> Factors:
        """Return copies of Wt and H, as of the last check."""
        return self.Wt.copy(), self.H.copy()

    def conclude(self, loss: float) -> float:
        """Do any work that ends a run, and return the objective after it."""
        return loss

    def clear_empty(self, Wt: Array, H: Array) -> Factors:
        """Put zeros in the factors where a row or column of X has only zeros or missing entries."""
        Wt[:, self.X.T.column_sums == 0] = 0
        H[:, self.X.column_sums == 0] = 0
        return Wt, H

    def worst_columns(self, count: int) -> Array:
        """Return the indices of the columns with the largest squared errors."""
        factors = (np.asarray(factor, self.X.dtype) for factor in (self.Wt, self.H))
        return np.resize(np.argsort(-self.X.column_losses("squared", *factors)), count)

    def has_converged(self, tol: float) -> bool:
        """Say whether the objective moved by under `tol` of itself in the last two windows."""
        # Once the fit is exact to four digits, the objective is no yardstick for its own changes.
        return self.is_still(tol * max(self.losses[-1], 1e-8 * self.size))

    def is_still(self, allowance: float) -> bool:
        """Say whether the last two windows each moved the objective by at most `allowance`."""
        if len(self.losses) < 3:
            return False
        first, second, third = self.losses[-3:]
        averaging = min(1, 10 / math.sqrt(self.X.n_stored or 1))  # of many entries' errors
        rounding = self.eps * third + averaging * self.X.loss_precision * self.size
        return max(abs(first - second), abs(second - third)) <= allowance + rounding


def gram(factor: Array) -> Array:
    """Return the products of a factor's components with each other."""
    G: Array = _kernels.load("gram", factor.dtype).gram(factor)
    return G


def gram_error(H: Array, G: Array, P: Array, add_to: Array | None = None) -> float:
    """Return |X - W H|^2 - |X|^2, given G = W'W and P = W'X. Add each column's to `add_to`."""
    error: float = _kernels.load("gram", H.dtype).form(H, G, P, add_to)
    return error


def momentum(steps: int) -> float:
    """Return Nesterov's weight after `steps` steps without a restart."""
    return steps / (steps + 3)
