"""Nonsmooth NMF (Pascual-Montano, Carazo, Kochi, Lehmann and Pascual-Marqui 2006)."""

from dataclasses import dataclass
from typing import Any, Literal, Unpack

from fastnmf._base.checks import check_choice, check_number
from fastnmf._base.typing import Array
from fastnmf._data import Data
from fastnmf._fitting.loop import fit
from fastnmf._fitting.options import Options, shared_options
from fastnmf._models.base import Model
from fastnmf._results.fit import Fit
from fastnmf._steps import kl, kl_encoding
from fastnmf._steps.base import Solver

KLSolverName = Literal["accelerated", "mu", "per-factor"]
KL_SOLVERS: dict[str, type[kl.KLSolver]] = {
    "accelerated": kl.Accelerated,
    "mu": kl.Multiplicative,
    "per-factor": kl.PerFactor,
}


class WithSolver(Model):
    """A model that also offers the published iterations, whose steps are ten times shorter."""

    takes_mask = True
    solver: str

    @property
    def drafts(self) -> bool:
        return self.solver == "accelerated"

    def default_stop(self) -> tuple[int, float]:
        return super().default_stop() if self.solver == "accelerated" else (20000, 2e-5)


@dataclass(frozen=True)
class Nonsmooth(WithSolver):
    """D(X, W S H), with each column of W summing to 1."""

    name = "nsnmf"
    theta: float
    solver: str

    def start(self, X: Data, Wt: Array, H: Array) -> Solver:
        return KL_SOLVERS[self.solver](X, Wt, H, self.theta)

    def encode(self, X: Data, Wt: Array, fitted: Array) -> Array:
        return kl_encoding.encode(X, Wt, self.theta)

    def mix(self, H: Array) -> Array:
        return kl.smooth(H, self.theta)


@shared_options
def nsnmf(
    X: Any,
    rank: int,
    theta: float = 0.5,
    *,
    solver: KLSolverName = "accelerated",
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
    theta = check_number("theta", theta, 0, 1)
    return fit(Nonsmooth(theta, check_choice("solver", solver, KL_SOLVERS)), X, rank, options)
