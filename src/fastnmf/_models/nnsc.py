"""Nonnegative sparse coding (Hoyer 2002)."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self, Unpack

from fastnmf._base.checks import check_optional
from fastnmf._base.typing import Array
from fastnmf._data import Data
from fastnmf._fitting.loop import fit
from fastnmf._fitting.options import Options, shared_options
from fastnmf._models.base import Model
from fastnmf._results.fit import Fit
from fastnmf._steps import least_squares
from fastnmf._steps.base import Solver
from fastnmf._steps.penalty import Penalty


@dataclass(frozen=True)
class SparseCoding(Model):
    """|X - W H|^2 / 2 + alpha sum(H), with columns of W of unit length."""

    name, degree = "nnsc", 2
    alpha: Any

    @property
    def drafts(self) -> bool:
        return True

    def settle(self, X: Data, Wt: Array, H: Array) -> Self:
        if self.alpha is not None:
            return self
        return replace(self, alpha=0.03 * X.unit * math.sqrt(X.squared_norm / X.shape[1]))

    def penalty(self, X: Data) -> Penalty:
        """Return the penalty in X's internal units, where past 1e10 it can only give H = 0."""
        return Penalty(l1_h=min(self.alpha / X.unit, 1e10))

    def start(self, X: Data, Wt: Array, H: Array) -> Solver:
        return least_squares.LeastSquares(X, Wt, H, self.penalty(X))

    def encode(self, X: Data, Wt: Array, fitted: Array) -> Array:
        return least_squares.encode(X, Wt, self.penalty(X).on_h(Wt, fitted))


@shared_options
def nnsc(X: Any, rank: int, alpha: float | None = None, **options: Unpack[Options]) -> Fit:
    """Fit nonnegative sparse coding, which makes H sparse.

    Minimises ``|X - W H|^2 / 2 + alpha sum(H)`` over ``W, H >= 0``, with columns of W of unit
    length. There is no step size to choose.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (m, n)
        Nonnegative data, variables x objects. float32 stays float32.
    rank : int
        The number of components.
    alpha : float, optional
        The weight of the penalty, in the units of X. By default 3% of the root mean square
        length of X's columns.

    Returns
    -------
    Fit
    """
    return fit(SparseCoding(check_optional("alpha", alpha)), X, rank, options)
