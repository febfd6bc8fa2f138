"""Momentum, its restarts and the best point, for any alternation.

Each step starts beyond the end of the one before, by Nesterov's weight. That cuts the iterations
about tenfold, but the objective can rise. So the momentum is dropped whenever it does (O'Donoghue
and Candes 2015), and the best point that was checked is kept.
"""

import math

from fastnmf._base.typing import Array, Factors
from fastnmf._steps.alternation import Alternation, Leap
from fastnmf._steps.solver import Score, Solver

# An entry near zero needs many multiplications to come back, so their steps start from a floor.
# A higher one lets a heavy column pull at components that it has no part in.
_MOST_LIFT = 1e-4
_MOST_PROGRESS = 0.01  # of the objective. No more is expected of the next window.
_LIFT_DECAY = 4  # at each restart, in case the floor was its cause
# A rise past this share of the best objective means that the momentum is amplifying rounding
# errors or is unstable. It is then capped, and the cap relaxes again with each new best point.
_SWAY = 0.01
_BETA_CUT = 0.9
_BETA_GROWTH = 1.05


def nesterov_weight(steps: int) -> float:
    """Return the momentum after `steps` steps without a restart."""
    return steps / (steps + 3)


class Momentum(Solver):
    """An alternation whose steps are extrapolated."""

    def __init__(self, alternation: Alternation) -> None:
        self.window = alternation.window
        self.score = Score(math.inf, math.inf)
        self._inner = alternation
        self._steps = 0  # since the last restart
        self._last_objective = math.inf
        self._most_beta = 1.0
        self._lift = 0.0
        self._most_lift = _MOST_LIFT

    def step(self) -> None:
        self._inner.step(Leap(min(nesterov_weight(self._steps), self._most_beta), self._lift))
        self._steps += 1
        if self._inner.has_overshot():
            self._restart()

    def check(self) -> float:
        objective = self._inner.check()
        # In a window of one step, `has_overshot` has had its say already.
        if objective > self._last_objective and self.window > 1:
            self._most_lift /= _LIFT_DECAY
            if objective > (1 + _SWAY) * self.score.objective:
                self._most_beta = _BETA_CUT * min(nesterov_weight(self._steps), self._most_beta)
            self._restart()
        self._last_objective = objective
        self._lift = min(self._most_lift, self._affordable_lift(objective))
        if not objective > self.score.objective:  # NaN is kept too, so that it is reported.
            self.score = self._inner.score
            self._most_beta = min(_BETA_GROWTH * self._most_beta, 1)
            _keep(*self._inner.W)
            self._inner.H.change(_keep)
        return objective

    def factors(self) -> Factors:
        W, H = self._inner.W, self._inner.whole_h()
        best_Wt = self._inner.w_rule.leave(W.best, W.origin)
        best_H = self._inner.h_rule.leave(H.best, H.origin)
        return best_Wt, best_H

    def current(self) -> Factors:
        return self._inner.current()

    def is_stationary(self, tol: float) -> bool | None:
        return self._inner.is_stationary(tol)

    def _restart(self) -> None:
        self._steps = 0
        self._inner.restart()

    def _affordable_lift(self, objective: float) -> float:
        """A floor costs about lift sqrt(objective size), which must stay under the progress."""
        progress = max(self.score.objective - objective, 0)
        progress = min(progress, _MOST_PROGRESS * abs(objective))
        return progress / (math.sqrt(abs(objective) * self._inner.size) or 1)


def _keep(value: Array, origin: Array, best: Array) -> None:
    best[:] = value
