"""Measures of factors, and of how close two factorizations are."""

from typing import Any

import numpy as np

from fastnmf._base.checks import check_flag, check_integer, check_matrix, check_shape
from fastnmf._base.typing import Array

__all__ = ["match_components", "relative_error", "sparseness", "spectral_angles"]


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
    l1 = np.maximum(abs(_directions(array.swapaxes(axis, -1))).sum(axis=-1), 1)
    return float(np.mean(np.maximum((root - l1) / (root - 1), 0)))


def match_components(W: Any, reference: Any) -> Array:
    """Pair the columns of W with those of a reference, for the least total angle.

    Parameters
    ----------
    W : array_like of shape (m, rank)
        A basis.
    reference : array_like of shape (m, k)
        The basis to match, with k at most `rank`.

    Returns
    -------
    ndarray of shape (k,)
        Indices such that ``W[:, indices]`` lines up with `reference`.
    """
    W, reference = _finite("W", W), _finite("reference", reference)
    if len(W) != len(reference) or W.shape[1] < reference.shape[1]:
        raise ValueError(
            f"W of shape {W.shape} cannot cover a reference of shape {reference.shape}"
        )
    return _pair(_directions(W.T), _directions(reference.T))


def spectral_angles(W: Any, reference: Any) -> Array:
    """Return the angle, in degrees, between each column of a reference and its match in W.

    Parameters
    ----------
    W, reference : array_like
        As for `match_components`. The scale of a column does not matter.

    Returns
    -------
    ndarray of shape (k,)
    """
    order = match_components(W, reference)
    a, b = _directions(_finite("W", W).T[order]), _directions(_finite("reference", reference).T)
    # The arc cosine would lose half the digits of a small angle.
    halves = np.arctan2(np.linalg.norm(a - b, axis=1), np.linalg.norm(a + b, axis=1))
    return np.asarray(np.degrees(2 * halves))


def relative_error(A: Any, reference: Any, *, match: bool = False) -> float:
    """Return ``|A - reference| / |reference|``, in the Frobenius norm.

    Parameters
    ----------
    A, reference : array_like
        Matrices of one shape.
    match : bool, default False
        First order the columns of A by `match_components`.

    Returns
    -------
    float
    """
    A, reference = _finite("A", A), _finite("reference", reference)
    check_shape("A", A.shape, reference.shape)
    if not (peak := abs(reference).max()):
        raise ValueError("reference is all zero, so no error is relative to it")
    if check_flag("match", match):
        A = A[:, match_components(A, reference)]
    return float(np.linalg.norm((A - reference) / peak) / np.linalg.norm(reference / peak))


def _finite(name: str, A: Any) -> Array:
    matrix = np.asarray(check_matrix(name, A), np.float64)
    if not np.isfinite(matrix).all():
        raise ValueError(f"{name} must hold finite numbers")
    return matrix


def _directions(A: Array) -> Array:
    """Scale each row to length 1, without overflow. Zero rows stay zero."""
    rows = np.array(A, np.float64, order="C")  # NumPy is slow to reduce across short rows
    peak = abs(rows).max(axis=-1, keepdims=True)
    rows /= np.where(peak > 0, peak, 1)
    rows /= np.sqrt(np.maximum(np.einsum("...i,...i", rows, rows), 1))[..., None]
    return rows


def _pair(directions: Array, reference: Array) -> Array:
    """Return the order of some unit rows that has the least total angle to those of a reference."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(np.arccos(np.clip(reference @ directions.T, -1, 1)))[1]
