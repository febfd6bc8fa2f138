"""Penalties on the factors, and the quadratic terms by which a step takes them into account."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array
from fastnmf._kernels import lengths

_LARGEST_RIDGE = 1e20  # It empties a component, and its products still fit in float32.


class Terms(NamedTuple):
    """sum(linear * H) + sum(ridge[k] |h_k|^2) / 2, in the dtype of the factors.

    `ridge` has a value for each component. `linear` is rank x 1, or has the shape of H.
    """

    linear: Array
    ridge: Array

    def by_column(self, H: Array) -> Array:
        """Return what the terms add for each column of H."""
        return np.asarray((self.linear * H).sum(axis=0) + self.ridge @ H**2 / 2)


class Penalty:
    """What a model adds to its loss. This base class adds nothing.

    A step minimises the loss plus `Terms` that lie above the penalty and touch it, up to a
    constant, at the current factors. So a step never raises the objective.
    """

    ties_columns = False  # If a column's terms depend on other columns, H is stepped whole.

    def value(self, Wt: Array, H: Array) -> float:
        """Return the penalty at these factors."""
        return 0

    def on_h(self, Wt: Array, H: Array) -> Terms | None:
        """Return the terms for a step in H."""
        return None

    def on_w(self, Wt: Array, H: Array) -> Terms | None:
        """Return the terms for a step in Wt."""
        return None

    @property
    def T(self) -> Penalty:
        """The same penalty, for the transposed problem."""
        return _Transposed(self)


@dataclass
class _Transposed(Penalty):
    penalty: Penalty

    def value(self, Wt: Array, H: Array) -> float:
        return self.penalty.value(H, Wt)

    def on_h(self, Wt: Array, H: Array) -> Terms | None:
        return self.penalty.on_w(H, Wt)

    def on_w(self, Wt: Array, H: Array) -> Terms | None:
        return self.penalty.on_h(H, Wt)


@dataclass
class NormPenalty(Penalty):
    """The sum over components of l1_w |w|_1 |h|_2 + l1_h |w|_2 |h|_1 + l2 |w|_2^2 |h|_2^2 / 2.

    That is a plain penalty on one factor while the other has unit length. Without the other's
    length in it, a factor could escape its penalty by shrinking while the other grows.
    """

    l1_w: float = 0
    l1_h: float = 0
    l2: float = 0

    def value(self, Wt: Array, H: Array) -> float:
        w_lengths = lengths(Wt)
        h_lengths = lengths(H)
        on_w = self.l1_w * _kernels.row_sums(Wt) @ h_lengths
        on_h = self.l1_h * _kernels.row_sums(H) @ w_lengths
        return float(on_w + on_h + self.l2 / 2 * w_lengths**2 @ h_lengths**2)

    def on_h(self, Wt: Array, H: Array) -> Terms:
        """Use |h| <= (|h|^2 / c + c) / 2, where c is the length that h has now."""
        w_lengths = lengths(Wt)
        ridge = self.l2 * w_lengths**2
        if self.l1_w:
            h_lengths = np.maximum(lengths(H), 1e-12 * w_lengths + 1e-300)
            ridge += self.l1_w * _kernels.row_sums(Wt) / h_lengths
        linear = self.l1_h * w_lengths[:, None]
        return Terms(linear.astype(Wt.dtype), np.minimum(ridge, _LARGEST_RIDGE).astype(Wt.dtype))

    def on_w(self, Wt: Array, H: Array) -> Terms:
        return NormPenalty(self.l1_h, self.l1_w, self.l2).on_h(H, Wt)
