"""The numbers and the labels inside other libraries' containers."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fastnmf._base.extras import require
from fastnmf._base.labels import Matrix, as_labels, is_instance
from fastnmf._data.frames import pandas_values, polars_values

_CHUNK = 2**22  # stored entries that a task reads: enough to hide the cost of opening the file
_CF_ENCODING = {"scale_factor", "add_offset", "_FillValue", "missing_value"}


def labelled(X: Any, name: str = "X") -> Matrix:
    """Split any input into its numbers and its labels. `name` is the argument's, for errors."""
    if isinstance(X, np.ndarray):
        return Matrix(X)
    if isinstance(X, Matrix):
        inner = labelled(X.X, name)
        rows = inner.row_labels if X.row_labels is None else as_labels(X.row_labels)
        columns = inner.column_labels if X.column_labels is None else as_labels(X.column_labels)
        return Matrix(inner.X, rows, columns, X.image_shape)
    if is_instance(X, "pandas", "DataFrame"):
        return Matrix(pandas_values(X, name), as_labels(X.index), as_labels(X.columns))
    if is_instance(X, "polars", "DataFrame"):
        return Matrix(polars_values(X, name), None, as_labels(X.columns))
    if is_instance(X, "xarray", "DataArray"):
        return _from_xarray(X)
    if is_instance(X, "xarray", "Dataset"):
        raise TypeError(f"{name} is a Dataset: pass one of its variables, {list(X.data_vars)}")
    if is_instance(X, "anndata", "AnnData"):
        return Matrix(_anndata_values(X).T, as_labels(X.var_names), as_labels(X.obs_names))
    return Matrix(X)


def _from_xarray(array: Any) -> Matrix:
    if array.dtype.kind in "iu" and _CF_ENCODING & array.attrs.keys():
        # These are a file's packed integers, which the reader was told to leave undecoded.
        xarray = require("xarray")
        decoded = xarray.decode_cf(xarray.Dataset({"X": array.variable}))
        array = array.copy(data=decoded["X"].data)
    if array.ndim != 2:
        return Matrix(array.data)
    rows, columns = (
        as_labels(array[dim].to_index()) if dim in array.coords else None for dim in array.dims
    )
    return Matrix(array.data, rows, columns)


def _anndata_values(adata: Any) -> Any:
    if adata.isbacked and adata.is_view:
        raise ValueError("X is a view of a backed AnnData: call its to_memory(), or save it first")
    try:
        X = adata.X
    except KeyError:  # It is backed by a file that has no X.
        X = None
    if X is None:
        layers = [layer for layer in adata.layers if layer is not None]
        raise ValueError(f"this AnnData has no X: put the counts there. Its layers are {layers}")
    if is_instance(X, "anndata.abc", "CSRDataset") or is_instance(X, "anndata.abc", "CSCDataset"):
        return lazy_values(X.group)
    if is_instance(X, "h5py", "Dataset") or is_instance(X, "zarr", "Array"):
        return lazy_values(X)
    return X


def lazy_values(stored: Any) -> Any:
    """Return a Dask array over a matrix as AnnData stores it, in HDF5 or Zarr.

    A dense matrix is stored as an array, and a sparse one as a group of arrays.
    """
    dask_array = require("dask.array")
    matrix = _sliceable(stored)
    if matrix is stored:
        n_stored = stored.size
        major = 0
        empty = np.empty((0, 0), matrix.dtype)
    else:
        n_stored = stored["data"].size
        major = 0 if matrix.format == "csr" else 1
        empty = require("scipy.sparse").coo_array((0, 0), dtype=matrix.dtype)
    lengths = [int(length) for length in matrix.shape]
    lengths[major] = max(1, lengths[major] * _CHUNK // max(n_stored, _CHUNK))
    chunks = dask_array.core.normalize_chunks(lengths, matrix.shape)
    if is_instance(stored, "h5py", "HLObject"):
        stored.file.flush()
        read = partial(_read_hdf5, Path(stored.file.filename).resolve(), stored.name)
    else:
        read = partial(_read, stored)
    return dask_array.map_blocks(read, chunks=chunks, dtype=matrix.dtype, meta=empty)


def _sliceable(stored: Any) -> Any:
    if hasattr(stored, "shape"):
        return stored
    return require("anndata").io.sparse_dataset(stored, should_cache_indptr=False)


def _read(stored: Any, block_info: Any = None) -> Any:
    """Return the chunk that Dask asks for."""
    rows, columns = block_info[None]["array-location"]
    return _sliceable(stored)[slice(*rows), slice(*columns)]


def _read_hdf5(path: Path, name: str, block_info: Any = None) -> Any:
    """Open the file for one chunk, since an open file cannot be sent to a worker."""
    h5py = require("h5py")
    try:
        file = h5py.File(path, "r")
    except BlockingIOError:
        # The calling process has it open for writing, and writes nothing during a fit. The lock
        # cannot always be skipped, since HDF5 refuses that within the process that holds it.
        file = h5py.File(path, "r", locking=False)
    with file:
        return _read(file[name], block_info)
