"""Zarr arrays whose numbers are packed, as xarray and netCDF write them."""

import base64
import math
from typing import Any

import numpy as np

from fastnmf._base.extras import require


def zarr_values(stored: Any) -> Any:
    """Return the values that a Zarr array stands for under the CF conventions, as a Dask array.

    xarray and netCDF write ``(value - add_offset) / scale_factor``, and a fill where there is no
    value. The fills become NaN.
    """
    X = require("dask.array").from_zarr(stored)
    attributes = stored.attrs
    if "_Unsigned" in attributes:
        raise ValueError("its integers are stored with another sign (_Unsigned): save it as floats")
    fills = _fill_values(stored)
    if not (fills or "scale_factor" in attributes or "add_offset" in attributes):
        return X
    values = X if X.dtype.kind == "f" else X.astype(np.float64)
    values = values * attributes.get("scale_factor", 1) + attributes.get("add_offset", 0)
    for fill in fills:
        values = np.where(fill == X, np.nan, values)
    return values


def _fill_values(stored: Any) -> list[float]:
    """Return the numbers, other than NaN, that mark a missing entry."""
    attributes = stored.attrs
    # In format 2, xarray keeps the fill in Zarr's own field, where other writers leave a 0.
    fill = stored.fill_value if "_ARRAY_DIMENSIONS" in attributes else None
    fill = attributes.get("_FillValue", fill)
    if isinstance(fill, str):  # In format 3, xarray writes a float as the base64 of its bytes.
        (fill,) = np.frombuffer(base64.b64decode(fill), "<f8").tolist()
    fills = [fill, *np.ravel(attributes.get("missing_value", [])).tolist()]
    return [fill for fill in fills if fill is not None and not math.isnan(fill)]
