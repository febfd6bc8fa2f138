"""One solver on its way down from one start."""

import math

import numpy as np

from fastnmf._base.typing import Array, Factors
from fastnmf._fitting.problem import Problem
from fastnmf._fitting.stopping import ObjectiveTest, Turning


class Descent:
    """A solver, and what its checks have shown."""

    def __init__(self, problem: Problem, start: Factors, tol: float) -> None:
        self.problem = problem
        self.solver = problem.model.iteration(problem.X, start)
        self.objectives: list[float] = []  # at the current point, for each check
        self.converged = False
        self.turning = Turning(problem.rank)
        self._tol = tol
        self._test = ObjectiveTest(problem, self._tol)
        self._bests: list[float] = []
        self._is_stationary: bool | None = None

    @property
    def objective(self) -> float:
        """The objective of the factors that a fit would end on now."""
        return self.solver.score.objective

    @property
    def settled(self) -> Array:
        """Whether each component has stopped moving."""
        return np.ones(self.problem.rank, bool) if self._is_stationary else self.turning.settled

    @property
    def is_heading_to_zero(self) -> bool:
        """Whether its objective is 0, or converged only because it is so near 0."""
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
            self._is_stationary = self.solver.is_stationary(self._tol)
            if self._is_stationary is None:
                self.converged = self._has_converged()
            else:
                self.converged = self._is_stationary

    def _has_converged(self) -> bool:
        """Judge the last two windows of the objective."""
        if self.converged:  # Momentum may sway from here on. Only new progress counts.
            return self._test.is_still_or_near_zero(self._bests[-3:])
        recent = self.objectives[-3:]
        if len(recent) < 3 or not self._test.is_still_or_near_zero(recent):
            return False
        return self._test.is_zero(recent[-1]) or not self._test.is_on_plateau(recent)
