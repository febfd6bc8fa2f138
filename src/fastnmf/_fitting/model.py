"""What a model tells the fit loop and the result."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from fastnmf._base.checks import MAX_RANK
from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data, Units
from fastnmf._data.units import Carrier
from fastnmf._fitting import starts
from fastnmf._fitting.data_start import from_data
from fastnmf._steps.losses import Loss
from fastnmf._steps.solver import Score, Solver


class Method(NamedTuple):
    """How the fit loop treats a solver."""

    max_iter: int
    tol: float
    drafts: bool  # Only the end point matters, so early iterations may run in float32.
    searches: bool  # It starts from the data, is repaired, and waits for its components to settle.


BEST_OPTIMUM = Method(max_iter=5000, tol=2e-4, drafts=True, searches=True)
# The published iterations take steps that are ten times shorter.
AS_PUBLISHED = Method(max_iter=20000, tol=2e-5, drafts=False, searches=False)


@dataclass
class Model(ABC):
    """A model's parameters and its behaviour.

    The parameters are fields, in the caller's units. A saved fit holds them by name, and
    `__post_init__` checks them. All arrays are in internal units, and `units` converts.
    """

    name: ClassVar[str]
    max_rank: ClassVar[int] = MAX_RANK
    takes_mask: ClassVar[bool] = False
    carrier: ClassVar[Carrier] = "H"  # the factor that has the units of X

    @property
    @abstractmethod
    def loss_function(self) -> Loss:
        """The loss in the objective."""

    @abstractmethod
    def iteration(self, X: Data, start: Factors) -> Solver:
        """Return a solver that begins at these factors, and may overwrite them."""

    @abstractmethod
    def encode(self, X: Data, Wt: Array, fitted: Array) -> Array:
        """Return the best H for a fixed basis. `fitted` is the fit's H, in the caller's units."""

    @property
    def method(self) -> Method:
        """The default stop, and the stages of a fit."""
        return BEST_OPTIMUM

    def units(self, X: Data) -> Units:
        """Return the converter between X's internal units and the caller's."""
        return Units(X.unit, self.carrier)

    def fill(self, X: Data) -> Array | None:
        """Mark any columns that hold no data. They get no H, and count in no score."""
        return None

    def outliers(self, X: Data, rank: int) -> Array | None:
        """Mark any columns that should not shape W."""
        return None

    def start(
        self, X: Data, rank: int, init: str | Factors | None, seed: starts.RunSeed
    ) -> Factors:
        """Return the start that the caller asked for, or else the default one."""
        if isinstance(init, tuple):
            return self.units(X).start_inward(*init, X.dtype)
        if init is None and self.method.searches:
            return from_data(X, rank, self.loss_function, seed.entropy)
        return starts.NAMED[init or "random"](X, rank, seed)

    def with_defaults(self, X: Data, start: Factors) -> Self:
        """Fill in the parameters that depend on X or on the first start."""
        return self

    def mix(self, H: Array) -> Array:
        """Return the matrix that W multiplies in the reconstruction."""
        return H

    def basis_norms(self, Wt: Array) -> Array:
        """Return what each component must be divided by to be a column of a fit's W."""
        return self.loss_function.norms(Wt) if self.carrier == "H" else np.ones(len(Wt))

    def conclude(self, X: Data, factors: Factors, score: Score) -> tuple[Factors, Score]:
        """Do any work that ends a run, and return the factors and their score after it."""
        return factors, score

    def present(self, X: Data, factors: Factors) -> Factors:
        """Put a solver's factors in the form that a fit has. They may be overwritten."""
        return self.loss_function.normalised(X, *factors)

    def objective(self, X: Data, value: float, rank: int) -> float:
        """Convert a solver's objective to the model's, in the caller's units."""
        return self.units(X).outward(value, self.loss_function.degree)

    def check_mask(self, masked: bool) -> None:
        """Refuse missing entries, unless the model takes them."""
        if masked and not self.takes_mask:
            raise ValueError(
                f"{self.name} cannot take a mask or missing entries: fill them in, or use a model"
                " that can, such as nmf"
            )
