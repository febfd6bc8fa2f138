"""Where a table's names and numbers are, judged from its first rows."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from fastnmf._base.typing import Array
from fastnmf._files.text import Row, filled, is_number, is_text, is_word, rows

_SAMPLE_COLUMNS = 40
# Headings of columns that name rows: by whole numbers, by places on an axis, or by a count.
_ID_HEADING = re.compile(
    r"(?i:(.*[\W_])?ids?|index|entrez.*|unnamed: 0|(gene|probe|sample|feature|row|cell)[\W_]?"
    r"(id|index|name|symbol)?|name|label|symbol|barcode|variable|object)|.*[a-z]I[Dd]"
)
_AXIS_HEADING = re.compile(
    r"year|band|channel|m/z|component|(wavelength|wavenumber|time)(\W.*|_[mn]?[ms])?", re.I
)
_INDEX_HEADING = re.compile(r".*[\W_]index", re.I)  # also of measurements, such as body mass
_ANNOTATIONS = frozenset(["chr", "start", "end", "strand", "length"])
_DECIMAL_COMMA = re.compile(r"[-+]?[\d.]*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Layout:
    """How to read the rows of numbers."""

    delimiter: str
    decimal: str
    is_decimal_given: bool
    skip: int  # lines above the first row of numbers
    width: int  # cells in a row, without those that trailing delimiters add
    label_columns: int
    names: list[str] | None  # of the columns of numbers
    annotations: int  # the last of the label columns, which are no part of a row's name


def find_delimiter(lines: list[str]) -> str:
    """Return the delimiter that leaves numbers at the ends of most rows."""
    lines = [line for line in lines if line.strip(' \t\n,;|"')]
    lines = lines[:: len(lines) // 8 + 1] + lines[-2:]

    def score(delimiter: str) -> tuple[float, bool]:
        split = [r.cells for line in lines if delimiter in line for r in rows([line], delimiter)]
        split = [cells for cells in split if len(cells) > 1]
        share = sum(not is_word(cells[filled(cells) - 1]) for cells in split) / max(len(lines), 1)
        return min(share, 0.5), 2 * len(split) > len(lines) and delimiter != " "

    # The comma comes late, since it may be a decimal mark.
    best = max("\t;|, ", key=score)
    return best if any(score(best)) else ","


def find_layout(
    lines: list[str],
    delimiter: str,
    decimal: str | None,
    skip_rows: int | None,
    header: bool | None,
    label_columns: int | None,
) -> Layout:
    """Settle each option left at None, or raise an error that asks for it."""
    sample = list(rows(lines, delimiter, skip_rows or 0))
    if not sample:
        raise ValueError("it holds no rows" + (f" after skip_rows={skip_rows}" * bool(skip_rows)))
    data = [row for row in sample if any(map(is_number, reversed(row.cells)))] or sample
    counts = Counter(len(row.cells) for row in data)
    usual = max(counts, key=lambda count: (counts[count], count))
    width = min(usual, max(filled(row.cells) for row in sample))
    if skip_rows is None:
        sample = _below_title(sample, width)
    if header is not False and filled(sample[0].cells) > width and is_text(sample[0].cells):
        raise ValueError(
            f"line {sample[0].line} has {filled(sample[0].cells)} cells, but the rows have"
            f" {width}: correct it, or pass skip_rows={sample[0].line} if it is a title"
        )
    line, first = sample[0]
    # R leaves out the cell above the row names.
    if len(first) in (width - 1, usual - 1) and filled(first) == width - 1 and header is not False:
        first = ["", *first]
    first = (first + [""] * width)[:width]
    annotations = _count_annotations(first) if label_columns is None and header is not False else 0
    if annotations:
        label_columns = 1 + annotations
    shown = min(width, _SAMPLE_COLUMNS + (label_columns or 0))
    below = [(row.cells[:shown] + [""] * shown)[:shown] for row in sample[1:]]
    n_text = (
        _count_text_columns(below or [first[:shown]]) if label_columns is None else label_columns
    )
    if n_text >= width:
        raise ValueError(
            f"no column of numbers is found from line {line} on: check delimiter={delimiter!r},"
            f" skip_rows={line - 1} and label_columns={n_text}"
        )
    if header is None:
        header = _has_header(line, first[:shown], below, n_text)
    if header and not below:
        raise ValueError("it has a header but no rows: pass header=False if that line is data")
    body = below if header else [first[:shown], *below]
    if label_columns is None:
        label_columns = _count_labels(first[:shown] if header else None, body, n_text)
    mark = decimal or _find_decimal([c for row in body for c in row[label_columns:]], delimiter)
    skip = (sample[1].line if header else line) - 1
    if not label_columns:  # empty rows at the top count too
        blank = delimiter + " \n"
        while skip > (skip_rows or 0) and not lines[skip - 1].replace('""', "").strip(blank):
            skip -= 1
    names = first[label_columns:] if header else None
    return Layout(
        delimiter, mark, decimal is not None, skip, width, label_columns, names, annotations
    )


def _below_title(sample: list[Row], width: int) -> list[Row]:
    """Drop short rows of text, but only above a header: elsewhere they may be data."""

    def is_title(cells: list[str]) -> bool:
        is_short = filled(cells) < min(width, max(width - 1, 2))
        is_comment = cells[0].startswith("#") and len(cells) != width and is_word(cells[-1])
        return is_word(cells[0]) and (is_short or (is_comment and cells[0][1:2] in ("", " ", "#")))

    start = next((i for i, row in enumerate(sample) if not is_title(row.cells)), 0)
    line, cells = sample[start]
    if start and cells[0] and not is_text(cells[1:_SAMPLE_COLUMNS]):
        raise ValueError(
            f"line {sample[0].line} is short: pass skip_rows={line - 1} if it is a title, or"
            " skip_rows=0 if it is part of the table"
        )
    return sample[start:]


def _count_annotations(header: list[str]) -> int:
    """Count the columns that featureCounts puts between a gene's name and its counts."""
    found = list(takewhile(_ANNOTATIONS.__contains__, map(str.lower, header[1:])))
    is_genes = re.match(r"gene([\W_]|id|name|$)", header[0], re.I) or "strand" in found
    return len(found) if is_genes and "length" in found else 0


def _count_text_columns(body: list[list[str]]) -> int:
    for i, column in enumerate(zip(*body, strict=True)):
        # Numeric IDs may stand in front of a column of names.
        is_id = i == 0 and len(body[0]) > 2 and len(set(column)) == len(column)
        if not (is_text(list(column)) or (is_id and is_text([row[1] for row in body]))):
            return i
    return len(body[0])


def _has_header(line: int, first: list[str], below: list[list[str]], n_text: int) -> bool:
    headings = _ID_HEADING, _AXIS_HEADING, _INDEX_HEADING
    if is_text(first[n_text:]) or any(heading.fullmatch(first[0]) for heading in headings):
        return True
    start = max(n_text, int(not first[0]))
    is_names = _look_like_names(_numbers([row[start:] for row in [first, *below]]))
    if not first[0] and (n_text or is_names):
        return True
    # Beside row names, nothing tells numeric column names from a first row of data.
    is_corner_empty = not first[0] and len(set(first)) == len(first) > 2
    has_words = any(map(is_word, first + [cell for row in below for cell in row[:n_text]]))
    if is_names or is_corner_empty or has_words:
        raise ValueError(
            f"line {line} ({', '.join(map(repr, first[:4]))}) may be column names or data: pass"
            " header=True or header=False"
        )
    return False


def _count_labels(header: list[str] | None, body: list[list[str]], n_text: int) -> int:
    """Add to the columns of text one of numeric IDs."""
    if n_text + 1 >= len(body[0]):
        return n_text
    columns = _numbers(body).T
    is_suspect, is_certain = _judge_heading(header[n_text] if header else "", columns[n_text])
    if header and not n_text and (is_certain or not header[0]):
        return 1
    if not n_text:
        is_suspect |= _look_like_names(columns)
        if header and len(header) > 2 and _are_distinct_integers(columns[0]):
            # As in "compound, S1, S2", or "compound, 2001, 2002".
            stem, *stems = (re.sub(r"[\d.]+", "", name) for name in header)
            is_suspect |= len(set(stems)) == 1 and stem != stems[0]
    if is_suspect:
        values = ", ".join(row[n_text] for row in body[:3])
        raise ValueError(
            f"column {n_text + 1} ({values}) may be row names or data: pass"
            f" label_columns={n_text + 1} or label_columns={n_text}"
        )
    return n_text


def _judge_heading(heading: str, values: Array) -> tuple[bool, bool]:
    """Tell whether a heading suggests names, and whether the values bear that out."""
    steps, is_whole = np.diff(values), not (values % 1 > 0).any()
    if _ID_HEADING.fullmatch(heading):
        return True, is_whole
    if _AXIS_HEADING.fullmatch(heading):
        return True, bool((steps > 0).all() or (steps < 0).all())
    is_index = is_whole and bool(_INDEX_HEADING.fullmatch(heading))
    return is_index, is_index and bool((steps == 1).all())


def _numbers(cells: list[list[str]]) -> Array:
    def number(cell: str) -> float:
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            return np.nan

    values = np.array([[number(cell) for cell in row] for row in cells])
    return np.where(np.abs(values) < 1e300, values, np.nan)


def _are_distinct_integers(values: Array) -> bool:
    return bool((values == values.round()).all()) and len(set(values)) == len(values)


def _look_like_names(lines: Array) -> bool:
    """Tell whether the first row of `lines` differs from the others as an axis or IDs would."""
    first, rest, n = lines[0], np.nan_to_num(lines[1:]), lines.shape[1]
    if n < 2 or not len(rest) or np.isnan(first).any():
        return False
    steps = np.diff(np.vstack([first, rest]))
    is_sorted: Array = np.asarray((steps > 0).all(axis=1) | (steps < 0).all(axis=1))
    is_even: Array = is_sorted & (np.ptp(steps, axis=1) <= 0.02 * np.abs(steps[:, 0]))
    if any(
        n >= least and kind[0] and not kind[1:].all()
        for kind, least in [(is_even, 3), (is_sorted, 8)]
    ):
        return True
    is_large = np.median(first) > 10 * np.median(np.abs(rest), axis=1).max()
    if not _are_distinct_integers(first):
        return bool(n >= 3 and is_large and is_sorted[0])
    is_years = (lines >= 1900) & (lines <= 2100)
    return bool(
        (is_years[0].all() and not is_years[1:].all())
        or (n >= 3 and is_large)
        or (n >= 3 and (rest != rest.round()).any(axis=1).all())
        or (n >= 20 and all(len(set(line)) < 0.8 * n for line in rest))
    )


def _find_decimal(cells: list[str], delimiter: str) -> str:
    """Return the decimal mark. 1,234 alone proves nothing, and is refused when it is read."""
    commas = (cell for cell in cells if "," in cell and _DECIMAL_COMMA.fullmatch(cell))
    if not all(map(_THOUSANDS.fullmatch, commas)):
        return ","
    if delimiter == ";" and any(map(str.isdigit, cells)):
        # Where semicolons are usual, so are points that group thousands.
        points = [cell for cell in cells if "." in cell]
        if points and all(map(_THOUSANDS.fullmatch, points)):
            raise ValueError(
                f"the point in {points[0]!r} may group thousands: pass decimal=',' if it does,"
                " and decimal='.' if not"
            )
    return "."
