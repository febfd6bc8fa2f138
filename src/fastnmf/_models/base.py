"""What a model tells the fit loop and the result."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np

from fastnmf._base.checks import MAX_RANK
from fastnmf._base.typing import Array
from fastnmf._data import Data
from fastnmf._steps.base import Solver


@dataclass(frozen=True)
class Model(ABC):
    """A model's parameters, as fields in the caller's units, and its behaviour.

    Arrays are in X's internal units. Saved fits hold the fields by name.
    """

    name: ClassVar[str]
    default_init: ClassVar[str] = "random"
    max_rank: ClassVar[int] = MAX_RANK
    takes_mask: ClassVar[bool] = False
    units_in: ClassVar[Literal["W", "H"]] = "H"  # the factor that carries X's scale
    degree: ClassVar[int] = 1  # the objective grows as this power of X's scale

    @property
    def drafts(self) -> bool:
        """Whether only the end point matters, so that early iterations may run in float32."""
        return False

    def default_stop(self) -> tuple[int, float]:
        """Return the default max_iter and tol."""
        return 2000, 2e-4

    def screen(self, X: Data, rank: int) -> Data:
        """Return X without any columns that should not shape W."""
        return X

    def settle(self, X: Data, Wt: Array, H: Array) -> Self:
        """Fill in the parameters that depend on X or on the first start."""
        return self

    def start(self, X: Data, Wt: Array, H: Array) -> Solver:
        """Return a solver that begins at these factors, and may overwrite them."""
        raise NotImplementedError(f"{self.name} does not iterate")

    @abstractmethod
    def encode(self, X: Data, Wt: Array, fitted: Array) -> Array:
        """Return the best H for a fixed basis. `fitted` is the fit's H, in the caller's units."""

    def mix(self, H: Array) -> Array:
        """Return the matrix that W multiplies in the reconstruction."""
        return H

    def objective(self, X: Data, loss: Array, rank: int) -> Array:
        """Convert a solver's losses to the caller's units."""
        with np.errstate(over="ignore"):
            return loss * np.float64(X.unit) ** self.degree

    def factor_units(self, X: Data) -> tuple[float, float]:
        """Return what W and H are multiplied by to reach the caller's units."""
        return (X.unit, 1) if self.units_in == "W" else (1, X.unit)

    def check_mask(self, masked: bool) -> None:
        """Refuse missing entries, unless the model takes them."""
        if masked and not self.takes_mask:
            raise ValueError(
                f"{self.name} cannot take a mask or missing entries: fill them in, or use nsnmf,"
                " nmf, lnmf or snmf"
            )
