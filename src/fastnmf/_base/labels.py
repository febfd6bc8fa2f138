"""Matrices whose rows and columns have names."""

import sys
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from fastnmf._base.typing import Array


@dataclass(frozen=True, eq=False)
class Matrix:
    """A matrix with its labels. Every model takes one in place of X, and passes the labels on.

    Attributes
    ----------
    X : ndarray, masked array, sparse array or Dask array of shape (m, n)
        Variables x objects.
    row_labels, column_labels : ndarray or None
        The names of the variables, and of the objects.
    image_shape : (int, int) or None
        The height and width, if the columns are the pixels of an image in C order.
    """

    X: Any
    row_labels: Array | None = None
    column_labels: Array | None = None
    image_shape: tuple[int, int] | None = None

    @property
    def T(self) -> Matrix:
        """The transpose."""
        return Matrix(self.X.T, self.column_labels, self.row_labels)


def is_instance(value: Any, module: str, name: str) -> bool:
    """Test for a class of an optional package, without importing the package."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name, ()))


def as_labels(index: Any) -> Array | None:
    """Return names as numbers, dates or text. pandas' default numbering is no name."""
    is_range = is_instance(index, "pandas", "RangeIndex")
    if index is None or (is_range and (index.start, index.step) == (0, 1)):
        return None
    if is_instance(index, "pandas", "MultiIndex"):
        index = [" ".join(map(str, parts)) for parts in index]
    if getattr(index, "tz", None) is not None:
        index = index.tz_convert(None)  # NumPy's dates have no zone, so these become UTC
    labels = np.array(index)
    if labels.dtype == object and all(type(name) is date for name in labels):
        return labels.astype("datetime64[D]")
    return labels if labels.dtype.kind in "biufMmU" else np.array([str(name) for name in labels])


def in_order(given: Matrix, wanted: Matrix, owner: str) -> Any:
    """Return a dense matrix's entries in the order of another's labels, where both have them."""
    X = given.X
    for axis, kind, needed, names in [
        (0, "rows", wanted.row_labels, given.row_labels),
        (1, "columns", wanted.column_labels, given.column_labels),
    ]:
        if names is None and (needed is None or len(needed) != X.shape[axis]):  # components
            continue
        if (order := positions(needed, names, owner, kind)) is not None:
            X = X.take(order, axis)
    return X


def positions(wanted: Array | None, given: Array | None, owner: str, kind: str) -> Array | None:
    """Return where each wanted name is among those given, or None if they need no reordering."""
    if wanted is None or given is None:
        # The side without names may be the frame before it was shuffled, or its bare values after.
        numbers = given if wanted is None else wanted
        if numbers is not None and _is_shuffled(numbers):
            raise ValueError(
                f"the {kind} of {owner} cannot be matched: one side has no names, and the other is"
                f" numbered out of order ({numbers[0]}, {numbers[1]}, ...). Sort that side by its"
                " numbers, or drop them if the order is the same already"
            )
        return None
    wanted, given = _as_text(wanted), _as_text(given)
    if np.array_equal(wanted, given):
        return None
    names, first, counts = np.unique(given, return_index=True, return_counts=True)
    if len(absent := wanted[~np.isin(wanted, names)]):
        raise ValueError(
            f"{owner} lacks {len(absent)} of the {len(wanted)} {kind} that are needed, such as"
            f" {str(absent[0])!r}. Its first is {str(given[0])!r}"
        )
    found = np.searchsorted(names, wanted)
    if len(repeated := wanted[(counts[found] > 1) | (np.bincount(found)[found] > 1)]):
        raise ValueError(
            f"{kind} cannot be matched by name, since {str(repeated[0])!r} is repeated"
        )
    order: Array = first[found]
    return order


def _as_text(labels: Array) -> Array:
    """Spell equal times alike, whatever their units."""
    if labels.dtype.kind == "M":
        return np.datetime_as_string(labels, unit="auto")
    return (labels / np.timedelta64(1, "s") if labels.dtype.kind == "m" else labels).astype(str)


def _is_shuffled(labels: Array) -> bool:
    """Tell whether these are pandas' default numbers in another order."""
    if labels.dtype.kind not in "iu":
        return False
    default = np.arange(len(labels))
    return np.array_equal(np.sort(labels), default) and not np.array_equal(labels, default)
