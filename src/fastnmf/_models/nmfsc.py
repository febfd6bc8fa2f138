"""NMF with sparseness constraints (Hoyer 2004)."""

from dataclasses import dataclass
from typing import Any, Unpack

from fastnmf._base.checks import check_number
from fastnmf._base.typing import Array
from fastnmf._data import Data
from fastnmf._fitting.loop import fit
from fastnmf._fitting.options import Options, shared_options
from fastnmf._models.base import Model
from fastnmf._results.fit import Fit
from fastnmf._steps import sparseness
from fastnmf._steps.base import Solver


@dataclass(frozen=True)
class Constrained(Model):
    """|X - W H|^2, with a given sparseness for each column of W, each row of H, or both."""

    name, degree = "nmfsc", 2
    sparseness_w: float | None
    sparseness_h: float | None

    @property
    def drafts(self) -> bool:
        return True

    def start(self, X: Data, Wt: Array, H: Array) -> Solver:
        return sparseness.Constrained(X, Wt, H, self.sparseness_w, self.sparseness_h)

    def encode(self, X: Data, Wt: Array, fitted: Array) -> Array:
        return sparseness.encode(X, Wt, self.sparseness_h)

    def objective(self, X: Data, loss: Array, rank: int) -> Array:
        return super().objective(X, 2 * loss, rank)


@shared_options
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
    levels = {"sparseness_w": sparseness_w, "sparseness_h": sparseness_h}
    checked = (None if s is None else check_number(name, s, 0, 1) for name, s in levels.items())
    return fit(Constrained(*checked), X, rank, options)
