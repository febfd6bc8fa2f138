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
            self._judge()

    def _judge(self) -> None:
        """Bring `converged` up to date, from the last two windows."""
        is_stationary = self.solver.is_stationary(self._tol)
        if is_stationary is not None:
            self.converged = self._is_stationary = is_stationary
        elif self.converged:  # Momentum may sway from here on. Only new progress counts.
            self.converged = self._test.is_still_or_near_zero(self._bests[-3:])
        elif len(self.objectives) >= 3 and self._test.is_still_or_near_zero(self.objectives[-3:]):
            self._judge_arrival(self.objectives[-3:])

    def _judge_arrival(self, recent: list[float]) -> None:
        """The objective hardly moves. Rule out a huge baseline, and the plateau of a start."""
        if self._test.is_zero(recent[-1]):
            self.converged = True
        elif self._patience and not self._test.is_still(recent):
            self._patience -= 1
        else:
            self.converged = not self._test.is_on_plateau(recent)
