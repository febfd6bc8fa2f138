"""The caller's matrix, and the choice of storage for it."""

from typing import Any

import numpy as np

from fastnmf._checks import check_matrix, check_size
from fastnmf._data.base import Data, working_dtype
from fastnmf._data.dense import Dense


class Source:
    """X as it was given, with its layout checked. Its entries are checked as it is stored."""

    def __init__(self, X: Any) -> None:
        if np.ma.is_masked(X):
            raise ValueError("X has masked entries, which are not supported: fill them in")
        self.matrix = check_matrix("X", X)
        self.size = self.matrix.size
        check_size(self.matrix.shape, self.size)

    def store(self, *, draft: bool = False) -> Data:
        """Return X ready for the kernels. A draft is a float32 copy of float64 data."""
        return Dense(self.matrix, None, draft and working_dtype(self.matrix.dtype) == np.float64)
