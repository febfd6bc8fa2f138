"""The choice between dense and sparse storage, for a matrix in memory."""

import sys
from typing import Any

from fastnmf._data.dense import DenseSource
from fastnmf._data.source import MemorySource


def is_sparse(value: Any) -> bool:
    """Say whether `value` is a scipy.sparse array or matrix, without importing scipy."""
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(value))


def in_memory(X: Any, mask: Any = None, missing: Any = None) -> MemorySource:
    """Wrap X. `mask` is True where an entry is observed; `missing` is a sparse list of the rest."""
    if is_sparse(mask):
        raise TypeError("mask must be dense, True where observed: pass a sparse list as missing=")
    if not (missing is None or is_sparse(missing)):
        raise TypeError("missing must be a scipy.sparse matrix that marks the missing positions")
    if is_sparse(X):
        from fastnmf._data.sparse import SparseSource

        return SparseSource(X, mask, missing)
    return DenseSource(X, mask, missing)
