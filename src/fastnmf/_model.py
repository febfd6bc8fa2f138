"""What a model tells the fit loop and the result."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from fastnmf._data import Data
from fastnmf._solvers.base import Solver
from fastnmf._typing import Array


@dataclass(frozen=True)
class Model(ABC):
    """A model's parameters, as fields, and its behaviour. Arrays are in X's internal units."""

    name: ClassVar[str]
    default_init: ClassVar[str] = "random"
    default_max_iter: ClassVar[int] = 2000
    default_tol: ClassVar[float] = 2e-4
    units_in: ClassVar[Literal["W", "H"]] = "H"  # the factor that carries X's scale
    degree: ClassVar[int] = 1  # the objective grows as this power of X's scale

    @property
    def drafts(self) -> bool:
        """Whether only the end point matters, so that early iterations may run in float32."""
        return False

    @abstractmethod
    def start(self, X: Data, Wt: Array, H: Array) -> Solver:
        """Return a solver that begins at these factors, and may overwrite them."""

    @abstractmethod
    def encode(self, X: Data, Wt: Array) -> Array:
        """Return the best H for a fixed basis."""

    def mix(self, H: Array) -> Array:
        """Return the matrix that W multiplies in the reconstruction."""
        return H

    def objective(self, X: Data, loss: Array) -> Array:
        """Convert a solver's losses to the caller's units."""
        with np.errstate(over="ignore"):
            return loss * np.float64(X.unit) ** self.degree

    def factor_units(self, X: Data) -> tuple[float, float]:
        """Return what W and H are multiplied by to reach the caller's units."""
        return (X.unit, 1) if self.units_in == "W" else (1, X.unit)
