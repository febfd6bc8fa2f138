"""X in its leading subspace: how much noise lies outside it, and the purest columns within it.

A projection on q of m directions keeps the mixtures and drops all but q / m of white noise. So
columns are picked there for being pure, and not for being noisy.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array
from fastnmf._data import Data
from fastnmf._data.base import FLOAT64
from fastnmf._steps.snpa import refit, snpa
from fastnmf._steps.svd import leading_projection

# What a real scene leaves past the rank is the variation of its materials, in two to seven
# directions. Noise is spread over more: this many, or half of those that there are.
_NOISE_DIRECTIONS = 10
_MOST_COLOUR = 10  # Nor is its strongest direction over this many times that of white noise.
_FEWEST_SPARE = 6  # directions past the rank, without which the two cannot be told apart
_LEAST_REST = 100  # roundings of |X|^2, from which the rest is a difference
_NOISE_SPREAD = 1.3  # The leading eigenvalues of white noise lie within this factor of each other.
# On flat data the search within the plane is the steadier one, unless it has missed a corner.
_MISSED_CORNER = 2  # times the error of SNPA's corners


class Simplex(NamedTuple):
    """Projected columns of X, and the squared error that they leave within the subspace."""

    Wt: Array
    error: float


class Subspace:
    """The first `rank` + 1 singular directions of X. Empty columns count for nothing."""

    def __init__(self, X: Data, rank: int) -> None:
        self.rank = rank
        self.size = X.squared_norm
        self._eps = X.eps
        self._basis, Y = leading_projection(X, rank + 1)
        is_filled = X.column_sums != 0
        if is_filled.any() and not is_filled.all():
            Y = Y[:, is_filled]
        self._Y = np.ascontiguousarray(Y)
        self.shape = X.shape[0], Y.shape[1]
        self._mean = self._Y.mean(axis=1)
        gram = _kernels.gram(self._Y)
        scatter = gram - self.shape[1] * np.outer(self._mean, self._mean)
        self._eigenvalues = _leading(gram, rank + 1)[0]
        self._variations, self._axes = _leading(scatter, rank)

    @property
    def rest(self) -> float:
        """The energy past the rank: the |R|^2 that no fit is under."""
        return max(self.size - float(self._eigenvalues[: self.rank].sum()), 0)

    @property
    def strongest_rest(self) -> float:
        """The energy of the first direction past the rank."""
        return float(self._eigenvalues[self.rank])

    @property
    def variation(self) -> float:
        """The energy about the mean column, within the subspace."""
        return float(self._variations.sum())

    def noise(self) -> float:
        """Return the standard deviation of the rest if that is like noise, and else 0."""
        n_spare = min(self.shape) - self.rank
        is_spread = self.rest >= min(_NOISE_DIRECTIONS, n_spare / 2) * self.strongest_rest
        # Noise that is not quite white counts as white noise with the same strongest direction.
        variance = self.strongest_rest / self._norm_of_noise**2
        return math.sqrt(variance) if is_spread and variance < _MOST_COLOUR * self._variance else 0

    def is_flat(self, noise: float) -> bool:
        """Say whether the columns lie in a plane, as they do if H sums to 1, up to white noise."""
        variance = self._variance or noise**2
        return bool(self._variations[-1] < _NOISE_SPREAD * variance * self._norm_of_noise**2)

    def purest(self, constraint: str, *, is_flat: bool) -> Simplex:
        """Return the better of two sets of corners.

        SNPA begins at the origin, and so it passes over a dark material. A search from the mean
        finds that, but is misled by shade, and cannot find more corners than there are dimensions.
        """
        Y = _Coordinates.of(self._Y[: self.rank])
        Wt = np.ascontiguousarray(self._corners_from_mean()[:, : self.rank])
        H = np.zeros((self.rank, self.shape[1]))
        error = float(refit(Y, Wt, H, Y.product(Wt), constraint).sum())
        allowance = _MISSED_CORNER if is_flat else 1
        error_to_beat = (self.rest + error) / allowance - self.rest
        if error_to_beat >= 0:
            corners = snpa(Y, self.rank, constraint)
            if corners.history[-1] <= error_to_beat:
                Wt = corners.Wt
                error = corners.history[-1]
        return Simplex(np.maximum(Wt @ self._basis[: self.rank], 0), error)

    @property
    def _variance(self) -> float:
        """The variance of an entry of the rest, or 0 if there is too little of it to measure."""
        m, n = self.shape
        has_spare = min(m, n) - self.rank >= _FEWEST_SPARE
        if not has_spare or self.rest <= _LEAST_REST * self._eps * self.size:
            return 0
        return float(self.rest / ((m - self.rank) * (n - self.rank)))

    @property
    def _norm_of_noise(self) -> float:
        """The largest singular value of a matrix of this shape with standard normal entries."""
        return sum(map(math.sqrt, self.shape))

    def _corners_from_mean(self) -> Array:
        """Pick columns by successive projection, in the plane of rank - 1 axes through the mean."""
        axes = self._axes[: self.rank - 1]
        offsets = _product(axes, self._Y) - (axes @ self._mean)[:, None]
        distances = np.einsum("kj,kj->j", offsets, offsets)
        # A constant coordinate makes a plane's corners those of a cone, which this search finds.
        lifted = np.vstack([offsets, np.full(self.shape[1], math.sqrt(distances.max()))])
        distances += distances.max()
        found = np.empty((0, len(lifted)))  # an orthonormal basis of the columns picked
        picks = []
        for _ in range(self.rank):
            picks.append(distances.argmax())
            direction = lifted[:, picks[-1]] - found.T @ (found @ lifted[:, picks[-1]])
            direction /= np.linalg.norm(direction) or 1
            found = np.vstack([found, direction])
            distances -= _product(direction[None], lifted)[0] ** 2
        return np.asarray(self._mean + offsets[:, picks].T @ axes)


def _leading(gram: Array, count: int) -> tuple[Array, Array]:
    """Return the `count` largest eigenvalues, padded with zeros, and the eigenvectors as rows."""
    values, vectors = np.linalg.eigh(gram)
    values = np.maximum(values[::-1][:count], 0)
    return np.pad(values, (0, count - len(values))), vectors.T[::-1]


def _product(A: Array, B: Array) -> Array:
    """Return A B for a long B. BLAS would round it by its own number of threads."""
    return np.asarray(np.einsum("ik,kj->ij", A, B))


@dataclass(eq=False)
class _Coordinates(Data):
    """A matrix of few rows and of either sign. It serves SNPA."""

    values: Array

    @classmethod
    def of(cls, values: Array) -> _Coordinates:
        return cls((len(values), values.shape[1]), FLOAT64, 1, values.size, False, values)

    @property
    def T(self) -> Data:
        return self.of(self.values.T)

    def columns(self, indices: Array) -> Array:
        return np.asarray(self.values.T[indices])

    def entry_product(self, entry: _kernels.Entry, Wt: Array, H: Array, weights: Array) -> Array:
        return _product(weights, self.values)

    def column_losses(self, loss: _kernels.EntryLoss, Wt: Array, H: Array) -> Array:
        residual = self.values - _product(Wt.T, H)
        return np.asarray(np.einsum("ij,ij->j", residual, residual))
