"""A sparse matrix in memory."""

import copy
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse

from fastnmf import _kernels
from fastnmf._base.checks import (
    EntryError,
    check_layout,
    check_mask,
    check_shape,
    check_size,
    is_invalid,
)
from fastnmf._base.typing import Array, DType
from fastnmf._data.base import FLOAT32, MISSING, Data, working_dtype
from fastnmf._data.source import MemorySource
from fastnmf._kernels import Compressed, Entry, EntryLoss, SparseView


class SparseSource(MemorySource):
    """A scipy.sparse matrix, as CSC or CSR. A missing entry is a stored one."""

    def __init__(self, X: Any, mask: Any, missing: Any) -> None:
        check_layout("X", X.shape, X.dtype)
        check_size(X.shape, X.nnz)
        matrix, largest = _canonical("X", X)
        holes = [] if mask is None else [scipy.sparse.csr_array(~check_mask(mask, X.shape))]
        if missing is not None:
            check_shape("missing", missing.shape, X.shape)
            holes.append(_canonical("missing", missing)[0].astype(bool))
        hidden: Any = sum(holes[1:], holes[0]).asformat(matrix.format) if holes else None
        self.n_missing = 0 if hidden is None else hidden.count_nonzero()
        if self.masked:
            matrix = matrix.copy()
            matrix.data[_is_among(matrix, hidden)] = 0
            largest = _kernels.survey(_compressed(matrix))[2]
        if not largest < math.inf:
            by_rows = matrix.tocsr().tocoo()
            first = is_invalid(by_rows.data).argmax()
            row, column = int(by_rows.row[first]), int(by_rows.col[first])
            raise EntryError("X", row, column, float(by_rows.data[first]))
        if self.masked:
            hidden = hidden.astype(matrix.dtype)
            hidden.data[hidden.data != 0] = MISSING
            matrix = matrix + hidden
        self._adopt(matrix, largest)

    def _adopt(self, matrix: Any, largest: float) -> None:
        self.shape = matrix.shape
        self.dtype = matrix.dtype
        self.n_stored = matrix.nnz
        self._matrix = matrix
        self._largest = largest

    def store_as(self, dtype: DType, unit: float | None = None) -> Data:
        unit = unit or self._default_unit(self._largest, dtype)
        given = _compressed(self._matrix)
        scale = 1 / unit  # The kernels apply it, so that the caller's values need no copy.
        if dtype != self.dtype:
            values = np.multiply(given.values, scale, out=np.empty(len(given.values), dtype))
            given = given._replace(values=values)
            scale = 1
        is_flipped = self._matrix.format == "csr"
        common = self.shape, dtype, unit, self.n_stored, self.masked
        return Sparse(*common, _Entries(given), is_flipped, scale)

    def take(self, rows: Array | None, columns: Array | None) -> Self:
        matrix = self._matrix if columns is None else self._matrix[:, columns]
        matrix = matrix if rows is None else matrix[rows]
        part = copy.copy(self)
        part.n_missing = self.n_missing and int(np.sum(matrix.data == MISSING))
        part._adopt(matrix, float(matrix.data.max(initial=0)))
        return part


class _Entries:
    """The stored entries in the order that they came in and, once it is needed, in the other."""

    def __init__(self, given: Compressed) -> None:
        self.given = given

    def __reduce__(self) -> tuple[Any, ...]:
        return _aligned_entries, tuple(self.given)

    @cached_property
    def flipped(self) -> Compressed:
        return _kernels.transposed(self.given)


@dataclass(eq=False)
class Sparse(Data):
    """`scale` times the entries as they were given, or their transpose if `is_flipped`."""

    entries: _Entries
    is_flipped: bool
    scale: float

    def __sizeof__(self) -> int:
        return 2 * sum(array.nbytes for array in self.entries.given[1:])

    @cached_property
    def T(self) -> Sparse:
        return replace(self, shape=self.shape[::-1], is_flipped=not self.is_flipped)

    @cached_property
    def _view(self) -> SparseView:
        matrix = self.entries.flipped if self.is_flipped else self.entries.given
        # A vector should be no wider than a typical column can fill.
        lanes = 8 if self.dtype == FLOAT32 and self.n_stored > 8 * self.shape[1] else 4
        return SparseView(matrix, self.scale, self.masked, lanes)

    @property
    def loss_precision(self) -> float:
        return self.eps

    @property
    def _sums_faster_by_rows(self) -> bool:
        return self.shape[0] < self.shape[1]  # Each column has a cost of its own.

    def entry_product(self, entry: Entry, Wt: Array, H: Array, weights: Array) -> Array:
        return _kernels.sparse_product(entry, self._view, Wt, H, weights)

    def columns(self, indices: Array) -> Array:
        _, starts, rows, values = self._view.matrix
        found = np.zeros((len(indices), self.shape[0]), self.dtype)
        for column, first, last in zip(found, starts[indices], starts[indices + 1], strict=True):
            column[rows[first:last]] = np.maximum(values[first:last], 0) * self.scale
        return found

    def column_losses(self, loss: EntryLoss, Wt: Array, H: Array) -> Array:
        losses = _kernels.excess_losses(loss, self._view, Wt, H)
        # Against a zero, the divergence is y and the squared error y^2: both sum in closed form.
        if loss == "kl":
            losses += Wt.sum(axis=1, dtype=np.float64) @ H
        else:
            G = _kernels.gram(np.asarray(Wt, np.float64))
            _kernels.quadratic_form(np.asarray(H, np.float64), G, add_to=losses)
        return np.maximum(losses, 0, out=losses)


def join(grid: list[list[Any]]) -> Any:
    """Return one matrix from rows of blocks, once their indices are known to be sound."""

    def sound(block: Any) -> Any:
        matrix = block if scipy.sparse.issparse(block) else scipy.sparse.coo_array(block)
        return _canonical("X", matrix)[0]

    return scipy.sparse.block_array([[sound(block) for block in row] for row in grid])


def _compressed(matrix: Any) -> Compressed:
    """View a CSC matrix, or the transpose of a CSR one, as the kernels read it."""
    n_rows = matrix.shape[0] if matrix.format == "csc" else matrix.shape[1]
    return _aligned(n_rows, matrix.indptr, matrix.indices, matrix.data)


def _aligned(n_rows: int, starts: Array, rows: Array, values: Array) -> Compressed:
    starts = np.require(starts, np.int64, ["C", "A"])
    rows = np.require(rows, np.int32, ["C", "A"])
    return Compressed(n_rows, starts, rows, np.require(values, None, ["C", "A"]))


def _aligned_entries(*compressed: Any) -> _Entries:
    """Unpickle entries. An array in a message may not be aligned."""
    return _Entries(_aligned(*compressed))


def _canonical(name: str, X: Any) -> tuple[Any, float]:
    """Return X as CSC or CSR of floats, sorted and without duplicates, and its largest entry.

    That is NaN if an entry is invalid. X itself is not touched, and its flags are not trusted.
    """
    try:  # SciPy's conversions trust the indices, so those are checked first.
        if X.format in ("csc", "csr", "bsr"):
            build = getattr(scipy.sparse, f"{X.format}_array")
            matrix = build((X.data, X.indices, X.indptr), X.shape)
            if (np.diff(matrix.indptr) < 0).any():
                raise ValueError("indptr must not decrease")
            if X.format == "bsr" or matrix.indices.dtype != np.int32:
                matrix.check_format(full_check=True)
        else:
            listed = X.tocoo()
            matrix = scipy.sparse.coo_array((listed.data, (listed.row, listed.col)), X.shape)
        # Floats before duplicates are added, as a small integer type could overflow.
        matrix.data = matrix.data.astype(working_dtype(X.dtype), copy=False)
        matrix = matrix if matrix.format in ("csc", "csr") else matrix.tocsr()
        is_in_range, is_sorted, largest = _kernels.survey(_compressed(matrix))
        if not is_in_range:
            raise ValueError("an index is out of range")
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse matrix: {error}") from error
    if not is_sorted:
        matrix = matrix.copy()
        matrix.sum_duplicates()
        largest = _kernels.survey(_compressed(matrix))[2]
    if X.dtype == bool:  # True and True make True.
        np.minimum(matrix.data, 1, out=matrix.data)
        largest = min(largest, 1)
    return matrix, largest


def _is_among(matrix: Any, marks: Any) -> Array:
    """Say for each stored entry whether `marks`, of the same format, is True there."""
    numbered = copy.copy(matrix)
    numbered.data = np.arange(1, matrix.nnz + 1)
    found = np.zeros(matrix.nnz + 1, bool)
    found[numbered.multiply(marks).data] = True
    return found[1:]
