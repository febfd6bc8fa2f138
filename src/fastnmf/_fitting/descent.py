"""One solver on its way down from one start."""

import math

import numpy as np

from fastnmf._base.typing import Array, Factors
from fastnmf._fitting.problem import Problem
from fastnmf._fitting.stopping import ObjectiveTest, Turning

LEAST_DRAFT_TOLERANCE = 1e-6  # float32 cannot show smaller moves.
# A fit that looks exact may only have a huge baseline, so it gets this many windows to show that.
_PATIENCE = 50


class Descent:
    """A solver, and what its checks have shown."""

    def __init__(self, problem: Problem, start: Factors, tol: float) -> None:
        self.problem = problem
        self.solver = problem.model.iteration(problem.X, start)
        self.objectives: list[float] = []  # at the current point, for each check
        self.converged = False
        self.turning = Turning(problem.rank)
        self._tol = max(tol, LEAST_DRAFT_TOLERANCE) if problem.is_draft else tol
        self._test = ObjectiveTest(problem, self._tol)
        self._bests: list[float] = []
        self._patience = _PATIENCE if problem.model.method.searches else 0
        self._is_stationary = False

    @property
    def objective(self) -> float:
        """The objective of the factors that a fit would end on now."""
        return self.solver.score.objective

    @property
    def settled(self) -> Array:
        """Whether each component has stopped moving."""
        return np.ones(self.problem.rank, bool) if self._is_stationary else self.turning.settled

    @property
    def is_exact(self) -> bool:
        """Whether it has converged to an objective of 0, or on its way there."""
        return self._test.is_zero(self.objective) or not self._test.is_still(self._bests[-3:])

    def advance(self, steps: int) -> None:
        """Take steps, and then check."""
        for _ in range(steps):
            self.solver.step()
        objective = self.solver.check()
        if not math.isfinite(objective):
            raise FloatingPointError(f"{self.problem.model.name}'s objective became {objective}")
        self.objectives.append(objective)
        self._bests.append(self.objective)
        if self.turning.count(steps):
            self.turning.compare(self.solver.current()[0])
        if self._tol > 0 and steps == self.solver.window:
            self.converged = self._has_converged()

    def _has_converged(self) -> bool:
        """Judge the last two windows."""
        is_stationary = self.solver.is_stationary(self._tol)
        if is_stationary is not None:
            self._is_stationary = is_stationary
            return is_stationary
        if self.converged:  # Momentum may sway from here on. Only new progress counts.
            return self._test.is_negligible(self._bests[-3:])
        recent = self.objectives[-3:]
        if len(recent) < 3 or not self._test.is_negligible(recent):
            return False
        if self._patience and not (self._test.is_still(recent) or self._test.is_zero(recent[-1])):
            self._patience -= 1
            return False
        return self._test.is_zero(recent[-1]) or not self._test.is_on_plateau(recent)
