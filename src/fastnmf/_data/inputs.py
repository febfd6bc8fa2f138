"""The choice of storage for the caller's X."""

from contextlib import closing
from typing import Any

import numpy as np

from fastnmf._base.checks import is_invalid
from fastnmf._base.labels import Matrix, in_order, is_instance
from fastnmf._base.typing import Array
from fastnmf._data.containers import labelled
from fastnmf._data.memory import in_memory, is_sparse
from fastnmf._data.packed import zarr_values
from fastnmf._data.source import Source
from fastnmf._data.streamed import StreamedSource

_LARGE_MAP = 2**25  # entries of a memory map, past which it is not copied whole


def open_source(X: Any, mask: Any = None, missing: Any = None) -> Source:
    """Wrap X, with its labels and the marks of its missing entries."""
    if isinstance(X, Source):
        return X
    matrix = labelled(X)
    if mask is not None:
        mask = _aligned_mask(mask, X, matrix)
    if is_sparse(missing) and is_instance(X, "anndata", "AnnData"):
        missing = missing.T
    source = _choose(matrix.X, mask, missing)
    for labels, length in zip((matrix.row_labels, matrix.column_labels), source.shape, strict=True):
        if labels is not None and labels.shape != (length,):
            raise ValueError(f"X has shape {source.shape}, but labels of shape {labels.shape}")
    source.labels = Matrix(None, matrix.row_labels, matrix.column_labels, matrix.image_shape)
    return source


def read_entries(X: Any, rows: Array, columns: Array) -> Array:
    """Return a small part of a bare matrix, with NaN for each entry that no model would take."""
    X = _lazy_if_zarr(X)
    if is_instance(X, "dask.array", "Array") or is_instance(X, "h5py", "Dataset"):
        with closing(_choose(X, None, None).take(rows, columns).store()) as data:
            return data.T.columns(np.arange(len(rows))) * data.unit
    if is_sparse(X):
        indexable = X if X.format == "csc" else X.tocsr()
        part = indexable[rows][:, columns].toarray()
    else:
        part = np.asanyarray(X)[np.ix_(rows, columns)]
    part = np.asarray(np.ma.filled(part.astype(np.float64), np.nan))
    return np.where(is_invalid(part), np.nan, part)


def _aligned_mask(mask: Any, X: Any, matrix: Matrix) -> Any:
    """Return the entries of a mask that came with X, in the order of `matrix`, which X became."""
    are_xarrays = all(is_instance(array, "xarray", "DataArray") for array in (X, mask))
    if are_xarrays and set(mask.dims) == set(X.dims):
        mask = mask.transpose(*X.dims)
    marks = labelled(mask, "mask")
    if is_instance(X, "anndata", "AnnData"):  # Its mask is cells x genes, as it is.
        marks = Matrix(np.transpose(marks.X), marks.column_labels, marks.row_labels)
    if marks.row_labels is None and marks.column_labels is None:
        return marks.X
    return in_order(marks, matrix, "mask")


def _lazy_if_zarr(X: Any) -> Any:
    return zarr_values(X) if is_instance(X, "zarr", "Array") else X


def _choose(X: Any, mask: Any, missing: Any) -> Source:
    """Return the storage that suits a bare matrix."""
    X = _lazy_if_zarr(X)
    is_lazy = is_instance(X, "dask.array", "Array")
    if not is_lazy and hasattr(X, "__dask_graph__"):
        raise TypeError("of Dask's collections, X can only be an array: call to_dask_array")
    is_marked = mask is not None or missing is not None
    is_large_map = isinstance(X, np.memmap) and X.size > _LARGE_MAP
    is_streamed = is_instance(X, "h5py", "Dataset") or (is_large_map and not is_marked)
    if not (is_lazy or is_streamed):
        return in_memory(X, mask, missing)
    if is_marked:
        raise ValueError("a matrix that is read in blocks cannot take a mask: load it into memory")
    if is_streamed:
        return StreamedSource(X)
    from fastnmf._data.lazy import DaskSource

    return DaskSource(X)
