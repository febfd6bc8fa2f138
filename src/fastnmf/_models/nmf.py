"""Plain NMF (Lee and Seung 1999 and 2001), with optional penalties.

minimise  D(X, W H)  or  |X - W H|^2 / 2  over W, H >= 0
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, Unpack

from fastnmf._base.checks import check_choice, check_number, check_optional
from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data
from fastnmf._fitting.loop import fit
from fastnmf._fitting.model import AS_PUBLISHED, BEST_OPTIMUM, Method, Model
from fastnmf._fitting.options import Options
from fastnmf._models.registry import register
from fastnmf._results.fit import Fit
from fastnmf._steps import kl, kl_encoding, least_squares, least_squares_encoding
from fastnmf._steps.losses import FROBENIUS, KL, Loss
from fastnmf._steps.penalty import NormPenalty, Penalty
from fastnmf._steps.per_factor import PerFactor
from fastnmf._steps.solver import Solver

_LOSSES: dict[str, Loss] = {"kl": KL, "frobenius": FROBENIUS}
_HEAVIEST_PENALTY = 1e6  # Far lighter ones already give W H = 0.


@dataclass
class Standard(Model):
    """A loss and the penalties in the docstring of `nmf`. `scale` is X's root mean square."""

    name = "nmf"
    takes_mask = True

    loss: str
    solver: str
    l1_w: float
    l1_h: float
    l2_w: float
    l2_h: float
    scale: float | None = None

    def __post_init__(self) -> None:
        check_choice("loss", self.loss, _LOSSES)
        check_choice("solver", self.solver, ["accelerated", "mu", "per-factor"])
        self.l1_w = check_number("l1_w", self.l1_w, 0, _HEAVIEST_PENALTY)
        self.l1_h = check_number("l1_h", self.l1_h, 0, _HEAVIEST_PENALTY)
        self.l2_w = check_number("l2_w", self.l2_w, 0, _HEAVIEST_PENALTY)
        self.l2_h = check_number("l2_h", self.l2_h, 0, _HEAVIEST_PENALTY)
        self.scale = check_optional("scale", self.scale)
        if self.solver != "accelerated" and (self.loss != "kl" or self._is_penalised):
            raise ValueError(f'solver={self.solver!r} is only for loss="kl" without penalties')

    @property
    def loss_function(self) -> Loss:
        return _LOSSES[self.loss]

    @property
    def method(self) -> Method:
        return BEST_OPTIMUM if self.solver == "accelerated" else AS_PUBLISHED

    def with_defaults(self, X: Data, start: Factors) -> Self:
        if not self._is_penalised:
            return self
        root_mean_square = math.sqrt(X.squared_norm / math.prod(X.shape))
        return replace(self, scale=self.units(X).outward(root_mean_square or 1))

    def iteration(self, X: Data, start: Factors) -> Solver:
        penalty = self._penalty(X, X.shape[1])
        if self.loss == "frobenius":
            return least_squares.solver(X, start, penalty)
        if penalty:
            return kl.penalised(X, start, penalty)
        if self.solver == "mu":
            return kl.published(X, start, kl.Multiplicative(), kl.Multiplicative())
        if self.solver == "per-factor":
            return PerFactor(X, start, 0)
        return kl.accelerated(X, start, 0)

    def encode(self, X: Data, Wt: Array, fitted: Array) -> Array:
        penalty = self._penalty(X, fitted.shape[1])
        terms = penalty.on_h(Wt, self.units(X).encoding_inward(fitted)) if penalty else None
        if self.loss == "frobenius":
            return least_squares_encoding.encode(X, Wt, terms)
        return kl_encoding.encode(X, Wt, 0, terms)

    @property
    def _is_penalised(self) -> bool:
        return any((self.l1_w, self.l1_h, self.l2_w, self.l2_h))

    def _penalty(self, X: Data, n: int) -> Penalty | None:
        """Return the penalty of a fit to n columns, with norms in place of means."""
        if not self._is_penalised:
            return None
        scale = self.units(X).inward(self.scale) if self.scale else 1
        weight = scale ** (self.loss_function.degree - 1)
        return NormPenalty(
            l1_w=weight * self.l1_w * math.sqrt(n),
            l1_h=weight * self.l1_h * math.sqrt(X.shape[0]),
            l2=weight / scale * (self.l2_w + self.l2_h),
        )


@register(Standard)
def nmf(
    X: Any,
    rank: int,
    loss: Literal["kl", "frobenius"] = "kl",
    *,
    l1_w: float = 0,
    l1_h: float = 0,
    l2_w: float = 0,
    l2_h: float = 0,
    solver: Literal["accelerated", "mu", "per-factor"] = "accelerated",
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
        "mu" is Lee and Seung's iteration, R's "brunet", and "per-factor" is as for `nsnmf`. Those
        two are for the KL divergence without penalties.

    Returns
    -------
    Fit

    Notes
    -----
    Write rms for a root mean square, and s for that of X. A component (w, h) adds
    ``m n c (l1_w mean(w) rms(h) + l1_h rms(w) mean(h) + (l2_w + l2_h) (rms(w) rms(h))^2 / 2s)``
    to the loss, where c is s for the squared error and 1 for the divergence.
    """
    return fit(Standard(loss, solver, l1_w, l1_h, l2_w, l2_h), X, rank, options)
