"""Local NMF (Feng, Li, Shum and Zhang 2002).

    H <- sqrt(U), where U = H * (W' (X / (W H))), and then W as in KL NMF

Scaling a column of H changes neither update. So each is kept at the sum that U has, which puts
W H on the scale of X, and the published H is recovered at the end.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import numpy as np

from fastnmf import _kernels
from fastnmf._base.checks import check_flag
from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data
from fastnmf._data.base import Totals
from fastnmf._fitting.loop import fit
from fastnmf._fitting.model import AS_PUBLISHED, Model
from fastnmf._fitting.options import Options
from fastnmf._models.registry import register
from fastnmf._results.fit import Fit
from fastnmf._steps import kl, kl_encoding
from fastnmf._steps.alternation import Alternation, Iterate, Leap, Sums
from fastnmf._steps.losses import KL
from fastnmf._steps.solver import Score, Solver

_ENCODING_STEPS = 50  # The root halves the error each time.


class Root(kl.InPlace):
    """H <- sqrt(U), with each column scaled to the sum of U's."""

    needs_divisor = False

    def step(self, factor: Iterate, sums: Sums, leap: Leap) -> None:
        _kernels.update_root(factor.value, sums.numerator)


@dataclass
class Local(Model):
    """The iteration minimises nothing, so it has no best optimum to search for."""

    name = "lnmf"
    takes_mask = True
    loss_function = KL
    method = AS_PUBLISHED._replace(drafts=True)

    refit: bool

    def __post_init__(self) -> None:
        self.refit = check_flag("refit", self.refit)

    def iteration(self, X: Data, start: Factors) -> Solver:
        return Alternation(X, kl.movable(X, start), KL, Root(), kl.Normalised())

    def conclude(self, X: Data, factors: Factors, score: Score) -> tuple[Factors, Score]:
        Wt, H = factors
        H = kl_encoding.encode(X, Wt, 0) if self.refit else self._published(X, H)
        loss = KL.value(X, Wt, H)
        return (Wt, H), Score(loss, loss)

    def encode(self, X: Data, Wt: Array, fitted: Array) -> Array:
        if self.refit:
            return kl_encoding.encode(X, Wt, 0)
        H = np.tile(X.column_sums / len(Wt), (len(Wt), 1))
        X.over_columns(partial(_iterate_roots, Wt), H)
        return self._published(X, H * (X.column_sums > 0))

    def _published(self, X: Data, H: Array) -> Array:
        """Return the H that is the root of U in the caller's units."""
        sums = H.sum(axis=0, dtype=np.float64)
        squares = np.square(H, dtype=np.float64).sum(axis=0)
        gain = np.sqrt(sums / np.where(squares > 0, squares, 1) * self.units(X).inward(1))
        return np.asarray(H * gain, X.dtype)


def _iterate_roots(Wt: Array, X: Data, H: Array) -> Totals:
    for _ in range(_ENCODING_STEPS):
        _kernels.update_root(H, KL.numerator(X, Wt, H))
    return ()


@register(Local)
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
    return fit(Local(refit), X, rank, options)
