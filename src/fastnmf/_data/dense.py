"""A dense matrix in memory."""

import math
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from fastnmf import _kernels
from fastnmf._base.checks import (
    EntryError,
    check_entries,
    check_mask,
    check_matrix,
    check_shape,
    check_size,
)
from fastnmf._base.typing import Array
from fastnmf._data.base import (
    MISSING,
    ColumnWork,
    Data,
    Loss,
    Sums,
    add_up,
    draft_unit,
    unit_for,
    working_dtype,
)
from fastnmf._data.source import Source

_CHUNK = 2**17  # entries converted at a time, so that no second copy of X exists
_BLOCK_BYTES = 2**22  # a block of columns that stays in cache from one pass to the next


class DenseSource(Source):
    """An array, a masked array, or anything that NumPy makes an array of."""

    _places: list[Array] | None = None  # of the rows and the columns, in the X they were taken from

    def __init__(self, X: Any, mask: Any, missing: Any) -> None:
        self._matrix = check_matrix("X", X)
        self.shape, self.n_stored = self._matrix.shape, self._matrix.size
        check_size(self.shape, self.n_stored)
        observed: list[Any] = [~X.mask] if isinstance(X, np.ma.MaskedArray) and X.mask.any() else []
        if mask is not None:
            observed.append(check_mask(mask, self.shape))
        if missing is not None:
            check_shape("missing", missing.shape, self.shape)
            observed.append(~missing.astype(bool).toarray())
        seen = reduce(np.logical_and, observed) if observed else None
        self.n_missing = 0 if seen is None else seen.size - int(np.count_nonzero(seen))
        self._observed = seen if self.masked else None

    def store(self, *, draft: bool = False) -> Data:
        draft &= working_dtype(self._matrix.dtype) == np.float64
        try:
            return Dense(self._matrix, self._observed, draft)
        except EntryError as error:
            raise (error.moved(*self._places) if self._places else error) from None

    def take(self, rows: Array | None, columns: Array | None) -> Self:
        def part(A: Array) -> Array:
            A = A if columns is None else A.take(columns, axis=1)
            return A if rows is None else A.take(rows, axis=0)

        observed = None if self._observed is None else part(self._observed)
        taken = type(self)(part(self._matrix), observed, None)
        places = zip(self._places or map(np.arange, self.shape), (rows, columns), strict=True)
        taken._places = [old if new is None else old[new] for old, new in places]
        return taken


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
        seen: Any = {} if observed is None else {"where": observed, "initial": 0}
        largest = float(X.max(**seen))
        is_valid = largest < math.inf and (observed is None or X.min(**seen) >= 0)
        if is_valid:
            self.unit = draft_unit(largest) if draft else unit_for(largest, self.dtype)
            wide = (X.T, None if observed is None else observed.T) if self._tall else (X, observed)
            is_valid = not self._pack(*wide, 1 / self.unit) or self.masked
        if not is_valid:
            check_entries("X", X, observed)
            raise ValueError(f"X has entries too large for {working_dtype(X.dtype)}: scale it down")

    def _pack(self, X: Array, observed: Array | None, factor: float) -> bool:
        """Copy a multiple of a wide X into panels, and say whether any entry is below 0."""
        kernels = _kernels.load("packing", self.dtype)
        (short, long), width = X.shape, kernels.PANEL_WIDTH
        n_panels = -(-long // width)
        self._panels = _aligned((n_panels * short + kernels.SPARE_ROWS, width), self.dtype)
        self._panels[-kernels.SPARE_ROWS :] = 0
        is_ready = X.dtype in kernels.DTYPES and X.flags.aligned and observed is None
        step, has_negative = n_panels if is_ready else max(8, _CHUNK // (short * width)), False
        for first in range(0, n_panels, step):
            last = min(first + step, n_panels)
            columns = np.s_[:, first * width : last * width]
            chunk = X[columns]
            if not is_ready:
                with np.errstate(over="ignore"):  # of an entry that is missing
                    chunk = chunk.astype(working_dtype(X.dtype))
            if observed is not None:
                chunk[~observed[columns]] = MISSING
            has_negative |= kernels.pack(chunk, factor, self._panels[first * short : last * short])
        return has_negative

    def rescale(self, unit: float) -> None:
        if unit != self.unit:
            _kernels.load("packing", self.dtype).scale(self._panels, self.unit / unit)
        super().rescale(unit)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pack again, since this machine's vectors may be of another width."""
        vars(self).update(state)
        (short, long), width = sorted(self.shape), self._panels.shape[1]
        panels = self._panels[: -(-long // width) * short].reshape(-1, short, width)
        self._pack(np.hstack(list(panels))[:, :long], None, 1)

    def __sizeof__(self) -> int:
        return self._panels.nbytes

    @cached_property
    def _storage(self) -> tuple[Array, bool, Array | None, bool]:
        return self._panels, self.masked, self._offset, self._columns_are_long

    @property
    def _columns_are_long(self) -> bool:
        return self._tall == self.transposed

    def entry_product(self, entry: str, Wt: Array, H: Array, weights: Array) -> Array:
        if self._free is not None:
            Wt, H = Wt[self._free], H[self._free]
        kernels = _kernels.load("dense", self.dtype)
        product: Array = kernels.product(entry, self._storage, Wt, H, weights)
        return product

    def column_losses(self, loss: Loss, Wt: Array, H: Array) -> Array:
        losses: Array = _kernels.load("dense", self.dtype).column_sums(loss, self._storage, Wt, H)
        return losses

    def columns(self, indices: Array) -> Array:
        (short, long), width = sorted(self.shape), self._panels.shape[1]
        if self._columns_are_long:
            rows = (indices // width * short)[:, None] + np.arange(short)
            found = self._panels[rows, indices[:, None] % width]
        else:
            rows = indices[:, None] + np.arange(-(-long // width)) * short
            found = self._panels[rows].reshape(len(indices), -1)[:, :long]
        return np.asarray(np.maximum(found, 0))

    def over_columns(self, work: ColumnWork, *arrays: Array, hold: bool = False) -> Sums:
        if self._panels.nbytes < 4 * _BLOCK_BYTES or not self._columns_are_long:
            return work(self, *arrays)
        (short, long), width = self.shape, self._panels.shape[1]
        step = _BLOCK_BYTES // (short * self.dtype.itemsize) // width * width
        if step < 2048:  # each block has its own copies of W, which would cost more than it saves
            return work(self, *arrays)
        return add_up(
            work(self._block(first, step), *(A[..., first : first + step] for A in arrays))
            for first in range(0, long, step)
        )

    def _block(self, first: int, count: int) -> Self:
        block, (short, long), width = self._twin(), self.shape, self._panels.shape[1]
        block.shape = short, min(count, long - first)
        rows = -(-block.shape[1] // width) * short + len(self._panels) - -(-long // width) * short
        block._panels = self._panels[first // width * short :][:rows]
        return block

    def holding(self, Wt: Array, H: Array, free: Array) -> Self:
        view = self._twin()
        if self._free is None:
            view._offset = _aligned(self._panels.shape, self.dtype)
            view._offset[:] = 0
            joining, leaving = np.setdiff1d(np.arange(len(H)), free), free[:0]
        else:
            joining, leaving = np.setdiff1d(self._free, free), np.setdiff1d(free, self._free)
        change = np.vstack([Wt[joining], -Wt[leaving]]), np.vstack([H[joining], H[leaving]])
        _kernels.load("dense", self.dtype).add_to_offset(view._storage, *change)
        view._free = free
        return view


def _aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)
