"""Nonnegative sparse coding (Hoyer 2002).

    minimise  |X - W H|^2 / 2 + alpha sum(H)  over W, H >= 0, with columns of W of unit length

The penalty is written as alpha |w| sum(h) for each component, so that W may have any scale while
it moves. The paper's gradient steps then give way to exact ones.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self, Unpack

from fastnmf._base.checks import check_optional
from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data
from fastnmf._fitting.loop import fit
from fastnmf._fitting.model import Model
from fastnmf._fitting.options import Options
from fastnmf._models.registry import register
from fastnmf._results.fit import Fit
from fastnmf._steps import least_squares, least_squares_encoding
from fastnmf._steps.losses import FROBENIUS
from fastnmf._steps.penalty import NormPenalty, Penalty
from fastnmf._steps.solver import Solver

_DEFAULT_ALPHA = 0.03  # of the root mean square length of a column
_HEAVIEST_PENALTY = 1e10  # in internal units, where it can only give H = 0


@dataclass
class SparseCoding(Model):
    """|X - W H|^2 / 2 + alpha sum(H)."""

    name = "nnsc"
    loss_function = FROBENIUS

    alpha: float | None

    def __post_init__(self) -> None:
        self.alpha = check_optional("alpha", self.alpha)

    def with_defaults(self, X: Data, start: Factors) -> Self:
        if self.alpha is not None:
            return self
        length = math.sqrt(X.squared_norm / X.shape[1])
        return replace(self, alpha=self.units(X).outward(_DEFAULT_ALPHA * length))

    def iteration(self, X: Data, start: Factors) -> Solver:
        return least_squares.solver(X, start, self._penalty(X))

    def encode(self, X: Data, Wt: Array, fitted: Array) -> Array:
        return least_squares_encoding.encode(X, Wt, self._penalty(X).on_h(Wt, fitted))

    def _penalty(self, X: Data) -> Penalty:
        return NormPenalty(l1_h=min(self.units(X).inward(self.alpha or 0), _HEAVIEST_PENALTY))


@register(SparseCoding)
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
    return fit(SparseCoding(alpha), X, rank, options)
