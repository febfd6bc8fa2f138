"""The choice of storage for the caller's X."""

from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from fastnmf._base.checks import is_invalid
from fastnmf._base.extras import require
from fastnmf._base.labels import Matrix, as_labels, in_order, is_instance
from fastnmf._base.typing import Array
from fastnmf._data.containers import labelled
from fastnmf._data.memory import in_memory, is_sparse
from fastnmf._data.source import Source
from fastnmf._data.streamed import StreamedSource

_LARGE_MAP = 2**25  # entries of a memory map, past which it is not copied whole


def open_source(X: Any, mask: Any = None, missing: Any = None) -> Source:
    """Wrap X, with its labels and the marks of its missing entries."""
    if isinstance(X, Source):
        return X
    if is_instance(X, "anndata", "AnnData"):  # cells x genes, as its marks are
        mask, missing = (
            None if marks is None else np.transpose(marks) for marks in (mask, missing)
        )
    matrix = labelled(X)
    if is_instance(mask, "pandas", "DataFrame"):
        marks = Matrix(mask.to_numpy(), as_labels(mask.index), as_labels(mask.columns))
        mask = in_order(marks, matrix, "mask")
    source = _choose(matrix.X, mask, missing)
    for labels, length in zip((matrix.row_labels, matrix.column_labels), source.shape, strict=True):
        if labels is not None and labels.shape != (length,):
            raise ValueError(f"X has shape {source.shape}, but labels of shape {labels.shape}")
    source.labels = replace(matrix, X=None)
    return source


def read_entries(X: Any, rows: Array, columns: Array) -> Array:
    """Return a small part of a bare matrix, with NaN for each entry that no model would take."""
    X = _unwrapped(X)
    if is_instance(X, "dask.array", "Array") or is_instance(X, "h5py", "Dataset"):
        with closing(_choose(X, None, None).take(rows, columns).store()) as data:
            return data.T.columns(np.arange(len(rows))) * data.unit
    if is_sparse(X):
        part = (X if X.format == "csc" else X.tocsr())[rows][:, columns].toarray()
    else:
        part = np.asanyarray(X)[np.ix_(rows, columns)]
    part = np.asarray(np.ma.filled(part.astype(np.float64), np.nan))
    return np.where(is_invalid(part), np.nan, part)


def _unwrapped(X: Any) -> Any:
    if is_instance(X, "xarray", "DataArray"):
        X = X.data
    return require("dask.array").from_zarr(X) if is_instance(X, "zarr", "Array") else X


def _choose(X: Any, mask: Any, missing: Any) -> Source:
    X = _unwrapped(X)
    is_lazy = is_instance(X, "dask.array", "Array")
    is_marked = mask is not None or missing is not None
    is_large_map = isinstance(X, np.memmap) and X.size > _LARGE_MAP and not is_marked
    if not (is_lazy or is_large_map or is_instance(X, "h5py", "Dataset")):
        if hasattr(X, "__dask_graph__"):
            raise TypeError("of Dask's collections, X can only be an array: call to_dask_array")
        return in_memory(X, mask, missing)
    if is_marked:
        raise ValueError("a matrix that is read in blocks cannot take a mask: load it into memory")
    if not is_lazy:
        return StreamedSource(X)
    from fastnmf._data.lazy import DaskSource

    return DaskSource(X)
