"""Checks of the caller's arguments. Each error names the argument."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastnmf._base.typing import Array

MAX_RANK = 4096
MAX_SIDE = 2**31 - 1
MAX_STORED = 2**40


def check_integer(name: str, value: Any, low: int, high: float = math.inf) -> int:
    """Return `value` as an int from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not low <= int(value) <= high:
        raise ValueError(f"{name} must be {_describe_range(low, high)}, not {value}")
    return int(value)


def check_number(
    name: str, value: Any, low: float = 0, high: float = math.inf, *, positive: bool = False
) -> float:
    """Return `value` as a finite float from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    if not (low <= number <= high and math.isfinite(number)) or (positive and number == 0):
        allowed = "above 0" if positive else _describe_range(low, high)
        raise ValueError(f"{name} must be a finite number {allowed}, not {value}")
    return number


def check_optional(name: str, value: Any, *, positive: bool = False) -> float | None:
    """Return None, or `value` as a finite float that is not negative."""
    return None if value is None else check_number(name, value, positive=positive)


def check_flag(name: str, value: Any) -> bool:
    """Return `value`, which must be True or False."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value`, which must be one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def check_matrix(name: str, value: Any) -> Array:
    """Return `value` as a 2-D array of real numbers, without a copy where it is one already."""
    try:
        array = np.asarray(value)
        if array.dtype == object:
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must be a matrix of numbers: {error}") from error
    check_layout(name, array.shape, array.dtype)
    return array


def check_layout(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """Refuse what is not a matrix of real numbers with at least one entry."""
    if dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {dtype}")
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"{name} must be 2-D and not empty, but its shape is {shape}")


def check_shape(name: str, shape: tuple[int, ...], wanted: tuple[int, ...]) -> None:
    """Refuse any shape but `wanted`."""
    if shape != wanted:
        raise ValueError(f"{name} must have shape {wanted}, not {shape}")


def check_mask(mask: Any, shape: tuple[int, ...]) -> Array:
    """Return `mask` as booleans. It may be given as zeros and ones."""
    array = check_matrix("mask", mask)
    check_shape("mask", array.shape, shape)
    if array.dtype != bool and not ((array == 0) | (array == 1)).all():
        raise ValueError("mask must hold True where an entry is observed and False elsewhere")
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


class EntryError(ValueError):
    """An entry of a matrix is NaN, infinite or negative."""

    def __init__(self, name: str, row: int, column: int, value: float) -> None:
        super().__init__(name, row, column, value)

    def moved(self, rows: Array, columns: Array) -> EntryError:
        """Return the error for the whole matrix, of which these rows and columns were checked."""
        name, row, column, value = self.args
        return EntryError(name, int(rows[row]), int(columns[column]), value)

    def __str__(self) -> str:
        name, row, column, value = self.args
        if math.isnan(value):
            problem = "NaN: fill it in" + (", or mark it missing with mask=" * (name == "X"))
        elif math.isinf(value):
            problem = "infinite: replace it with a finite value"
        else:
            problem = f"negative ({value:g}): clip or shift {name} so that no entry is below 0"
        return f"{name}[{row}, {column}] is {problem}"


def is_invalid(values: Array) -> Array:
    """Mark the entries that are NaN, infinite or negative."""
    return ~((values >= 0) & (values < np.inf))


def check_entries(name: str, array: Array, observed: Array | None = None) -> None:
    """Raise EntryError for the first invalid entry, in the order of rows."""
    if array.min() >= 0 and array.max() < np.inf:
        return
    step = max(1, 2**20 // array.shape[1])
    for start in range(0, len(array), step):
        invalid = is_invalid(array[start : start + step])
        if observed is not None:
            invalid &= observed[start : start + step]
        if invalid.any():
            row, column = divmod(int(invalid.argmax()), array.shape[1])
            raise EntryError(name, start + row, column, float(array[start + row, column]))
