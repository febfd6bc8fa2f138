"""Which of a table's first rows and columns hold names. Where that is in doubt, the error asks."""

import re
from collections import Counter
from itertools import takewhile

import numpy as np

from fastnmf._base.typing import Array
from fastnmf._files import axes
from fastnmf._files.errors import Option, OptionError
from fastnmf._files.margins import may_be_sum
from fastnmf._files.text import Row, is_number, is_text, is_word

# The first four kinds of heading make a first column the row names, if its values bear them out.
_ID = re.compile(
    r"(?i:(.*[\W_])?ids?|index|entrez.*|unnamed: 0|(gene|probe|sample|feature|row|cell)[\W_]?"
    r"(id|index|name|symbol))|.*[a-z]I[Dd]"
)
# These nouns also head counts, such as those of the word "cell".
_NOUN = re.compile(
    r"(gene|probe|sample|feature|row|cell)[\W_]?|name|label|symbol|barcode|variable|object", re.I
)
_AXIS = re.compile(
    r"year|band|channel|m/z|component|(wavelength|wavenumber|time)(\W.*|_[mn]?[ms])?", re.I
)
_INDEX = re.compile(r".*[\W_]index", re.I)  # Some are measured, such as the body mass index.


def _with_affixes(words: str) -> re.Pattern[str]:
    """Match the words as programs write them, as in "row m/z", "chromStart" and "RT [min]"."""
    before = "row|average|avg|mean|precursor|exact|neutral|chrom|tx|gene|transcript|effective|peak"
    after = r"med|min|max|mean|s|sec|bp|nm|da|ev|hz|cm-?1|pos|position|number|[(\[].*"
    return re.compile(rf"#?(({before})[\W_]?)?({words})([\W_]*?({after}))?", re.I)


# The other kinds only raise the question. A coordinate does so wherever it stands.
_COORDINATE = _with_affixes(
    r"chr|chrom|chromosome|seqnames|start|end|stop|pos|position|m[/._]?z|rt|ret(ention)?[\W_]?time"
    r"|wave[\W_]?(length|number)|raman[\W_]?shift|latitude|longitude"
)
_CONDITION = _with_affixes(
    r"rep|replicate|batch|plate|dose|day|hour|week|time[\W_]?(point)?|level_\d"
    r"|nm|[uµμ]m|cm\^?-1|1/cm|wl|lambda|ppm|k?ev|k?hz|freq|frequency|2[\W_]?theta"
)
_PROPERTY = _with_affixes(r"[xyz]|lat|lon|long|length|mass|mw|gc|charge")
_FOLLOWS_COORDINATES = _with_affixes(r"width|score|strand|summit|npeaks|ccs")
_FEATURE_COUNTS = frozenset(["chr", "start", "end", "strand", "length"])
_CHROMOSOME = re.compile(r"chr(\d+|[XYM])")

_MOST_LABEL_COLUMNS = 12  # Further right, a heading such as "end" is more likely a variable.
_MOST_HEADER_ROWS = 5


def count_feature_counts_columns(header: list[str]) -> int:
    """Count the columns that featureCounts puts between a gene's name and its counts."""
    found = list(takewhile(_FEATURE_COUNTS.__contains__, map(str.lower, header[1:])))
    is_genes = re.match(r"gene([\W_]|id|name|$)", header[0], re.I) or "strand" in found
    return len(found) if is_genes and "length" in found else 0


def count_text_columns(body: list[list[str]]) -> int:
    """Count the leading columns of text. One of numeric IDs may stand in front of them."""
    columns = list(zip(*body, strict=True))
    has_ids = len(columns) > 2 and len(set(columns[0])) == len(body) and is_text(columns[1])
    start = 1 if has_ids else 0
    return start + len(list(takewhile(is_text, columns[start:])))


def has_header(first: Row, below: list[list[str]], n_text: int) -> bool:
    """Tell whether the first row holds names."""
    line, cells = first
    corner = cells[0]
    if is_text(cells[n_text:]) or _matches(corner, _ID, _NOUN, _AXIS, _INDEX):
        return True
    start = n_text if corner else max(n_text, 1)
    stands_out = axes.first_looks_like_names(_numbers([row[start:] for row in [cells, *below]]))
    if not corner and (n_text or stands_out):
        return True
    # Beside row names, nothing tells numeric column names from a first row of data.
    has_words = any(map(is_word, cells + [cell for row in below for cell in row[:n_text]]))
    # An empty corner may be a missing value, or begin a header of distinct names or several rows.
    is_distinct = len(set(cells)) == len(cells) > 2
    next_is_unnamed = bool(below) and not below[0][0]
    if stands_out or has_words or (not corner and (is_distinct or next_is_unnamed)):
        raise OptionError(
            t"line {line} ({_preview(cells)}) may be column names or data: pass"
            t" {Option('header', True, False)}"
        )
    return False


def check_one_header_row(header: list[str], below: list[Row], n_text: int) -> None:
    """Ask about rows under the header that may describe the columns, as replicate numbers do."""
    has_repeats = len(set(header)) < len(header)
    count = 0
    for i, (_, cells) in enumerate(below[: min(_MOST_HEADER_ROWS, len(below)) - 1]):
        # Under several rows of names, pandas writes a row that only names the index.
        names_the_index = i > 0 and not any(cells[max(n_text, 1) :]) and (count == i or has_repeats)
        if names_the_index or (count == i and _describes_columns(cells, header, n_text)):
            count = i + 1
    count = count or axes.count_axes(_numbers([row.cells[max(n_text, 1) :] for row in below]))
    if not count:
        return
    line, cells = below[0]
    otherwise = t"{Option('header_rows', 1)} if it is data"
    if is_text(cells[n_text:]):
        otherwise = t"{Option('skip_rows', line - 1)} if the table starts there"
    raise OptionError(
        t"line {line} ({_preview(cells)}) may be part of the header: pass"
        t" {Option('header_rows', 1 + count)} if it is, or " + otherwise
    )


def _describes_columns(cells: list[str], header: list[str], n_text: int) -> bool:
    name = cells[0]
    start = n_text if is_number(name) else max(n_text, 1)
    lacks_a_name = not name and (n_text > 0 or not header[0])
    return (
        lacks_a_name
        or is_text(cells[start:])
        or _matches(name, _AXIS, _COORDINATE, _CONDITION)
        or _numbers_the_repeats(cells[start:], header[start:])
    )


def _numbers_the_repeats(cells: list[str], header: list[str]) -> bool:
    """Tell whether the cells go 1, 2, 1, 2 or 1, 2, 3, 4 under a header such as A, A, B, B."""
    repeats = [count for count in Counter(header).values() if count > 1]
    if len(repeats) < 2 or len(set(zip(header, cells, strict=True))) < len(cells):
        return False
    return len(set(cells)) == max(repeats) or bool((np.diff(_numbers([cells])) == 1).all())


def count_label_columns(header: list[str] | None, body: list[list[str]], n_text: int) -> int:
    """Count the leading columns of names: those of text, or else one of numbers."""
    width = len(body[0])
    if n_text + 1 >= width:
        return n_text
    columns = _numbers(body).T
    certain = n_text
    if header and not n_text and _is_certainly_names(header[0], columns):
        certain = 1
    headings = header[:width] if header else _implied_headings(body)
    possible = _count_described(headings, body, columns, certain)
    if header and (possible == len(header) or _COORDINATE.fullmatch(header[-1])):
        _check_no_coordinates(header, certain)
    if not certain < possible < width:
        possible = certain + _count_unlike_data(headings[certain:], columns[certain:], certain)
    if possible > certain:
        values = ", ".join(row[certain] for row in body[:3])
        begin = repr(headings[possible]) if headings[possible] else f"column {possible + 1}"
        raise OptionError(
            t"column {certain + 1} ({values}) may describe the rows or be data: pass"
            t" {Option('label_columns', possible)} if the data begin at {begin}, or"
            t" {Option('label_columns', certain)} if they begin here"
        )
    return certain


def _is_certainly_names(heading: str, columns: Array) -> bool:
    """Tell whether the first column's heading and its values both say that it holds names."""
    values = columns[0]
    if _ID.fullmatch(heading):
        return axes.is_whole(values)
    if _NOUN.fullmatch(heading):
        is_unlike_counts = bool((np.diff(values) > 0).all()) or axes.is_first_large(columns)
        return axes.are_distinct_integers(values) and is_unlike_counts
    if _AXIS.fullmatch(heading):
        return bool(axes.is_sorted(values))
    if _INDEX.fullmatch(heading):
        return axes.is_whole(values) and bool((np.diff(values) == 1).all())
    return not heading


def _implied_headings(body: list[list[str]]) -> list[str]:
    """Return headings for a table that has none: those of a BED file, or else empty ones."""
    is_bed = all(_CHROMOSOME.fullmatch(row[0]) for row in body)
    headings = ["chr", "start", "end"] if is_bed else []
    return (headings + [""] * len(body[0]))[: len(body[0])]


def _count_described(headings: list[str], body: list[list[str]], columns: Array, start: int) -> int:
    """Count the columns up to the last whose heading says that it describes the rows."""
    end = start
    for i, heading in enumerate(headings[start:_MOST_LABEL_COLUMNS], start):
        describes = _matches(heading, _ID, _NOUN, _AXIS, _CONDITION, _PROPERTY) or (
            _matches(heading, _INDEX) and axes.is_whole(columns[i])
        )
        follows = _matches(heading, _FOLLOWS_COORDINATES) or is_text([row[i] for row in body])
        if _matches(heading, _COORDINATE) or (i == end and (describes or (follows and i > start))):
            end = i + 1
    return end


def _check_no_coordinates(header: list[str], n_labels: int) -> None:
    """Refuse coordinates that no count of label columns can leave out."""
    if found := next(filter(_COORDINATE.fullmatch, header[n_labels:]), None):
        raise OptionError(
            t"the column {found!r} may describe the rows: remove it or move it to the front if it"
            t" does, or pass {Option('label_columns', n_labels)} if it is data"
        )


def _count_unlike_data(headings: list[str], columns: Array, n_labels: int) -> int:
    """Count the leading columns that differ from the rest, whatever their headings mean."""
    if len(columns) < 2 or (n_labels and may_be_sum(headings[0])):
        return 0
    # The data may be a numbered series, as in "compound, S1, S2" or "compound, 2001, 2002".
    stems = [re.sub(r"[\d.]+", "", heading) for heading in headings]
    count = stems.index(stems[-1])
    series = stems[count:]
    if count and len(series) > 1 and len(set(series)) == 1:
        odd = columns[count - 1]
        is_ids = not n_labels and count == 1 and axes.are_distinct_integers(odd)
        is_other_kind = axes.is_whole(odd) != axes.is_whole(columns[count:])
        if is_ids or is_other_kind or axes.is_first_large(columns[count - 1 :]):
            return count
    if not n_labels and (
        _matches(headings[0], _ID, _NOUN, _AXIS) or axes.first_looks_like_names(columns)
    ):
        return max(axes.count_axes(columns), 1)
    return axes.count_axes(columns)


def _matches(heading: str, *kinds: re.Pattern[str]) -> bool:
    return any(kind.fullmatch(heading) for kind in kinds)


def _numbers(cells: list[list[str]]) -> Array:
    """Return the cells as numbers, with NaN for words and for sizes whose steps would overflow."""

    def number(cell: str) -> float:
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            return np.nan

    values = np.array([[number(cell) for cell in row] for row in cells])
    return np.where(np.abs(values) < np.finfo(np.float64).max / 100, values, np.nan)


def _preview(cells: list[str]) -> str:
    return ", ".join(map(repr, cells[:4]))
