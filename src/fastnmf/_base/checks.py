"""Checks of the caller's arguments.

Each error carries its facts as data, so that the estimators and the command line can word it with
their own names for things.
"""

import math
from collections.abc import Collection
from decimal import Decimal
from numbers import Integral, Real
from types import NoneType
from typing import Any

import numpy as np

from fastnmf._base.typing import Array

MAX_RANK = 4096
MAX_SIDE = 2**31 - 1
MAX_STORED = 2**40
# The built-in types come first, since a test against an abstract one is slow.
_INTEGERS = int, Integral
_NUMBERS = float, int, Real
_BAND = 2**20  # entries searched at a time, so that no temporary array is as large as the matrix


class ArgumentError(Exception):
    """An argument is refused. The problem continues the sentence that its name begins."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(name, problem)
        self.name = name
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.name} {self.problem}"


class ArgumentTypeError(ArgumentError, TypeError):
    """An argument is of the wrong type."""


class ArgumentValueError(ArgumentError, ValueError):
    """An argument is of the right type, but its value is not allowed."""


class EntryError(ValueError):
    """An entry of a matrix is NaN, infinite or negative."""

    def __init__(self, name: str, row: int, column: int, value: float) -> None:
        super().__init__(name, row, column, value)
        self.name = name
        self.row = row
        self.column = column
        self.value = value

    def moved(self, rows: Array, columns: Array) -> EntryError:
        """Return the error for the whole matrix, of which these rows and columns were checked."""
        return EntryError(self.name, int(rows[self.row]), int(columns[self.column]), self.value)

    def transposed(self) -> EntryError:
        """Return the error for the transpose of the matrix."""
        return EntryError(self.name, self.column, self.row, self.value)

    def describe(self, mark_missing_with: str | None) -> str:
        """Word the error, given the reader's way to mark an entry missing, if there is one."""
        entry = f"{self.name}[{self.row}, {self.column}]"
        if math.isinf(self.value):
            return f"{entry} is infinite: replace it with a finite value"
        if self.value < 0:
            remedy = f"clip or shift {self.name} so that no entry is below 0"
            return f"{entry} is negative ({self.value:g}): {remedy}"
        if mark_missing_with is None:
            return f"{entry} is NaN: fill it in"
        return f"{entry} is NaN: fill it in, or mark it missing with {mark_missing_with}"

    def __str__(self) -> str:
        return self.describe("mask=" if self.name == "X" else None)


def check_integer(name: str, value: Any, low: int, high: float = math.inf) -> int:
    """Return `value` as an int from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, _INTEGERS):
        raise ArgumentTypeError(name, f"must be an integer, not {value!r}")
    if not low <= int(value) <= high:
        raise ArgumentValueError(name, f"must be {_describe_range(low, high)}, not {value}")
    return int(value)


def check_number(
    name: str, value: Any, low: float = 0, high: float = math.inf, *, positive: bool = False
) -> float:
    """Return `value` as a finite float from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, _NUMBERS):
        raise ArgumentTypeError(name, f"must be a number, not {value!r}")
    number = float(value)
    is_in_range = math.isfinite(number) and low <= number <= high
    if not is_in_range or (positive and number == 0):
        allowed = "above 0" if positive else _describe_range(low, high)
        raise ArgumentValueError(name, f"must be a finite number {allowed}, not {value}")
    return number


def check_optional(name: str, value: Any, *, positive: bool = False) -> float | None:
    """Return None, or `value` as a finite float that is not negative."""
    return None if value is None else check_number(name, value, positive=positive)


def check_flag(name: str, value: Any) -> bool:
    """Return `value`, which must be True or False."""
    if not isinstance(value, bool | np.bool_):
        raise ArgumentTypeError(name, f"must be True or False, not {value!r}")
    return bool(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value`, which must be one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        allowed = ", ".join(map(repr, choices))
        raise ArgumentValueError(name, f"must be one of {allowed}, not {value!r}")
    return value


def check_matrix(name: str, value: Any) -> Array:
    """Return `value` as a 2-D array of real numbers, without a copy where it is one already."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ArgumentValueError(name, "must be a matrix, with rows of one length") from error
    if array.dtype == object:
        if (intruder := first_non_number(array)) is not None:
            raise ArgumentTypeError(name, f"must be a matrix of numbers, not of {intruder}")
        array = array.astype(np.float64)
    check_layout(name, array.shape, array.dtype)
    return array


def first_non_number(objects: Array) -> str | None:
    """Name the first type among some objects that is neither a real number nor None.

    NumPy would convert text such as "1000", and dates, to numbers without a word.
    """
    for kind in dict.fromkeys(map(type, objects.flat)):
        if not issubclass(kind, Real | Decimal | np.bool_ | NoneType):
            return kind.__name__
    return None


def check_layout(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """Refuse what is not a matrix of real numbers with at least one entry."""
    if dtype.kind not in "biuf":
        raise ArgumentTypeError(name, f"must hold real numbers, not {dtype}")
    if len(shape) != 2 or 0 in shape:
        raise ArgumentValueError(name, f"must be 2-D and not empty, but its shape is {shape}")


def check_shape(name: str, shape: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    """Refuse any shape but `wanted`."""
    if shape != wanted:
        raise ArgumentValueError(name, f"must have shape {wanted}, not {shape}")


def check_mask(mask: Any, shape: tuple[int, ...]) -> Array:
    """Return `mask` as booleans. It may be given as zeros and ones."""
    array = check_matrix("mask", mask)
    check_shape("mask", array.shape, shape)
    if array.dtype != bool and not ((array == 0) | (array == 1)).all():
        raise ArgumentValueError(
            "mask", "must hold True where an entry is observed and False elsewhere"
        )
    return array.astype(bool, copy=False)


def check_size(shape: tuple[int, ...], n_stored: int) -> None:
    """Refuse a matrix past the limits, before any time is spent on it."""
    if max(shape) > MAX_SIDE or n_stored > MAX_STORED:
        raise ValueError(
            f"a matrix of shape {shape} with {n_stored} entries is too large: the limits are"
            f" {MAX_SIDE} rows or columns, and {MAX_STORED} entries in one process"
        )


def _describe_range(low: float, high: float) -> str:
    return f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"


def is_invalid(values: Array) -> Array:
    """Mark the entries that are NaN, infinite or negative."""
    return ~((values >= 0) & (values < np.inf))


def check_entries(name: str, array: Array, observed: Array | None = None) -> None:
    """Raise EntryError for the first invalid entry, in the order of rows."""
    if array.min() >= 0 and array.max() < np.inf:
        return
    step = max(1, _BAND // array.shape[1])
    for start in range(0, len(array), step):
        invalid = is_invalid(array[start : start + step])
        if observed is not None:
            invalid &= observed[start : start + step]
        if invalid.any():
            row, column = divmod(int(invalid.argmax()), array.shape[1])
            raise EntryError(name, start + row, column, float(array[start + row, column]))
