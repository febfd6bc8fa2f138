"""The rows of a table whose layout is known."""

import csv
import io
import math
import re
import warnings
from dataclasses import replace
from pathlib import Path
from string.templatelib import Template
from typing import Any, NamedTuple, TextIO

import numpy as np

from fastnmf._base.extras import require
from fastnmf._base.typing import Array
from fastnmf._files.errors import Option, OptionError
from fastnmf._files.layout import Layout
from fastnmf._files.text import MISSING, filled, is_number, open_text, rows

type Labels = list[list[str]]  # A list for each label column.


def read_body(path: Path, encoding: str, layout: Layout, empty: str) -> tuple[Array, Labels]:
    """Return the numbers, and the columns of labels."""
    if layout.delimiter.isascii():  # pandas' fast parser splits at single bytes.
        with open_text(path, encoding) as stream:
            if body := _read_regular(stream, layout, empty):
                return body
    with open_text(path, encoding) as stream:
        return _read_irregular(stream, layout, empty)


class _DelimiterCounter(io.TextIOBase):
    """Count the delimiters that pandas reads: it pads short rows, and cuts some long ones."""

    def __init__(self, stream: TextIO, delimiter: str) -> None:
        self.stream = stream
        self.code = ord(delimiter)
        self.count = 0

    def read(self, size: int | None = -1, /) -> str:
        """Return the next block."""
        block = self.stream.read(size or -1)
        codes = np.frombuffer(block.encode(), np.uint8)  # This is faster than str.count.
        self.count += int(np.count_nonzero(codes == self.code))
        return block


def _parse(source: Any, layout: Layout) -> tuple[Any, Labels]:
    """Return the whole frame, and its columns of labels."""
    pandas = require("pandas")
    # pandas warns of a word among numbers, but the caller goes on to name the cell.
    with warnings.catch_warnings(action="ignore", category=pandas.errors.DtypeWarning):
        frame = pandas.read_csv(
            source,
            sep=layout.delimiter,
            decimal=layout.decimal,
            header=None,
            skipinitialspace=True,
            # With a mark in front, no label is taken for a missing value.
            converters=dict.fromkeys(range(layout.label_columns), "#".__add__),
            keep_default_na=False,
            na_values=MISSING,
        )
    marked = (frame[i].tolist() for i in range(min(layout.label_columns, frame.shape[1])))
    return frame, [[label[1:].strip() for label in column] for column in marked]


def _read_regular(stream: TextIO, layout: Layout, empty: str) -> tuple[Array, Labels] | None:
    """Read in one pass of pandas. Return None if anything needs a closer look."""
    for _ in range(layout.skip):
        stream.readline()
    counter = _DelimiterCounter(stream, layout.delimiter)
    try:
        frame, labels = _parse(counter, layout)
    except require("pandas").errors.ParserError:
        return None
    label_text = "".join(map("".join, labels))
    n_delimiters = len(frame) * (frame.shape[1] - 1) + label_text.count(layout.delimiter)
    values = frame.iloc[:, layout.label_columns :]
    if (
        frame.shape[1] < layout.width
        or counter.count != n_delimiters
        or "\n" in label_text
        or any(dtype.kind not in "iuf" for dtype in set(values.dtypes))
    ):
        return None
    X, trailing = np.hsplit(values.to_numpy(np.float64), [layout.width - layout.label_columns])
    missing = np.isnan(X)
    has_gaps = missing.all(axis=1).any() if empty == "missing" else missing.any()
    if has_gaps or not np.isnan(trailing).all():
        return None
    return np.require(X, requirements="WRITEABLE"), labels


def _read_irregular(stream: TextIO, layout: Layout, empty: str) -> tuple[Array, Labels]:
    """Read row by row, so that an error can name its line."""
    text, lines = _tidy(stream, layout)
    frame, labels = _parse(text, replace(layout, delimiter=","))
    values = frame.iloc[:, layout.label_columns :]

    def place(row: int, column: int) -> str:
        names = [labels[0][row]] if labels else []
        if layout.names:
            names.append(layout.names[column])
        numbers = f"line {lines[row]}, column {layout.label_columns + column + 1}"
        return f"{numbers} ({', '.join(map(repr, names))})" if names else numbers

    if words := _first_words(values, layout.decimal):
        row, column, cell = min(words)
        problem = t"{place(row, column)} holds {cell[:40]!r}, not a plain number: "
        raise OptionError(problem + _remedy_for(words, layout, lines))
    X = values.replace(",", ".", regex=True).to_numpy(np.float64, copy=True)
    if empty == "error" and (missing := np.isnan(X)).any():
        row, column = divmod(int(missing.argmax()), X.shape[1])
        raise OptionError(
            t"{place(row, column)} is empty or NA ({missing.sum()} in all): fill it in, or pass"
            t" {Option('empty', 'missing')}"
        )
    return X, labels


def _tidy(stream: TextIO, layout: Layout) -> tuple[TextIO, list[int]]:
    """Return the rows as plain CSV without grouped thousands, and the line of each."""
    start, width = layout.label_columns, layout.width
    separator = _thousands_separator(layout)
    # Without the option, only a number that shows both marks is safe to ungroup.
    fraction = rf"[{layout.decimal}]\d*"
    if layout.is_decimal_given:
        fraction = f"({fraction})?"
    grouped = re.compile(rf"[-+]?[1-9]\d{{0,2}}([{separator}]\d{{3}})+{fraction}")
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    lines: list[int] = []
    # Rows without names are known by their place, so an empty one counts.
    for line, cells in rows(stream, layout.delimiter, layout.skip, math.inf if start else width):
        if any("\n" in cell and layout.delimiter in cell for cell in cells[: start + 1]):
            raise ValueError(f"line {line} opens a quote that it does not close")
        if len(cells) < width or filled(cells) > width:
            problem = (
                t"line {line} has {len(cells)} cells, not {width}: correct it, or check"
                t" {Option('delimiter', layout.delimiter)}"
            )
            raise OptionError(problem if lines else problem + _or_skip_to(line))
        numbers = cells[start:width]
        if separator in "".join(numbers):
            numbers = [x.replace(separator, "") if grouped.fullmatch(x) else x for x in numbers]
        writer.writerow(cells[:start] + numbers)
        lines.append(line)
    text.seek(0)
    return text, lines


def _thousands_separator(layout: Layout) -> str:
    return "," if layout.decimal == "." else "."


class _Word(NamedTuple):
    row: int
    column: int
    cell: str


def _first_words(values: Any, decimal: str) -> list[_Word]:
    """Return the first cell that is no number, from each column that has one."""
    plain = re.compile(rf"[-+]?(\d+[{decimal}]?\d*|[{decimal}]\d+|inf)(e[-+]?\d+)?", re.I | re.A)
    words = []
    for column, dtype in enumerate(values.dtypes):
        if dtype.kind in "iuf":
            continue
        for row, cell in enumerate(values.iloc[:, column]):
            if not isinstance(cell, float) and not plain.fullmatch(str(cell)):
                words.append(_Word(row, column, str(cell)))
                break
    return words


def _remedy_for(words: list[_Word], layout: Layout, lines: list[int]) -> Template:
    """Say what to do about the first of the words."""
    row, column, cell = min(words)
    separator = _thousands_separator(layout)
    if is_number(cell) and separator in cell:
        return (
            t"pass {Option('decimal', separator)} if {separator!r} is the decimal mark, or"
            t" {Option('decimal', layout.decimal)} if it groups thousands"
        )
    n_columns = layout.width - layout.label_columns
    is_mostly_words = 2 * sum(word.row == row for word in words) > n_columns
    remedy = t"correct it"
    if row == 0 and is_mostly_words:
        remedy += _or_skip_to(lines[0])
    elif row == 0 and column > 0:
        remedy += t", or remove the column or move it to the front if it holds text"
    if column == 0 and n_columns > 1:
        one_more = Option("label_columns", layout.label_columns + 1)
        remedy += t", or pass {one_more} if the column holds names"
    return remedy


def _or_skip_to(line: int) -> Template:
    return t", or pass {Option('skip_rows', line - 1)} if the table starts on this line"
