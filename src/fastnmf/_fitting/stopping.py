"""Whether the objective has stopped falling, and whether the components have stopped turning."""

import itertools
import math
from functools import cached_property

import numpy as np

from fastnmf._base.typing import Array
from fastnmf._fitting.problem import Problem
from fastnmf._kernels import lengths

# Under this share of the size of X, the objective may be on its way to 0. It is then no yardstick
# for its own changes, which stay a fixed share of it.
_NEARLY_EXACT = 1e-8
_EXACT = 1e-18  # The residual is then a billionth of X.
# A random start rests near the best fit of rank one, a saddle, and leaves it slowly. Progress
# there is small beside the objective, but not beside the gain over that fit.
_PLATEAU_TOLERANCE = 20  # times `tol`, of that gain

_SETTLED_TURN = 1e-5  # 1 - cosine, over a whole span
_SPAN = 1 / 5  # of the iterations so far
_SHORTEST_SPAN = 20  # iterations
# Momentum carries a point down a gentle slope as the square of the iterations. An early span
# reaches less far than this one, so it allows less of a turn.
_FULL_REACH = 200**2 - 160**2


class ObjectiveTest:
    """Compares the moves of the objective from check to check with a tolerance."""

    def __init__(self, problem: Problem, tol: float) -> None:
        self._problem = problem
        self._tol = tol
        X = problem.X
        self._eps = X.eps
        averaging = min(1, 10 / math.sqrt(X.n_stored or 1))  # of the errors of many entries
        self._precision = averaging * X.loss_precision

    def is_still(self, objectives: list[float]) -> bool:
        """Say whether each move is under `tol` of the objective."""
        return self._moves_within(objectives, self._tol * objectives[-1])

    def is_still_or_near_zero(self, objectives: list[float]) -> bool:
        """Say whether each move is under `tol` of the objective, or of that of an exact fit."""
        exact = _NEARLY_EXACT * self._problem.size
        return self._moves_within(objectives, self._tol * max(objectives[-1], exact))

    def is_zero(self, objective: float) -> bool:
        """Say whether there is nothing left to gain."""
        return objective <= (_EXACT + 10 * self._precision) * self._problem.size

    def is_on_plateau(self, objectives: list[float]) -> bool:
        """Say whether the moves are still large beside the gain over the best fit of rank one."""
        if self._problem.rank == 1 or self._plateau is None:
            return False
        gain = abs(self._plateau - objectives[-1])
        return not self._moves_within(objectives, _PLATEAU_TOLERANCE * self._tol * gain)

    @cached_property
    def _plateau(self) -> float | None:
        return self._problem.model.loss_function.plateau(self._problem.X)

    def _moves_within(self, objectives: list[float], allowance: float) -> bool:
        rounding = self._eps * objectives[-1] + self._precision * self._problem.size
        return all(abs(a - b) <= allowance + rounding for a, b in itertools.pairwise(objectives))


class Turning:
    """Which columns of W stood still over the last span of iterations."""

    def __init__(self, rank: int) -> None:
        self.settled = np.zeros(rank, bool)
        self._iterations = 0
        self._span_began = 0
        self._directions: Array | None = None

    def count(self, steps: int) -> bool:
        """Count iterations, and say whether a span has ended."""
        self._iterations += steps
        span = self._iterations - self._span_began
        return span >= max(_SHORTEST_SPAN, _SPAN * self._iterations)

    def compare(self, Wt: Array) -> None:
        """End a span at this basis, and begin the next."""
        norms = lengths(Wt)
        directions = Wt / np.where(norms > 0, norms, 1).astype(Wt.dtype)[:, None]
        if self._directions is not None:
            turns = lengths(directions - self._directions) ** 2 / 2
            reach = self._iterations**2 - self._span_began**2
            self.settled = turns <= _SETTLED_TURN * min(reach / _FULL_REACH, 1) ** 2
        self._directions = directions
        self._span_began = self._iterations
