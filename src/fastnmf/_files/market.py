"""Matrix Market files, and the 10x folders built on them."""

import gzip
import re
from io import BytesIO
from mmap import ACCESS_READ, mmap
from pathlib import Path

import numpy as np

from fastnmf._base.extras import require
from fastnmf._base.labels import Matrix
from fastnmf._base.typing import Array
from fastnmf._files.errors import Option, OptionError
from fastnmf._files.sizes import check_declared
from fastnmf._files.text import open_text

_GENES = "Gene Expression"
_TYPE_ENDINGS = ("Expression", "Capture", "Peaks")  # Cell Ranger's types of feature end so.
_HEAD = re.compile(rb"(\s*%.*)*\s*.*")  # This matches the comments and the line of sizes.
_FILLED_LINE = re.compile(rb"\n[ \t]*\S")
_BLOCK = 2**18  # So many characters stay in the cache while they are checked.
_LOWER_CASE_BIT = 0x20


def read_market(path: Path) -> Matrix:
    """Read a Matrix Market file."""
    io = require("scipy.io")
    m, n, n_entries, form, field, symmetry = io.mminfo(str(path))
    check_declared(path, (m, n), n_entries)
    if symmetry != "general" and m != n:
        raise ValueError(f"it is declared {symmetry}, but its shape is {m} x {n}")
    if symmetry != "general" and form == "array":  # Only the lower triangle is written.
        n_entries = n * (n - 1) // 2 if symmetry == "skew-symmetric" else n * (n + 1) // 2
    n_indices = 2 if form == "coordinate" else 0
    width = n_indices + {"pattern": 0, "complex": 2}.get(field, 1)
    text = _map_text(path)
    body = next(_HEAD.finditer(text)).end()
    # In silence, SciPy drops what follows an unexpected character in a line, and fills up a short
    # triangle with zeros. A quick count of the numbers shows whether a closer look is needed.
    if _count_numbers(np.frombuffer(text, np.uint8)[body:]) != width * n_entries:
        _check_lines(text[:], body, width)
        n_lines = sum(1 for _ in _FILLED_LINE.finditer(text, body))
        if n_lines != n_entries:
            raise ValueError(
                f"it declares {n_entries} entries, but holds {n_lines}: is the file cut short?"
            )
    if field == "integer" and any(text.find(mark, body) > 0 for mark in (b".", b"e", b"E")):
        text = re.sub(rb"(?i)integer", b"real", text, count=1)
    source = BytesIO(text) if isinstance(text, bytes) else str(path)
    return Matrix(io.mmread(source, spmatrix=False))


def _map_text(path: Path) -> bytes | mmap:
    with path.open("rb") as file:
        if path.suffix.lower() == ".gz":
            return gzip.decompress(file.read())
        return mmap(file.fileno(), 0, access=ACCESS_READ)


def _count_numbers(codes: Array) -> int:
    """Count the runs of digits and points after the first character, but for exponents."""
    count = 0
    for start in range(0, len(codes), _BLOCK):
        block = codes[start : start + _BLOCK + 1]
        is_digit = block - ord(".") <= ord("9") - ord(".")  # Lower codes wrap around.
        count += int(np.count_nonzero(is_digit[1:] > is_digit[:-1]))
        if block.max() > ord("9"):
            count -= int(np.count_nonzero((block[1:] | _LOWER_CASE_BIT) == ord("e")))
    return count


def _check_lines(text: bytes, body: int, width: int) -> None:
    """Name the first line that is not `width` numbers, if there is one."""
    number = rb"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)"
    wrong = rb"(?im)\n(?!([ \t]*(?>%b)(?!\S)){%d}[ \t\r]*$|[ \t\r]*$)(?P<line>.*)" % (number, width)
    if match := re.compile(wrong).search(text, body):
        line = text.count(b"\n", 0, match.end()) + 1
        content = match["line"].strip()[:60]
        raise ValueError(
            f"line {line} holds {content.decode(errors='replace')!r}, not {width} plain numbers:"
            " write them as in 1234.5 or 1.2e+03, with no comma or space inside"
        )


def read_10x(path: Path, *, encoding: str, key: str | None) -> Matrix:
    """Read one type of feature from a Cell Ranger folder, as features x barcodes."""
    counts_file = _find(path, "matrix.mtx")
    features_file = _find(path, "features.tsv", "genes.tsv")
    barcodes_file = _find(path, "barcodes.tsv")
    X = read_market(counts_file).X
    # A feature has an ID, then usually a symbol, and since Cell Ranger 3 a type.
    features = _read_fields(features_file, encoding, X.shape[0])
    rows = np.array([fields[1] if len(fields) > 1 else fields[0] for fields in features])
    types = [fields[2] if len(fields) > 2 else _GENES for fields in features]
    columns = np.array([fields[0] for fields in _read_fields(barcodes_file, encoding, X.shape[1])])
    present = list(dict.fromkeys(types))
    if key is None and not any(name.endswith(_TYPE_ENDINGS) for name in present):
        return Matrix(X, rows, columns)  # The third field holds something else, such as biotypes.
    if key is None:
        key = present[0] if len(present) == 1 else _GENES
    if key not in present:
        raise OptionError(t"it has no features of type {key!r}: choose {Option('key', *present)}")
    if len(present) == 1:
        return Matrix(X, rows, columns)
    chosen = np.flatnonzero(np.array(types) == key)
    return Matrix(require("scipy.sparse").csc_array(X)[chosen], rows[chosen], columns)


def _find(folder: Path, *names: str) -> Path:
    # Archives such as GEO put the sample's name in front.
    for prefix in ("", "[!.]*"):
        for ending in (name + packing for name in names for packing in ("", ".gz")):
            found = sorted(folder.glob(prefix + ending))
            if len(found) > 1:
                raise ValueError(f"several files end in {ending}: give each sample its own folder")
            if found:
                return found[0]
    raise ValueError(f"a 10x folder needs {' or '.join(names)}, gzipped or not")


def _read_fields(path: Path, encoding: str, count: int) -> list[list[str]]:
    """Return the fields of each line, without the quotes that R puts around them."""
    with open_text(path, encoding) as stream:
        lines = stream.read().rstrip("\n").split("\n")
    if len(lines) != count:
        raise ValueError(f"{path.name} has {len(lines)} lines, but the matrix needs {count}")
    return [[field.strip('" ') for field in line.split("\t")] for line in lines]
