"""Matrices that are made from a stored one, without a copy."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from fastnmf._base.typing import Array
from fastnmf._data.base import ColumnWork, Data, Totals
from fastnmf._kernels import Entry, EntryLoss


def scaled(X: Data, rows: Array, columns: Array) -> Data:
    """Return diag(rows) X diag(columns), for positive weights. It serves products with X alone."""
    return _Scaled(X.shape, X.dtype, X.unit, X.n_stored, X.masked, X, rows, columns)


def filled(X: Data, Wt: Array, H: Array) -> Data:
    """Return X with Wt' H in place of its missing entries. It serves products with X alone."""
    return _Filled(X.shape, X.dtype, X.unit, X.n_stored, False, X, Wt, H)


def without(X: Data, is_dropped: Array | None) -> Data:
    """Return X restricted to the columns that are not marked, or X itself if none is."""
    return X if is_dropped is None or not is_dropped.any() else restricted(X, ~is_dropped)


def restricted(X: Data, keep: Array) -> Data:
    """Return X with zeros in the columns where `keep` is False. It serves least squares."""
    return _Restricted(X.shape, X.dtype, X.unit, X.n_stored, X.masked, X, keep)


@dataclass(eq=False)
class _Scaled(Data):
    base: Data
    row_weights: Array
    column_weights: Array

    @cached_property
    def T(self) -> Data:
        return scaled(self.base.T, self.column_weights, self.row_weights)

    def entry_product(self, entry: Entry, Wt: Array, H: Array, weights: Array) -> Array:
        if self.masked:  # Only a missing entry needs the model.
            Wt = Wt / self.row_weights
            H = H / self.column_weights
        product = self.base.entry_product(entry, Wt, H, weights * self.row_weights)
        product *= self.column_weights
        return product

    def column_losses(self, loss: EntryLoss, Wt: Array, H: Array) -> Array:
        raise NotImplementedError("the losses of a scaled matrix")


@dataclass(eq=False)
class _Restricted(Data):
    base: Data
    keep: Array

    @cached_property
    def T(self) -> Data:
        all_columns = np.ones(self.shape[0], self.dtype)
        return scaled(self.base.T, self.keep.astype(self.dtype), all_columns)

    @property
    def loss_precision(self) -> float:
        return self.base.loss_precision

    @property
    def _sums_faster_by_rows(self) -> bool:
        return False  # The transpose serves no losses.

    def entry_product(self, entry: Entry, Wt: Array, H: Array, weights: Array) -> Array:
        product = self.base.entry_product(entry, Wt, H, weights)
        product[:, ~self.keep] = 0
        return product

    def column_losses(self, loss: EntryLoss, Wt: Array, H: Array) -> Array:
        return np.where(self.keep, self.base.column_losses(loss, Wt, H), 0)

    def over_columns(self, work: ColumnWork, *arrays: Array) -> Totals:
        return self.base.over_columns(partial(_on_kept, work), self.keep, *arrays)


def _on_kept(work: ColumnWork, X: Data, keep: Array, *arrays: Array) -> Totals:
    return work(restricted(X, keep), *arrays)


@dataclass(eq=False)
class _Filled(Data):
    base: Data
    Wt: Array
    H: Array

    @cached_property
    def T(self) -> Data:
        return filled(self.base.T, self.H, self.Wt)

    def entry_product(self, entry: Entry, Wt: Array, H: Array, weights: Array) -> Array:
        return self.base.entry_product("value", self.Wt, self.H, weights)

    def column_losses(self, loss: EntryLoss, Wt: Array, H: Array) -> Array:
        raise NotImplementedError("the losses of a filled matrix")
