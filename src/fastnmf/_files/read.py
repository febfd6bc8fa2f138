"""The choice of a reader, and what all formats share."""

import errno
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fastnmf._base.checks import check_choice, check_flag, check_integer, check_layout
from fastnmf._base.labels import Matrix
from fastnmf._files import arrays, market, table

_TABLE = "delimiter decimal encoding skip_rows header label_columns empty"
# Each format's reader, and the options that it takes.
_TEXT_FORMATS: dict[str, tuple[Callable[..., Matrix], str]] = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ".dat"], (table.read_table, _TABLE)),
    ".gct": (table.read_gct, "decimal encoding empty"),
    ".mtx": (market.read_market, ""),
}
_FORMATS: dict[str, tuple[Callable[..., Matrix], str]] = {
    **_TEXT_FORMATS,
    **{suffix + ".gz": entry for suffix, entry in _TEXT_FORMATS.items()},
    ".npy": (arrays.read_npy, "band_axis"),
    ".npz": (arrays.read_npz, "key band_axis"),
    ".mat": (arrays.read_mat, "key band_axis"),
    ".h5ad": (arrays.read_h5ad, "key"),
    ".zarr": (arrays.read_zarr, "key band_axis"),
}
_DEFAULTS = {"encoding": "utf-8-sig"}


def read_matrix(
    path: str | os.PathLike[str],
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    skip_rows: int | None = None,
    header: bool | None = None,
    label_columns: int | None = None,
    empty: Literal["error", "missing"] = "error",
    key: str | None = None,
    band_axis: int | None = None,
    transpose: bool = False,
) -> Matrix:
    """Read a matrix of variables x objects, with its labels.

    An option left at None is decided from the file. Where the file is ambiguous, the error names
    the option that settles it. No pickle is ever loaded.

    Parameters
    ----------
    path : str or path
        A table (.csv, .tsv, .tab, .txt, .dat), .gct or .mtx file, each also as .gz; a .npy, .npz,
        .mat or .h5ad file; or a 10x or .zarr folder.
    delimiter : str, optional
        The character between a table's cells, or "tab".
    decimal : {".", ","}, optional
        The decimal mark. If it is given, the other mark may group thousands.
    encoding : str
        The encoding of text.
    skip_rows : int, optional
        The number of lines above the table, blank ones included.
    header : bool, optional
        Whether the table's first row holds names.
    label_columns : int, optional
        The number of leading columns that hold names. Several are joined with spaces.
    empty : {"error", "missing"}
        With "missing", X is a masked array that hides empty cells, NA and NaN.
    key : str, optional
        The variable of a .npz or .mat file, the layer of an AnnData, the array of a .zarr, or the
        type of feature in a 10x folder, which is "Gene Expression" by default.
    band_axis : int, optional
        The axis of an image cube that holds the bands; by default the last.
    transpose : bool
        Swap rows and columns after reading.

    Returns
    -------
    Matrix
        `X`, `row_labels`, `column_labels` and, for an image cube, `image_shape`.

    Raises
    ------
    ValueError
        If the file is damaged or ambiguous, or an option does not apply to its format.

    Examples
    --------
    >>> counts = read_matrix("counts.csv", label_columns=1)  # doctest: +SKIP
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    options = {
        "delimiter": "\t" if delimiter in ("tab", r"\t") else delimiter,  # as typed in a shell
        "decimal": None if decimal is None else check_choice("decimal", decimal, [".", ","]),
        "encoding": encoding,
        "skip_rows": _count("skip_rows", skip_rows),
        "header": None if header is None else check_flag("header", header),
        "label_columns": _count("label_columns", label_columns),
        "empty": check_choice("empty", empty, ["error", "missing"]),
        "key": key,
        "band_axis": None if band_axis is None else check_integer("band_axis", band_axis, -3, 2),
    }
    check_flag("transpose", transpose)
    try:
        matrix = _read(path, options)
    except UnicodeError as error:
        raise ValueError(
            f"{path}: this is not {encoding} text: name its encoding, such as"
            " encoding='cp1252' or encoding='utf-16'"
        ) from error
    except Exception as error:  # a damaged file makes the libraries raise almost anything
        if isinstance(error, ImportError | MemoryError) or getattr(error, "filename", None):
            raise
        cause = "" if isinstance(error, ValueError) else "cannot be read: "
        raise ValueError(f"{path}: {cause}{' '.join(str(error).splitlines())}") from error
    return matrix.T if transpose else matrix


def _count(name: str, value: int | None) -> int | None:
    return None if value is None else check_integer(name, value, 0)


def _read(path: Path, options: dict[str, Any]) -> Matrix:
    suffix = next(filter(path.name.lower().endswith, _FORMATS), None)
    reader: Callable[..., Matrix]
    if path.is_dir() and suffix != ".zarr":
        reader, names, kind = market.read_10x, "encoding key", "a 10x folder"
    elif suffix:
        (reader, names), kind = _FORMATS[suffix], suffix
    else:
        known = ", ".join(suffix for suffix in _FORMATS if not suffix.endswith(".gz"))
        raise ValueError(f"the format is unknown: the name must end in one of {known}")
    for name, value in options.items():
        if name not in [*names.split(), "empty"] and value != _DEFAULTS.get(name):
            raise ValueError(f"{name}={value!r} does not apply to {kind}")
    matrix = reader(path, **{name: options[name] for name in names.split()})
    check_layout("the matrix", matrix.X.shape, np.dtype(matrix.X.dtype))
    if options["empty"] == "error":
        return matrix
    if not isinstance(matrix.X, np.ndarray):
        raise ValueError("empty='missing' does not apply to a sparse matrix or a Zarr store")
    return replace(matrix, X=np.ma.MaskedArray(matrix.X, np.isnan(matrix.X)))
