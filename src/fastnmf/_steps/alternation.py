"""The iteration of every model: a rule for H, the sums that it leaves, and a rule for W."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data
from fastnmf._data.base import ColumnWork, Totals
from fastnmf._steps.losses import Loss
from fastnmf._steps.penalty import Penalty, Terms
from fastnmf._steps.solver import Score, Solver


class Iterate(NamedTuple):
    """The arrays of one factor. One that is not needed has no rows."""

    value: Array  # the factor as it stands in the product Y
    origin: Array  # where the next step starts, if that is not `value`
    best: Array  # `value` at the best point so far


@dataclass(slots=True)
class Sums:
    """What a step in one factor needs from X, the other factor and the penalty."""

    numerator: Array  # W' (X / Y) for the divergence, and W' X for least squares
    divisor: Array  # W' 1, or W' W
    terms: Terms | None


@dataclass(slots=True)
class Leap:
    """How to place the origin of the next step."""

    beta: float = 0  # the share of this step's move by which to go past its end
    lift: float = 0  # the least entry of a multiplicative rule, as a share of its column's mean


class Rule(ABC):
    """How one factor moves while the other stands. It is written for H, and serves Wt as well."""

    ties_columns = False  # If not, the step may run on a block of columns at a time.
    needs_divisor = True

    @abstractmethod
    def step(self, factor: Iterate, sums: Sums, leap: Leap) -> None:
        """Move `factor.value` in place, and set `factor.origin` for the next step."""

    def enter(self, factor: Array) -> Factors:
        """Return the value and the origin for a start, which they may take over."""
        return factor, factor.copy()

    def leave(self, value: Array, origin: Array) -> Array:
        """Return a copy of the factor that has this value."""
        return value.copy()

    def own_point(self, factor: Iterate) -> Array:
        """Return the array at which the sums for this factor's own step are taken."""
        return factor.origin

    def shown_point(self, factor: Iterate) -> Array:
        """Return the array that the other factor's step is taken against."""
        return factor.value


class Alternation(Solver):
    """Takes turns between two rules. By itself it is a solver without momentum."""

    def __init__(
        self,
        X: Data,
        start: Factors,
        loss: Loss,
        h_rule: Rule,
        w_rule: Rule,
        penalty: Penalty | None = None,
    ) -> None:
        self.X = X
        self.loss = loss
        self.h_rule = h_rule
        self.w_rule = w_rule
        self.penalty = penalty
        Wt, H = start
        self.W = _iterate(w_rule, Wt)
        self.H = X.attach(*_iterate(h_rule, H))
        self._ties_columns = h_rule.ties_columns or bool(penalty and penalty.ties_columns)

    @cached_property
    def size(self) -> float:
        """The size of X, in the units of the loss."""
        return self.loss.size(self.X)

    def step(self, leap: Leap = Leap()) -> None:  # noqa: B008
        self.step_w(self.step_h(leap), leap)

    def step_h(self, leap: Leap) -> Sums:
        """Move H, and return the sums for W. Both happen in one visit to each block of X."""
        shown_Wt = self.w_rule.shown_point(self.W)
        own_Wt = self.w_rule.own_point(self.W)
        h_divisor = self.loss.divisor(shown_Wt) if self.h_rule.needs_divisor else _UNUSED
        h_terms = w_terms = None
        if self.penalty:
            h_terms = self.penalty.on_h(shown_Wt, self.h_rule.own_point(self.whole_h()))
        sweep = _Sweep(
            self.loss, self.h_rule, self.w_rule, shown_Wt, own_Wt, h_divisor, h_terms, leap
        )
        w_numerator, w_divisor = self._over_h(sweep)
        if self.penalty:
            w_terms = self.penalty.on_w(own_Wt, self.h_rule.shown_point(self.whole_h()))
        return Sums(w_numerator, w_divisor, w_terms)

    def step_w(self, sums: Sums, leap: Leap) -> None:
        """Move W."""
        self.w_rule.step(self.W, sums, leap)

    def check(self) -> float:
        (loss,) = self._over_h(partial(_loss, self.loss, self.W.value))
        penalty = self.penalty.value(*self.current()) if self.penalty else 0
        self.score = Score(loss + penalty, loss)
        return self.score.objective

    def factors(self) -> Factors:
        H = self.whole_h()
        return self.w_rule.leave(*self.W[:2]), self.h_rule.leave(H.value, H.origin)

    def current(self) -> Factors:
        return self.W.value, self.whole_h().value

    def has_overshot(self) -> bool:
        """Say whether the last step went too far, if that can be told without a check."""
        return False

    def restart(self) -> None:
        """Let the next step start from the current point, and not from beyond it."""
        _return_to_value(*self.W)
        self.H.change(_return_to_value)

    def whole_h(self) -> Iterate:
        """Return the arrays of H. On a cluster, this fetches them."""
        return Iterate(*self.H.arrays())

    def _over_h(self, work: ColumnWork) -> Totals:
        return work(self.X, *self.H.arrays()) if self._ties_columns else self.H.apply(work)


@dataclass(slots=True)
class _Sweep:
    """The work on one block of columns. It is an object so that it can be sent to a cluster."""

    loss: Loss
    h_rule: Rule
    w_rule: Rule
    shown_Wt: Array
    own_Wt: Array
    h_divisor: Array
    h_terms: Terms | None
    leap: Leap

    def __call__(self, X: Data, *arrays: Array) -> Totals:
        H = Iterate(*arrays)
        h_numerator = self.loss.numerator(X, self.shown_Wt, self.h_rule.own_point(H))
        self.h_rule.step(H, Sums(h_numerator, self.h_divisor, self.h_terms), self.leap)
        shown_H = self.h_rule.shown_point(H)
        w_numerator = self.loss.numerator(X.T, shown_H, self.own_Wt)
        w_divisor = self.loss.divisor(shown_H) if self.w_rule.needs_divisor else _UNUSED
        return w_numerator, w_divisor


_UNUSED = np.empty(0)


def _iterate(rule: Rule, factor: Array) -> Iterate:
    value, origin = rule.enter(factor)
    return Iterate(value, origin, np.zeros(value.shape, value.dtype))


def _loss(loss: Loss, Wt: Array, X: Data, value: Array, *_: Array) -> Totals:
    return (loss.value(X, Wt, value),)


def _return_to_value(value: Array, origin: Array, best: Array) -> None:
    origin[:] = value
