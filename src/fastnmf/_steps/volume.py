"""The iteration of both minimum-volume models: a function of |X - W H|^2, plus a penalty on W.

H is solved exactly, so the objective is a function of W alone, which takes exact majorisation
steps. Everything but X's products is in float64.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data
from fastnmf._data.base import Totals
from fastnmf._steps.alternation import Alternation, Iterate, Leap, Rule, Sums
from fastnmf._steps.least_squares import worst_columns
from fastnmf._steps.losses import SquaredError, has_cancelled
from fastnmf._steps.solver import Score
from fastnmf._steps.volume_penalty import VolumePenalty

_FLOAT64_ROUNDING = 4e-16
_SMALLEST_MOVE = 45  # roundings of W, under which a step is no step
_MOST_STALLS = 30  # steps in a row whose gain is hidden by rounding
_STAGE_TOLERANCE = 1e-2
_STAGE_FALL = 100  # of eps, from one stage to the next
_NEGLIGIBLE_EPS = 1e-3  # of |R|^2


class _Float64Error(SquaredError):
    """The squared error of factors in float64, whatever the dtype of X."""

    def value(self, X: Data, Wt: Array, H: Array) -> float:
        return super().value(X, np.asarray(Wt, X.dtype), np.asarray(H, X.dtype))

    def numerator(self, X: Data, Wt: Array, H: Array) -> Array:
        return np.asarray(X.product(np.asarray(Wt, X.dtype)), np.float64)


FLOAT64_ERROR = _Float64Error()


@dataclass
class Exact(Rule):
    """Each column minimises h'Gh / 2 - p'h over h >= 0, under the constraint on its sum.

    Where the sums are 1, a column that begins at 0 stays there: an empty column is no mixture.
    """

    constraint: str | None

    def enter(self, factor: Array) -> Factors:
        value = np.asarray(factor, np.float64)
        return value, value[:0]

    def own_point(self, factor: Iterate) -> Array:
        return factor.value

    def step(self, factor: Iterate, sums: Sums, leap: Leap) -> None:
        H = factor.value
        if self.constraint != "sum=1":
            _kernels.solve(H, sums.divisor, sums.numerator, self.constraint)
            return
        empty = np.flatnonzero(~H.any(axis=0))
        _kernels.solve(H, sums.divisor, sums.numerator, self.constraint)
        H[:, empty] = 0


def _first_guess(X: Data, rank: int, constraint: str) -> Array:
    """Return abundances from which to solve for the best ones."""
    H = np.zeros((rank, X.shape[1]))
    if constraint == "sum=1":
        H[:] = (X.column_sums != 0) / rank
    return H


def encode(X: Data, Wt: Array, constraint: str) -> Array:
    """Return the best abundances for each column."""
    H = _first_guess(X, len(Wt), constraint)
    X.over_columns(partial(_encode_block, Exact(constraint), np.asarray(Wt, np.float64)), H)
    return np.asarray(H, X.dtype)


def _encode_block(rule: Rule, Wt: Array, X: Data, H: Array) -> Totals:
    sums = Sums(FLOAT64_ERROR.numerator(X, Wt, H), FLOAT64_ERROR.divisor(Wt), None)
    rule.step(Iterate(H, H[:0], H[:0]), sums, Leap())
    return ()


def _norm(A: Array) -> float:
    return math.sqrt(np.vdot(A, A))


class MinVol(Alternation):
    """|R|^2 + penalty. W moves first, so that each iteration ends on the exact H for its W."""

    window = 1

    def __init__(self, X: Data, start: Factors, penalty: VolumePenalty, constraint: str) -> None:
        Wt, H = start
        is_dead = ~Wt.any(axis=1)
        if is_dead.any():  # No step would move a corner off the origin.
            Wt[is_dead] = X.columns(worst_columns(X, Wt, H, int(is_dead.sum())))
        if constraint == "sum=1":
            H = _first_guess(X, len(Wt), constraint)
        super().__init__(X, (Wt, H), FLOAT64_ERROR, Exact(constraint), Exact(None))
        self._volume_penalty = penalty
        self._eps = X.eps
        self._unextrapolated = self.W.value.copy()
        self._is_ahead = False  # whether W lies beyond that point
        self._has_overshot = False
        self._gradient = math.inf  # as a share of the volume's part in it
        self._stalls = 0
        self._gains = math.inf, math.inf  # of the last two steps
        self._evaluate()

    def objective(self) -> float:
        """Return the model's objective at the current point."""
        return self.error + self.bound.value

    def descended(self) -> tuple[float, float]:
        """Return the function that steps descend now, and its rounding error."""
        rounding = self.error_rounding + _FLOAT64_ROUNDING * abs(self.bound.value)
        return self.objective(), rounding

    def weight(self) -> float:
        """Return the mu for which |R|^2 + mu penalty majorises that function."""
        return 1

    def step(self, leap: Leap = Leap()) -> None:  # noqa: B008
        before, rounding = self.descended()
        self.step_w(self._sums, leap)
        self._evaluate()
        if self._is_ahead and self.descended()[0] > before + rounding:
            self._has_overshot = True
            self.restart()
        gain = before - self.descended()[0]
        self._stalls = self._stalls + 1 if gain < rounding else 0
        self._gains = self._gains[1], gain

    def step_w(self, sums: Sums, leap: Leap) -> None:
        """Each row of W minimises w A w' - 2 c w', where the penalty adds to HH' and to X H'."""
        Wt = self.W.value
        origin = Wt.copy()
        mu = self.weight()
        A = sums.divisor + mu * self.bound.A
        self.w_rule.step(self.W, Sums(sums.numerator + mu * self.bound.Ct, A, None), leap)
        descent = A @ (Wt - origin)
        push = mu * self.bound.push
        self._gradient = _norm(descent) / push if push else math.inf
        if _norm(Wt - origin) <= _SMALLEST_MOVE * self._eps * _norm(origin):
            self._gradient = 0
        move = Wt - self._unextrapolated
        self._unextrapolated[:] = Wt
        self._has_overshot = bool(np.vdot(descent, move) < 0)  # The momentum points uphill.
        self._is_ahead = leap.beta > 0 and not self._has_overshot
        if self._is_ahead:
            np.maximum(Wt + leap.beta * move, 0, out=Wt)

    def has_overshot(self) -> bool:
        return self._has_overshot

    def restart(self) -> None:
        if self._is_ahead:
            self._is_ahead = False
            self.W.value[:] = self._unextrapolated
            self._evaluate()

    def check(self) -> float:
        self.score = Score(self.objective(), self.error / 2)
        return self.score.objective

    def is_stationary(self, tol: float) -> bool | None:
        """Say whether the two terms' gradients cancel to `tol`, or rounding hides any progress."""
        if not self._volume_penalty.lam:  # There is no volume to measure the gradient by.
            value, rounding = self.descended()
            return max(self._gains) <= tol**2 * value + rounding
        return self._gradient <= tol or self._stalls >= _MOST_STALLS

    def _evaluate(self) -> None:
        """Solve H for the current W, and form all that a step from there needs."""
        Wt, size = self.W.value, self.X.squared_norm
        self._sums = self.step_h(Leap())
        # |X|^2 - 2 <W, X H'> + <W'W, H H'> is free, but cancels as the fit gets close.
        self.error = size + _kernels.quadratic_form(Wt, self._sums.divisor, self._sums.numerator)
        precision = self._eps
        if has_cancelled(self.X, self.error, size):
            self.error = 2 * super().check()
            precision = self.X.loss_precision
        self.error_rounding = precision * size + self._eps * math.sqrt(self.error * size)
        self.bound = self._volume_penalty.at(Wt)


class SquareRoot(MinVol):
    """sqrt(|R|^2 + eps) + penalty, reached through stages of falling eps.

    A small eps from the start would freeze W: where X is fitted closely, mu is near 0.
    """

    def __init__(
        self, X: Data, start: Factors, penalty: VolumePenalty, constraint: str, eps: float
    ) -> None:
        super().__init__(X, start, penalty, constraint)
        self.final_eps = eps
        self.stage_eps = max(self.error, eps)
        self._best_objective = math.inf

    def objective(self) -> float:
        return math.sqrt(self.error + self.final_eps) + self.bound.value

    def descended(self) -> tuple[float, float]:
        root = math.sqrt(self.error + self.stage_eps)
        penalty = self.bound.value
        return root + penalty, self.error_rounding / (root or 1) + _FLOAT64_ROUNDING * abs(penalty)

    def weight(self) -> float:
        return 2 * math.sqrt(self.error + self.stage_eps)

    def step(self, leap: Leap = Leap()) -> None:  # noqa: B008
        if self.stage_eps > self.final_eps and super().is_stationary(_STAGE_TOLERANCE):
            self._begin_next_stage()
            super().step()
            self._has_overshot = True  # The momentum belongs to the stage before.
        else:
            super().step(leap)

    def check(self) -> float:
        self._best_objective = min(self._best_objective, self.objective())
        return super().check()

    def is_stationary(self, tol: float) -> bool | None:
        return self.stage_eps == self.final_eps and super().is_stationary(tol)

    def _begin_next_stage(self) -> None:
        self.stage_eps /= _STAGE_FALL
        self._stalls = 0
        if self.stage_eps <= max(_NEGLIGIBLE_EPS * self.error, self.error_rounding, self.final_eps):
            self.stage_eps = self.final_eps
            if self.objective() > self._best_objective:  # An earlier stage came closer.
                self.W.value[:] = self.W.best
                self._evaluate()
        self._unextrapolated[:] = self.W.value
