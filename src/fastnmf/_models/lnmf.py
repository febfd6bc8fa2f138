"""Local NMF (Feng, Li, Shum and Zhang 2002)."""

from dataclasses import dataclass
from typing import Any, Unpack

from fastnmf._base.checks import check_flag
from fastnmf._base.typing import Array
from fastnmf._data import Data
from fastnmf._fitting.loop import fit
from fastnmf._fitting.options import Options, shared_options
from fastnmf._models.base import Model
from fastnmf._results.fit import Fit
from fastnmf._steps import local
from fastnmf._steps.base import Solver


@dataclass(frozen=True)
class Local(Model):
    """KL NMF, with a square root in the update of H."""

    name, takes_mask = "lnmf", True
    refit: bool

    @property
    def drafts(self) -> bool:
        return True

    def default_stop(self) -> tuple[int, float]:
        return 20000, 2e-5

    def start(self, X: Data, Wt: Array, H: Array) -> Solver:
        return local.Local(X, Wt, H, self.refit)

    def encode(self, X: Data, Wt: Array, fitted: Array) -> Array:
        return local.encode(X, Wt, self.refit)


@shared_options
def lnmf(X: Any, rank: int, *, refit: bool = True, **options: Unpack[Options]) -> Fit:
    """Fit local NMF, whose basis vectors hardly overlap.

    It iterates ``H <- sqrt(H * (W' (X / (W H))))`` and KL NMF's update of W. The objective that
    it reports is the KL divergence, which this iteration does not minimise.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (m, n)
        Nonnegative data, variables x objects. float32 stays float32.
    rank : int
        The number of components.
    refit : bool, default True
        End by fitting H to the final W. The iteration's own H, which False keeps, grows as the
        square root of X, so that its ``W H`` is not on the scale of X.

    Returns
    -------
    Fit
    """
    return fit(Local(check_flag("refit", refit)), X, rank, options)
