"""A dense matrix in memory."""

import math
from typing import Any

import numpy as np

from fastnmf import _kernels
from fastnmf._checks import check_entries
from fastnmf._data.base import Data, Loss, unit_for, working_dtype
from fastnmf._typing import Array


class Dense(Data):
    """One packed copy of X, which serves both orientations. dense.pyx describes the layout."""

    def __init__(self, X: Array) -> None:
        self.shape = X.shape
        self.dtype = working_dtype(X.dtype)
        self.n_stored = X.size
        self._tall = X.shape[0] > X.shape[1]
        self._panels = _pack(X.T if self._tall else X, self.dtype, self._kernels.PANEL_WIDTH)
        largest = float(self._panels.max())
        if not (self._panels.min() >= 0 and largest < math.inf):
            check_entries("X", X)
            raise ValueError(f"X has entries too large for {self.dtype}: scale it down")
        self.unit = unit_for(largest, self.dtype)
        self._panels *= 1 / self.unit

    @property
    def _kernels(self) -> Any:
        return _kernels.load("dense", self.dtype)

    @property
    def _columns_are_long(self) -> bool:
        return self._tall == self.transposed

    def product(self, Wt: Array, out: Array | None = None) -> Array:
        no_model = np.empty((0, self.shape[0]), self.dtype), self.empty_factor(0)
        return self._product("value", *no_model, Wt, out)

    def ratio_product(
        self, Wt: Array, H: Array, out: Array | None = None, weights: Array | None = None
    ) -> Array:
        return self._product("ratio", Wt, H, Wt if weights is None else weights, out)

    def column_losses(self, loss: Loss, Wt: Array, H: Array) -> Array:
        factors = (Wt, H) if self._columns_are_long else (H, Wt)
        losses: Array = self._kernels.sums(loss, self._panels, *factors, not self._columns_are_long)
        return losses

    def _product(self, entry: str, Wt: Array, H: Array, weights: Array, out: Array | None) -> Array:
        if out is None:
            out = self.empty_factor(len(weights))
        if self._columns_are_long:
            self._kernels.long_product(entry, self._panels, Wt, H, weights, out)
        else:
            self._kernels.short_product(entry, self._panels, H, Wt, weights, out)
        return out


def _pack(X: Array, dtype: np.dtype[Any], width: int) -> Array:
    """Copy X, of any dtype and strides, into zero-padded panels of `width` columns."""
    short, long = X.shape
    whole, rest = divmod(long, width)
    panels = _aligned_empty((whole + bool(rest), short, width), dtype)
    with np.errstate(over="ignore"):
        panels[:whole] = X[:, : whole * width].reshape(short, whole, width).swapaxes(0, 1)
        if rest:
            panels[whole, :, :rest], panels[whole, :, rest:] = X[:, -rest:], 0
    return panels


def _aligned_empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)
