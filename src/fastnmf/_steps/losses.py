"""The losses: how far Y = W H is from X, and the sums that a step in H needs.

The same calls on the transpose of X, with the factors swapped, give those for a step in W.
"""

from abc import ABC, abstractmethod

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data
from fastnmf._kernels import EntryLoss

# Rare rows and columns would otherwise get such weights that the start fits little but them.
# So each margin is raised by a share of the median one, and by some typical entries.
_MARGIN_PRIOR = 0.1
_PRIOR_ENTRIES = 5
_MASKED_RANK_ONE_STEPS = 10


class Loss(ABC):
    """A sum over the observed entries of X. The gradient in H is a divisor less a numerator."""

    entry_loss: EntryLoss
    degree: int  # The loss grows as this power of the scale of X.

    @abstractmethod
    def value(self, X: Data, Wt: Array, H: Array) -> float:
        """Return the loss."""

    @abstractmethod
    def size(self, X: Data) -> float:
        """Return the size of X, in the units of the loss."""

    @abstractmethod
    def numerator(self, X: Data, Wt: Array, H: Array) -> Array:
        """Return the part of a step in H that takes a pass over X."""

    @abstractmethod
    def divisor(self, Wt: Array) -> Array:
        """Return the part of a step in H that is the same for every column."""

    @abstractmethod
    def norms(self, Wt: Array) -> Array:
        """Return the measure of each component that a fit's W has at 1, in float64."""

    @abstractmethod
    def variance(self, Y: Array) -> Array | float:
        """Return the variance, up to a factor, of the noise that this loss expects around Y."""

    @abstractmethod
    def weights(self, X: Data) -> Factors:
        """Return the weights of rows and of columns that make least squares most like this loss."""

    def squared_error(self, X: Data, Wt: Array, H: Array, value: float) -> float:
        """Return |X - Y|^2, given the value of this loss at the same point."""
        return X.loss("squared", Wt, H)

    def plateau(self, X: Data) -> float | None:
        """Return the value at which a random start rests for a long time, if there is one."""
        return None

    def normalised(self, X: Data, Wt: Array, H: Array) -> Factors:
        """Move the scale of each component into H, in place."""
        norms = self.norms(Wt)
        _kernels.scale_rows(H, norms)
        if np.count_nonzero(norms) < len(norms):
            self._fill_unused(X, Wt, norms == 0)
            norms = self.norms(Wt)
            norms[norms == 0] = 1
        _kernels.scale_rows(Wt, 1 / norms)
        return Wt, H

    def _fill_unused(self, X: Data, Wt: Array, is_unused: Array) -> None:  # noqa: B027
        """Give a direction to the components that have none."""


class Divergence(Loss):
    """The Kullback-Leibler divergence, sum(X log(X / Y) - X + Y). It suits counts."""

    entry_loss = "kl"
    degree = 1

    def value(self, X: Data, Wt: Array, H: Array) -> float:
        return X.loss("kl", Wt, H)

    def size(self, X: Data) -> float:
        return X.total

    def numerator(self, X: Data, Wt: Array, H: Array) -> Array:
        """Return W' (X / Y)."""
        return X.entry_product("ratio", Wt, H, Wt)

    def divisor(self, Wt: Array) -> Array:
        """Return W' 1."""
        return _kernels.row_sums(Wt)

    def norms(self, Wt: Array) -> Array:
        return _kernels.row_sums(Wt)

    def variance(self, Y: Array) -> Array:
        return Y

    def weights(self, X: Data) -> Factors:
        """Near Y, the divergence is sum((X - Y)^2 / Y) / 2. Y is roughly row sum x column sum."""
        entry = min(_typical_entry(X), _typical_entry(X.T))
        return _inverse_root(X.T.column_sums, entry), _inverse_root(X.column_sums, entry)

    def plateau(self, X: Data) -> float:
        """Return the least divergence at rank one: without missing entries, that of the margins."""
        w = X.T.column_sums[None] / (X.total or 1)
        h = X.column_sums[None].copy()
        for _ in range(_MASKED_RANK_ONE_STEPS if X.masked else 0):
            h *= X.ratio_product(w, h)
            _kernels.update_w(w, X.T.ratio_product(h, w))
        return X.loss("kl", w, h)

    def normalised(self, X: Data, Wt: Array, H: Array) -> Factors:
        """Multiplication never quite reaches the zeros that empty rows and columns should have."""
        return super().normalised(X, *clear_empty(X, Wt, H))


class SquaredError(Loss):
    """|X - Y|^2 / 2. It suits noise of one size everywhere."""

    entry_loss = "squared"
    degree = 2

    def value(self, X: Data, Wt: Array, H: Array) -> float:
        return X.loss("squared", Wt, H) / 2

    def size(self, X: Data) -> float:
        return X.squared_norm / 2

    def numerator(self, X: Data, Wt: Array, H: Array) -> Array:
        """Return P = W' X."""
        return X.filled_product(Wt, H)

    def divisor(self, Wt: Array) -> Array:
        """Return G = W' W."""
        return _kernels.gram(Wt)

    def norms(self, Wt: Array) -> Array:
        return _kernels.lengths(Wt)

    def variance(self, Y: Array) -> float:
        return 1

    def weights(self, X: Data) -> Factors:
        return np.ones(X.shape[0], X.dtype), np.ones(X.shape[1], X.dtype)

    def squared_error(self, X: Data, Wt: Array, H: Array, value: float) -> float:
        return 2 * value

    def _fill_unused(self, X: Data, Wt: Array, is_unused: Array) -> None:
        Wt[is_unused] = X.T.column_sums > 0  # Any direction will do, since their H is 0.


KL = Divergence()
FROBENIUS = SquaredError()


def clear_empty(X: Data, Wt: Array, H: Array) -> Factors:
    """Put zeros in the factors where a row or column of X has only zeros or missing entries."""
    for factor, margins in (Wt, X.T.column_sums), (H, X.column_sums):
        if np.count_nonzero(margins) < len(margins):
            factor[:, margins == 0] = 0
    return Wt, H


def has_cancelled(X: Data, error: float, size: float, digits: int = 8) -> bool:
    """Say whether a squared error, taken as a difference from `size`, needs a pass over X.

    It does if it has fewer than `digits` digits, and the pass would give more.
    """
    share = 10.0**digits * X.eps
    if X.loss_precision >= X.eps:  # A pass over sparse storage takes a difference too.
        share = min(share, 0.1)
    return error < share * size


def _typical_entry(X: Data) -> float:
    """Return the median over the columns of sum(x^2) / sum(x). For sparse counts it is near 1."""
    is_filled = X.column_sums > 0
    means = X.column_squares[is_filled] / X.column_sums[is_filled]
    return float(np.median(means)) if len(means) else 1


def _inverse_root(margins: Array, entry: float) -> Array:
    filled = margins[margins > 0]
    median = float(np.median(filled)) if len(filled) else 1
    roots = np.sqrt(margins + _MARGIN_PRIOR * median + _PRIOR_ENTRIES * entry)
    return np.asarray(roots.min() / roots, margins.dtype)
