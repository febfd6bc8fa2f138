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


def dense(X: Any) -> Any:
    """Return a sparse matrix as an array, and anything else as it is."""
    return X.toarray() if hasattr(X, "toarray") else X


def as_labels(index: Any) -> Array | None:
    """Return the names in an index or a list as numbers, dates or text."""
    if index is None:
        return None
    if is_instance(index, "pandas", "MultiIndex"):
        index = [" ".join(map(str, parts)) for parts in index]
    if getattr(index, "tz", None) is not None:
        index = index.tz_convert(None)  # NumPy's dates have no zone, so these become UTC.
    labels = np.array(index)
    if labels.dtype.kind in "biufMmU":
        return labels
    if all(type(name) is date for name in labels):
        return labels.astype("datetime64[D]")
    return np.array([str(name) for name in labels])


def in_order(given: Matrix, wanted: Matrix, owner: str) -> Any:
    """Return a matrix's entries, dense, and in the order of another's labels.

    `wanted` may be labels alone, with None for X. An axis that it has no labels for is then not
    one of its own, such as a factor's axis of components, and is left as it is.
    """
    X = dense(given.X)
    for axis, kind, needed, names in [
        (0, "rows", wanted.row_labels, given.row_labels),
        (1, "columns", wanted.column_labels, given.column_labels),
    ]:
        if needed is None and wanted.X is None:
            continue
        if (order := positions(needed, names, owner, kind)) is not None:
            X = np.take(X, order, axis)
    return X


def positions(wanted: Array | None, given: Array | None, owner: str, kind: str) -> Array | None:
    """Return where each wanted name is among those given, or None to match them by position.

    `owner` is what holds the given names, and `kind` is what they name, for the errors.
    """
    if wanted is None or given is None:
        _refuse_shuffled(given if wanted is None else wanted, owner, kind)
        return None
    if wanted.dtype == given.dtype and np.array_equal(wanted, given):
        return None
    if _is_unnamed(wanted, beside=given) or _is_unnamed(given, beside=wanted):
        return None
    wanted = _as_text(wanted)
    given = _as_text(given)
    if np.array_equal(wanted, given):
        return None
    names, first, counts = np.unique(given, return_index=True, return_counts=True)
    absent = wanted[~np.isin(wanted, names)]
    if absent.size:
        raise ValueError(
            f"{owner} lacks {len(absent)} of the {len(wanted)} {kind} that are needed, such as"
            f" {str(absent[0])!r}. Its first is {str(given[0])!r}. To match {kind} by position"
            " and not by name, pass a bare array"
        )
    found = np.searchsorted(names, wanted)
    is_given_twice = counts[found] > 1
    is_wanted_twice = np.bincount(found)[found] > 1
    repeated = wanted[is_given_twice | is_wanted_twice]
    if repeated.size:
        raise ValueError(
            f"{kind} cannot be matched by name, since {str(repeated[0])!r} is repeated"
        )
    order: Array = first[found]
    return order


def component_positions(wanted: Array | None, given: Array | None, owner: str) -> Array | None:
    """Do as `positions` does for components, but match them by position if no name is shared.

    Each program has its own names for components, so different names are no sign of a mistake.
    """
    if wanted is None or given is None or not np.isin(_as_text(wanted), _as_text(given)).any():
        return None
    return positions(wanted, given, owner, "columns")


def _as_text(labels: Array) -> Array:
    """Spell the labels, so that equal times are spelled alike whatever their units."""
    if labels.dtype.kind == "M":
        return np.datetime_as_string(labels, unit="auto")
    if labels.dtype.kind == "m":
        labels = labels / np.timedelta64(1, "s")
    return labels.astype(str)


def _is_default_numbering(labels: Array) -> bool:
    """Say whether these are 0, 1, 2 and so on, which pandas gives to what has no names."""
    return labels.dtype.kind in "iu" and np.array_equal(labels, np.arange(len(labels)))


def _is_unnamed(labels: Array, beside: Array) -> bool:
    """Say whether these are default numbers that have nothing to do with the other labels.

    Beside whole numbers they do count as names, since a slice of a frame keeps its numbers.
    """
    return _is_default_numbering(labels) and not np.strings.isdecimal(_as_text(beside)).all()


def _refuse_shuffled(labels: Array | None, owner: str, kind: str) -> None:
    """Refuse to match default numbers that are out of order with a side that has no labels.

    That side may be the frame's values before it was shuffled, or after.
    """
    if labels is None or _is_default_numbering(labels):
        return
    if labels.dtype.kind in "iu" and _is_default_numbering(np.sort(labels)):
        raise ValueError(
            f"the {kind} of {owner} cannot be matched: one side has no names, and the other is"
            f" numbered out of order ({labels[0]}, {labels[1]}, ...). Sort that side by its"
            " numbers, or pass it as a bare array if the order is the same already"
        )
