"""Solvers for the KL divergence D(X, W S H), with each column of W summing to 1.

S = (1 - theta) I + (theta / rank) 11' is never formed. B stands for S H, and R for X / (W B).
"""

import math
from functools import cached_property

import numpy as np

from fastnmf import _kernels
from fastnmf._data import Data
from fastnmf._solvers.base import Solver, momentum
from fastnmf._typing import Array, Factors


def smooth(H: Array, theta: float) -> Array:
    """Return S H."""
    B = np.empty(H.shape, H.dtype)
    _kernels.load("multiplicative", H.dtype).smooth(np.ascontiguousarray(H), theta, B)
    return B


def unsmooth(B: Array, theta: float) -> Array:
    """Return the H >= 0 with S H = B. Where B is on its bound, H is exactly 0."""
    if theta == 0:
        return B.copy()
    rank, mass = len(B), B.sum(axis=0, dtype=np.float64)
    bound = (theta / rank * mass).astype(B.dtype)
    H: Array = B - bound
    H[4 * rank**0.5 * np.finfo(B.dtype).eps * bound >= H] = 0
    H[:, ~H.any(axis=0)] = 1  # at theta = 1 only the column sums matter
    H *= (mass / H.sum(axis=0, dtype=np.float64)).astype(B.dtype)
    return H


class KLSolver(Solver):
    """What the KL solvers share."""

    def __init__(self, X: Data, Wt: Array, H: Array, theta: float) -> None:
        super().__init__(X, Wt, H)
        self.theta = theta
        self.kernels = _kernels.load("multiplicative", X.dtype)
        self.B = smooth(H, theta)
        self.h_numerator, self.w_numerator = np.empty_like(H), np.empty_like(Wt)

    @property
    def size(self) -> float:
        return self.X.total

    def loss(self) -> float:
        return self.X.loss("kl", self.Wt, self.B)

    def update_w(self) -> None:
        """W <- W * (R B'), then normalise its columns, which makes rowsum(B) cancel."""
        self.X.T.ratio_product(self.B, self.Wt, self.w_numerator)
        self.kernels.update_w(self.Wt, self.w_numerator)

    def gain(self) -> Array:
        """Return 1 / colsum(W S), which is 1 unless the start's W was not normalised."""
        return np.reciprocal(smooth(self.Wt.sum(axis=1, keepdims=True), self.theta)[:, 0])

    def has_converged(self, tol: float) -> bool:
        # A random start first settles on the best rank-one fit, a saddle, and leaves it slowly.
        # Progress there is small beside the loss, but not beside the gain over that fit.
        return super().has_converged(tol) and self.is_still(
            20 * tol * max(self.rank_one_loss - self.losses[-1], 0)
        )

    @cached_property
    def rank_one_loss(self) -> float:
        """The least divergence at rank one: that of the product of X's margins."""
        shares = self.X.T.column_sums / (self.X.total or 1)
        return self.X.loss("kl", shares[None], self.X.column_sums[None])

    def factors(self) -> Factors:
        return self.clear_empty(*super().factors())

    def clear_empty(self, Wt: Array, H: Array) -> Factors:
        """Put zeros, in place of the kernels' floor, where a row or column of X is all zero."""
        Wt[:, self.X.T.column_sums == 0] = 0
        H[:, self.X.column_sums == 0] = 0
        return Wt, H


class Multiplicative(KLSolver):
    """Lee and Seung's updates, with W S in place of W for H, and S H in place of H for W."""

    def __init__(self, X: Data, Wt: Array, H: Array, theta: float) -> None:
        super().__init__(X, Wt, H, theta)
        self.h_gain = self.gain()

    def step(self) -> None:
        self.X.ratio_product(self.Wt, self.B, self.h_numerator)
        self.kernels.update_h(self.H, self.h_numerator, self.h_gain, self.theta, self.B)
        self.update_w()
        self.h_gain.fill(1)


class PerFactor(KLSolver):
    """The paper's order: row a of H, then column a of W, for each a in turn.

    W S H = (1 - theta) W H + (theta / rank) rowsum(W) colsum(H), so an update changes two
    rank-one terms. The storage holds the terms outside a small group, and a sweep is O(m n rank).
    """

    group = 3

    def step(self) -> None:
        X, Wt, H, theta, kernels = self.X, self.Wt, self.H, self.theta, self.kernels
        rank = len(H)
        # Sums over the components from a on, and over those before a: nothing is subtracted.
        w_later, h_later = (np.cumsum(np.vstack([0 * F[0], F[::-1]]), 0)[::-1] for F in (Wt, H))
        w_done, h_done = np.zeros_like(Wt[0]), np.zeros_like(H[0])
        left = np.vstack([Wt, w_later[0]])
        right = np.vstack([(1 - theta) * H, theta / rank * h_later[0]])
        h_numerator, w_numerator = self.h_numerator[:1], self.w_numerator[:1]
        for a in range(rank):
            if a % self.group == 0 and rank > 3 * self.group:
                X = X.holding(left, right, np.r_[a : min(a + self.group, rank), rank])
            w, h = Wt[a : a + 1], H[a : a + 1]
            smooth_w = (1 - theta) * w + theta / rank * left[-1]
            X.entry_product("ratio", left, right, smooth_w, h_numerator)
            kernels.update_h(h, h_numerator, 1 / smooth_w.sum(axis=1), 0)
            h_done += H[a]
            right[a], right[-1] = (1 - theta) * h, theta / rank * (h_done + h_later[a + 1])
            X.T.entry_product("ratio", right, left, right[a : a + 1] + right[-1], w_numerator)
            kernels.update_w(w, w_numerator)
            w_done += Wt[a]
            left[a], left[-1] = w, w_done + w_later[a + 1]
        kernels.smooth(H, theta, self.B)


class Accelerated(KLSolver):
    """Exact majorisation steps in B = S H, each taken from an extrapolated point.

    H >= 0 is a lower bound on B, so H reaches exact zeros and can leave them. The loss can rise:
    a check that finds it higher restarts the momentum, and the best point checked is kept.
    """

    def __init__(self, X: Data, Wt: Array, H: Array, theta: float) -> None:
        mass = Wt.sum(axis=1, keepdims=True)
        H *= mass
        Wt /= mass
        super().__init__(X, Wt, H, theta)
        self.last_Wt, self.last_B = Wt.copy(), H  # H itself is recovered from B
        self.best_Wt, self.best_B = Wt.copy(), self.B.copy()
        self.best_loss = np.inf
        self.run_length = 0
        self.lift, self.most_lift = 0.0, 1e-2

    def step(self) -> None:
        beta = momentum(self.run_length)
        self.run_length += 1
        self.update_b(beta)
        self.kernels.extrapolate(self.Wt, self.last_Wt, beta, self.lift)
        self.Wt, self.last_Wt = self.last_Wt, self.Wt
        self.update_w()

    def update_b(self, beta: Array | float) -> None:
        """Extrapolate B by `beta`, and take the exact step from there."""
        self.kernels.extrapolate(self.B, self.last_B, beta, self.lift)
        self.B, self.last_B = self.last_B, self.B
        self.X.ratio_product(self.Wt, self.B, self.h_numerator)
        self.kernels.update_b(self.B, self.h_numerator, self.theta)

    def check(self) -> float:
        loss = super().check()
        if len(self.losses) > 1 and loss > self.losses[-2]:
            self.run_length = 0
            self.most_lift /= 4
        progress = max(min(self.losses[:-1], default=math.inf) - loss, 0)
        # An entry near zero needs many multiplications to come back, so steps start from a floor.
        # It costs about lift sqrt(loss size), and so is kept under the progress being made.
        self.lift = min(self.most_lift, progress / (math.sqrt(abs(loss) * self.size) or 1))
        if loss <= self.best_loss:
            self.best_loss, self.best_Wt[:], self.best_B[:] = loss, self.Wt, self.B
        return self.best_loss

    def factors(self) -> Factors:
        return self.clear_empty(self.best_Wt.copy(), unsmooth(self.best_B, self.theta))


def encode(X: Data, Wt: Array, theta: float, tol: float = 1e-6, max_checks: int = 100) -> Array:
    """Return the H that minimises D(X, W S H) for a normalised W.

    Each column has its own start, momentum and stop, so it does not depend on the others.
    """
    rank, n = len(Wt), X.shape[1]
    if not Wt.any():
        return np.zeros((rank, n), X.dtype)
    solver = Accelerated(X, Wt.copy(), np.tile(X.column_sums / rank, (rank, 1)), theta)
    run_length, losses = np.zeros(n, X.dtype), np.full(n, np.inf)
    active = X.column_sums > 0
    for _ in range(max_checks):
        for _ in range(solver.window):
            solver.update_b(momentum(run_length))
            run_length += 1
        previous, losses = losses, X.column_losses("kl", solver.Wt, solver.B)
        np.copyto(solver.best_B, solver.B, where=active)
        run_length[losses > previous] = 0
        active &= abs(previous - losses) > tol * np.maximum(losses, 1e-8 * X.column_sums)
        if not active.any():
            break
    return solver.factors()[1]


def lift_zeros(Wt: Array, H: Array) -> Factors:
    """Replace a start's zeros, which multiplication could never leave, by small values."""
    for factor in (Wt, H):
        if not factor.all():
            factor[factor == 0] = 1e-6 * (factor.mean() or 1)
    return Wt, H
