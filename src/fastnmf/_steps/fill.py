"""Columns that hold a fill value, such as the border of 65535 around an image."""

import numpy as np

from fastnmf._base.typing import Array
from fastnmf._data import Data

_MANY = 5  # equal columns. Fewer are left to the search for outliers.
_FAR = 1 / 4  # of a column's length
_SUM_ROUNDINGS = 100  # that the sum of a column may gather


def are_constant(X: Data) -> Array:
    """Mark the columns whose entries are all one number, other than 0."""
    # By Cauchy and Schwarz, no other column has so small a length for its sum.
    least_squares = np.square(X.column_sums, dtype=np.float64) / X.shape[0]
    rounding = _SUM_ROUNDINGS * X.eps * least_squares
    return np.asarray(abs(X.column_squares - least_squares) < rounding)


def find_fill(X: Data) -> Array:
    """Mark the constant columns that come many times over, and far from all that vary."""
    m, n = X.shape
    is_constant = are_constant(X)
    sums, counts = np.unique_counts(X.column_sums[is_constant])
    is_fill = np.zeros(n, bool)
    varies = ~is_constant & (X.column_sums != 0)
    for total in sums[counts >= _MANY] if varies.any() else ():
        value = float(total) / m
        distances = X.column_squares[varies] - 2 * value * X.column_sums[varies] + m * value**2
        # In short columns of small counts, a change in one entry would already look far.
        if distances.min() > max(_FAR**2 * m, 2) * value**2:
            is_fill |= is_constant & (X.column_sums == total)
    return is_fill
