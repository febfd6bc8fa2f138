"""A dense matrix in memory."""

import math
from typing import Any, Self

import numpy as np

from fastnmf import _kernels
from fastnmf._checks import check_entries
from fastnmf._data.base import MISSING, Data, Loss, draft_unit, unit_for, working_dtype
from fastnmf._typing import Array

_CHUNK = 2**19  # entries converted at a time, so that no second copy of X exists


class Dense(Data):
    """One packed copy of X, which serves both orientations. dense.pyx describes the layout."""

    _tall: bool
    _offset: Array | None = None
    _free: Array | None = None

    def __init__(self, X: Array, observed: Array | None, draft: bool) -> None:
        self.shape = X.shape
        self.dtype = np.dtype(np.float32) if draft else working_dtype(X.dtype)
        self.n_stored = X.size
        self.masked, self.is_draft = observed is not None, draft
        self._tall = X.shape[0] > X.shape[1]
        self.unit = 1.0
        if draft:
            largest = X.max() if observed is None else X.max(where=observed, initial=0)
            self.unit = draft_unit(float(largest))
        if self._tall:
            largest = self._pack(X.T, None if observed is None else observed.T)
        else:
            largest = self._pack(X, observed)
        if not largest < math.inf:
            check_entries("X", X, observed)
            raise ValueError(f"X has entries too large for {working_dtype(X.dtype)}: scale it down")
        rest = 1.0 if draft else unit_for(largest, self.dtype)
        _kernels.load("packing", self.dtype).scale(self._panels, 1 / rest)
        self.unit *= rest

    def _pack(self, X: Array, observed: Array | None) -> float:
        """Copy a wide X into panels. Return its largest entry, or NaN if any is invalid."""
        kernels = _kernels.load("packing", self.dtype)
        (short, long), width = X.shape, kernels.PANEL_WIDTH
        n_panels = -(-long // width)
        self._panels = _aligned_zeros((n_panels * short + kernels.SPARE_ROWS, width), self.dtype)
        is_ready = X.dtype == self.dtype and X.flags.aligned and observed is None
        step, maxima = n_panels if is_ready else max(8, _CHUNK // (short * width)), []
        for first in range(0, n_panels, step):
            last = min(first + step, n_panels)
            columns = np.s_[:, first * width : last * width]
            chunk = source = X[columns]
            if not is_ready:
                chunk = np.empty_like(source, self.dtype)
                with np.errstate(over="ignore", invalid="ignore"):
                    np.multiply(source, np.float64(1 / self.unit), out=chunk, dtype=np.float64)
            if observed is not None:
                chunk[source < 0] = np.nan
                chunk[~observed[columns]] = MISSING
            has_negative, largest = kernels.pack(chunk, self._panels[first * short : last * short])
            maxima.append(math.nan if has_negative and observed is None else largest)
        return float(np.max(maxima))

    @property
    def _kernels(self) -> Any:
        return _kernels.load("dense", self.dtype)

    @property
    def _storage(self) -> tuple[Array, bool, Array | None]:
        return self._panels, self.masked, self._offset

    @property
    def _columns_are_long(self) -> bool:
        return self._tall == self.transposed

    def _short_first(self, Wt: Array, H: Array) -> tuple[Array, Array]:
        if self._free is not None:
            Wt, H = Wt[self._free], H[self._free]
        return (Wt, H) if self._columns_are_long else (H, Wt)

    def entry_product(self, entry: str, Wt: Array, H: Array, weights: Array, out: Array) -> Array:
        kernels = self._kernels
        product = kernels.long_product if self._columns_are_long else kernels.short_product
        product(entry, self._storage, *self._short_first(Wt, H), weights, out)
        return out

    def column_losses(self, loss: Loss, Wt: Array, H: Array) -> Array:
        factors = self._short_first(Wt, H)
        losses: Array = self._kernels.sums(
            loss, self._storage, *factors, not self._columns_are_long
        )
        return losses

    def holding(self, Wt: Array, H: Array, free: Array) -> Self:
        view = self._twin()
        if self._free is None:
            view._offset = _aligned_zeros(self._panels.shape, self.dtype)
            joining, leaving = np.setdiff1d(np.arange(len(H)), free), free[:0]
        else:
            joining, leaving = np.setdiff1d(self._free, free), np.setdiff1d(free, self._free)
        view._free = None
        change = np.vstack([Wt[joining], -Wt[leaving]]), np.vstack([H[joining], H[leaving]])
        self._kernels.add_to_offset(view._storage, *view._short_first(*change))
        view._free = free
        return view


def _aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)
