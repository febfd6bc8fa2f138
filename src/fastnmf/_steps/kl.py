"""Rules for the KL divergence D(X, W B), where B = S H. R stands for X / (W B).

Each minimises Lee and Seung's (2001) bound on the divergence. For B, with U = B * (W' R) taken at
the current point, that bound is sum(W'1 * B - U log B) plus a constant.
"""

from dataclasses import dataclass

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data
from fastnmf._steps.alternation import Alternation, Iterate, Leap, Rule, Sums
from fastnmf._steps.losses import KL
from fastnmf._steps.momentum import Momentum
from fastnmf._steps.penalty import Penalty
from fastnmf._steps.smoothing import smooth, unsmooth
from fastnmf._steps.solver import Solver

_RAISED_ZERO = 1e-6  # of its column's mean, which is too little to spoil a close fit
_REVIVED_SHARE = 0.05, 0.15  # of each column's mean, so that a whole component can move
_NEGLIGIBLE = 1e-16


class InPlace(Rule):
    """A rule without momentum, whose steps start from the factor itself."""

    def enter(self, factor: Array) -> Factors:
        return factor, factor[:0]

    def own_point(self, factor: Iterate) -> Array:
        return factor.value


class Multiplicative(InPlace):
    """H <- H * (W' R) / (W' 1), the update of Lee and Seung. A zero stays zero."""

    def step(self, factor: Iterate, sums: Sums, leap: Leap) -> None:
        _kernels.multiply(factor.value, sums.numerator, sums.divisor, 0)


@dataclass
class SmoothedMultiplicative(InPlace):
    """The same update with W S in place of W. The value is B, and the origin is H."""

    theta: float

    def enter(self, factor: Array) -> Factors:
        return smooth(factor, self.theta), factor

    def leave(self, value: Array, origin: Array) -> Array:
        return origin.copy()

    def step(self, factor: Iterate, sums: Sums, leap: Leap) -> None:
        _kernels.multiply(factor.origin, sums.numerator, sums.divisor, self.theta, factor.value)


class Normalised(InPlace):
    """W <- W * (R B'), and then each column is scaled to sum to 1, which cancels the divisor."""

    needs_divisor = False

    def step(self, factor: Iterate, sums: Sums, leap: Leap) -> None:
        _kernels.update_w(factor.value, sums.numerator)


class ExtrapolatedNormalised(Rule):
    """The step of `Normalised`, from an extrapolated point."""

    needs_divisor = False

    def step(self, factor: Iterate, sums: Sums, leap: Leap) -> None:
        _kernels.update_w(factor.origin, sums.numerator)
        _kernels.extrapolate(factor.value, factor.origin, leap.beta, leap.lift)


@dataclass
class WaterFilling(Rule):
    """The exact step in B itself, for a normalised W, from an extrapolated point.

    H >= 0 says that B is at least theta / rank of its column's sum s. The step is
    B = max(theta s / rank, c U), where c keeps the sum of each column of U. It is about
    1 / (1 - theta)^2 times as long as a step in H, which reaches exact zeros and can leave them.
    """

    theta: float
    needs_divisor = False

    def enter(self, factor: Array) -> Factors:
        B = smooth(factor, self.theta)
        factor[:] = B
        return B, factor

    def leave(self, value: Array, origin: Array) -> Array:
        return unsmooth(value, self.theta)

    def step(self, factor: Iterate, sums: Sums, leap: Leap) -> None:
        _kernels.update_b(factor.origin, sums.numerator, self.theta)
        _kernels.extrapolate(factor.value, factor.origin, leap.beta, leap.lift)


class Penalised(Rule):
    """The root h > 0 of ridge h^2 + (linear + W'1) h = U, from an extrapolated point."""

    def step(self, factor: Iterate, sums: Sums, leap: Leap) -> None:
        assert sums.terms is not None
        linear = (sums.terms.linear[:, 0] + sums.divisor).astype(factor.value.dtype)
        _kernels.update_penalised(factor.origin, sums.numerator, linear, sums.terms.ridge)
        _kernels.extrapolate(factor.value, factor.origin, leap.beta, leap.lift)


def accelerated(X: Data, start: Factors, theta: float) -> Solver:
    """Return the default solver of D(X, W S H)."""
    Wt, H = movable(X, start, keeps_lone_zeros=theta > 0)
    mass = _kernels.row_sums(Wt)
    _kernels.scale_rows(Wt, 1 / mass)
    _kernels.scale_rows(H, mass)
    return Momentum(Alternation(X, (Wt, H), KL, WaterFilling(theta), ExtrapolatedNormalised()))


def penalised(X: Data, start: Factors, penalty: Penalty) -> Solver:
    """Return the solver of D(X, W H) plus a penalty that treats all columns alike."""
    if penalty.ties_columns:
        raise NotImplementedError("the divergence takes no penalty that ties columns together")
    return Momentum(Alternation(X, movable(X, start), KL, Penalised(), Penalised(), penalty))


def published(X: Data, start: Factors, h_rule: Rule, w_rule: Rule) -> Solver:
    """Return an iteration as it was printed: without momentum, and keeping the start's zeros."""
    return Alternation(X, without_unobserved_rows(X, start), KL, h_rule, w_rule)


def movable(X: Data, start: Factors, *, keeps_lone_zeros: bool = False) -> Factors:
    """Raise the zeros of a start, which multiplication could never leave."""
    Wt, H = start
    _raise_zeros(Wt, keeps_lone_zeros=False)
    _raise_zeros(H, keeps_lone_zeros=keeps_lone_zeros)
    return without_unobserved_rows(X, (Wt, H))


def without_unobserved_rows(X: Data, start: Factors) -> Factors:
    """Shrink W in the rows that are wholly missing, since no step would."""
    if X.masked:
        start[0][:, X.T.column_sums == 0] *= _NEGLIGIBLE
    return start


def _raise_zeros(factor: Array, *, keeps_lone_zeros: bool) -> None:
    if factor.all():
        return
    means = factor.mean(axis=0)
    levels = np.where(means > 0, means, means.mean() or 1)
    is_dead = ~factor.any(axis=1)
    np.copyto(factor, _RAISED_ZERO * levels, where=means == 0 if keeps_lone_zeros else factor == 0)
    if is_dead.any():  # Noise makes each of these unlike any other.
        noise = np.random.default_rng(0).uniform(*_REVIVED_SHARE, factor[is_dead].shape)
        factor[is_dead] = levels * noise
