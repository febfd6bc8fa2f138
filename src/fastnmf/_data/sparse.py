"""A sparse matrix in memory."""

import copy
import math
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
from fastnmf._base.typing import Array
from fastnmf._data.base import MISSING, Data, Loss, draft_unit, unit_for, working_dtype
from fastnmf._data.source import Source

Side = tuple[Array, ...]  # starts, indices and values


class SparseSource(Source):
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
            largest = _survey(matrix)[2]
        if not largest < math.inf:
            by_rows = matrix.tocsr().tocoo()
            first = is_invalid(by_rows.data).argmax()
            row, column = int(by_rows.row[first]), int(by_rows.col[first])
            raise EntryError("X", row, column, float(by_rows.data[first]))
        if self.masked:
            hidden = hidden.astype(matrix.dtype)
            hidden.data[hidden.data != 0] = MISSING
            matrix = matrix + hidden
        self._hold(matrix, largest)

    def _hold(self, matrix: Any, largest: float) -> None:
        self.shape, self.n_stored = matrix.shape, matrix.nnz
        self._matrix, self._largest = matrix, largest

    def store(self, *, draft: bool = False) -> Data:
        draft &= self._matrix.dtype == np.float64
        return Sparse(self._matrix, self._largest, self.masked, draft)

    def take(self, rows: Array | None, columns: Array | None) -> Self:
        matrix = self._matrix if columns is None else self._matrix[:, columns]
        matrix = matrix if rows is None else matrix[rows]
        part = copy.copy(self)
        part.n_missing = self.n_missing and int(np.sum(matrix.data == MISSING))
        part._hold(matrix, float(matrix.data.max(initial=0)))
        return part


class Sparse(Data):
    """The stored entries by columns and by rows. The second order is made when it is needed."""

    def __init__(self, matrix: Any, largest: float, masked: bool, draft: bool) -> None:
        self.shape, self.n_stored = matrix.shape, matrix.nnz
        self.dtype = np.dtype(np.float32) if draft else matrix.dtype
        self.masked, self.is_draft = masked, draft
        self.unit = draft_unit(largest) if draft else unit_for(largest, self.dtype)
        values = matrix.data
        if draft:
            values = np.multiply(values, 1 / self.unit, out=np.empty(len(values), np.float32))
        self._given_by_rows = matrix.format == "csr"
        self._sides = {self._given_by_rows: _side(matrix.indptr, matrix.indices, values)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)  # an array in a message may not be aligned
        self._sides = {by_rows: _side(*side) for by_rows, side in self._sides.items()}

    def __sizeof__(self) -> int:
        return 2 * sum(array.nbytes for array in next(iter(self._sides.values())))

    @cached_property
    def _storage(self) -> tuple[Any, ...]:
        if self.transposed not in self._sides:
            kernels, other = (
                _kernels.load("compressed", self.dtype),
                self._sides[not self.transposed],
            )
            self._sides[self.transposed] = kernels.transposed(self.shape[1], *other)
        scale = 1 if self.is_draft else 1 / self.unit
        return self.shape[0], *self._sides[self.transposed], scale, self.masked

    @property
    def loss_precision(self) -> float:
        return float(np.finfo(self.dtype).eps)

    @property
    def _sums_faster_by_rows(self) -> bool:
        return self.shape[0] < self.shape[1]  # each column has a cost of its own

    def _passes(self, rank: int) -> Any:
        """Return kernels with vectors no wider than a row of W, or a typical column, can fill."""
        least = 8 if self.dtype.itemsize == 4 and self.n_stored > 8 * self.shape[1] else 4
        return _kernels.load("sparse", self.dtype, max(rank, least))

    def entry_product(self, entry: str, Wt: Array, H: Array, weights: Array) -> Array:
        product: Array = self._passes(len(weights)).product(entry, self._storage, Wt, H, weights)
        return product

    def only_product(self, Wt: Array) -> Array:
        if self.masked or self.transposed == self._given_by_rows:
            return self.product(Wt)
        product: Array = self._passes(len(Wt)).transposed_product(self.T._storage, Wt)
        return product

    def columns(self, indices: Array) -> Array:
        if self.transposed not in self._sides:
            return super().columns(indices)
        _, starts, rows, values, scale, _ = self._storage
        found = np.zeros((len(indices), self.shape[0]), self.dtype)
        for column, first, last in zip(found, starts[indices], starts[indices + 1], strict=True):
            column[rows[first:last]] = np.maximum(values[first:last], 0) * scale
        return found

    def column_losses(self, loss: Loss, Wt: Array, H: Array) -> Array:
        losses: Array = self._passes(len(H)).excess_losses(loss, self._storage, Wt, H)
        # Against a zero, the divergence is y and the squared error y^2: both sum in closed form.
        if loss == "kl":
            losses += Wt.sum(axis=1, dtype=np.float64) @ H
        else:
            kernels, Wt, H = _kernels.load("gram", float), *(np.asarray(F, float) for F in (Wt, H))
            kernels.form(H, kernels.gram(Wt), add_to=losses)
        return np.maximum(losses, 0, out=losses)


def join(grid: list[list[Any]]) -> Any:
    """Return one matrix from rows of blocks, once their indices are known to be sound."""

    def sound(block: Any) -> Any:
        return _canonical(
            "X", block if scipy.sparse.issparse(block) else scipy.sparse.coo_array(block)
        )[0]

    return scipy.sparse.block_array([[sound(block) for block in row] for row in grid])


def _side(starts: Array, indices: Array, values: Array) -> Side:
    arrays: list[Any] = [(starts, np.int64), (indices, np.int32), (values, None)]
    return tuple(np.require(array, dtype, ["C", "A"]) for array, dtype in arrays)


def _survey(matrix: Any) -> tuple[bool, bool, float]:
    length, side = (
        matrix.shape[matrix.format == "csr"],
        (matrix.indptr, matrix.indices, matrix.data),
    )
    found: tuple[bool, bool, float] = _kernels.load("compressed", matrix.dtype).survey(
        length, *_side(*side)
    )
    return found


def _canonical(name: str, X: Any) -> tuple[Any, float]:
    """Return X as CSC or CSR of floats, sorted and without duplicates, and its largest entry.

    That is NaN if an entry is invalid. X itself is not touched, and its flags are not trusted.
    """
    try:  # scipy's conversions trust the indices, so those are checked first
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
        is_in_range, is_sorted, largest = _survey(matrix)
        if not is_in_range:
            raise ValueError("an index is out of range")
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse matrix: {error}") from error
    if not is_sorted:
        matrix = matrix.copy()
        matrix.sum_duplicates()
        largest = _survey(matrix)[2]
    if X.dtype == bool:  # True and True make True
        np.minimum(matrix.data, 1, out=matrix.data)
    return matrix, min(largest, 1) if X.dtype == bool else largest


def _is_among(matrix: Any, marks: Any) -> Array:
    """Say for each stored entry whether `marks`, of the same format, is True there."""
    numbered = copy.copy(matrix)
    numbered.data = np.arange(1, matrix.nnz + 1)
    found = np.zeros(matrix.nnz + 1, bool)
    found[numbered.multiply(marks).data] = True
    return found[1:]
