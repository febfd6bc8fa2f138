"""Lines and cells of delimited text."""

import csv
import gzip
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

MISSING = frozenset(["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "NULL", "null"])
# This matches whatever is meant as a number, such as 5% or $1,200, even if it cannot be read as
# one, so that a column of them is not taken for names. A leading zero, as in 007, marks a name.
_NUMBER = re.compile(
    r"[-+\u2212(']?[$€£]? ?-?(?!0\d)(\d+([\s,.'\u2019]\d{3})*([.,]\d*)?|[.,]\d+|inf(inity)?)"
    r"(e[-+]?\d+)?\s?[-%€)]?",
    re.IGNORECASE,
)


class Row(NamedTuple):
    """A row's cells, and the line of the file where it starts, counted from 1."""

    line: int
    cells: list[str]


def open_text(path: Path, encoding: str) -> TextIO:
    """Open plain or gzipped text."""
    is_packed = path.suffix.lower() == ".gz"
    return gzip.open(path, "rt", encoding=encoding) if is_packed else path.open(encoding=encoding)


def rows(
    lines: Iterable[str], delimiter: str, skip: int = 0, gap_width: float = math.inf
) -> Iterator[Row]:
    """Yield the rows below the first `skip` lines.

    A row of empty cells is a blank line, unless it has `gap_width` of them and a row below it.
    """
    reader = csv.reader(islice(lines, skip, None), delimiter=delimiter, skipinitialspace=True)
    line = skip + 1
    gaps: list[Row] = []
    for padded in reader:
        cells = list(map(str.strip, padded))
        if any(cells):
            yield from gaps
            gaps.clear()
            yield Row(line, cells)
        elif len(cells) >= gap_width and delimiter != " ":
            gaps.append(Row(line, cells))
        line = skip + reader.line_num + 1


def filled(cells: list[str]) -> int:
    """Count the cells up to the last that is not empty."""
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1]), 0)


def is_number(cell: str) -> bool:
    """Tell whether a cell is meant as a number."""
    return _NUMBER.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    """Tell whether a cell is neither a number nor missing."""
    return cell not in MISSING and not is_number(cell)


def is_text(cells: Sequence[str]) -> bool:
    """Tell whether words outnumber numbers, so that one stray word makes no label."""
    return sum(map(is_word, cells)) > sum(map(is_number, cells))
