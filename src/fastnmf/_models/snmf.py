"""Sparse NMF (Liu, Zheng and Lu 2003).

    minimise  D(X, W H) + alpha sum(H)  over W, H >= 0, with each column of W summing to 1

Then sum(H) is sum(W H), and for any Y

    D(X, Y / (1 + alpha)) + alpha sum(Y / (1 + alpha)) = D(X, Y) + sum(X) log(1 + alpha).

So the model is fitted as KL NMF, whose H is divided by 1 + alpha at the end.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal, Unpack

from fastnmf._base.checks import check_choice, check_number
from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data
from fastnmf._fitting.loop import fit
from fastnmf._fitting.model import AS_PUBLISHED, BEST_OPTIMUM, Method, Model
from fastnmf._fitting.options import Options
from fastnmf._fitting.starts import RunSeed
from fastnmf._models.registry import register
from fastnmf._results.fit import Fit
from fastnmf._steps import kl, kl_encoding
from fastnmf._steps.losses import KL
from fastnmf._steps.solver import Solver

_HEAVIEST_PENALTY = 1e6


@dataclass
class Sparse(Model):
    """D(X, W H) + alpha sum(H)."""

    name = "snmf"
    takes_mask = True
    loss_function = KL

    alpha: float
    solver: str

    def __post_init__(self) -> None:
        self.alpha = check_number("alpha", self.alpha, 0, _HEAVIEST_PENALTY)
        check_choice("solver", self.solver, ["accelerated", "mu"])

    @property
    def method(self) -> Method:
        return BEST_OPTIMUM if self.solver == "accelerated" else AS_PUBLISHED

    def start(self, X: Data, rank: int, init: str | Factors | None, seed: RunSeed) -> Factors:
        Wt, H = super().start(X, rank, init, seed)
        if isinstance(init, tuple):
            H *= 1 + self.alpha
        return Wt, H

    def iteration(self, X: Data, start: Factors) -> Solver:
        if self.solver == "mu":
            return kl.published(X, start, kl.Multiplicative(), kl.Multiplicative())
        return kl.accelerated(X, start, 0)

    def encode(self, X: Data, Wt: Array, fitted: Array) -> Array:
        return kl_encoding.encode(X, Wt, 0) / (1 + self.alpha)

    def present(self, X: Data, factors: Factors) -> Factors:
        Wt, H = super().present(X, factors)
        return Wt, H / (1 + self.alpha)

    def objective(self, X: Data, value: float, rank: int) -> float:
        return super().objective(X, value + X.total * math.log1p(self.alpha), rank)


@register(Sparse)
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
        As for `nmf`.

    Returns
    -------
    Fit
    """
    return fit(Sparse(alpha, solver), X, rank, options)
