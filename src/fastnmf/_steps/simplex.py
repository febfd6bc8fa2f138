"""Projection on the simplex."""

from typing import Any

import numpy as np

from fastnmf import _kernels
from fastnmf._base.checks import check_flag, check_integer, check_matrix
from fastnmf._base.typing import Array
from fastnmf._data.base import working_dtype
from fastnmf._kernels.threads import kernel_threads


def project_simplex(
    A: Any, axis: int = 0, equality: bool = False, *, n_threads: int | None = None
) -> Array:
    """Return the nearest vectors that are nonnegative and sum to at most 1, or to exactly 1.

    Parameters
    ----------
    A : array_like
        A vector or a matrix of finite numbers. float32 stays float32.
    axis : int, default 0
        The axis that the vectors lie along: 0 projects each column.
    equality : bool, default False
        Whether the sums must be exactly 1.
    n_threads : int, optional
        By default ``OMP_NUM_THREADS``, else the number of physical cores.

    Returns
    -------
    ndarray of A's shape
    """
    if np.ma.is_masked(A):
        raise ValueError("A has masked entries: fill them in")
    if np.ndim(A) == 1:
        check_integer("axis", axis, -1, 0)
        return project_simplex(np.asarray(A)[None], 1, equality, n_threads=n_threads).ravel()
    matrix, axis = check_matrix("A", A), check_integer("axis", axis, -2, 1) % 2
    if matrix.flags.f_contiguous and not matrix.flags.c_contiguous:
        return project_simplex(matrix.T, 1 - axis, equality, n_threads=n_threads).T
    matrix = np.require(matrix, working_dtype(matrix.dtype), ["C", "A"])
    out = np.empty_like(matrix)
    with kernel_threads(n_threads):
        if not _kernels.simplex(matrix, axis, check_flag("equality", equality), out):
            row, column = np.argwhere(~np.isfinite(matrix))[0]
            raise ValueError(f"A[{row}, {column}] is {matrix[row, column]}: A must be finite")
    return out
