"""The start and the weights of a minimum-volume fit, from the data. Neither paper has these rules.

Columns that noise has carried past a face of the simplex push that face outward, and the volume
pushes it back. The weight is right if the two balance where the face truly is.
"""

import math
from typing import NamedTuple

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array
from fastnmf._data import Data
from fastnmf._steps.subspace import Simplex, Subspace

# Where the rest is the variation of real materials. These were chosen on real scenes.
_SCENE_WEIGHT = 0.005
_SCENE_DELTA = 1e-3  # of the mean squared length of a column
_LEAST_ENERGY = 1e-6  # of |X|^2, for each direction past the rank

# Where the rest is noise. These were chosen on generated mixtures of library spectra.
_PUSH = 0.08  # Each column on a face pushes by 0.4 of the noise, and about a fifth are on each.
_NOISE_DELTA = 0.01  # of the squared width, so that it hides no direction of the simplex
_THINNEST = 1e-3  # of the mean squared width, which a direction counts for at least
_TRUST = 30  # The purest columns are about 1 / sqrt(this) of the width from the true corners.
_IMPURE = 1e-3  # of the variation. If they leave this much unexplained, the trust is halved.


class Calibration(NamedTuple):
    """The terms of |R|^2 + weight V(W) + pull |W - purest|^2, in internal units."""

    purest: Array  # as rows
    noise: float  # 0 if the rest is not noise
    is_flat: bool  # If so, H sums to 1, and the volume is measured within that plane.
    weight: float
    delta: float
    pull: float
    residual: float  # the |R| that the weights are meant for


def calibrate(X: Data, rank: int, constraint: str, noise: float | None) -> Calibration:
    """Choose the start and the weights. The noise is measured if it is None."""
    subspace = Subspace(X, rank)
    if noise is None:
        noise = subspace.noise()
    if not noise:
        return _for_scene(X, subspace, subspace.purest(constraint, is_flat=False))
    is_flat = rank > 1 and (constraint == "sum=1" or subspace.is_flat(noise))
    purest = subspace.purest("sum=1" if is_flat else constraint, is_flat=is_flat)
    return _for_noise(subspace, purest, noise, is_flat)


def scene_delta(X: Data) -> float:
    """Return the delta that goes with no measured noise."""
    n_filled = np.count_nonzero(X.column_sums)
    return _SCENE_DELTA * (X.squared_norm / n_filled if X.squared_norm else 1)


def _for_scene(X: Data, subspace: Subspace, purest: Simplex) -> Calibration:
    """A rest in d directions makes |R| sqrt(d) times larger, but pushes no harder on the faces."""
    m = X.shape[0]
    size = subspace.size or 1
    least = _LEAST_ENERGY * size
    rest = subspace.rest + max(m - subspace.rank, m / 4) * least  # Some is left at any rank.
    directions = rest / (subspace.strongest_rest + least)
    residual = math.sqrt(rest)
    weight = 2 * residual * _SCENE_WEIGHT * math.sqrt(size / directions)
    return Calibration(purest.Wt, 0, False, weight, scene_delta(X), 0, residual)


def _for_noise(subspace: Subspace, purest: Simplex, noise: float, is_flat: bool) -> Calibration:
    """Balance the faces against the noise, and tie the corners to the purest columns.

    The volume pushes on each face by about weight rank / width, and the noise by _PUSH n noise.
    That balance fixes the corners of a wide simplex. In a thin one a corner can slide far while
    the faces hardly move, and only the purest columns say where it belongs. They are trusted less
    if they leave more than the noise unexplained, since then the scene has no pure column.
    """
    n = subspace.shape[1]
    columns_per_face = n / subspace.rank
    width = _width(purest.Wt, noise, is_flat)
    weight = _PUSH * columns_per_face * noise * width
    excess = max(purest.error - subspace.rank * n * noise**2, 0)
    impurity = excess / (_IMPURE * subspace.variation + noise**2)
    pull = _TRUST * columns_per_face * (noise / width) ** 2 / (1 + impurity**2)
    residual = math.sqrt(max(subspace.rest, n * noise**2))
    return Calibration(purest.Wt, noise, is_flat, weight, _NOISE_DELTA * width**2, pull, residual)


def _width(Wt: Array, noise: float, is_flat: bool) -> float:
    """Return the geometric mean of the simplex's extents along its own axes."""
    if is_flat:
        squares = np.linalg.eigvalsh(_kernels.gram(Wt - Wt.mean(axis=0)))[1:]
    else:
        squares = np.linalg.eigvalsh(_kernels.gram(Wt))
    squares += _THINNEST * squares.mean() + noise**2
    return math.exp(np.log(squares).mean() / 2)
