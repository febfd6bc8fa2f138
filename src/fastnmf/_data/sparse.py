"""A sparse matrix in memory."""

import copy
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import scipy.sparse

from fastnmf import _kernels
from fastnmf._checks import (
    EntryError,
    check_layout,
    check_mask,
    check_shape,
    check_size,
    is_invalid,
)
from fastnmf._data.base import MISSING, Data, Loss, draft_unit, unit_for, working_dtype
from fastnmf._data.source import Source
from fastnmf._typing import Array


class SparseSource(Source):
    """A scipy.sparse matrix, by columns and by rows. A missing entry is a stored one."""

    def __init__(self, X: Any, mask: Any, missing: Any) -> None:
        check_layout("X", X.shape, X.dtype)
        check_size(X.shape, X.nnz)
        matrix = _canonical("X", X, working_dtype(X.dtype))
        holes = [] if mask is None else [scipy.sparse.csr_array(~check_mask(mask, X.shape))]
        if missing is not None:
            check_shape("missing", missing.shape, X.shape)
            holes.append(_canonical("missing", missing, np.dtype(bool)))
        hidden = sum(holes[1:], holes[0]).asformat(matrix.format) if holes else None
        self.masked = hidden is not None and bool(hidden.count_nonzero())
        if hidden is not None and self.masked:
            matrix = matrix.copy()
            matrix.data[_is_among(matrix, hidden)] = 0
        _check_values(matrix)
        if hidden is not None and self.masked:
            hidden = hidden.astype(matrix.dtype)
            hidden.data[hidden.data != 0] = MISSING
            matrix = matrix + hidden
        self._hold(matrix)

    def _hold(self, matrix: Any) -> None:
        self.shape, self.n_stored = matrix.shape, matrix.nnz
        self._copies = matrix.tocsc(), matrix.tocsr()

    def store(self, *, draft: bool = False) -> Data:
        return Sparse(self._copies, self.masked, draft and self._copies[0].dtype == np.float64)

    def take(self, rows: Array | None, columns: Array | None) -> Self:
        matrix = self._copies[0] if columns is None else self._copies[0][:, columns]
        part = copy.copy(self)
        part._hold(matrix if rows is None else matrix.tocsr()[rows])
        return part


class Sparse(Data):
    """The stored entries, in order of columns and again in order of rows."""

    def __init__(self, copies: tuple[Any, Any], masked: bool, draft: bool) -> None:
        self.shape, self.n_stored = copies[0].shape, copies[0].nnz
        self.dtype = np.dtype(np.float32) if draft else copies[0].dtype
        self.masked, self.is_draft = masked, draft
        largest = float(copies[0].data.max(initial=0))
        self.unit = draft_unit(largest) if draft else unit_for(largest, self.dtype)
        self._hold(
            (side.indptr, side.indices, self._draft_of(side.data) if draft else side.data)
            for side in copies
        )

    def _hold(self, sides: Iterable[Iterable[Array]]) -> None:
        dtypes: list[Any] = [np.int64, np.int32, self.dtype]
        self._sides = [
            [np.require(a, dtype, ["C", "A"]) for a, dtype in zip(side, dtypes, strict=True)]
            for side in sides
        ]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._hold(self._sides)  # an array in a message may not be aligned

    def __sizeof__(self) -> int:
        return sum(array.nbytes for side in self._sides for array in side)

    def _draft_of(self, values: Array) -> Array:
        draft: Array = np.multiply(values, 1 / self.unit, out=np.empty(len(values), np.float32))
        return draft

    @property
    def _storage(self) -> tuple[Any, ...]:
        scale = 1 if self.is_draft else 1 / self.unit
        return self.shape[0], *self._sides[self.transposed], scale, self.masked

    @property
    def loss_precision(self) -> float:
        return float(np.finfo(self.dtype).eps)

    def entry_product(self, entry: str, Wt: Array, H: Array, weights: Array, out: Array) -> Array:
        _kernels.load("sparse", self.dtype).product(entry, self._storage, Wt, H, weights, out)
        return out

    def column_losses(self, loss: Loss, Wt: Array, H: Array) -> Array:
        losses: Array = _kernels.load("sparse", self.dtype).excess_losses(
            loss, self._storage, Wt, H
        )
        # Against a zero, the divergence is y and the squared error y^2: both sum in closed form.
        if loss == "kl":
            losses += Wt.sum(axis=1, dtype=np.float64) @ H
        else:
            Wt, H = np.asarray(Wt, np.float64), np.asarray(H, np.float64)
            losses += np.einsum("kj,kj->j", Wt @ Wt.T @ H, H)
        return np.maximum(losses, 0, out=losses)


def join(grid: list[list[Any]]) -> Any:
    """Return one matrix from rows of blocks, once their indices are known to be sound."""

    def sound(block: Any) -> Any:
        block = block if scipy.sparse.issparse(block) else scipy.sparse.coo_array(block)
        return _canonical("X", block, working_dtype(block.dtype))

    return scipy.sparse.block_array([[sound(block) for block in row] for row in grid])


def _canonical(name: str, X: Any, dtype: np.dtype[Any]) -> Any:
    """Return X as CSC or CSR, sorted and without duplicates. X itself is not touched."""
    try:  # scipy's conversions trust the indices, and X's own flags may be stale
        if X.format in ("csc", "csr", "bsr"):
            matrix = getattr(scipy.sparse, f"{X.format}_array")(
                (X.data, X.indices, X.indptr), X.shape
            )
            matrix.check_format(full_check=True)
            if (np.diff(matrix.indptr) < 0).any():
                raise ValueError("indptr must not decrease")
        else:
            listed = X.tocoo()
            matrix = scipy.sparse.coo_array((listed.data, (listed.row, listed.col)), X.shape)
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse matrix: {error}") from error
    if matrix.dtype != bool:  # duplicates of a small integer type could overflow
        matrix.data = matrix.data.astype(dtype, copy=False)
    if matrix.format not in ("csc", "csr"):
        matrix = matrix.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix.astype(dtype, copy=False)


def _is_among(matrix: Any, marks: Any) -> Array:
    """Say for each stored entry whether `marks`, of the same format, is True there."""
    numbered = copy.copy(matrix)
    numbered.data = np.arange(1, matrix.nnz + 1)
    found = np.zeros(matrix.nnz + 1, bool)
    found[numbered.multiply(marks).data] = True
    return found[1:]


def _check_values(matrix: Any) -> None:
    if not (matrix.data.min(initial=0) >= 0 and matrix.data.max(initial=0) < np.inf):
        by_rows = matrix.tocsr().tocoo()
        first = is_invalid(by_rows.data).argmax()
        row, column = int(by_rows.row[first]), int(by_rows.col[first])
        raise EntryError("X", row, column, float(by_rows.data[first]))
