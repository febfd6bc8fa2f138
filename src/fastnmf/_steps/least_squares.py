"""Rules for |X - W H|^2 / 2. G stands for W'W, and P for W'X.

Each half step starts from, and is taken against, extrapolated factors (Ang and Gillis 2019).
"""

import math

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data
from fastnmf._steps.alternation import Alternation, Iterate, Leap, Rule, Sums
from fastnmf._steps.losses import FROBENIUS, clear_empty, has_cancelled
from fastnmf._steps.momentum import Momentum
from fastnmf._steps.penalty import Penalty, Terms
from fastnmf._steps.solver import Solver, Transposed

SWEEPS = 5  # over the components for each product with X, which costs far more than one


def with_terms(G: Array, P: Array, terms: Terms | None) -> Factors:
    """Return the G and P of the problem that includes a penalty's terms."""
    return (G, P) if terms is None else (G + np.diag(terms.ridge), P - terms.linear)


class CoordinateDescent(Rule):
    """HALS (Cichocki and Phan 2009): h_k <- max(0, h_k + (p_k - G_k H) / G_kk), for each k."""

    def shown_point(self, factor: Iterate) -> Array:
        return factor.origin

    def step(self, factor: Iterate, sums: Sums, leap: Leap) -> None:
        G, P = with_terms(sums.divisor, sums.numerator, sums.terms)
        _kernels.descend(factor.value, factor.origin, G, P, SWEEPS, leap.beta)


class LeastSquares(Alternation):
    """An alternation that sees each rise of the objective, as W's sums give it almost for free."""

    def __init__(
        self, X: Data, start: Factors, h_rule: Rule, w_rule: Rule, penalty: Penalty | None = None
    ) -> None:
        if X.masked:  # A step clears an empty row, but would keep one that is wholly missing.
            start = clear_empty(X, *start)
        super().__init__(X, start, FROBENIUS, h_rule, w_rule, penalty)
        self._estimate = math.inf
        self._sums: Sums | None = None

    def step_w(self, sums: Sums, leap: Leap) -> None:
        super().step_w(sums, leap)
        self._sums = sums

    def has_overshot(self) -> bool:
        """Compare the objective at W, and at the H that its step saw, with the one before."""
        last = self._estimate
        size = self.size
        loss = size + self._loss_less_size()
        # With missing entries the sums hold filled ones, which change from step to step.
        if self.X.masked or has_cancelled(self.X, loss, size, digits=2):
            loss = self.loss.value(self.X, self.W.value, self.whole_h().origin)
            size = loss
        penalty = self.penalty.value(self.W.value, self.whole_h().origin) if self.penalty else 0
        self._estimate = loss + penalty
        return self._estimate > last + self.X.eps * size

    def _loss_less_size(self) -> float:
        assert self._sums is not None
        return _kernels.quadratic_form(self.W.value, self._sums.divisor, self._sums.numerator) / 2


class _Rough(LeastSquares):
    """It takes only products with X, so it keeps its momentum only while the sums show a gain."""

    def has_overshot(self) -> bool:
        last = self._estimate
        self._estimate = self._loss_less_size()
        is_gain = self._estimate < last - self.X.eps * abs(self._estimate)
        return self.X.masked or not is_gain


class Reviving(LeastSquares):
    """Coordinate descent in both factors. It restarts a component that has died."""

    def __init__(self, X: Data, start: Factors, penalty: Penalty | None) -> None:
        super().__init__(X, start, CoordinateDescent(), CoordinateDescent(), penalty)

    def check(self) -> float:
        if self._sums is not None:
            sizes = self._sums.divisor.diagonal() * _kernels.row_sums(self.W.value)
            if np.count_nonzero(sizes) < len(sizes):
                self._revive(np.flatnonzero(sizes == 0))
        return super().check()

    def _revive(self, dead: Array) -> None:
        """Point each at what is left of a badly fitted column. Its H is 0, so Y does not change."""
        W, H = self.W, self.whole_h()
        worst = worst_columns(self.X, W.value, H.value, len(dead))
        left = np.maximum(self.X.columns(worst) - H.value[:, worst].T @ W.value, 0)
        W.value[dead] = W.origin[dead] = left
        H.value[dead] = H.origin[dead] = 0


def solver(X: Data, start: Factors, penalty: Penalty | None = None) -> Solver:
    """Return the solver of the squared error plus a penalty."""
    if _is_tall(X) and not (penalty and penalty.ties_columns):
        turned = Reviving(X.T, start[::-1], penalty and penalty.T)
        turned.size = FROBENIUS.size(X)  # It is the same, and X has it already.
        return Transposed(Momentum(turned))
    return Momentum(Reviving(X, start, penalty))


def rough_fit(X: Data, start: Factors, steps: int) -> Factors:
    """Return the factors after a fixed number of iterations, which take only products with X."""
    if _is_tall(X):
        return rough_fit(X.T, start[::-1], steps)[::-1]
    solver = Momentum(_Rough(X, start, CoordinateDescent(), CoordinateDescent()))
    for _ in range(steps):
        solver.step()
    return solver.current()


def _is_tall(X: Data) -> bool:
    """Storage is split along its long side, so the steps should see a tall X turned over."""
    return X.shape[0] > X.shape[1]


def worst_columns(X: Data, Wt: Array, H: Array, count: int) -> Array:
    """Return `count` indices of columns, by falling squared error, with repeats if need be."""
    errors = X.column_losses("squared", np.asarray(Wt, X.dtype), np.asarray(H, X.dtype))
    return np.resize(np.argsort(-errors), count)
