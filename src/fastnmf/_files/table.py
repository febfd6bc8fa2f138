"""Delimited tables, and GCT."""

import warnings
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from fastnmf._base.labels import Matrix
from fastnmf._base.typing import Array
from fastnmf._files.body import read_body
from fastnmf._files.errors import Option, OptionError
from fastnmf._files.layout import find_delimiter, find_layout
from fastnmf._files.margins import find_margins
from fastnmf._files.sizes import check_declared
from fastnmf._files.text import filled, open_text, rows

# The layout is judged from a sample of lines. Judging is slow, so long lines make it smaller.
_SAMPLE_LINES = 60
_SAMPLE_LONG_LINES = 12
_SAMPLE_CHARACTERS = 2**16
_GCT_HEAD_LINES = 3  # They hold the version, the sizes and the column names.


def read_table(
    path: Path,
    *,
    delimiter: str | None,
    encoding: str,
    skip_rows: int | None,
    empty: str,
    **layout_options: Any,
) -> Matrix:
    """Read a CSV or TSV file."""
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise OptionError(
            t"{Option('delimiter', delimiter)} must be one character, such as"
            t" {Option('delimiter', ';')}"
        )
    lines = _head(path, encoding, skip_rows or 0)
    delimiter = delimiter or find_delimiter(lines[skip_rows:])
    layout = find_layout(lines, delimiter, skip_rows=skip_rows, **layout_options)
    X, labels = read_body(path, encoding, layout, empty)
    labels = labels[: len(labels) - layout.annotations]
    row_names = labels[0] if len(labels) == 1 else list(map(" ".join, zip(*labels, strict=True)))
    column_names = layout.names or []
    row_margins, column_margins = find_margins(X, row_names, column_names)
    if row_margins:
        X = np.delete(X, row_margins, axis=0)
        row_names = _without_margins(path, "rows", row_names, row_margins)
    if column_margins:
        X = np.delete(X, column_margins, axis=1)
        column_names = _without_margins(path, "columns", column_names, column_margins)
    return Matrix(X, _as_labels(row_names), _as_labels(column_names))


def _without_margins(path: Path, kind: str, names: list[str], margins: list[int]) -> list[str]:
    """Return the other names, and warn of those that are left out."""
    listed = ", ".join(repr(names[i]) for i in margins)
    message = f"{path}: these {kind} are sums, and are left out: {listed}"
    warnings.warn(message, skip_file_prefixes=(str(Path(__file__).parent),))
    return [name for i, name in enumerate(names) if i not in margins]


def read_gct(path: Path, *, decimal: str | None, encoding: str, empty: str) -> Matrix:
    """Read GCT 1.2 or 1.3, without its descriptions and other metadata."""
    head = list(islice(rows(_head(path, encoding, _GCT_HEAD_LINES), "\t"), _GCT_HEAD_LINES))
    # Version 1.2 has one column of descriptions. Version 1.3 counts its metadata on each side.
    match [" ".join(row.cells).split() for row in head]:
        case [["#1.2"], [_, _] as sizes, _] if "".join(sizes).isdigit():
            m, n, row_fields, column_fields = map(int, [*sizes, "1", "0"])
        case [["#1.3"], [_, _, _, _] as sizes, _] if "".join(sizes).isdigit():
            m, n, row_fields, column_fields = map(int, sizes)
        case _:
            raise ValueError("a GCT file starts with #1.2 or #1.3, a line of sizes, and a header")
    check_declared(path, (m, n), m * n)
    label_columns = 1 + row_fields
    line, cells = head[-1]
    names = cells[label_columns : filled(cells)]
    if len(names) != n:
        raise ValueError(f"it declares {n} columns, but its header names {len(names)}")
    skip = line + column_fields
    layout = find_layout(
        _head(path, encoding, skip),
        "\t",
        decimal=decimal,
        skip_rows=skip,
        header=False,
        header_rows=None,
        label_columns=label_columns,
    )
    layout = replace(layout, names=names, width=label_columns + n)
    X, labels = read_body(path, encoding, layout, empty)
    if len(X) != m:
        raise ValueError(f"it declares {m} rows, but holds {len(X)}")
    return Matrix(X, _as_labels(labels[0]), _as_labels(names))


def _as_labels(names: list[str]) -> Array | None:
    # Given the width, NumPy passes over the names once and not twice.
    return np.array(names, dtype=f"U{max(map(len, names)) or 1}") if names else None


def _head(path: Path, encoding: str, skip: int) -> list[str]:
    """Return the first `skip` lines, and a sample of those below."""
    n_rows = n_characters = 0
    with open_text(path, encoding) as stream:
        lines = list(islice(stream, skip))
        for line in stream:
            lines.append(line)
            n_characters += len(line)
            if not line.startswith(("#", "\n")):
                n_rows += 1
            is_long = n_characters > _SAMPLE_CHARACTERS
            if n_rows >= (_SAMPLE_LONG_LINES if is_long else _SAMPLE_LINES):
                break
    if any("\0" in line for line in lines):  # UTF-16 without a byte order mark passes for UTF-8.
        raise UnicodeError
    return lines
