"""Measures of factors, and of how close two factorizations are."""

from typing import Any

import numpy as np

from fastnmf._checks import check_integer
from fastnmf._typing import Array

__all__ = ["sparseness"]


def sparseness(A: Any, axis: int = 0) -> float:
    """Return Hoyer's sparseness: 0 for a constant vector, and 1 for a single nonzero entry.

    For a vector x of length d it is ``(sqrt(d) - |x|_1 / |x|_2) / (sqrt(d) - 1)``. A zero vector,
    and a vector of length 1, count as 1.

    Parameters
    ----------
    A : array_like
        A vector or a matrix.
    axis : int, default 0
        The axis that the vectors lie along: 0 for the columns of W, 1 for the rows of H.

    Returns
    -------
    float
        The mean over the vectors.
    """
    array = np.asarray(A, np.float64)
    if array.ndim not in (1, 2) or not array.size or not np.isfinite(array).all():
        raise ValueError("A must be a vector or a matrix of finite numbers, and not empty")
    axis = check_integer("axis", axis, -array.ndim, array.ndim - 1)
    root = np.sqrt(array.shape[axis])
    if root == 1:
        return 1.0
    l1 = np.maximum(abs(_directions(array, axis)).sum(axis), 1)
    return float(np.mean(np.maximum((root - l1) / (root - 1), 0)))


def _directions(A: Array, axis: int = 0) -> Array:
    """Scale each vector to length 1, without overflow. Zero vectors stay zero."""
    peak = abs(A).max(axis, keepdims=True)
    scaled = A / np.where(peak > 0, peak, 1)
    return np.asarray(scaled / np.maximum(np.linalg.norm(scaled, axis=axis, keepdims=True), 1))
