"""The numbers inside a DataFrame of pandas or polars."""

from typing import Any

import numpy as np

from fastnmf._base.checks import ArgumentTypeError, first_non_number
from fastnmf._base.extras import require
from fastnmf._base.typing import Array


def pandas_values(frame: Any, name: str) -> Any:
    """Return an array with NaN for what is missing, or a sparse array if any column is sparse."""
    dtypes = set(frame.dtypes)
    if not all(map(_is_numeric, dtypes)):
        _check_pandas_columns(frame, name)
        frame = frame.fillna(np.nan)  # pandas cannot convert its own NA among objects.
    if any(isinstance(dtype, require("pandas").SparseDtype) for dtype in dtypes):
        is_single = all(getattr(dtype, "subtype", dtype) == np.float32 for dtype in dtypes)
        return _sparse_values(frame, np.float32 if is_single else np.float64, name)
    is_plain = all(isinstance(dtype, np.dtype) and _is_numeric(dtype) for dtype in dtypes)
    if is_plain and len(dtypes) == 1:
        return frame.to_numpy()
    return frame.to_numpy(np.float64, na_value=np.nan)


def polars_values(frame: Any, name: str) -> Array:
    """Return an array with NaN for what is missing."""
    polars = require("polars")
    for column, dtype in frame.schema.items():
        if not (dtype.is_numeric() or dtype == polars.Boolean):
            raise ArgumentTypeError(
                name,
                f"must hold numbers, but its column {column!r} holds {dtype}: convert or drop it."
                " If it holds the names of the rows, a function such as fastnmf.nmf takes"
                f" fastnmf.Matrix({name}.drop({column!r}), {name}[{column!r}])",
            )
    is_single = all(dtype == polars.Float32 for dtype in frame.dtypes)
    return np.asarray(frame.cast(polars.Float32 if is_single else polars.Float64).to_numpy())


def _is_numeric(dtype: Any) -> bool:
    return dtype.kind in "biuf"


def _check_pandas_columns(frame: Any, name: str) -> None:
    """Refuse a column of anything but numbers. They may be Python objects, such as decimals."""
    for label, column in frame.items():
        if _is_numeric(column.dtype):
            continue
        if column.dtype == "category":  # Categories are names, even if they are numbers.
            held: str | None = "category"
        else:
            held = first_non_number(column.dropna().to_numpy(object))
        if held is not None:
            raise ArgumentTypeError(
                name,
                f"must hold numbers, but its column {label!r} holds {held}: make it the index if"
                " it holds names, or else convert or drop it",
            )


def _sparse_values(frame: Any, dtype: Any, name: str) -> Any:
    """Gather the entries that are not 0, a column at a time."""
    rows = []
    values = []
    for _, column in frame.items():
        places, entries = _stored_entries(column, dtype, name)
        is_kept = entries != 0
        rows.append(places[is_kept])
        values.append(entries[is_kept])
    starts = np.cumsum([0, *map(len, rows)])
    parts = np.concatenate(values), np.concatenate(rows), starts
    return require("scipy.sparse").csc_array(parts, frame.shape)


def _stored_entries(column: Any, dtype: Any, name: str) -> tuple[Array, Array]:
    """Return the rows of a column that may be other than 0, and the entries there."""
    pandas = require("pandas")
    if isinstance(column.dtype, pandas.SparseDtype):
        array = column.array
        is_nan_filled = pandas.isna(array.fill_value)
        if is_nan_filled and array.sp_index.ngaps:
            raise ValueError(
                f"the gaps in {name}'s sparse column {column.name!r} are NaN: pass"
                f" {name}.fillna(0), and mark any that are unknown as missing"
            )
        if is_nan_filled or array.fill_value == 0:
            return array.sp_index.indices, array.sp_values.astype(dtype)
    return np.arange(len(column)), column.to_numpy(dtype, na_value=np.nan)
