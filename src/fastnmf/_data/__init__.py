"""The only layer that knows how X is stored."""

from typing import Any

import numpy as np

from fastnmf._checks import check_matrix
from fastnmf._data.base import Data
from fastnmf._data.dense import Dense

__all__ = ["Data", "as_data"]


def as_data(X: Any) -> Data:
    """Check the caller's matrix and put it in the storage that suits it."""
    if np.ma.is_masked(X):
        raise ValueError("X has masked entries, which are not supported: fill them in")
    return Dense(check_matrix("X", X))
