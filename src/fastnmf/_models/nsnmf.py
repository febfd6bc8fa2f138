"""Nonsmooth NMF (Pascual-Montano, Carazo, Kochi, Lehmann and Pascual-Marqui 2006).

    minimise  D(X, W S H)  over W, H >= 0, with each column of W summing to 1
    S = (1 - theta) I + (theta / rank) 11'

The paper's updates are those of KL NMF, with W S in place of W for H, and S H in place of H for W.
"""

from dataclasses import dataclass
from typing import Any, Literal, Unpack

import numpy as np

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
from fastnmf._steps.per_factor import PerFactor
from fastnmf._steps.smoothing import smooth
from fastnmf._steps.solver import Solver


@dataclass
class Nonsmooth(Model):
    """D(X, W S H)."""

    name = "nsnmf"
    takes_mask = True
    loss_function = KL

    theta: float
    solver: str

    def __post_init__(self) -> None:
        self.theta = check_number("theta", self.theta, 0, 1)
        check_choice("solver", self.solver, ["accelerated", "mu", "per-factor"])

    @property
    def method(self) -> Method:
        return BEST_OPTIMUM if self.solver == "accelerated" else AS_PUBLISHED

    def iteration(self, X: Data, start: Factors) -> Solver:
        if self.solver == "mu":
            return kl.published(X, start, kl.SmoothedMultiplicative(self.theta), kl.Normalised())
        if self.solver == "per-factor":
            return PerFactor(X, start, self.theta)
        return kl.accelerated(X, start, self.theta)

    def encode(self, X: Data, Wt: Array, fitted: Array) -> Array:
        return kl_encoding.encode(X, Wt, self.theta)

    def mix(self, H: Array) -> Array:
        return smooth(H, self.theta)

    def start(self, X: Data, rank: int, init: str | Factors | None, seed: RunSeed) -> Factors:
        start = super().start(X, rank, init, seed)
        if init is None and self.method.searches and 0 < self.theta < 1 and rank > 1 and X.total:
            candidates = start, _around_the_mean(*start, self.theta)
            return min(
                candidates, key=lambda factors: KL.value(X, factors[0], self.mix(factors[1]))
            )
        return start


def _around_the_mean(Wt: Array, H: Array, theta: float) -> Factors:
    """Rewrite a fit W H of plain NMF as W S H. That is exact if the new W has no entry below 0.

    S confines the columns of W S H to the middle of the simplex that W spans. So take a regular
    simplex around the whitened columns, and enlarge it by 1 / (1 - theta). Where X has a large
    baseline, the iteration would need many thousands of steps to get there.
    """
    rank = len(H)
    sums = H.sum(axis=0, dtype=np.float64)
    mean_shares = H.sum(axis=1, dtype=np.float64) / sums.sum()
    deviations = np.divide(
        H, sums, out=np.repeat(mean_shares[:, None], len(sums), 1), where=sums > 0
    )
    deviations -= mean_shares[:, None]
    variances, axes = np.linalg.eigh(deviations * sums @ deviations.T)
    is_spread = variances > 1e-14 * variances[-1]  # Shares sum to 1, so one direction never is.
    spreads, axes = np.sqrt(variances[is_spread]), axes[:, is_spread]
    whitened = axes / spreads @ axes.T @ deviations
    radius = -rank * whitened.min() or 1
    corners = mean_shares @ Wt + radius / (1 - theta) * (axes * spreads @ axes.T @ Wt)
    corners = np.maximum(corners, 0)
    corners /= np.maximum(corners.sum(axis=1, keepdims=True), 1e-300)
    shares = np.maximum(1 / rank + whitened / radius, 0)
    return corners.astype(Wt.dtype), (sums * shares).astype(H.dtype)


@register(Nonsmooth)
def nsnmf(
    X: Any,
    rank: int,
    theta: float = 0.5,
    *,
    solver: Literal["accelerated", "mu", "per-factor"] = "accelerated",
    **options: Unpack[Options],
) -> Fit:
    """Fit nonsmooth NMF, ``X ~ W S H``, which makes both W and H sparse.

    Minimises the KL divergence over ``W, H >= 0``, each column of W summing to 1. The smoothing
    matrix is ``S = (1 - theta) I + (theta / rank) 11'``.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (m, n)
        Nonnegative data, variables x objects. float32 stays float32.
    rank : int
        The number of components.
    theta : float, default 0.5
        From 0, which is plain NMF, to 1. Larger values give sparser factors and a looser fit.
    solver : {"accelerated", "mu", "per-factor"}, default "accelerated"
        "mu" is the multiplicative iteration of R's NMF, and "per-factor" the order of updates
        printed in the paper. All three minimise the same objective.

    Returns
    -------
    Fit
    """
    return fit(Nonsmooth(theta, solver), X, rank, options)
