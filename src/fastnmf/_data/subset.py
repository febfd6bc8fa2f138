"""A matrix with some of its columns set aside."""

from functools import partial

import numpy as np

from fastnmf._base.typing import Array
from fastnmf._data.base import ColumnWork, Data, Loss, Sums


class Without(Data):
    """X, with zeros in place of the columns where `keep` is False. It serves squared errors."""

    def __init__(self, X: Data, keep: Array) -> None:
        self.shape, self.dtype, self.unit, self.n_stored = X.shape, X.dtype, X.unit, X.n_stored
        self._X, self.keep = X, keep

    @property
    def loss_precision(self) -> float:
        return self._X.loss_precision

    def entry_product(self, entry: str, Wt: Array, H: Array, weights: Array) -> Array:
        if self.transposed:
            return self._X.T.entry_product(entry, Wt, H, weights * self.keep)
        out = self._X.entry_product(entry, Wt, H, weights)
        out[:, ~self.keep] = 0
        return out

    def column_losses(self, loss: Loss, Wt: Array, H: Array) -> Array:
        if self.transposed:
            raise NotImplementedError("losses by row, without some columns")
        return np.where(self.keep, self._X.column_losses(loss, Wt, H), 0)

    @property
    def _sums_faster_by_rows(self) -> bool:
        return self.transposed

    def over_columns(self, work: ColumnWork, *arrays: Array, hold: bool = False) -> Sums:
        if self.transposed:
            return work(self, *arrays)
        return self._X.over_columns(partial(_on_kept, work), *arrays, self.keep, hold=hold)

    def fetch(self) -> None:
        self._X.fetch()


def _on_kept(work: ColumnWork, X: Data, *arrays: Array) -> Sums:
    return work(Without(X, arrays[-1]), *arrays[:-1])
