"""The numbers inside DataFrames and AnnData."""

from typing import Any

import numpy as np

from fastnmf._extras import require
from fastnmf._labels import Matrix, as_labels, is_instance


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
    if dtypes and all(
        is_instance(d, "pandas", "SparseDtype") and d.fill_value == 0 for d in dtypes
    ):
        return frame.sparse.to_coo()
    if len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype):
        return frame.to_numpy()
    return frame.to_numpy(np.float64, na_value=np.nan)


def _anndata_values(adata: Any) -> Any:
    if adata.isbacked:
        return _backed_values(adata)
    if adata.X is None:
        raise ValueError("this AnnData has no X: put the counts there")
    return adata.X


def _backed_values(adata: Any) -> Any:
    """Return a Dask array over the file, whose tasks open it for themselves."""
    require("dask.array")
    if adata.is_view:
        raise ValueError("X is a view of a backed AnnData: call its to_memory(), or save it first")
    stored = adata.file["X"]
    if hasattr(stored, "shape"):
        chunks = max(1, 2**22 // adata.n_vars), adata.n_vars
    else:  # about as many stored entries in each block
        share = 2**22 / max(len(stored["data"]), 2**22)
        by_cell = stored.attrs["encoding-type"] == "csr_matrix"
        chunks = tuple(  # type: ignore[assignment]
            max(1, int(share * length)) if is_split else length
            for length, is_split in zip(adata.shape, (by_cell, not by_cell), strict=True)
        )
    experimental = require("anndata.experimental")
    return experimental.read_elem_lazy(stored, chunks=chunks)
