"""Measures of factors, and of how close two factorizations are."""

from typing import Any

import numpy as np

from fastnmf._base.checks import check_flag, check_integer, check_matrix, check_shape
from fastnmf._base.labels import Matrix, component_positions, dense, positions
from fastnmf._base.typing import Array
from fastnmf._data.containers import labelled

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
    unit_vectors = _directions(array.swapaxes(axis, -1))
    l1 = np.maximum(abs(unit_vectors).sum(axis=-1), 1)  # Only a zero vector is under 1.
    return float(np.mean(np.maximum((root - l1) / (root - 1), 0)))


def match_components(W: Any, reference: Any) -> Array:
    """Pair the columns of W with those of a reference, for the least total angle.

    Parameters
    ----------
    W : array_like of shape (m, rank)
        A basis.
    reference : array_like of shape (m, k)
        The basis to match, with k at most `rank`. If both have row names, as DataFrames do, rows
        are matched by name.

    Returns
    -------
    ndarray of shape (k,)
        Indices such that ``W[:, indices]`` lines up with `reference`.
    """
    return _pair(*_aligned_directions(W, reference))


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
    found, wanted = _aligned_directions(W, reference)
    found = found[_pair(found, wanted)]
    # For unit vectors, tan(angle / 2) = |a - b| / |a + b|. The arc cosine would lose half the
    # digits of a small angle.
    differences = np.linalg.norm(found - wanted, axis=1)
    sums = np.linalg.norm(found + wanted, axis=1)
    return np.asarray(np.degrees(2 * np.arctan2(differences, sums)))


def relative_error(A: Any, reference: Any, *, match: bool = False) -> float:
    """Return ``|A - reference| / |reference|``, in the Frobenius norm.

    Parameters
    ----------
    A, reference : array_like
        Matrices of one shape. Where both have names, rows are matched by name, and so are
        columns unless they have no name in common.
    match : bool, default False
        Order the columns of A by `match_components`, and not by name.

    Returns
    -------
    float
    """
    given = _checked("A", A)
    wanted = _checked("reference", reference)
    check_shape("A", given.X.shape, wanted.X.shape)
    peak = abs(wanted.X).max()  # Dividing by it keeps the squares from overflowing.
    if peak == 0:
        raise ValueError("reference is all zero, so no error is relative to it")
    entries = _with_rows_of(wanted, given, "A")
    if check_flag("match", match):
        entries = entries[:, match_components(entries, wanted.X)]
    elif (order := component_positions(wanted.column_labels, given.column_labels, "A")) is not None:
        entries = entries[:, order]
    return float(np.linalg.norm((entries - wanted.X) / peak) / np.linalg.norm(wanted.X / peak))


def _checked(name: str, A: Any) -> Matrix:
    """Return a dense float64 matrix of finite numbers, with any labels that it came with."""
    matrix = labelled(A, name)
    entries = np.asarray(check_matrix(name, dense(matrix.X)), np.float64)
    if not np.isfinite(entries).all():
        raise ValueError(f"{name} must hold finite numbers")
    return Matrix(entries, matrix.row_labels, matrix.column_labels)


def _with_rows_of(wanted: Matrix, given: Matrix, name: str) -> Array:
    """Return the given entries, with their rows in the wanted order."""
    order = positions(wanted.row_labels, given.row_labels, name, "rows")
    return np.asarray(given.X if order is None else given.X[order])


def _aligned_directions(W: Any, reference: Any) -> tuple[Array, Array]:
    """Return the columns of both as unit rows, whose entries are in one order."""
    given = _checked("W", W)
    wanted = _checked("reference", reference)
    if len(given.X) != len(wanted.X) or given.X.shape[1] < wanted.X.shape[1]:
        raise ValueError(
            f"W of shape {given.X.shape} cannot cover a reference of shape {wanted.X.shape}"
        )
    return _directions(_with_rows_of(wanted, given, "W").T), _directions(wanted.X.T)


def _directions(A: Array) -> Array:
    """Scale each row to length 1, without overflow. Zero rows stay zero."""
    rows = np.array(A, np.float64, order="C")  # NumPy is slow to reduce across short rows.
    peak = abs(rows).max(axis=-1, keepdims=True)
    rows /= np.where(peak > 0, peak, 1)
    squares = np.einsum("...i,...i", rows, rows)  # Only a zero row's is now under 1.
    rows /= np.sqrt(np.maximum(squares, 1))[..., None]
    return rows


def _pair(directions: Array, reference: Array) -> Array:
    """Return the order of some unit rows that has the least total angle to those of a reference."""
    from scipy.optimize import linear_sum_assignment

    angles = np.arccos(np.clip(reference @ directions.T, -1, 1))
    _, order = linear_sum_assignment(angles)
    return np.asarray(order)
