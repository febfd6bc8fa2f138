"""Where a table's names and numbers are, judged from its first rows."""

import re
from collections import Counter
from dataclasses import dataclass

from fastnmf._files import headings
from fastnmf._files.errors import Option, OptionError
from fastnmf._files.text import Row, filled, is_number, is_text, is_word, rows

_DELIMITERS = (
    "\t;|, "  # The first wins a tie. The comma comes late, since it may be a decimal mark.
)
_DELIMITER_LINES = 8  # About so many lines are split with each delimiter.
_SAMPLE_COLUMNS = 40  # A wide table is judged from so many columns of numbers.
_DECIMAL_COMMA = re.compile(r"[-+]?[\d.]*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Layout:
    """How to read the rows of numbers."""

    delimiter: str
    decimal: str
    is_decimal_given: bool
    skip: int  # The lines above the first row of numbers.
    width: int  # The cells in a row, without those that trailing delimiters add.
    label_columns: int
    annotations: int  # So many of the last label columns are no part of a row's name.
    names: list[str] | None  # The names of the columns of numbers.


def find_delimiter(lines: list[str]) -> str:
    """Return the delimiter that leaves numbers at the ends of most rows."""
    lines = [line for line in lines if line.strip(_DELIMITERS + '\n"')]
    lines = lines[:: len(lines) // _DELIMITER_LINES + 1] + lines[-2:]

    def score(delimiter: str) -> tuple[float, bool]:
        split = [r.cells for line in lines if delimiter in line for r in rows([line], delimiter)]
        split = [cells for cells in split if len(cells) > 1]
        n_numeric = sum(not is_word(cells[filled(cells) - 1]) for cells in split)
        splits_most_lines = 2 * len(split) > len(lines) and delimiter != " "
        # Half of the lines are as good as all, since the others may be titles.
        return min(n_numeric, len(lines) / 2), splits_most_lines

    best = max(_DELIMITERS, key=score)
    return best if any(score(best)) else ","


def find_layout(
    lines: list[str],
    delimiter: str,
    *,
    decimal: str | None,
    skip_rows: int | None,
    header: bool | None,
    header_rows: int | None,
    label_columns: int | None,
) -> Layout:
    """Settle each option left at None, or raise an error that asks for it."""
    if header_rows and header is False:
        raise OptionError(
            t"{Option('header_rows', header_rows)} contradicts {Option('header', False)}"
        )
    sample = _even_rows(lines, delimiter, skip_rows, may_have_header=header is not False)
    width = len(sample[0].cells)
    if header_rows:
        header = True
        sample = [_joined(sample[:header_rows]), *sample[header_rows:]]
    top = sample[0].cells
    annotations = 0
    if label_columns is None and header is not False:
        annotations = headings.count_feature_counts_columns(top)
        label_columns = 1 + annotations if annotations else None

    n_judged = _SAMPLE_COLUMNS + (label_columns or 0)
    first, *below = (Row(line, cells[:n_judged]) for line, cells in sample)
    body = [row.cells for row in below]
    n_text = label_columns
    if n_text is None:
        n_text = headings.count_text_columns(body or [first.cells])
    if n_text >= width:
        raise OptionError(
            t"no column of numbers is found from line {first.line} on: check"
            t" {Option('delimiter', delimiter)}, {Option('skip_rows', first.line - 1)} and"
            t" {Option('label_columns', n_text)}"
        )
    if header is None:
        header = headings.has_header(first, body, n_text)
    if not header:
        body.insert(0, first.cells)
    elif not body:
        raise OptionError(
            t"it has a header but no rows: pass {Option('header', False)} if that line is data"
        )
    elif header_rows is None:
        headings.check_one_header_row(first.cells, below, n_text)
    if label_columns is None:
        label_columns = headings.count_label_columns(top if header else None, body, n_text)

    skip = (below[0] if header else first).line - 1
    if not label_columns:  # Rows without names are known by their place, so empty ones count.
        while skip > (skip_rows or 0) and _is_empty(lines[skip - 1], delimiter):
            skip -= 1
    numbers = [cell for row in body for cell in row[label_columns:]]
    return Layout(
        delimiter=delimiter,
        decimal=decimal or _find_decimal(numbers, delimiter),
        is_decimal_given=decimal is not None,
        skip=skip,
        width=width,
        label_columns=label_columns,
        annotations=annotations,
        names=top[label_columns:] if header else None,
    )


def _even_rows(
    lines: list[str], delimiter: str, skip_rows: int | None, *, may_have_header: bool
) -> list[Row]:
    """Return the rows below any title, each cut or padded to the width of the table."""
    sample = list(rows(lines, delimiter, skip_rows or 0))
    if not sample:
        after = t" after {Option('skip_rows', skip_rows)}" if skip_rows else t""
        raise OptionError(t"it holds no rows" + after)
    numeric = [row for row in sample if any(map(is_number, reversed(row.cells)))] or sample
    lengths = Counter(len(row.cells) for row in numeric)
    usual_length = max(lengths, key=lambda length: (lengths[length], length))
    width = min(usual_length, max(filled(row.cells) for row in sample))
    if skip_rows is None:
        sample = _below_title(sample, width)
    line, first = sample[0]
    if may_have_header and filled(first) > width and is_text(first):
        raise OptionError(
            t"line {line} has {filled(first)} cells, but the rows have {width}: correct it, or"
            t" pass {Option('skip_rows', line)} if it is a title"
        )
    if may_have_header and filled(first) == width - 1 and len(first) + 1 in (width, usual_length):
        sample[0] = Row(line, ["", *first])  # R leaves out the cell above the row names.
    return [Row(line, (cells + [""] * width)[:width]) for line, cells in sample]


def _below_title(sample: list[Row], width: int) -> list[Row]:
    """Drop short rows of text, but only above a header: elsewhere they may be data."""
    # R's header is one cell short, but a single cell above several columns is a title.
    shortest_header = width - 1 if width > 2 else width

    def is_title(cells: list[str]) -> bool:
        is_comment = re.match(r"#([ #]|$)", cells[0]) and len(cells) != width and is_word(cells[-1])
        return is_word(cells[0]) and (filled(cells) < shortest_header or bool(is_comment))

    start = next((i for i, row in enumerate(sample) if not is_title(row.cells)), 0)
    line, cells = sample[start]
    if start and cells[0] and not is_text(cells[1:_SAMPLE_COLUMNS]):
        raise OptionError(
            t"line {sample[0].line} is short: pass {Option('skip_rows', line - 1)} if it is a"
            t" title, or {Option('skip_rows', 0)} if it is part of the table"
        )
    return sample[start:]


def _joined(header_rows: list[Row]) -> Row:
    """Return one row of names, each made of the cells above its column."""
    columns = zip(*(row.cells for row in header_rows), strict=True)
    return Row(header_rows[0].line, [" ".join(filter(None, cells)) for cells in columns])


def _is_empty(line: str, delimiter: str) -> bool:
    return not line.replace('""', "").strip(delimiter + " \n")


def _find_decimal(cells: list[str], delimiter: str) -> str:
    """Return the decimal mark. 1,234 alone proves nothing, and is refused when it is read."""
    commas = (cell for cell in cells if "," in cell and _DECIMAL_COMMA.fullmatch(cell))
    if not all(map(_THOUSANDS.fullmatch, commas)):
        return ","
    if delimiter == ";" and any(map(str.isdigit, cells)):
        # Where semicolons are usual, so are points that group thousands.
        points = [cell for cell in cells if "." in cell]
        if points and all(map(_THOUSANDS.fullmatch, points)):
            raise OptionError(
                t"the point in {points[0]!r} may group thousands: pass {Option('decimal', ',')}"
                t" if it does, and {Option('decimal', '.')} if not"
            )
    return "."
