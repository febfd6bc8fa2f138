"""Solvers for the KL divergence D(X, W S H), with each column of W summing to 1.

S = (1 - theta) I + (theta / rank) 11' is never formed. B stands for S H, and R for X / (W B).
"""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data
from fastnmf._data.base import Sums
from fastnmf._steps.base import Solver, momentum
from fastnmf._steps.penalty import Penalty

kernels = partial(_kernels.load, "multiplicative")  # the factor updates for a dtype


def smooth(H: Array, theta: float) -> Array:
    """Return S H."""
    B = np.empty(H.shape, H.dtype)
    kernels(H.dtype).smooth(np.ascontiguousarray(H), theta, B)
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


def _lift_zeros(factor: Array, *, keep: bool = False) -> None:
    """Raise the zeros, which multiplication could never leave. `keep` spares the lone ones."""
    if factor.all():
        return
    means, is_dead = factor.mean(axis=0), ~factor.any(axis=1)
    levels = np.where(means > 0, means, means.mean() or 1)
    np.copyto(factor, 1e-6 * levels, where=means == 0 if keep else factor == 0)
    if is_dead.any():  # a whole component must be large enough to move, and unlike any other
        rng = np.random.default_rng(0)
        factor[is_dead] = levels * rng.uniform(0.05, 0.15, factor[is_dead].shape)


def _loss(Wt: Array, alpha: float, X: Data, B: Array) -> Sums:
    return (X.loss("kl", Wt, B) + (alpha and alpha * B.sum(dtype=float)),)


class KLSolver(Solver):
    """What the KL solvers share. SNMF's `alpha` adds alpha sum(H) to the loss."""

    hold = True  # whether H and B are touched only through `over_columns`
    steps_in_b = False  # such steps need a normalised W, and can leave a zero of H if theta > 0

    def __init__(self, X: Data, Wt: Array, H: Array, theta: float, alpha: float = 0) -> None:
        super().__init__(X, Wt, H)
        self.theta, self.alpha = theta, alpha
        _lift_zeros(Wt)
        _lift_zeros(H, keep=theta > 0 and self.steps_in_b)
        if X.masked:  # nothing would shrink a row that is wholly missing
            Wt[:, X.T.column_sums == 0] *= 1e-16
        if self.steps_in_b:
            mass = Wt.sum(axis=1, keepdims=True)
            H *= mass
            Wt /= mass
        self.B = smooth(H, theta)

    @property
    def size(self) -> float:
        return self.X.total

    def loss(self) -> float:
        """Return the objective, less the sum(X) log(1 + alpha) that no fit can avoid."""
        constant = self.alpha and self.size * math.log1p(self.alpha)
        (loss,) = self.X.over_columns(partial(_loss, self.Wt, self.alpha), self.B, hold=self.hold)
        return float(loss - constant)

    def has_converged(self, tol: float) -> bool:
        # A random start first settles on the best rank-one fit, a saddle, and leaves it slowly.
        # Progress there is small beside the loss, but not beside the gain over that fit.
        if not super().has_converged(tol):
            return False
        gain = abs(self.rank_one_loss - self.losses[-1])
        return len(self.H) == 1 or self.is_still(20 * tol * gain)

    @cached_property
    def rank_one_loss(self) -> float:
        """The least divergence at rank one: without missing entries, that of X's margins."""
        X = self.X
        w, h = X.T.column_sums[None] / (X.total or 1), X.column_sums[None].copy()
        for _ in range(10 * X.masked):
            h *= X.ratio_product(w, h)
            kernels(X.dtype).update_w(w, X.T.ratio_product(h, w))
        return X.loss("kl", w, h)

    def factors(self) -> Factors:
        self.X.fetch()
        return self.clear_empty(*super().factors())


def _multiply(Wt: Array, gain: Array, theta: float, X: Data, H: Array, B: Array) -> Sums:
    kernels(X.dtype).update_h(H, X.ratio_product(Wt, B), gain, theta, B)
    return (X.T.ratio_product(B, Wt),)


class Multiplicative(KLSolver):
    """Lee and Seung's updates, with W S in place of W for H, and S H in place of H for W.

    W's columns are normalised after W <- W * (R B'), which makes its divisor rowsum(B) cancel.
    """

    def __init__(self, X: Data, Wt: Array, H: Array, theta: float, alpha: float = 0) -> None:
        super().__init__(X, Wt, H, theta, alpha)
        self.gain = 1 / (smooth(Wt.sum(axis=1, keepdims=True), theta)[:, 0] + alpha)

    def step(self) -> None:
        work = partial(_multiply, self.Wt, self.gain, self.theta)
        (numerator,) = self.X.over_columns(work, self.H, self.B, hold=True)
        kernels(self.X.dtype).update_w(self.Wt, numerator)
        self.gain.fill(1 / (1 + self.alpha))


class PerFactor(KLSolver):
    """The paper's order: row a of H, then column a of W, for each a in turn.

    W S H = (1 - theta) W H + (theta / rank) rowsum(W) colsum(H), so an update changes two
    rank-one terms. The storage holds the terms outside a small group, and a sweep is O(m n rank).
    """

    group, hold = 3, False

    def step(self) -> None:
        X, Wt, H, theta, updates = self.X, self.Wt, self.H, self.theta, kernels(self.X.dtype)
        rank = len(H)
        # Sums over the components from a on, and over those before a: nothing is subtracted.
        w_later, h_later = (np.cumsum(np.vstack([0 * F[0], F[::-1]]), 0)[::-1] for F in (Wt, H))
        w_done, h_done = np.zeros_like(Wt[0]), np.zeros_like(H[0])
        left = np.vstack([Wt, w_later[0]])
        right = np.vstack([(1 - theta) * H, theta / rank * h_later[0]])
        for a in range(rank):
            if a % self.group == 0 and rank > 3 * self.group:
                X = X.holding(left, right, np.r_[a : min(a + self.group, rank), rank])
            w, h = Wt[a : a + 1], H[a : a + 1]
            smooth_w = (1 - theta) * w + theta / rank * left[-1]
            h_numerator = X.entry_product("ratio", left, right, smooth_w)
            updates.update_h(h, h_numerator, 1 / smooth_w.sum(axis=1), 0)
            h_done += H[a]
            right[a], right[-1] = (1 - theta) * h, theta / rank * (h_done + h_later[a + 1])
            w_numerator = X.T.entry_product("ratio", right, left, right[a : a + 1] + right[-1])
            updates.update_w(w, w_numerator)
            w_done += Wt[a]
            left[a], left[-1] = w, w_done + w_later[a + 1]
        updates.smooth(H, theta, self.B)


def water_fill(theta: float, alpha: float, B: Array, numerator: Array) -> None:
    """Take the exact step in B, given W' R."""
    kernels(B.dtype).update_b(B, numerator, theta)
    if alpha:
        B /= 1 + alpha


def shrink(terms: Any, mass: Array | float, H: Array, numerator: Array) -> None:
    """Take the exact step in a penalised H, given W' R and the sums of W."""
    kernels(H.dtype).update_penalised(H, numerator, terms[0] + mass, terms[1])


Update = Callable[[Array, Array], None]


def _leap(
    update: Update,
    Wt: Array,
    next_Wt: Array,
    lift: float,
    beta: float,
    X: Data,
    B: Array,
    new: Array,
) -> Sums:
    """Overwrite `new`, the B before this one, with the next. Return R B' at `next_Wt`."""
    kernels(X.dtype).extrapolate(B, new, beta, lift)
    update(new, X.ratio_product(Wt, new))
    return (X.T.ratio_product(new, next_Wt),)


def _copy(X: Data, source: Array, target: Array) -> Sums:
    target[:] = source
    return ()


class Accelerated(Multiplicative):
    """Exact majorisation steps in B = S H, each taken from an extrapolated point.

    H >= 0 is a lower bound on B, so H reaches exact zeros and can leave them. The loss can rise:
    a check that finds it higher restarts the momentum, and the best point checked is kept.
    """

    steps_in_b = True
    plain_steps = 4  # long steps from a raw start more often end in a worse optimum

    def __init__(self, X: Data, Wt: Array, H: Array, theta: float, alpha: float = 0) -> None:
        super().__init__(X, Wt, H, theta, alpha)
        self.last_Wt, self.last_B = Wt.copy(), H  # after the plain steps, H follows from B
        self.best_Wt, self.best_B = Wt.copy(), self.B.copy()
        self.best_loss = np.inf
        self.run_length = 0
        self.lift, self.most_lift = 0.0, 1e-2

    def step(self) -> None:
        if self.plain_steps:
            self.plain_steps -= 1
            return super().step()
        beta = momentum(self.run_length)
        self.run_length += 1
        kernels(self.X.dtype).extrapolate(self.Wt, self.last_Wt, beta, self.lift)
        Wt, next_Wt = self.last_Wt, self.Wt = self.Wt, self.last_Wt
        work = partial(_leap, self.b_update(Wt), Wt, next_Wt, self.lift, beta)
        (numerator,) = self.X.over_columns(work, self.B, self.last_B, hold=self.hold)
        self.B, self.last_B = self.last_B, self.B
        return self.update_w(numerator)

    def b_update(self, Wt: Array) -> Update:
        """Return the function that updates columns of B, given their W' R."""
        return partial(water_fill, self.theta, self.alpha)

    def update_w(self, numerator: Array) -> None:
        """Take the exact step in W, given R B'."""
        kernels(self.X.dtype).update_w(self.Wt, numerator)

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
            self.best_loss, self.best_Wt[:] = loss, self.Wt
            self.X.over_columns(_copy, self.B, self.best_B, hold=self.hold)
        return self.best_loss

    def factors(self) -> Factors:
        self.X.fetch()
        return self.clear_empty(self.best_Wt.copy(), unsmooth(self.best_B, self.theta))


class Penalised(Accelerated):
    """KL NMF with a penalty. W is free while it runs, and is normalised at each check."""

    plain_steps, hold = 0, False

    def __init__(self, X: Data, Wt: Array, H: Array, penalty: Penalty) -> None:
        super().__init__(X, Wt, H, 0)
        self.penalty = penalty

    def b_update(self, Wt: Array) -> Update:
        return partial(shrink, self.penalty.on_h(Wt, self.B), Wt.sum(axis=1))

    def update_w(self, numerator: Array) -> None:
        shrink(self.penalty.T.on_h(self.B, self.Wt), self.B.sum(axis=1), self.Wt, numerator)

    def loss(self) -> float:
        return super().loss() + self.penalty.value(self.Wt, self.B)

    def check(self) -> float:
        mass = self.Wt.sum(axis=1, keepdims=True)
        for Wt, B in [(self.Wt, self.B), (self.last_Wt, self.last_B)]:
            Wt /= mass
            B *= mass
        return super().check()
