"""Plain NMF (Lee and Seung 1999), with optional penalties."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, Unpack

from fastnmf._base.checks import check_choice, check_number
from fastnmf._base.typing import Array
from fastnmf._data import Data
from fastnmf._fitting.loop import fit
from fastnmf._fitting.options import Options, shared_options
from fastnmf._models.nsnmf import KL_SOLVERS, KLSolverName, WithSolver
from fastnmf._results.fit import Fit
from fastnmf._steps import kl, kl_encoding, least_squares
from fastnmf._steps.base import Solver
from fastnmf._steps.penalty import Penalty


@dataclass(frozen=True)
class Plain(WithSolver):
    """D(X, W H) or |X - W H|^2 / 2, and the penalties. `scale` is X's root mean square."""

    name = "nmf"
    loss: str
    solver: str
    l1_w: float
    l1_h: float
    l2_w: float
    l2_h: float
    scale: float | None = None

    @property
    def degree(self) -> int:  # type: ignore[override]
        return 1 if self.loss == "kl" else 2

    @property
    def is_penalised(self) -> bool:
        return any((self.l1_w, self.l1_h, self.l2_w, self.l2_h))

    def settle(self, X: Data, Wt: Array, H: Array) -> Self:
        if not self.is_penalised:
            return self
        return replace(self, scale=X.unit * (math.sqrt(X.squared_norm / math.prod(X.shape)) or 1))

    def penalty(self, X: Data, n: int) -> Penalty:
        """Return the penalty of a fit to n columns, in X's internal units."""
        scale = (self.scale or X.unit) / X.unit
        weight = scale ** (self.degree - 1)
        l1_w, l1_h = self.l1_w * math.sqrt(n), self.l1_h * math.sqrt(X.shape[0])
        return Penalty(weight * l1_w, weight * l1_h, weight / scale * (self.l2_w + self.l2_h))

    def start(self, X: Data, Wt: Array, H: Array) -> Solver:
        penalty = self.penalty(X, X.shape[1])
        if self.loss == "frobenius":
            return least_squares.LeastSquares(X, Wt, H, penalty)
        if self.is_penalised:
            return kl.Penalised(X, Wt, H, penalty)
        return KL_SOLVERS[self.solver](X, Wt, H, 0)

    def encode(self, X: Data, Wt: Array, fitted: Array) -> Array:
        if self.l1_w:
            fitted = fitted.astype(float) / X.unit
        terms = self.penalty(X, fitted.shape[1]).on_h(Wt, fitted)
        if self.loss == "frobenius":
            return least_squares.encode(X, Wt, terms)
        return kl_encoding.encode(X, Wt, 0, terms)


@shared_options
def nmf(
    X: Any,
    rank: int,
    loss: Literal["kl", "frobenius"] = "kl",
    *,
    l1_w: float = 0,
    l1_h: float = 0,
    l2_w: float = 0,
    l2_h: float = 0,
    solver: KLSolverName = "accelerated",
    **options: Unpack[Options],
) -> Fit:
    """Fit NMF, ``X ~ W H``.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (m, n)
        Nonnegative data, variables x objects. float32 stays float32.
    rank : int
        The number of components.
    loss : {"kl", "frobenius"}, default "kl"
        The KL divergence, with columns of W that sum to 1; or ``|X - W H|^2 / 2``, with columns
        of W of unit length.
    l1_w, l1_h, l2_w, l2_h : float, default 0
        Penalties on W and on H. Their effect does not change with the size or the units of X;
        0.01 is light and 0.3 is heavy. See Notes.
    solver : {"accelerated", "mu", "per-factor"}, default "accelerated"
        As for `nsnmf`. The last two are for the KL divergence without penalties.

    Returns
    -------
    Fit

    Notes
    -----
    Write rms for a root mean square, and s for that of X. A component (w, h) adds
    ``m n c (l1_w mean(w) rms(h) + l1_h rms(w) mean(h) + (l2_w + l2_h) (rms(w) rms(h))^2 / 2s)``
    to the loss, where c is s for the squared error and 1 for the divergence.
    """
    penalties = {"l1_w": l1_w, "l1_h": l1_h, "l2_w": l2_w, "l2_h": l2_h}
    model = Plain(
        check_choice("loss", loss, ["kl", "frobenius"]),
        check_choice("solver", solver, KL_SOLVERS),
        *(check_number(name, value, 0, 1e6) for name, value in penalties.items()),
    )
    if solver != "accelerated" and (loss != "kl" or model.is_penalised):
        raise ValueError(f'solver={solver!r} is only for loss="kl" without penalties')
    return fit(model, X, rank, options)
