"""The choice of storage for the caller's X."""

import sys
from dataclasses import replace
from typing import Any

from fastnmf._data.dense import DenseSource
from fastnmf._data.source import Source
from fastnmf._labels import is_instance, labelled


def is_sparse(value: Any) -> bool:
    """Say whether `value` is a scipy.sparse array or matrix, without importing scipy."""
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(value))


def open_source(X: Any, mask: Any = None, missing: Any = None) -> Source:
    """Wrap X. `mask` is True where an entry is observed; `missing` is a sparse list of the rest."""
    if isinstance(X, Source):
        return X
    if is_sparse(mask):
        raise TypeError("mask must be dense, True where observed: pass a sparse list as missing=")
    if not (missing is None or is_sparse(missing)):
        raise TypeError("missing must be a scipy.sparse matrix that marks the missing positions")
    if is_instance(X, "anndata", "AnnData"):  # cells x genes, as its marks are
        mask, missing = (None if marks is None else marks.T for marks in (mask, missing))
    matrix = labelled(X)
    source = _choose(matrix.X, mask, missing)
    for labels, length in zip((matrix.row_labels, matrix.column_labels), source.shape, strict=True):
        if labels is not None and labels.shape != (length,):
            raise ValueError(f"X has shape {source.shape}, but labels of shape {labels.shape}")
    source.labels = replace(matrix, X=None)
    return source


def _choose(X: Any, mask: Any, missing: Any) -> Source:
    if is_sparse(X):
        from fastnmf._data.sparse import SparseSource

        return SparseSource(X, mask, missing)
    return DenseSource(X, mask, missing)
