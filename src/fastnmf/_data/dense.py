"""A dense matrix in memory."""

import math
from dataclasses import dataclass, replace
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
from fastnmf._base.typing import Array, DType
from fastnmf._data.base import ColumnWork, Data, Totals, add_up, working_dtype
from fastnmf._data.panels import Panels, aligned, pack
from fastnmf._data.source import MemorySource
from fastnmf._kernels import DenseView, Entry, EntryLoss

_BLOCK_BYTES = 2**22  # a block of columns that stays in cache from one pass to the next
_FEWEST_BLOCKS = 4  # a smaller X stays in cache as it is
_NARROWEST_BLOCK = 2048  # columns, since each block makes its own copies of W


class DenseSource(MemorySource):
    """An array, a masked array, or anything that NumPy makes an array of."""

    _places: list[Array] | None = None  # of the rows and the columns, in the X they were taken from

    def __init__(self, X: Any, mask: Any, missing: Any) -> None:
        self._matrix = check_matrix("X", X)
        self.shape = self._matrix.shape
        self.dtype = working_dtype(self._matrix.dtype)
        self.n_stored = self._matrix.size
        check_size(self.shape, self.n_stored)
        marks: list[Any] = []
        if isinstance(X, np.ma.MaskedArray) and X.mask.any():
            marks.append(~X.mask)
        if mask is not None:
            marks.append(check_mask(mask, self.shape))
        if missing is not None:
            check_shape("missing", missing.shape, self.shape)
            marks.append(~missing.astype(bool).toarray())
        observed = reduce(np.logical_and, marks) if marks else None
        if observed is not None:
            self.n_missing = observed.size - int(np.count_nonzero(observed))
        self._observed = observed if self.masked else None

    def store_as(self, dtype: DType, unit: float | None = None) -> Data:
        X, observed = self._matrix, self._observed
        seen: Any = {} if observed is None else {"where": observed, "initial": 0}
        largest = float(X.max(**seen))
        # Packing finds a negative entry too, but cannot tell it from the mark of a missing one.
        if not largest < math.inf or (self.masked and X.min(**seen) < 0):
            raise self._refusal()
        unit = unit or self._default_unit(largest, dtype)
        is_wide = X.shape[0] <= X.shape[1]
        if not is_wide:
            X = X.T
            observed = None if observed is None else observed.T
        panels, has_negative = pack(X, observed, 1 / unit, dtype)
        if has_negative and not self.masked:
            raise self._refusal()
        return Dense(self.shape, dtype, unit, self.n_stored, self.masked, panels, is_wide)

    def _refusal(self) -> ValueError:
        """Return the error that names the first entry which cannot be stored."""
        try:
            check_entries("X", self._matrix, self._observed)
        except EntryError as error:
            return error.moved(*self._places) if self._places else error
        return ValueError(f"X has entries too large for {self.dtype}: scale it down")

    def take(self, rows: Array | None, columns: Array | None) -> Self:
        def part(A: Array) -> Array:
            A = A if columns is None else A.take(columns, axis=1)
            return A if rows is None else A.take(rows, axis=0)

        observed = None if self._observed is None else part(self._observed)
        taken = type(self)(part(self._matrix), observed, None)
        places = zip(self._places or map(np.arange, self.shape), (rows, columns), strict=True)
        taken._places = [old if new is None else old[new] for old, new in places]
        return taken


@dataclass(eq=False)
class Dense(Data):
    """The matrix in `panels` if `is_wide`, and otherwise its transpose."""

    panels: Panels
    is_wide: bool

    def __sizeof__(self) -> int:
        return self.panels.values.nbytes

    @cached_property
    def T(self) -> Dense:
        common = self.shape[::-1], self.dtype, self.unit, self.n_stored, self.masked
        return Dense(*common, self.panels, not self.is_wide)

    @cached_property
    def _view(self) -> DenseView:
        return DenseView(self.panels.values, self.masked, None, self.is_wide)

    def entry_product(self, entry: Entry, Wt: Array, H: Array, weights: Array) -> Array:
        return _kernels.dense_product(entry, self._view, Wt, H, weights)

    def column_losses(self, loss: EntryLoss, Wt: Array, H: Array) -> Array:
        return _kernels.dense_losses(loss, self._view, Wt, H)

    def columns(self, indices: Array) -> Array:
        found = self.panels.columns(indices) if self.is_wide else self.panels.rows(indices)
        return np.asarray(np.maximum(found, 0))

    def over_columns(self, work: ColumnWork, *arrays: Array) -> Totals:
        if not self._blocks:
            return work(self, *arrays)
        return add_up(
            work(block, *(array[..., columns] for array in arrays))
            for columns, block in self._blocks
        )

    @cached_property
    def _blocks(self) -> list[tuple[slice, Dense]]:
        """Runs of columns that each fit in cache, or none if splitting X would not pay."""
        if not self.is_wide or self.panels.values.nbytes < _FEWEST_BLOCKS * _BLOCK_BYTES:
            return []
        m, n = self.shape
        step = _BLOCK_BYTES // (m * self.dtype.itemsize)
        step -= step % self.panels.width
        if step < _NARROWEST_BLOCK:
            return []
        blocks = []
        for first in range(0, n, step):
            part = self.panels.part(first, step)
            block = replace(self, shape=(m, part.long), n_stored=m * part.long, panels=part)
            blocks.append((slice(first, first + step), block))
        return blocks

    def freezing(self, Wt: Array, H: Array, free: Array) -> Data:
        offset = aligned(self.panels.values.shape, self.dtype)
        offset[:] = 0
        common = self.shape, self.dtype, self.unit, self.n_stored, self.masked
        all_free = _PartlyFrozen(*common, self.panels, self.is_wide, offset, np.arange(len(H)))
        return all_free.freezing(Wt, H, free)


@dataclass(eq=False)
class _PartlyFrozen(Dense):
    """X, with the part of Y that the components outside `free` make stored in `offset`."""

    offset: Array
    free: Array

    @cached_property
    def T(self) -> Dense:
        return replace(self, shape=self.shape[::-1], is_wide=not self.is_wide)

    @cached_property
    def _view(self) -> DenseView:
        return DenseView(self.panels.values, self.masked, self.offset, self.is_wide)

    def entry_product(self, entry: Entry, Wt: Array, H: Array, weights: Array) -> Array:
        return super().entry_product(entry, Wt[self.free], H[self.free], weights)

    def freezing(self, Wt: Array, H: Array, free: Array) -> Data:
        frozen = np.setdiff1d(self.free, free)
        thawed = np.setdiff1d(free, self.free)
        left = np.vstack([Wt[frozen], -Wt[thawed]])
        right = np.vstack([H[frozen], H[thawed]])
        _kernels.add_to_offset(self._view, left, right)
        return replace(self, free=free)
