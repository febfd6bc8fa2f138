"""What every kind of storage offers to the solvers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from fastnmf._base.typing import Array, Factors

type Loss = Literal["kl", "squared"]
type Sums = tuple[Any, ...]
type ColumnWork = Callable[..., Sums]

_COMPUTED = {"T", "column_sums", "total", "column_squares", "squared_norm", "_no_model", "_storage"}
MISSING = -math.inf  # how a missing entry is stored


def working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Keep float32; compute all else in float64."""
    return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize == 4 else np.float64)


def draft_unit(largest: float) -> float:
    """Return the unit of a draft. Dividing by `largest` makes X and c X round alike to float32."""
    return max(largest, 1e-300) if 0 < largest < math.inf else 1.0


def unit_for(largest: float, dtype: np.dtype[Any]) -> float:
    """Return the power of two that brings `largest` into [1, 2). Dividing by it loses nothing."""
    exponent = math.frexp(largest)[1] - 1 if largest else 0
    return math.ldexp(1, max(exponent, np.finfo(dtype).minexp))


def add_up(parts: Iterable[Sums]) -> Sums:
    """Add tuples entry by entry, in order."""
    sums: Sums = ()
    for part in parts:
        sums = tuple(a + b for a, b in zip(sums, part, strict=True)) if sums else part
    return sums


class Data(ABC):
    """A checked m x n matrix, divided by `unit` so that no solver meets the caller's scale.

    Both factors are passed with a row for each component: the model is Y = Wt' H. So the same
    call on `T`, with the factors swapped, does for W what it does here for H. A missing entry
    counts as equal to Y.
    """

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    unit: float
    n_stored: int
    masked = False
    is_draft = False
    transposed = False

    def _twin(self) -> Self:
        """Return a view of the same storage, without what was computed from it."""
        twin = object.__new__(type(self))
        vars(twin).update(self.__getstate__())
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self).copy()  # at once, as another thread may be adding to it
        return {key: state[key] for key in state.keys() - _COMPUTED}

    def rescale(self, unit: float) -> None:
        """Change the unit in place, to that of a matrix that this is a block of."""
        if unit != self.unit:
            self.unit = unit
            for key in _COMPUTED:
                vars(self).pop(key, None)

    @cached_property
    def T(self) -> Self:
        """The transpose, on the same storage."""
        twin = self._twin()
        twin.shape, twin.transposed = self.shape[::-1], not self.transposed
        return twin

    @abstractmethod
    def entry_product(self, entry: str, Wt: Array, H: Array, weights: Array) -> Array:
        """Return weights X ("value") or weights (X / Y) ("ratio")."""

    @abstractmethod
    def column_losses(self, loss: Loss, Wt: Array, H: Array) -> Array:
        """Return each column's KL divergence or squared error against Y, in float64."""

    def over_columns(self, work: ColumnWork, *arrays: Array, hold: bool = False) -> Sums:
        """Call ``work(block, *parts)`` on blocks of whole columns, and add up what it returns.

        The parts are the block's columns of `arrays`, and `work` may overwrite them. A solver
        that updates H and multiplies by the result in one call reads X once, or makes one round
        trip to where X is. `work` must be picklable.

        With `hold`, the parts may stay where X is for the next such call. Until `fetch`, or any
        other operation, the caller must then neither read nor write `arrays`.
        """
        return work(self, *arrays)

    def fetch(self) -> None:  # noqa: B027
        """Bring the arrays that `over_columns` holds up to date, and stop holding them."""

    @property
    def loss_precision(self) -> float:
        """The rounding error of a loss near 0, as a share of the loss of Y = 0."""
        return float(np.finfo(self.dtype).eps) ** 2

    def needs_explicit_error(self, error: float, size: float) -> bool:
        """Say whether an error, taken as `size` plus `gram_error`, lost digits that `loss` has."""
        eps = float(np.finfo(self.dtype).eps)
        share = 1e8 * eps if self.loss_precision < eps else min(1e8 * eps, 0.1)
        return error < share * size

    def product(self, Wt: Array) -> Array:
        """Return Wt X, with 0 for a missing entry."""
        return self.entry_product("value", *self._no_model, Wt)

    def only_product(self, Wt: Array) -> Array:
        """Do as `product` does, for a caller that will make no other pass."""
        return self.product(Wt)

    def columns(self, indices: Array) -> Array:
        """Return these columns, as rows, with 0 for a missing entry."""
        chooser = np.zeros((len(indices), self.shape[1]), self.dtype)
        chooser[np.arange(len(indices)), indices] = 1
        return self.T.product(chooser)

    def filled_product(self, Wt: Array, H: Array) -> Array:
        """Return Wt X, with Y's value for a missing entry."""
        model = (Wt, H) if self.masked else self._no_model
        return self.entry_product("value", *model, Wt)

    def ratio_product(self, Wt: Array, H: Array) -> Array:
        """Return Wt (X / Y)."""
        return self.entry_product("ratio", Wt, H, Wt)

    def holding(self, Wt: Array, H: Array, free: Array) -> Self:
        """Return X for use while only the components `free` change, so it may store the rest of Y.

        The result serves `entry_product` alone. Calling this on it moves on to other components,
        and ends its use.
        """
        return self

    def loss(self, loss: Loss, Wt: Array, H: Array) -> float:
        """Return the KL divergence or the squared error of Y."""
        if self._sums_faster_by_rows:
            return float(self.T.column_losses(loss, H, Wt).sum())
        return float(self.column_losses(loss, Wt, H).sum())

    @property
    def _sums_faster_by_rows(self) -> bool:
        return self.shape[0] > self.shape[1]

    def explained_variance(self, Wt: Array, H: Array, error: float | None = None) -> float:
        """Return 1 - |X - Y|^2 / |X|^2. `error` is |X - Y|^2, if that is known."""
        error = self.loss("squared", Wt, H) if error is None else error
        return 1 - error / self.squared_norm if self.squared_norm else 1.0

    @cached_property
    def column_sums(self) -> Array:
        """The sum of each column."""
        return np.asarray(self.product(np.ones((1, self.shape[0]), self.dtype))[0])

    @cached_property
    def total(self) -> float:
        """The sum of all entries."""
        return float(self.column_sums.sum(dtype=np.float64))

    @cached_property
    def column_squares(self) -> Array:
        """The sum of the squares of each column."""
        return self.column_losses("squared", *self._no_model)

    @cached_property
    def squared_norm(self) -> float:
        """The sum of the squares of all entries."""
        return float((self.T if self._sums_faster_by_rows else self).column_squares.sum())

    @cached_property
    def _no_model(self) -> Factors:
        return np.empty((0, self.shape[0]), self.dtype), np.empty((0, self.shape[1]), self.dtype)

    def close(self) -> None:  # noqa: B027
        """Give up what is held outside this process."""
