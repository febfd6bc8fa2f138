"""Numbers that name rows or columns, such as wavelengths and IDs, told from data by their values.

Each function takes `lines`: the first rows of a matrix or its first columns, one to a row.
"""

from dataclasses import replace

import numpy as np

from fastnmf._base.labels import Matrix
from fastnmf._base.typing import Array
from fastnmf._files.errors import Option, OptionError

_SHORTEST_PATTERN = 3  # Any two numbers are sorted and evenly spaced.
_SHORTEST_SORTED = 8  # Chance sorts this many values once in 20,000 times.
_SHORTEST_DISTINCT = 20  # So many counts nearly always repeat, and IDs do not.
_DISTINCT_SHARE = 0.8  # A line with a smaller share of distinct values has many repeats.
_STEP_ROUNDING = 0.02  # The steps of an axis differ by this share once it is rounded.
_SIZE_RATIO = 10  # Lines of one kind of measurement seldom differ more in their medians.
_YEARS = 1900, 2100
_CORNER_LINES = 8  # Only a corner of an array is judged, so that a memory map is not read whole.
_CORNER_LENGTH = 1000


def is_whole(values: Array) -> bool:
    """Tell whether no value has a fraction."""
    return not (values % 1 > 0).any()


def are_distinct_integers(values: Array) -> bool:
    """Tell whether the values could be IDs."""
    return bool((values == values.round()).all()) and len(set(values)) == len(values)


def is_sorted(lines: Array) -> Array:
    """Mark the lines that always rise or always fall."""
    steps = np.diff(lines)
    return np.asarray((steps > 0).all(axis=-1) | (steps < 0).all(axis=-1))


def _is_even(lines: Array) -> Array:
    steps = np.diff(lines)
    has_one_step = np.ptp(steps, axis=1) <= _STEP_ROUNDING * np.abs(steps[:, 0])
    return np.asarray(is_sorted(lines) & has_one_step)


def is_first_large(lines: Array) -> bool:
    """Tell whether the first line is far larger than every other."""
    sizes = np.median(np.abs(np.nan_to_num(lines)), axis=1)
    return bool(sizes[0] > _SIZE_RATIO * sizes[1:].max())


def count_axes(lines: Array) -> int:
    """Count the leading lines that are evenly spaced, or sorted and large, if others are not."""
    if len(lines) < 2 or lines.shape[1] < _SHORTEST_SORTED:
        return 0
    is_axis = _is_even(lines)
    is_axis[0] |= is_sorted(lines[0]) and is_first_large(lines)
    return 0 if is_axis.all() else int(is_axis.argmin())


def first_looks_like_names(lines: Array) -> bool:
    """Tell whether the first line differs from the others in any way that names would."""
    count, length = lines.shape
    if count < 2 or length < 2 or np.isnan(lines[0]).any():
        return False
    lines = np.nan_to_num(lines)
    first, others = lines[0], lines[1:]

    def stands_out(marks: Array) -> bool:
        return bool(marks[0] and not marks[1:].all())

    is_year = (lines >= _YEARS[0]) & (lines <= _YEARS[1])
    if are_distinct_integers(first) and stands_out(is_year.all(axis=1)):
        return True
    if length < _SHORTEST_PATTERN:
        return False
    if stands_out(_is_even(lines)) or (length >= _SHORTEST_SORTED and stands_out(is_sorted(lines))):
        return True
    if not are_distinct_integers(first):
        return bool(is_sorted(first)) and is_first_large(lines)
    others_repeat = all(len(set(line)) < _DISTINCT_SHARE * length for line in others)
    return (
        is_first_large(lines)
        or not any(map(is_whole, others))
        or (length >= _SHORTEST_DISTINCT and others_repeat)
    )


def split_off_axes(matrix: Matrix, header: bool | None, label_columns: int | None) -> Matrix:
    """Take an array's first row and columns as names if the options say so. If in doubt, ask."""
    X = matrix.X
    is_table = isinstance(X, np.ndarray) and X.ndim == 2 and matrix.image_shape is None
    if not is_table or X.dtype.kind not in "iuf":
        if header or label_columns:
            given = Option("header", header) if header else Option("label_columns", label_columns)
            raise OptionError(t"{given} applies only to a dense matrix of numbers")
        return matrix
    if label_columns is None and (count := _count_array_axes(X.T)):
        raise OptionError(
            t"column {count} ({_preview(X[:, count - 1])}) may be an axis, such as wavelengths:"
            t" pass {Option('label_columns', count)} if it is, or"
            t" {Option('label_columns', 0)} if it is data"
        )
    if header is None and _count_array_axes(X):
        raise OptionError(
            t"row 1 ({_preview(X[0])}) may be an axis, such as wavelengths: pass"
            t" {Option('header', True)} if it is, or {Option('header', False)} if it is data"
        )
    top = 1 if header else 0
    left = label_columns or 0
    return replace(
        matrix,
        X=X[top:, left:],
        row_labels=_as_names(X[top:, :left]) if left else None,
        column_labels=_as_names(X[:top, left:].T) if top else None,
    )


def _count_array_axes(X: Array) -> int:
    """Count the leading rows of an array that look like an axis."""
    # The first entry is passed over: where there are two axes, it belongs to neither.
    lines = np.nan_to_num(
        X[:_CORNER_LINES, 1:_CORNER_LENGTH].astype(np.float64), posinf=0, neginf=0
    )
    if len(lines) < 2 or lines.shape[1] < _SHORTEST_SORTED:
        return 0
    is_only_sorted = is_sorted(lines[0]) and not is_sorted(lines[1:]).any()
    return count_axes(lines) or int(is_only_sorted)


def _as_names(numbers: Array) -> Array:
    """Return a name for each row of numbers, as a table would have written it."""
    return np.array([" ".join(str(x).removesuffix(".0") for x in row) for row in numbers])


def _preview(line: Array) -> str:
    return ", ".join(f"{value:g}" for value in line[:3])
