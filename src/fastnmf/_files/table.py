"""Delimited tables, and GCT."""

import csv
import io
import math
import re
import warnings
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from fastnmf._base.extras import require
from fastnmf._base.labels import Matrix
from fastnmf._base.typing import Array
from fastnmf._files.layout import Layout, find_delimiter, find_layout
from fastnmf._files.margins import find_margins
from fastnmf._files.sizes import check_declared
from fastnmf._files.text import MISSING, filled, is_number, open_text, rows

_SAMPLE_LINES = 60
_SAMPLE_CHARACTERS = 2**16


def read_table(
    path: Path,
    delimiter: str | None,
    decimal: str | None,
    encoding: str,
    skip_rows: int | None,
    header: bool | None,
    label_columns: int | None,
    empty: str,
) -> Matrix:
    """Read a CSV or TSV file."""
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise ValueError(f"delimiter={delimiter!r} must be one character, such as delimiter=';'")
    lines = _head(path, encoding, skip_rows or 0)
    delimiter = delimiter or find_delimiter(lines[skip_rows:])
    layout = find_layout(lines, delimiter, decimal, skip_rows, header, label_columns)
    X, labels = _read_body(path, encoding, layout, empty)
    labels = labels[: len(labels) - layout.annotations]
    joined = labels[0] if len(labels) == 1 else list(map(" ".join, zip(*labels, strict=True)))
    names = [_as_text(joined), _as_text(layout.names)]
    for axis, margins in enumerate(find_margins(X, joined, layout.names or [])):
        if margins and (side := names[axis]) is not None:
            listed = ", ".join(map(repr, side[margins].tolist()))
            message = f"{path}: these {('rows', 'columns')[axis]} are sums, and are left out"
            warnings.warn(f"{message}: {listed}", stacklevel=4)
            X, names[axis] = np.delete(X, margins, axis), np.delete(side, margins)
    return Matrix(X, names[0], names[1])


def read_gct(path: Path, decimal: str | None, encoding: str, empty: str) -> Matrix:
    """Read GCT 1.2 or 1.3, without its descriptions and other metadata."""
    lines = _head(path, encoding, 3)
    head = list(islice(rows(lines, "\t"), 3))
    version, sizes = [" ".join(row.cells).split() for row in head[:2]] if head[2:] else ([], [])
    if (version, len(sizes)) not in [(["#1.2"], 2), (["#1.3"], 4)] or not "".join(sizes).isdigit():
        raise ValueError("a GCT file starts with #1.2 or #1.3, a line of sizes, and a header")
    m, n, row_fields, column_fields = [*map(int, sizes), 1, 0][:4]
    check_declared(path, (m, n), m * n)
    line, names = head[2]
    names = names[1 + row_fields : filled(names)]
    if len(names) != n:
        raise ValueError(f"it declares {n} columns, but its header names {len(names)}")
    skip = line + column_fields
    layout = find_layout(_head(path, encoding, skip), "\t", decimal, skip, False, 1 + row_fields)
    layout = replace(layout, names=names, width=1 + row_fields + n)
    X, labels = _read_body(path, encoding, layout, empty)
    if len(X) != m:
        raise ValueError(f"it declares {m} rows, but holds {len(X)}")
    return Matrix(X, _as_text(labels[0]), _as_text(names))


def _as_text(labels: list[str] | None) -> Array | None:
    return np.array(labels, dtype=f"U{max(map(len, labels)) or 1}") if labels else None


def _head(path: Path, encoding: str, skip: int) -> list[str]:
    """Return the first `skip` lines, and a sample of those below."""
    with open_text(path, encoding) as stream:
        lines, count, size = list(islice(stream, skip)), 0, 0
        for line in stream:
            lines.append(line)
            count += not line.startswith(("#", "\n"))
            size += len(line)
            if count >= _SAMPLE_LINES or (count >= 12 and size > _SAMPLE_CHARACTERS):
                break
    if any("\0" in line for line in lines):  # UTF-16 without a BOM passes for UTF-8
        raise UnicodeError
    return lines


class _Counter(io.TextIOBase):
    """Count the delimiters that pandas reads: it pads short rows, and cuts some long ones."""

    def __init__(self, stream: TextIO, delimiter: str) -> None:
        self.stream, self.delimiter, self.count = stream, delimiter.encode(), 0

    def read(self, size: int | None = -1, /) -> str:
        """Return the next block."""
        block = self.stream.read(size or -1)
        codes = np.frombuffer(block.encode(), np.uint8)  # several times faster than str.count
        self.count += int(np.count_nonzero(codes == self.delimiter[0]))
        return block


def _parse(source: Any, layout: Layout) -> tuple[Any, list[list[str]]]:
    """Return the whole frame, and its columns of labels."""
    pandas = require("pandas")
    # Before 3.1 the default keeps 17 digits, leading zeros included. "legacy" is as fast, and is
    # off by a rounding or two; "round_trip" takes twice as long.
    is_old = np.lib.NumpyVersion(pandas.__version__) < "3.1.0"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pandas.errors.DtypeWarning)  # the caller finds the cell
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
            **({"float_precision": "legacy"} if is_old else {}),
        )
    marked = (frame[i].tolist() for i in range(min(layout.label_columns, frame.shape[1])))
    return frame, [[label[1:].strip() for label in column] for column in marked]


def _read_body(
    path: Path, encoding: str, layout: Layout, empty: str
) -> tuple[Array, list[list[str]]]:
    with open_text(path, encoding) as stream:
        for _ in range(layout.skip):
            stream.readline()
        body = _read_regular(stream, layout, empty) if layout.delimiter.isascii() else None
    if body is None:
        with open_text(path, encoding) as stream:
            body = _read_irregular(stream, layout, empty)
    return body


def _read_regular(
    stream: TextIO, layout: Layout, empty: str
) -> tuple[Array, list[list[str]]] | None:
    """Read in one pass of pandas. Return None if anything needs a closer look."""
    counter = _Counter(stream, layout.delimiter)
    try:
        frame, labels = _parse(counter, layout)
    except require("pandas").errors.ParserError:
        return None
    texts = ["".join(column) for column in labels]
    quoted = sum(text.count(layout.delimiter) for text in texts)
    values = frame.iloc[:, layout.label_columns :]
    if (
        frame.shape[1] < layout.width
        or counter.count != len(frame) * (frame.shape[1] - 1) + quoted
        or any("\n" in text for text in texts)
        or any(dtype.kind not in "iuf" for dtype in set(values.dtypes))
    ):
        return None
    X, trailing = np.hsplit(values.to_numpy(np.float64), [layout.width - layout.label_columns])
    missing = np.isnan(X)
    is_suspect = missing.all(axis=1).any() if empty == "missing" else missing.any()
    return None if is_suspect or not np.isnan(trailing).all() else (_writable(X), labels)


def _writable(X: Array) -> Array:
    return X if X.flags.writeable else X.copy(order="K")


def _read_irregular(stream: TextIO, layout: Layout, empty: str) -> tuple[Array, list[list[str]]]:
    """Check and tidy row by row, so that an error can name its line."""
    start, width = layout.label_columns, layout.width
    tidy = io.StringIO()
    lines: list[int] = []
    writer = csv.writer(tidy, lineterminator="\n")
    other = "," if layout.decimal == "." else "."
    # Without the option, only a number that shows both marks is safe to ungroup.
    fraction = rf"([{layout.decimal}]\d*)" + "?" * layout.is_decimal_given
    grouped = re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}]\d{{3}})+{fraction}")
    # Rows without names are known by their place, so an empty one counts.
    for line, cells in rows(stream, layout.delimiter, layout.skip, math.inf if start else width):
        if any("\n" in cell and layout.delimiter in cell for cell in cells[: start + 1]):
            raise ValueError(f"line {line} opens a quote that it does not close")
        if len(cells) < width or filled(cells) > width:
            raise ValueError(
                f"line {line} has {len(cells)} cells, not {width}: correct it, or check"
                f" delimiter={layout.delimiter!r}" + _title_hint(line, lines)
            )
        if other in "".join(cells[start:]):
            cells[start:] = [
                c.replace(other, "") if grouped.fullmatch(c) else c for c in cells[start:]
            ]
        writer.writerow(cells[:width])
        lines.append(line)
    tidy.seek(0)
    frame, labels = _parse(tidy, replace(layout, delimiter=","))

    def place(row: int, column: int) -> str:
        names = [repr(labels[0][row])] if labels else []
        names += [repr(layout.names[column])] if layout.names else []
        return f"line {lines[row]}, column {start + column + 1}" + f" ({', '.join(names)})" * bool(
            names
        )

    values = frame.iloc[:, start:]
    words = [
        (row, column, cell)
        for column, dtype in enumerate(values.dtypes)
        if dtype.kind not in "iuf"
        for row, cell in _first_word(values.iloc[:, column], layout.decimal)
    ]
    if words:
        row, column, cell = min(words)
        if is_number(cell) and other in cell:
            fix = f"pass decimal={other!r} if {other!r} is the decimal mark, or"
            fix += f" decimal={layout.decimal!r} if it groups thousands"
        else:
            fix = "correct it"
            if 2 * sum(word[0] == row for word in words) > width - start:
                fix += _title_hint(lines[row], lines[:row])
            elif row == 0 and column:
                fix += ", or remove the column or move it to the front if it holds text"
            if column == 0 and start + 1 < width:
                fix += f", or pass label_columns={start + 1} if the column holds names"
        raise ValueError(f"{place(row, column)} holds {cell[:40]!r}, not a plain number: {fix}")
    X = _writable(values.replace(",", ".", regex=True).to_numpy(np.float64))
    if empty == "error" and (missing := np.isnan(X)).any():
        raise ValueError(
            f"{place(*divmod(int(missing.argmax()), X.shape[1]))} is empty or NA"
            f" ({missing.sum()} in all): fill it in, or pass empty='missing'"
        )
    return X, labels


def _first_word(column: Any, decimal: str) -> list[tuple[int, str]]:
    """Return the place and text of the first cell that is no number, if there is one."""
    plain = re.compile(rf"[-+]?(\d+[{decimal}]?\d*|[{decimal}]\d+|inf)(e[-+]?\d+)?", re.I | re.A)
    for row, cell in enumerate(column):
        if not isinstance(cell, float) and not plain.fullmatch(str(cell)):
            return [(row, str(cell))]
    return []


def _title_hint(line: int, above: list[int]) -> str:
    return "" if above else f", or pass skip_rows={line - 1} if the table starts on this line"
