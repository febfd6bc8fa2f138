"""Matrix Market files, and the 10x folders built on them."""

import gzip
import re
from io import BytesIO
from pathlib import Path

import numpy as np

from fastnmf._extras import require, sparse_arrays
from fastnmf._files.sizes import check_declared
from fastnmf._files.text import open_text
from fastnmf._labels import Matrix
from fastnmf._typing import Array


def read_market(path: Path) -> Matrix:
    """Read a Matrix Market file."""
    io = require("scipy.io")
    rows, columns, entries, _, field, _ = io.mminfo(str(path))
    check_declared(path, (rows, columns), entries)
    text = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    # SciPy reads a number up to its first unexpected character, and drops the rest in silence.
    body = text.find(b"\n", text.rfind(b"%"))
    if text.find(b",", body) > 0:
        raise ValueError("a value holds a comma: Matrix Market numbers take a decimal point")
    if field == "integer" and any(text.find(mark, body) > 0 for mark in (b".", b"e", b"E")):
        text = re.sub(rb"(?i)integer", b"real", text, count=1)
    return Matrix(io.mmread(BytesIO(text), **sparse_arrays()))


def read_10x(path: Path, encoding: str) -> Matrix:
    """Read a Cell Ranger folder as features x barcodes."""
    counts = _find(path, "matrix.mtx")
    features, barcodes = _find(path, "features.tsv", "genes.tsv"), _find(path, "barcodes.tsv")
    X = read_market(counts).X
    rows, columns = (
        _names(features, encoding, 1, X.shape[0]),
        _names(barcodes, encoding, 0, X.shape[1]),
    )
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


def _names(path: Path, encoding: str, column: int, count: int) -> Array:
    with open_text(path, encoding) as stream:
        names = stream.read().rstrip("\n").split("\n")
    if len(names) != count:
        raise ValueError(f"{path.name} has {len(names)} lines, but the matrix needs {count}")
    return np.array([name.split("\t")[: column + 1][-1] for name in names])
