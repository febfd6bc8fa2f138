"""Square-root minimum-volume NMF (Nguyen and Chi 2024)."""

import math
from dataclasses import dataclass
from typing import Any, Self, Unpack

from fastnmf._base.checks import check_optional
from fastnmf._base.typing import Factors
from fastnmf._data import Data
from fastnmf._fitting.loop import fit
from fastnmf._fitting.options import Options
from fastnmf._models.mixture import Constraint
from fastnmf._models.registry import register
from fastnmf._models.volume_model import Robust, VolumeModel
from fastnmf._results.fit import Fit
from fastnmf._steps import volume
from fastnmf._steps.momentum import Momentum
from fastnmf._steps.solver import Solver

_DEFAULT_EPS = 20  # roundings of |R|^2


@dataclass
class SquareRoot(VolumeModel):
    """sqrt(|X - W H|^2 + eps) + lam logdet(W'W + delta I)."""

    name = "sqrt_minvol"
    degree = 1

    eps: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        self.eps = check_optional("eps", self.eps)

    def misfit(self, X: Data, error: float) -> float:
        return math.sqrt(error + self.units(X).inward(self.eps, 2))

    def slope(self, residual: float) -> float:
        return 1 / (2 * residual)

    def with_defaults(self, X: Data, start: Factors) -> Self:
        model = super().with_defaults(X, start)
        if model.eps is None:
            rounding = X.loss_precision * (X.squared_norm or 1)
            model.eps = self.units(X).outward(_DEFAULT_EPS * rounding, 2)
        return model

    def iteration(self, X: Data, start: Factors) -> Solver:
        eps = self.units(X).inward(self.eps, 2)
        return Momentum(volume.SquareRoot(X, start, self.penalty(X), self.shaping_constraint, eps))


@register(SquareRoot)
def sqrt_minvol(
    X: Any,
    rank: int,
    *,
    lam: float | None = None,
    delta: float | None = None,
    eps: float | None = None,
    noise: float | None = None,
    constraint: Constraint = "sum<=1",
    robust: Robust | None = None,
    **options: Unpack[Options],
) -> Fit:
    """Fit square-root minimum-volume NMF, whose weight need not be tuned to the noise.

    Minimises ``sqrt(|X - W H|^2 + eps) + lam logdet(W'W + delta I)`` over ``W, H >= 0``, starting
    from the purest columns. The defaults are free of units, and ``fit.params`` holds the values
    used.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (m, n)
        Nonnegative data, such as bands x pixels.
    rank : int
        The number of pure components. It may exceed the rank of X.
    lam : float, optional
        The weight of the volume, in the units of X.
    delta : float, optional
        In the units of X squared. By default it is small beside the size of the simplex.
    eps : float, optional
        By default, the rounding error of the squared residual.
    noise : float, optional
        The standard deviation of white noise in X. Above 0, it sets the default weight, and a
        further term keeps W near the purest columns wherever the noise hides its corners. 0 gives
        the objective above and no more. It is measured unless `lam`, `delta` or `eps` is given,
        and is 0 if what the rank leaves over does not look like noise.
    constraint : {"sum<=1", "sum=1"}, default "sum<=1"
        What each column of H sums to. Empty columns get no abundances.
    robust : bool or "auto", optional
        True keeps the few columns that lie far from the rest from shaping W, and lists them in
        ``fit.outliers``. "auto" spares those that may be a rare material, or else warns. By
        default "auto", or False if `lam` is given.

    Returns
    -------
    Fit
    """
    if robust is None:
        robust = "auto" if lam is None else False
    if noise is None and any(given is not None for given in (lam, delta, eps)):
        noise = 0
    return fit(SquareRoot(constraint, lam, delta, robust, eps, noise=noise), X, rank, options)
