"""NMF with sparseness constraints (Hoyer 2004).

minimise  |X - W H|^2  over W, H >= 0
with a given sparseness for each column of W, each row of H, or both
"""

from dataclasses import dataclass
from typing import Any, Unpack

from fastnmf._base.checks import check_number
from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data
from fastnmf._fitting.loop import fit
from fastnmf._fitting.model import Model
from fastnmf._fitting.options import Options
from fastnmf._models.registry import register
from fastnmf._results.fit import Fit
from fastnmf._steps import least_squares, least_squares_encoding
from fastnmf._steps.least_squares import CoordinateDescent, LeastSquares
from fastnmf._steps.losses import FROBENIUS
from fastnmf._steps.momentum import Momentum
from fastnmf._steps.solver import Solver
from fastnmf._steps.sparseness import SparseProjection


@dataclass
class Constrained(Model):
    """|X - W H|^2. A sparseness of None leaves that factor free."""

    name = "nmfsc"
    loss_function = FROBENIUS

    sparseness_w: float | None
    sparseness_h: float | None

    def __post_init__(self) -> None:
        if self.sparseness_w is not None:
            self.sparseness_w = check_number("sparseness_w", self.sparseness_w, 0, 1)
        if self.sparseness_h is not None:
            self.sparseness_h = check_number("sparseness_h", self.sparseness_h, 0, 1)

    def iteration(self, X: Data, start: Factors) -> Solver:
        if self.sparseness_w is None and self.sparseness_h is None:
            return least_squares.solver(X, start)
        h_rule = _rule(X, self.sparseness_h)
        w_rule = _rule(X.T, self.sparseness_w)
        return Momentum(LeastSquares(X, start, h_rule, w_rule))

    def encode(self, X: Data, Wt: Array, fitted: Array) -> Array:
        if self.sparseness_h is None:
            return least_squares_encoding.encode(X, Wt)
        return least_squares_encoding.encode_tied(X, Wt, _rule(X, self.sparseness_h))

    def objective(self, X: Data, value: float, rank: int) -> float:
        return super().objective(X, 2 * value, rank)


def _rule(X: Data, sparseness: float | None) -> CoordinateDescent:
    return CoordinateDescent() if sparseness is None else SparseProjection(X, sparseness)


@register(Constrained)
def nmfsc(
    X: Any,
    rank: int,
    *,
    sparseness_w: float | None = None,
    sparseness_h: float | None = None,
    **options: Unpack[Options],
) -> Fit:
    """Fit NMF with an exact sparseness for each component.

    Minimises ``|X - W H|^2`` over ``W, H >= 0``. Columns of W have unit length. There is no step
    size to choose.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (m, n)
        Nonnegative data, variables x objects. float32 stays float32.
    rank : int
        The number of components.
    sparseness_w, sparseness_h : float, optional
        The `sparseness` of each column of W, and of each row of H, from 0 to 1. None leaves that
        factor free. A constrained row ties its columns together, in `Fit.transform` too.

    Returns
    -------
    Fit
    """
    return fit(Constrained(sparseness_w, sparseness_h), X, rank, options)
