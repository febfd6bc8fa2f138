"""Minimum-volume NMF (Leplat, Ang and Gillis 2019)."""

from dataclasses import dataclass, replace
from typing import Any, Self, Unpack

import numpy as np

from fastnmf._base.checks import check_optional
from fastnmf._base.typing import Factors
from fastnmf._data import Data
from fastnmf._fitting.loop import fit
from fastnmf._fitting.options import Options
from fastnmf._fitting.starts import RunSeed
from fastnmf._models.mixture import Constraint
from fastnmf._models.registry import register
from fastnmf._models.volume_model import Robust, VolumeModel
from fastnmf._results.fit import Fit
from fastnmf._steps import volume
from fastnmf._steps.momentum import Momentum
from fastnmf._steps.solver import Solver
from fastnmf._steps.volume_penalty import log_volume

# The published rule for the weight has these two, in the units of X squared.
_PUBLISHED_DELTA = 0.1
_PUBLISHED_LEAST_ERROR = 1e-6
_LEAST_VOLUME = 1e-12  # A smaller logdet is 0, up to rounding.


@dataclass
class MinVol(VolumeModel):
    """|X - W H|^2 + lam logdet(W'W + delta I)."""

    name = "minvol"
    degree = 2

    lam_tilde: float | None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.lam_tilde = check_optional("lam_tilde", self.lam_tilde)

    def misfit(self, X: Data, error: float) -> float:
        return error

    def slope(self, residual: float) -> float:
        return 1

    def start(self, X: Data, rank: int, init: str | Factors | None, seed: RunSeed) -> Factors:
        if init is None and self.lam_tilde is not None:  # The rule is stated for this start.
            init = "snpa"
        return super().start(X, rank, init, seed)

    def with_defaults(self, X: Data, start: Factors) -> Self:
        if self.lam_tilde is None or self.lam is not None:
            return super().with_defaults(X, start)
        Wt, H = start
        delta = self.delta or _PUBLISHED_DELTA
        error = self.units(X).outward(2 * volume.FLOAT64_ERROR.value(X, Wt, H), 2)
        start_volume = abs(log_volume(X.unit * np.asarray(Wt, np.float64), delta)[0])
        if start_volume < _LEAST_VOLUME:
            raise ValueError("lam_tilde divides by the start's volume, which is 0: give lam")
        lam = self.lam_tilde * max(_PUBLISHED_LEAST_ERROR, error) / start_volume
        return replace(self, lam=lam, delta=delta).with_defaults(X, start)

    def iteration(self, X: Data, start: Factors) -> Solver:
        return Momentum(volume.MinVol(X, start, self.penalty(X), self.shaping_constraint))


@register(MinVol)
def minvol(
    X: Any,
    rank: int,
    *,
    lam: float | None = None,
    lam_tilde: float | None = None,
    delta: float | None = None,
    noise: float | None = None,
    constraint: Constraint = "sum<=1",
    robust: Robust | None = None,
    **options: Unpack[Options],
) -> Fit:
    """Fit minimum-volume NMF: the smallest simplex that holds the columns of X.

    Minimises ``|X - W H|^2 + lam logdet(W'W + delta I)`` over ``W, H >= 0``, starting from the
    purest columns. The defaults are free of units, and ``fit.params`` holds the values used.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (m, n)
        Nonnegative data, such as bands x pixels.
    rank : int
        The number of pure components. It may exceed the rank of X.
    lam : float, optional
        The weight of the volume, in the units of X squared. By default it follows the noise.
    lam_tilde : float, optional
        Set `lam` by the published rule, ``lam_tilde max(1e-6, |R|^2) / |logdet(...)|`` at SNPA's
        start. `delta` then defaults to the published 0.1. Both depend on the units of X.
    delta : float, optional
        In the units of X squared. By default it is small beside the size of the simplex.
    noise : float, optional
        As for `sqrt_minvol`. It is measured unless `lam`, `lam_tilde` or `delta` is given.
    constraint : {"sum<=1", "sum=1"}, default "sum<=1"
        What each column of H sums to. Empty columns get no abundances.
    robust : bool or "auto", optional
        As for `sqrt_minvol`. By default "auto", or False if a weight is given.

    Returns
    -------
    Fit
    """
    if lam is not None and lam_tilde is not None:
        raise ValueError("give lam or lam_tilde, not both")
    has_weight = lam is not None or lam_tilde is not None
    if robust is None:
        robust = False if has_weight else "auto"
    if noise is None and (has_weight or delta is not None):
        noise = 0
    return fit(MinVol(constraint, lam, delta, robust, lam_tilde, noise=noise), X, rank, options)
