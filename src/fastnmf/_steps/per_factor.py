"""nsNMF's updates in the order that its paper prints them, equations (16) to (18).

For each component a in turn, it updates row a of H and then column a of W. As
W S H = (1 - theta) W H + (theta / rank) rowsum(W) colsum(H), an update changes two rank-one terms.
The storage keeps the terms outside a small group of components, so a sweep is O(m n rank).
"""

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data
from fastnmf._steps.kl import without_unobserved_rows
from fastnmf._steps.losses import KL
from fastnmf._steps.smoothing import smooth
from fastnmf._steps.solver import Score, Solver

_GROUP = 3  # components that are updated between two changes of the stored terms
_LEAST_RANK_TO_STORE = 10  # Under it, forming all terms costs less than reading stored ones.


class PerFactor(Solver):
    """Each update sees all those before it, so this is no alternation of whole factors."""

    def __init__(self, X: Data, start: Factors, theta: float) -> None:
        self._X = X
        self._Wt, self._H = without_unobserved_rows(X, start)
        self._theta = theta

    def step(self) -> None:
        X, Wt, H, theta = self._X, self._Wt, self._H, self._theta
        rank = len(H)
        # The sums over all components are made of an updated and a waiting part, so that nothing
        # is ever subtracted.
        w_waiting, h_waiting = _tail_sums(Wt), _tail_sums(H)
        w_updated, h_updated = np.zeros_like(Wt[0]), np.zeros_like(H[0])
        # Y = left' right. The last term is the one that S adds.
        left = np.vstack([Wt, w_waiting[0]])
        right = np.vstack([(1 - theta) * H, theta / rank * h_waiting[0]])
        for a in range(rank):
            if a % _GROUP == 0 and rank >= _LEAST_RANK_TO_STORE:
                X = X.freezing(left, right, np.r_[a : min(a + _GROUP, rank), rank])
            w, h = Wt[a : a + 1], H[a : a + 1]

            smooth_w = (1 - theta) * w + theta / rank * left[-1]
            numerator = X.entry_product("ratio", left, right, smooth_w)
            _kernels.multiply(h, numerator, KL.divisor(smooth_w), 0)
            h_updated += H[a]
            right[a] = (1 - theta) * h
            right[-1] = theta / rank * (h_updated + h_waiting[a + 1])

            smooth_h = right[a : a + 1] + right[-1]
            _kernels.update_w(w, X.T.entry_product("ratio", right, left, smooth_h))
            w_updated += Wt[a]
            left[a] = w
            left[-1] = w_updated + w_waiting[a + 1]

    def check(self) -> float:
        loss = KL.value(self._X, *self.current())
        self.score = Score(loss, loss)
        return loss

    def factors(self) -> Factors:
        return self._Wt.copy(), self._H.copy()

    def current(self) -> Factors:
        return self._Wt, smooth(self._H, self._theta)


def _tail_sums(factor: Array) -> Array:
    """Return the sum of the components from a on, for each a up to the rank."""
    padded = np.vstack([factor, np.zeros_like(factor[0])])
    return np.cumsum(padded[::-1], axis=0)[::-1]
