"""What every kind of storage offers to the solvers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from fastnmf import _kernels
from fastnmf._base.typing import Array, DType, Factors
from fastnmf._kernels import Entry, EntryLoss

type Totals = tuple[Any, ...]
type ColumnWork = Callable[..., Totals]

MISSING = -math.inf  # how a missing entry is stored

FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
_EPS: dict[DType, float] = {dtype: float(np.finfo(dtype).eps) for dtype in (FLOAT32, FLOAT64)}


def working_dtype(dtype: DType) -> DType:
    """Keep float32, and compute all else in float64."""
    return FLOAT32 if dtype.kind == "f" and dtype.itemsize == 4 else FLOAT64


def add_up(parts: Iterable[Totals]) -> Totals:
    """Add tuples entry by entry, in order."""
    totals: Totals = ()
    for part in parts:
        totals = tuple(a + b for a, b in zip(totals, part, strict=True)) if totals else part
    return totals


def _sum(values: Array) -> float:
    return float(_kernels.row_sums(values[None])[0])


@dataclass(eq=False)
class Data(ABC):
    """A checked m x n matrix, divided by `unit` so that no solver meets the caller's scale.

    It is a view of storage that never changes. Both factors are passed with a row for each
    component: the model is Y = Wt' H. So the same call on `T`, with the factors swapped, does for
    W what it does here for H. A missing entry counts as equal to Y.
    """

    shape: tuple[int, int]
    dtype: DType
    unit: float
    n_stored: int
    masked: bool

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields, and not what was computed from them."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @property
    @abstractmethod
    def T(self) -> Data:
        """The transpose, on the same storage."""

    @abstractmethod
    def entry_product(self, entry: Entry, Wt: Array, H: Array, weights: Array) -> Array:
        """Return weights X ("value") or weights (X / Y) ("ratio")."""

    @abstractmethod
    def column_losses(self, loss: EntryLoss, Wt: Array, H: Array) -> Array:
        """Return each column's KL divergence or squared error against Y, in float64."""

    def over_columns(self, work: ColumnWork, *arrays: Array) -> Totals:
        """Call ``work(block, *parts)`` on blocks of whole columns, and add up what it returns.

        The parts are the block's columns of `arrays`, and `work` may overwrite them. Work that
        updates H and multiplies by the result reads X once, or makes one round trip to where X
        is. `work` must be picklable.
        """
        return work(self, *arrays)

    def attach(self, *arrays: Array) -> Handle:
        """Take over arrays that have a column for each of X's, for repeated work on them."""
        return Handle(self, arrays)

    def product(self, Wt: Array) -> Array:
        """Return Wt X, with 0 for a missing entry."""
        return self.entry_product("value", *self._no_model, Wt)

    def filled_product(self, Wt: Array, H: Array) -> Array:
        """Return Wt X, with Y's value for a missing entry."""
        return self.entry_product("value", Wt, H, Wt) if self.masked else self.product(Wt)

    def ratio_product(self, Wt: Array, H: Array) -> Array:
        """Return Wt (X / Y)."""
        return self.entry_product("ratio", Wt, H, Wt)

    def columns(self, indices: Array) -> Array:
        """Return these columns, as rows, with 0 for a missing entry."""
        return self.T.product(self._chooser(indices))

    def filled_columns(self, indices: Array, Wt: Array, H: Array) -> Array:
        """Return these columns, as rows, with Y's value for a missing entry."""
        if not self.masked:
            return self.columns(indices)
        return self.T.entry_product("value", H, Wt, self._chooser(indices))

    def freezing(self, Wt: Array, H: Array, free: Array) -> Data:
        """Return X for use while only the components `free` change, so it may store the rest of Y.

        The result serves `entry_product` alone. Calling this on it moves on to other components,
        and ends its use.
        """
        return self

    def loss(self, loss: EntryLoss, Wt: Array, H: Array) -> float:
        """Return the KL divergence or the squared error of Y."""
        if self._sums_faster_by_rows:
            return _sum(self.T.column_losses(loss, H, Wt))
        return _sum(self.column_losses(loss, Wt, H))

    @property
    def eps(self) -> float:
        """The relative rounding error of one number."""
        return _EPS[self.dtype]

    @property
    def loss_precision(self) -> float:
        """The rounding error of a loss near 0, as a share of the loss of Y = 0."""
        return self.eps**2

    @cached_property
    def column_sums(self) -> Array:
        """The sum of each column."""
        return np.asarray(self.product(np.ones((1, self.shape[0]), self.dtype))[0])

    @cached_property
    def total(self) -> float:
        """The sum of all entries."""
        return _sum(self.column_sums)

    @cached_property
    def column_squares(self) -> Array:
        """The sum of the squares of each column."""
        return self.column_losses("squared", *self._no_model)

    @cached_property
    def squared_norm(self) -> float:
        """The sum of the squares of all entries."""
        return _sum((self.T if self._sums_faster_by_rows else self).column_squares)

    def close(self) -> None:  # noqa: B027
        """Give up what is held outside this process."""

    @property
    def _sums_faster_by_rows(self) -> bool:
        return self.shape[0] > self.shape[1]

    @cached_property
    def _no_model(self) -> Factors:
        return np.empty((0, self.shape[0]), self.dtype), np.empty((0, self.shape[1]), self.dtype)

    def _chooser(self, indices: Array) -> Array:
        """Return these rows of the n x n identity."""
        chooser = np.zeros((len(indices), self.shape[1]), self.dtype)
        chooser[np.arange(len(indices)), indices] = 1
        return chooser


class Handle:
    """Arrays with a column for each of X's, such as H. On a cluster they stay beside their blocks.

    They are reached only through these methods, so nobody can see a stale copy.
    """

    def __init__(self, X: Data, arrays: tuple[Array, ...]) -> None:
        self._X = X
        self._arrays = arrays

    def apply(self, work: ColumnWork) -> Totals:
        """Do as `Data.over_columns` does with these arrays."""
        return self._X.over_columns(work, *self._arrays)

    def change(self, function: Callable[..., None]) -> None:
        """Call ``function(*parts)``, which needs no X, at some time before their next use."""
        function(*self._arrays)

    def arrays(self) -> tuple[Array, ...]:
        """Return the whole arrays, to read or to write until the next `apply`."""
        return self._arrays
