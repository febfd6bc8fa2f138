"""What SNPA and the minimum-volume models share: each column of X is a mixture of those of W."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fastnmf._base.checks import check_choice
from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data
from fastnmf._fitting.model import Model
from fastnmf._steps import volume
from fastnmf._steps.fill import find_fill
from fastnmf._steps.losses import FROBENIUS, clear_empty

type Constraint = Literal["sum<=1", "sum=1"]
CONSTRAINTS = ("sum<=1", "sum=1")

# Under these shares of X's largest entry, the squares of a fit's errors underflow.
_SMALLEST_FLOAT32 = 1e-12
_SMALLEST_FLOAT64 = 1e-60


def check_range(X: Data, typical: float) -> None:
    """Refuse an X whose largest entry is too far above the entries that are to be fitted."""
    if typical < (_SMALLEST_FLOAT32 if X.dtype == np.float32 else _SMALLEST_FLOAT64):
        raise ValueError(
            f"X has entries near {X.unit:.0e}, too far above the rest to compute with in {X.dtype}:"
            " if they are fill values, drop their columns"
        )


@dataclass
class Mixture(Model):
    """W holds the pure columns, in X's units, and H their abundances."""

    carrier = "W"
    max_rank = 512
    loss_function = FROBENIUS

    constraint: str

    def __post_init__(self) -> None:
        check_choice("constraint", self.constraint, CONSTRAINTS)

    def fill(self, X: Data) -> Array:
        return find_fill(X)

    def outliers(self, X: Data, rank: int) -> Array:
        is_fill = self.fill(X)
        if is_fill.any():
            check_range(X, X.column_sums[~is_fill].max())
        return is_fill

    def encode(self, X: Data, Wt: Array, fitted: Array) -> Array:
        check_range(X, Wt.max() or 1)
        H = volume.encode(X, Wt, self.constraint)
        H[:, self.fill(X)] = 0
        return H

    def present(self, X: Data, factors: Factors) -> Factors:
        Wt, H = clear_empty(X, *factors)
        return np.asarray(Wt, X.dtype), np.asarray(H, X.dtype)
