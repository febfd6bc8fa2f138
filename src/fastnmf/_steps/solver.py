"""What the fit loop asks of a solver."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from fastnmf._base.typing import Factors


class Score(NamedTuple):
    """How good a point is. The objective is the loss plus any penalty."""

    objective: float
    loss: float


class Solver(ABC):
    """The state of one descent, in internal units."""

    window = 10  # iterations from one check to the next
    score: Score  # that of `factors()`

    @abstractmethod
    def step(self) -> None:
        """Do one iteration."""

    @abstractmethod
    def check(self) -> float:
        """Return the objective at the current point, and bring `score` up to date."""

    @abstractmethod
    def factors(self) -> Factors:
        """Return copies of the factors that a fit would end on after the last check."""

    @abstractmethod
    def current(self) -> Factors:
        """Return the factors of the current product Y, to be read before the next step."""

    def is_stationary(self, tol: float) -> bool | None:
        """Say whether the gradient is under `tol`, or None if only the objective can tell."""
        return None


class Transposed(Solver):
    """A solver of X' ~ H' W', seen as one of X ~ W H."""

    def __init__(self, solver: Solver) -> None:
        self._solver = solver

    def step(self) -> None:
        self._solver.step()

    def check(self) -> float:
        objective = self._solver.check()
        self.score = self._solver.score
        return objective

    def factors(self) -> Factors:
        H, Wt = self._solver.factors()
        return Wt, H

    def current(self) -> Factors:
        H, Wt = self._solver.current()
        return Wt, H
