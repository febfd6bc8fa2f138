"""The solver of both minimum-volume models: a function of |X - W H|^2, plus lam V(W).

V(W) = logdet(W'W + delta I). H is solved exactly, and so is a function of W alone, which takes
exact majorisation steps with Nesterov's momentum. Everything but X's products is in float64.
"""

import math
from functools import partial

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array, Factors
from fastnmf._data import Data
from fastnmf._data.base import Sums
from fastnmf._data.subset import Without
from fastnmf._steps.base import Solver, gram, gram_error, momentum


def volume(Wt: Array, delta: float) -> tuple[float, Array]:
    """Return V(W) and (W'W + delta I)^-1."""
    vectors = np.linalg.eigh(gram(Wt))[1]
    # From W itself: W'W rounds its small eigenvalues, and that noise would hide a step's gain.
    values = np.square(vectors.T @ Wt).sum(axis=1) + delta
    return float(np.log(values).sum()), vectors / values @ vectors.T


def _norm(A: Array) -> float:
    return math.sqrt(np.vdot(A, A))


def encode(X: Data, Wt: Array, H: Array, constraint: str | None) -> Array:
    """Overwrite H, the start, with the best encoding of each column."""
    X.over_columns(partial(_encode, np.asarray(Wt, np.float64), constraint), H)
    return H


def _encode(Wt: Array, constraint: str | None, X: Data, H: Array) -> Sums:
    _solve(H, Wt, X.only_product(np.asarray(Wt, X.dtype)), constraint)
    return ()


def _solve(H: Array, Wt: Array, P: Array, constraint: str | None) -> None:
    _kernels.load("quadratic", np.float64).solve(H, gram(Wt), np.asarray(P, np.float64), constraint)


def _sweep(Wt: Array, constraint: str, explicit: bool, X: Data, H: Array) -> Sums:
    """Solve H, and return H X', H H' and, if it is asked for, the explicit |X - W H|^2."""
    rounded_Wt = np.asarray(Wt, X.dtype)
    _solve(H, Wt, X.product(rounded_Wt), constraint)
    if isinstance(X, Without):
        H[:, ~X.keep] = 0
    rounded = np.asarray(H, X.dtype)
    error = X.loss("squared", rounded_Wt, rounded) if explicit else 0.0
    return np.asarray(X.T.product(rounded), np.float64), gram(H), error


class MinVol(Solver):
    """|R|^2 + lam V(W). The best point is kept as W alone, since H follows from it."""

    window = 1

    def __init__(
        self, X: Data, Wt: Array, H: Array, lam: float, delta: float, constraint: str
    ) -> None:
        super().__init__(X, np.asarray(Wt, np.float64), np.asarray(H, np.float64))
        self.lam, self.delta, self.constraint = lam, delta, constraint
        self.error, self.best_loss, self.best_Wt = math.inf, math.inf, self.Wt
        self.run_length = self.stalls = 0
        self.gradient = math.inf  # as a share of the volume's part in it
        if (dead := ~self.Wt.any(axis=1)).any():  # no step would move a corner off the origin
            self.Wt[dead] = X.columns(self.worst_columns(dead.sum()))
        self.evaluate(self.Wt)

    @property
    def size(self) -> float:
        return self.X.squared_norm

    def objective(self) -> float:
        """Return the model's objective at the point last evaluated."""
        return self.error + self.lam * self.volume

    def descended(self) -> tuple[float, float]:
        """Return the function that steps descend now, and its rounding error."""
        return self.objective(), self.error_rounding + 4e-16 * abs(self.lam * self.volume)

    def weight(self) -> float:
        """Return the mu for which |R|^2 + mu V(W) majorises that function."""
        return self.lam

    def evaluate(self, Wt: Array) -> None:
        """Solve H for this basis, and form all that a step from it needs."""
        # |X|^2 - 2 <W, X H'> + <W'W, H H'> is free, but cancels as the fit gets close.
        explicit = self.X.needs_explicit_error(self.error, self.size)
        sweep = partial(_sweep, Wt, self.constraint, explicit)
        self.C, self.HHt, self.error = self.X.over_columns(sweep, self.H, hold=True)
        precision = self.X.loss_precision if explicit else self.eps
        if not explicit:
            self.error = max(self.size + gram_error(Wt, self.HHt, self.C), 0)
            if self.X.needs_explicit_error(self.error, self.size):
                return self.evaluate(Wt)
        self.error_rounding = precision * self.size + self.eps * math.sqrt(self.error * self.size)
        self.point, (self.volume, self.Q) = Wt, volume(Wt, self.delta)
        if self.objective() <= self.best_loss:
            self.best_loss, self.best_error, self.best_Wt = self.objective(), self.error, Wt
        return None

    def step(self) -> None:
        Y, mu, (before, rounding) = self.point, self.weight(), self.descended()
        A, Wt = self.HHt + mu * self.Q, Y.copy()
        _kernels.load("quadratic", np.float64).solve(Wt, A, self.C)
        move = Wt - Y
        pull, push = A @ move, mu * _norm(self.Q @ Y)
        self.gradient = _norm(pull) / push if push else math.inf
        if _norm(move) <= 45 * self.eps * _norm(Y):
            self.gradient = 0
        self.run_length = 0 if np.vdot(pull, Wt - self.Wt) < 0 else self.run_length
        self.evaluate(np.maximum(Wt + momentum(self.run_length) * (Wt - self.Wt), 0))
        if self.run_length and self.descended()[0] > before + rounding:
            self.run_length = 0
            self.evaluate(Wt)
        self.stalls = self.stalls + 1 if self.descended()[0] > before - rounding else 0
        self.Wt, self.run_length = Wt, self.run_length + 1

    def loss(self) -> float:
        return self.best_loss

    def is_stationary(self, tol: float) -> bool:
        """Say whether the two terms' gradients cancel to `tol`, or rounding hides any progress."""
        if not self.lam:
            return self.is_still(tol**2 * self.error)
        return self.gradient <= tol or self.stalls >= 30

    def has_converged(self, tol: float) -> bool:
        return self.is_stationary(tol)

    def factors(self) -> Factors:
        self.X.fetch()
        Wt, H = self.best_Wt.copy(), self.H.copy()
        if self.point is not self.best_Wt:
            encode(self.X, Wt, H, self.constraint)
        self.clear_empty(Wt, H if self.constraint == "sum<=1" else H[:0])
        return np.asarray(Wt, self.X.dtype), np.asarray(H, self.X.dtype)


class SquareRoot(MinVol):
    """sqrt(|R|^2 + eps) + lam V(W), reached through stages of falling eps.

    A small eps from the start would freeze W: where X is fitted closely, mu is near 0.
    """

    def __init__(
        self, X: Data, Wt: Array, H: Array, lam: float, delta: float, constraint: str, eps: float
    ) -> None:
        self.final_eps = eps
        super().__init__(X, Wt, H, lam, delta, constraint)
        self.stage_eps = max(self.error, eps)

    def objective(self) -> float:
        return math.sqrt(self.error + self.final_eps) + self.lam * self.volume

    def descended(self) -> tuple[float, float]:
        root, penalty = math.sqrt(self.error + self.stage_eps), self.lam * self.volume
        return root + penalty, self.error_rounding / (root or 1) + 4e-16 * abs(penalty)

    def weight(self) -> float:
        return 2 * self.lam * math.sqrt(self.error + self.stage_eps)

    def step(self) -> None:
        if self.stage_eps > self.final_eps and self.is_stationary(1e-2):
            self.stage_eps /= 100
            is_negligible = self.stage_eps <= max(1e-3 * self.error, self.error_rounding)
            if is_negligible or self.stage_eps <= self.final_eps:
                self.stage_eps = self.final_eps
                if self.objective() > self.best_loss:
                    self.evaluate(self.best_Wt)
            self.Wt, self.run_length, self.stalls = self.point, 0, 0
        super().step()

    def has_converged(self, tol: float) -> bool:
        return self.stage_eps == self.final_eps and self.is_stationary(tol)
