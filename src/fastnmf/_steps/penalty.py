"""L1 and L2 penalties that do not depend on how a component's scale is split."""

from typing import NamedTuple

import numpy as np

from fastnmf._base.typing import Array, Factors

type Terms = Factors | None  # see `Penalty.on_h`


class Penalty(NamedTuple):
    """The sum over components of l1_w |w|_1 |h|_2 + l1_h |w|_2 |h|_1 + l2 |w|_2^2 |h|_2^2 / 2.

    That is a plain penalty on one factor while the other has unit length. Without the other's
    length in it, a factor could escape its penalty by shrinking while the other grows.
    """

    l1_w: float = 0
    l1_h: float = 0
    l2: float = 0

    @property
    def T(self) -> Penalty:
        """The same penalty, for the transposed problem."""
        return Penalty(self.l1_h, self.l1_w, self.l2)

    def value(self, Wt: Array, H: Array) -> float:
        """Return the penalty at these factors."""
        if not any(self):
            return 0
        w, h = lengths(Wt), lengths(H)
        w_sums, h_sums = (factor.sum(axis=1, dtype=np.float64) for factor in (Wt, H))
        return float(self.l1_w * w_sums @ h + self.l1_h * h_sums @ w + self.l2 / 2 * w**2 @ h**2)

    def on_h(self, Wt: Array, H: Array) -> Terms:
        """Return a and b such that a[k] sum(h_k) + b[k] |h_k|^2 / 2 majorises any penalty at H.

        It uses |h| <= (|h|^2 / c + c) / 2, with c the length that h has now.
        """
        if not any(self):
            return None
        w = lengths(Wt)
        ridge = self.l2 * w**2
        if self.l1_w:
            ridge += self.l1_w * Wt.sum(axis=1) / np.maximum(lengths(H), 1e-12 * w + 1e-300)
        return (self.l1_h * w).astype(Wt.dtype), np.minimum(ridge, 1e20).astype(Wt.dtype)


def column_penalties(terms: Terms, H: Array) -> Array | float:
    """Return what the terms add for each column of H."""
    return 0 if terms is None else terms[0] @ H + terms[1] @ H**2 / 2


def lengths(factor: Array) -> Array:
    """Return the L2 norm of each component, in float64."""
    return np.asarray(np.sqrt(np.einsum("kj,kj->k", factor, factor), dtype=np.float64))
