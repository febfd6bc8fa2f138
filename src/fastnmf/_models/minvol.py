"""Minimum-volume NMF (Leplat, Ang and Gillis 2019) and its square root (Nguyen and Chi 2024)."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, Unpack

import numpy as np

from fastnmf._base.checks import check_choice, check_flag, check_optional
from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data
from fastnmf._fitting.loop import fit
from fastnmf._fitting.model import Method, Model
from fastnmf._fitting.options import Options
from fastnmf._fitting.starts import RunSeed
from fastnmf._models.registry import register
from fastnmf._results.fit import Fit
from fastnmf._steps import volume
from fastnmf._steps.losses import FROBENIUS, clear_empty
from fastnmf._steps.momentum import Momentum
from fastnmf._steps.outliers import find_outliers
from fastnmf._steps.snpa import snpa
from fastnmf._steps.solver import Solver
from fastnmf._steps.svd import leading_eigenvalues

type Constraint = Literal["sum<=1", "sum=1"]
CONSTRAINTS = ("sum<=1", "sum=1")


def _check_range(X: Data, typical: float) -> None:
    """Refuse an X whose largest entry is so far above the rest that their squares underflow."""
    if typical < (1e-12 if X.dtype == np.float32 else 1e-60):
        raise ValueError(
            f"X has entries near {X.unit:.0e}, too far above the rest to compute with in {X.dtype}:"
            " if they are fill values, drop their columns"
        )


@dataclass
class Mixture(Model):
    """W holds the pure columns, in X's units, and H their abundances."""

    carrier = "W"
    max_rank = 512
    loss_function = FROBENIUS

    constraint: str

    def __post_init__(self) -> None:
        check_choice("constraint", self.constraint, CONSTRAINTS)

    def encode(self, X: Data, Wt: Array, fitted: Array) -> Array:
        _check_range(X, Wt.max() or 1)
        return volume.encode(X, Wt, self.constraint)

    def present(self, X: Data, factors: Factors) -> Factors:
        Wt, H = clear_empty(X, *factors)
        return np.asarray(Wt, X.dtype), np.asarray(H, X.dtype)


@dataclass
class VolumeModel(Mixture):
    """What the two models share. `with_defaults` fills in the parameters that are None."""

    method = Method(max_iter=10000, tol=1e-3, drafts=False, searches=False)

    lam: Any
    delta: Any
    robust: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        self.lam = check_optional("lam", self.lam)
        self.delta = check_optional("delta", self.delta, positive=True)
        self.robust = check_flag("robust", self.robust)

    def start(self, X: Data, rank: int, init: str | Factors | None, seed: RunSeed) -> Factors:
        if isinstance(init, tuple):
            return super().start(X, rank, init, seed)
        if init in (None, "snpa"):
            corners = snpa(X, rank)
            return corners.Wt, corners.H
        Wt, H = super().start(X, rank, init, seed)
        mean_sum = X.total / X.shape[1] or 1
        return Wt * mean_sum, H / mean_sum

    def outliers(self, X: Data, rank: int) -> Array | None:
        if not 1e-100 < X.unit < 1e100:  # delta is on the scale of X^2
            raise ValueError(f"{self.name} needs X's largest entry between 1e-100 and 1e100")
        if not self.robust or not X.total:
            return None
        keep = ~find_outliers(X, rank)
        if self.constraint == "sum=1":  # a pixel without data would draw a corner to the origin
            keep &= X.column_sums > 0
        _check_range(X, X.column_sums[keep].max(initial=0) or 1e-300)
        return ~keep

    def objective(self, X: Data, value: float, rank: int) -> float:
        return super().objective(X, value, rank) + self.volume_of_units(X, rank)

    def volume_of_units(self, X: Data, rank: int) -> float:
        """Return what lam V(W) gains on the way from internal units to the caller's."""
        return float(self.lam * rank * 2 * math.log(X.unit))

    def default_delta(self, X: Data) -> float:
        """Return a thousandth of the mean squared length of a column."""
        return 1e-3 * X.unit**2 * (X.squared_norm / X.shape[1] or 1)

    def noise(self, X: Data, rank: int) -> tuple[float, float]:
        """Return the square-root model's lam, and the |R| that no fit of this rank is under.

        Noise that is spread over d directions makes |R| sqrt(d) times larger, but pushes no
        harder on the simplex's faces. d is the energy past `rank` over its largest eigenvalue.
        """
        m, size = X.shape[0], X.squared_norm or 1
        values = leading_eigenvalues(X, rank + 1)
        least = 1e-6 * size  # for each direction that is left, and for some if none is
        rest = max(size - values[:rank].sum(), 0) + max(m - rank, m / 4) * least
        directions = rest / (values[rank] + least)
        return 0.005 * math.sqrt(size / directions), math.sqrt(rest)


@dataclass
class MinVol(VolumeModel):
    """|X - W H|^2 + lam logdet(W'W + delta I)."""

    name = "minvol"
    lam_tilde: float | None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.lam_tilde = check_optional("lam_tilde", self.lam_tilde)

    def with_defaults(self, X: Data, start: Factors) -> Self:
        Wt, H = start
        delta = self.delta or (self.default_delta(X) if self.lam_tilde is None else 0.1)
        lam = self.lam
        if self.lam_tilde is not None:
            error = X.loss("squared", np.asarray(Wt, X.dtype), np.asarray(H, X.dtype))
            start_volume = volume.volume(X.unit * np.asarray(Wt, np.float64), delta)[0]
            if abs(start_volume) < 1e-12:
                raise ValueError("lam_tilde divides by the start's volume, which is 0: give lam")
            lam = self.lam_tilde * max(1e-6, error * X.unit**2) / abs(start_volume)
        elif lam is None:
            lam = 2 * math.prod(self.noise(X, len(H))) * X.unit**2
        return replace(self, lam=lam, delta=delta)

    def iteration(self, X: Data, start: Factors) -> Solver:
        square = X.unit**2
        return Momentum(
            volume.MinVol(X, start, self.lam / square, self.delta / square, self.constraint)
        )


@dataclass
class SquareRoot(VolumeModel):
    """sqrt(|X - W H|^2 + eps) + lam logdet(W'W + delta I)."""

    name = "sqrt_minvol"
    eps: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        self.eps = check_optional("eps", self.eps)

    def with_defaults(self, X: Data, start: Factors) -> Self:
        _, H = start
        rounding = 20 * X.loss_precision * (X.squared_norm or 1) * X.unit**2
        return replace(
            self,
            lam=self.noise(X, len(H))[0] * X.unit if self.lam is None else self.lam,
            delta=self.delta or self.default_delta(X),
            eps=rounding if self.eps is None else self.eps,
        )

    def iteration(self, X: Data, start: Factors) -> Solver:
        lam, delta, eps = self.lam / X.unit, self.delta / X.unit**2, self.eps / X.unit**2
        return Momentum(volume.SquareRoot(X, start, lam, delta, self.constraint, eps))

    def objective(self, X: Data, value: float, rank: int) -> float:
        return self.units(X).outward(value) + self.volume_of_units(X, rank)


@register(MinVol)
def minvol(
    X: Any,
    rank: int,
    *,
    lam: float | None = None,
    lam_tilde: float | None = None,
    delta: float | None = None,
    constraint: Constraint = "sum<=1",
    robust: bool | None = None,
    **options: Unpack[Options],
) -> Fit:
    """Fit minimum-volume NMF: the smallest simplex that holds the columns of X.

    Minimises ``|X - W H|^2 + lam logdet(W'W + delta I)`` over ``W, H >= 0``, from SNPA's start.
    The defaults are free of units, and ``fit.params`` holds the values used.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (m, n)
        Nonnegative data, such as bands x pixels.
    rank : int
        The number of pure components. It may exceed the rank of X.
    lam : float, optional
        The weight of the volume, in the units of X squared. By default it follows the noise.
    lam_tilde : float, optional
        Set `lam` by the published rule, ``lam_tilde max(1e-6, |R|^2) / |logdet(...)|`` at the
        start. `delta` then defaults to the published 0.1. Both depend on the units of X.
    delta : float, optional
        By default a thousandth of the mean squared length of a column.
    constraint : {"sum<=1", "sum=1"}, default "sum<=1"
        What each column of H sums to.
    robust : bool, optional
        Keep a few outlying columns from shaping W, and list them in ``fit.outliers``. On
        unless a weight is given.

    Returns
    -------
    Fit
    """
    if lam is not None and lam_tilde is not None:
        raise ValueError("give lam or lam_tilde, not both")
    if robust is None:
        robust = lam is None and lam_tilde is None
    return fit(MinVol(constraint, lam, delta, robust, lam_tilde), X, rank, options)


@register(SquareRoot)
def sqrt_minvol(
    X: Any,
    rank: int,
    *,
    lam: float | None = None,
    delta: float | None = None,
    eps: float | None = None,
    constraint: Constraint = "sum<=1",
    robust: bool | None = None,
    **options: Unpack[Options],
) -> Fit:
    """Fit square-root minimum-volume NMF, whose weight need not be tuned to the noise.

    Minimises ``sqrt(|X - W H|^2 + eps) + lam logdet(W'W + delta I)`` over ``W, H >= 0``, from
    SNPA's start. The defaults are free of units, and ``fit.params`` holds the values used.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (m, n)
        Nonnegative data, such as bands x pixels.
    rank : int
        The number of pure components. It may exceed the rank of X.
    lam : float, optional
        The weight of the volume, in the units of X.
    delta : float, optional
        By default a thousandth of the mean squared length of a column.
    eps : float, optional
        By default, the rounding error of the squared residual.
    constraint : {"sum<=1", "sum=1"}, default "sum<=1"
        What each column of H sums to.
    robust : bool, optional
        Keep a few outlying columns from shaping W, and list them in ``fit.outliers``. On
        unless `lam` is given.

    Returns
    -------
    Fit
    """
    if robust is None:
        robust = lam is None
    return fit(SquareRoot(constraint, lam, delta, robust, eps), X, rank, options)
