"""The numbers inside DataFrames and AnnData."""

from typing import Any

import numpy as np

from fastnmf._base.extras import require
from fastnmf._base.labels import Matrix, as_labels, is_instance


def labelled(X: Any) -> Matrix:
    """Split any input into its numbers and its labels."""
    if isinstance(X, Matrix):
        return Matrix(X.X, as_labels(X.row_labels), as_labels(X.column_labels), X.image_shape)
    if is_instance(X, "pandas", "DataFrame"):
        return Matrix(_frame_values(X), as_labels(X.index), as_labels(X.columns))
    if is_instance(X, "anndata", "AnnData"):
        return Matrix(_anndata_values(X).T, as_labels(X.var_names), as_labels(X.obs_names))
    return Matrix(X)


def _frame_values(frame: Any) -> Any:
    dtypes = set(frame.dtypes)
    for dtype in dtypes:
        if dtype.kind not in "biuf":
            column = frame.columns[list(frame.dtypes).index(dtype)]
            raise TypeError(
                f"X must hold numbers, but its column {column!r} holds {dtype}: make it the index"
                " if it holds names, or else convert or drop it"
            )
    if any(is_instance(dtype, "pandas", "SparseDtype") for dtype in dtypes):
        is_single = all(getattr(dtype, "subtype", dtype) == np.float32 for dtype in dtypes)
        return _sparse_values(frame, np.float32 if is_single else np.float64)
    if len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype):
        return frame.to_numpy()
    return frame.to_numpy(np.float64, na_value=np.nan)


def _sparse_values(frame: Any, dtype: Any) -> Any:
    """Gather the entries that are not 0, a column at a time."""
    rows, values = [], []
    for name, column in frame.items():
        array, fill = column.array, getattr(column.dtype, "fill_value", 1)
        is_nan = require("pandas").isna(fill)
        if is_nan and array.sp_index.ngaps:
            raise ValueError(
                f"the gaps in X's sparse column {name!r} are NaN: pass X.fillna(0), and mark any"
                " that are unknown as missing"
            )
        if is_nan or fill == 0:
            where, stored = array.sp_index.indices, array.sp_values.astype(dtype)
        else:
            where, stored = np.arange(len(array)), column.to_numpy(dtype, na_value=np.nan)
        rows.append(where[stored != 0])
        values.append(stored[stored != 0])
    parts = np.concatenate(values), np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    return require("scipy.sparse").csc_array(parts, frame.shape)


def _anndata_values(adata: Any) -> Any:
    if adata.isbacked:
        if adata.is_view:
            raise ValueError(
                "X is a view of a backed AnnData: call its to_memory(), or save it first"
            )
        return lazy_values(adata.file["X"])
    if adata.X is None:
        raise ValueError("this AnnData has no X: put the counts there")
    return adata.X


def lazy_values(stored: Any) -> Any:
    """Return a Dask array over AnnData's X in HDF5 or Zarr, whose tasks open it for themselves."""
    require("dask.array")
    if hasattr(stored, "shape"):
        chunks = [max(1, 2**22 // stored.shape[1]), stored.shape[1]]
    else:  # about as many stored entries in each block
        chunks = [int(length) for length in stored.attrs["shape"]]
        axis = int(stored.attrs["encoding-type"] == "csc_matrix")
        chunks[axis] = max(1, chunks[axis] * 2**22 // max(stored["data"].shape[0], 2**22))
    return require("anndata.experimental").read_elem_lazy(stored, chunks=tuple(chunks))
