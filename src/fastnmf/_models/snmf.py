"""Sparse NMF (Liu, Zheng and Lu 2003)."""

import math
from dataclasses import dataclass
from typing import Any, Literal, Unpack

from fastnmf._base.checks import check_choice, check_number
from fastnmf._base.typing import Array
from fastnmf._data import Data
from fastnmf._fitting.loop import fit
from fastnmf._fitting.options import Options, shared_options
from fastnmf._models.nsnmf import KL_SOLVERS, WithSolver
from fastnmf._results.fit import Fit
from fastnmf._steps import kl_encoding
from fastnmf._steps.base import Solver


@dataclass(frozen=True)
class Shrunk(WithSolver):
    """D(X, W H) + alpha sum(H), with each column of W summing to 1."""

    name = "snmf"
    alpha: float
    solver: str

    def start(self, X: Data, Wt: Array, H: Array) -> Solver:
        return KL_SOLVERS[self.solver](X, Wt, H, 0, self.alpha)

    def encode(self, X: Data, Wt: Array, fitted: Array) -> Array:
        return kl_encoding.encode(X, Wt, 0, alpha=self.alpha)

    def objective(self, X: Data, loss: Array, rank: int) -> Array:
        return super().objective(X, loss + X.total * math.log1p(self.alpha), rank)


@shared_options
def snmf(
    X: Any,
    rank: int,
    alpha: float = 0.1,
    *,
    solver: Literal["accelerated", "mu"] = "accelerated",
    **options: Unpack[Options],
) -> Fit:
    """Fit sparse NMF: the KL divergence plus ``alpha sum(H)``, with columns of W summing to 1.

    It is here for comparison. As W is normalised, the penalty only divides NMF's H by
    ``1 + alpha``: it loses fit and gains no sparseness.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (m, n)
        Nonnegative data, variables x objects. float32 stays float32.
    rank : int
        The number of components.
    alpha : float, default 0.1
        The weight of the penalty, free of units.
    solver : {"accelerated", "mu"}, default "accelerated"
        "mu" is the published iteration.

    Returns
    -------
    Fit
    """
    alpha = check_number("alpha", alpha, 0, 1e6)
    return fit(
        Shrunk(alpha, check_choice("solver", solver, ["accelerated", "mu"])), X, rank, options
    )
