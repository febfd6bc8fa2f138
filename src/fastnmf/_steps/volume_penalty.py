"""The terms in W alone of the minimum-volume models."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array


def log_volume(Wt: Array, delta: float) -> tuple[float, Array]:
    """Return V(W) = logdet(W'W + delta I), and Q = (W'W + delta I)^-1."""
    vectors = np.linalg.eigh(_kernels.gram(Wt))[1]
    # W'W rounds its small eigenvalues, and that noise would hide a step's gain. So use W itself.
    values = np.square(vectors.T @ Wt).sum(axis=1) + delta
    return float(np.log(values).sum()), vectors / values @ vectors.T


class Majoriser(NamedTuple):
    """A penalty's value at one W, and the sum of w A w' - 2 c w' over rows that bounds it there."""

    value: float
    A: Array
    Ct: Array | float
    push: float  # half the norm of the gradient of the volume's term


@dataclass
class VolumePenalty:
    """lam V(W) + pull |W - purest|^2, each corner being paired with one of the purest columns."""

    lam: float
    delta: float
    is_flat: bool = False  # If so, V is taken of the corners less their mean.
    pull: float = 0
    purest: Array | None = None

    def at(self, Wt: Array) -> Majoriser:
        """Bound logdet, which is concave in W'W, by its tangent."""
        identity = np.eye(len(Wt))
        if self.is_flat:
            centring = identity - 1 / len(Wt)
            value, Q = log_volume(centring @ Wt, self.delta)
            Q = centring @ Q @ centring
        else:
            value, Q = log_volume(Wt, self.delta)
        value *= self.lam
        A = self.lam * Q
        push = float(np.linalg.norm(A @ Wt))
        if self.purest is None:
            return Majoriser(value, A, 0, push)
        targets = _paired(self.purest, Wt)
        value += self.pull * float(np.square(Wt - targets).sum())
        return Majoriser(value, A + self.pull * identity, self.pull * targets, push)


def _paired(purest: Array, Wt: Array) -> Array:
    """Put the purest columns in the order that brings them nearest to the corners."""
    from scipy.optimize import linear_sum_assignment

    return np.asarray(purest[linear_sum_assignment(Wt @ purest.T, maximize=True)[1]])
