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
from fastnmf._files.sizes import check_declared
from fastnmf._files.text import open_text

_GENES = "Gene Expression"
_HEAD = re.compile(rb"(\s*%.*)*\s*.*")  # the comments, and the line of sizes
_BLOCK = 2**18  # characters that stay in cache while they are checked


def read_market(path: Path) -> Matrix:
    """Read a Matrix Market file."""
    io = require("scipy.io")
    rows, columns, entries, form, field, _ = io.mminfo(str(path))
    check_declared(path, (rows, columns), entries)
    text: bytes | mmap
    with path.open("rb") as file:
        is_packed = path.suffix.lower() == ".gz"
        text = (
            gzip.decompress(file.read())
            if is_packed
            else mmap(file.fileno(), 0, access=ACCESS_READ)
        )
    # SciPy reads a line up to its first unexpected character, and drops the rest in silence.
    body = next(_HEAD.finditer(text)).end()
    width = 2 * (form == "coordinate") + {"pattern": 0, "complex": 2}.get(field, 1)
    if _count_numbers(np.frombuffer(text, np.uint8)[body:]) != width * entries:
        _check_lines(text[:], body, width)
    if field == "integer" and any(text.find(mark, body) > 0 for mark in (b".", b"e", b"E")):
        text = re.sub(rb"(?i)integer", b"real", text, count=1)
    return Matrix(
        io.mmread(BytesIO(text) if isinstance(text, bytes) else str(path), spmatrix=False)
    )


def _count_numbers(codes: Array) -> int:
    """Count the runs of digits and points after the first character, but for exponents."""
    count = 0
    for start in range(0, len(codes), _BLOCK):
        block = codes[start : start + _BLOCK + 1]
        is_digit = block - ord(".") <= ord("9") - ord(".")  # lower codes wrap around
        count += int(np.count_nonzero(is_digit[1:] > is_digit[:-1]))
        if block.max() > ord("9"):
            count -= int(np.count_nonzero(block[1:] | 32 == ord("e")))
    return count


def _check_lines(text: bytes, body: int, width: int) -> None:
    """Name the first line that is not `width` numbers, if there is one."""
    number = rb"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)"
    wrong = rb"(?im)\n(?!([ \t]*(?>%b)(?!\S)){%d}[ \t\r]*$|[ \t\r]*$)(?P<line>.*)" % (number, width)
    if match := re.compile(wrong).search(text, body):
        line, content = text.count(b"\n", 0, match.end()) + 1, match["line"].strip()[:60]
        raise ValueError(
            f"line {line} holds {content.decode(errors='replace')!r}, not {width} plain numbers:"
            " write them as in 1234.5 or 1.2e+03, with no comma or space inside"
        )


def read_10x(path: Path, encoding: str, key: str | None) -> Matrix:
    """Read one type of feature from a Cell Ranger folder, as features x barcodes."""
    counts = _find(path, "matrix.mtx")
    features, barcodes = _find(path, "features.tsv", "genes.tsv"), _find(path, "barcodes.tsv")
    X = read_market(counts).X
    fields = [line.split("\t") for line in _lines(features, encoding, X.shape[0])]
    rows = np.array([row[:2][-1] for row in fields])
    columns = np.array([line.split("\t")[0] for line in _lines(barcodes, encoding, X.shape[1])])
    is_typed = features.name.removesuffix(".gz").endswith("features.tsv")
    types = [row[2] if is_typed and row[2:] else _GENES for row in fields]
    present = list(dict.fromkeys(types))
    if key is None and not any(name.endswith((_GENES, "Capture", "Peaks")) for name in present):
        return Matrix(X, rows, columns)  # that column holds something else, such as biotypes
    if key is None:
        key = present[0] if len(present) == 1 else _GENES
    if key not in present:
        choices = " or ".join(f"key={name!r}" for name in present)
        raise ValueError(f"it has no features of type {key!r}: choose {choices}")
    if len(present) > 1:
        chosen = np.flatnonzero(np.array(types) == key)
        X, rows = require("scipy.sparse").csc_array(X)[chosen], rows[chosen]
    return Matrix(X, rows, columns)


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


def _lines(path: Path, encoding: str, count: int) -> list[str]:
    with open_text(path, encoding) as stream:
        names = stream.read().rstrip("\n").split("\n")
    if len(names) != count:
        raise ValueError(f"{path.name} has {len(names)} lines, but the matrix needs {count}")
    return names
